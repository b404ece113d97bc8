// Prints how many instructions the threads of each launch have executed. It needs -cudart=shared to see launches.
#include "warpld_tool.h"

#ifndef WARPLD_HOST

WARPLD_TABLE(Site, count_sites);

extern "C" {
__device__ unsigned long long count_executed;
}

WARPLD_HOOK(count_block) { atomicAdd(&count_executed, count_sites[site].instructions); }

#else

class Count : public warpld::Tool {
    void before_launch(const warpld::Launch&) override { warpld::write("count_executed", 0ull); }

    void after_launch(const warpld::Launch&) override {
        unsigned long long executed;
        cudaDeviceSynchronize();
        if (warpld::read("count_executed", executed)) fprintf(stderr, "count: launch %d executed %llu instructions\n", ++launches, executed);
    }

    // All modules count together.
    static int launches;
};

int Count::launches;

WARPLD_TOOL(Count)

#endif

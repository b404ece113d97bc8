// Prints each access to global memory, with its thread, address and source line.
#include "warpld_tool.h"

struct TraceRecord {
    uint64_t address;
    uint32_t site, access, block, thread;
};

#ifndef WARPLD_HOST

extern "C" {
__device__ warpld::Channel<TraceRecord> trace_records;
}

WARPLD_ACCESS_HOOK(trace_access) {
    if (runs && warpld::resolve({access}, address) == warpld::global)
        trace_records.send({address, site, access, blockIdx.x, threadIdx.x});
}

#else

class Trace : public warpld::Tool {
    void start() override {
        sites.load("trace_sites");
        receiver.open("trace_records", [this](const TraceRecord& record) {
            warpld::Access access{record.access};
            fprintf(stderr, "trace: block %u, thread %u: %s of %u bytes at %p, %s\n", record.block, record.thread,
                    access.writes() ? "write" : "read", access.size(), (void*)record.address, describe(sites, record.site).c_str());
        });
    }

    void finish() override { receiver.close(); }

    warpld::Copy<warpld::Site> sites;
    warpld::Receiver<TraceRecord> receiver;
};

WARPLD_TOOL(Trace)

#endif

// Hooks that change as many registers as ptxas can be made to, in every file, and that make a warp diverge.
#include <cstdio>

#include "warpld_tool.h"

__device__ unsigned clobber_sink;
// It stays 0, which the compiler cannot know.
__constant__ unsigned clobber_never[8];

WARPLD_HOOK(clobber) {
    unsigned values[28];
#pragma unroll
    for (int i = 0; i < 28; ++i) asm volatile("mad.lo.u32 %0, %1, %2, 7;" : "=r"(values[i]) : "r"(site), "r"(runs + i));
    bool flags[5] = {(site & 1) != 0, (site & 2) != 0, runs != 0, (threadIdx.x & 4) != 0, (threadIdx.x & 8) != 0};
    unsigned uniform = clobber_never[0] + clobber_never[1] * clobber_never[2];
    // The lanes leave this loop at different times.
#pragma unroll 1
    for (unsigned round = 0; round < (warpld::lane() + site) % 3; ++round) asm volatile("xor.b32 %0, %0, %1;" : "+r"(values[0]) : "r"(uniform));
    unsigned sum = 0;
#pragma unroll
    for (int i = 0; i < 28; ++i) asm volatile("add.u32 %0, %0, %1;" : "+r"(sum) : "r"(flags[i % 5] ? values[i] : uniform));
    if (clobber_never[3]) clobber_sink = sum;
}

// A call of the driver may change all that any call may, so here the host cannot keep out of the program's way.
WARPLD_HOOK(clobber_all) {
    clobber(site, runs);
    if (clobber_never[4]) printf("%u\n", site);
}

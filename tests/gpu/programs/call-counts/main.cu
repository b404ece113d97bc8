// Reads the array that the pass count-calls fills. The argument names the linker and the mode.
#include <cstring>

#include "check.cuh"

__device__ unsigned warpld_calls[64];
__device__ __noinline__ int triple(int x) { return 3 * x; }

__global__ void thrice(int* out) { out[threadIdx.x] = triple(triple(triple(out[threadIdx.x] + 1))); }

int main(int count, char** arguments) {
    int* out = results<int>(40);
    thrice<<<1, 40>>>(out);
    finish_kernels();
    expect("the result", out[39], 27);

    unsigned calls[64], total = 0;
    require(cudaMemcpyFromSymbol(calls, warpld_calls, sizeof calls), "reading the counts");
    for (unsigned each : calls) total += each;
    bool is_counted = count > 1 && !strcmp(arguments[1], "warpld-counted");
    expect("calls that were missed", (is_counted ? 40 * 4 : 0) - (double)total, 0);
}

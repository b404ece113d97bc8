// Functions that the pipeline small folds, some that it must not, and variables that it must keep.
#include <cstdio>

#include "twins.cuh"

__device__ int set_by_host, results[6];
__device__ int behind_pointer = 17, *pointer = &behind_pointer;
static __device__ int only_for_host = 23;
__shared__ int tile[4];

__global__ void run(int n) {
    tile[n % 4] = set_by_host;
    results[0] = four_times<int>(n) + four_times<unsigned>(n + 1) + elsewhere(n);
    results[1] = depth<0>(n) + 100 * depth<1>(n + 1);
    results[2] = (scaled<0>(n) + scaled<1>(n + 1) + (rescaled<0>(n) - rescaled<1>(n)) * 1e9) * 100;
    results[3] = bump<0>() + 10 * bump<1>() + 100 * bump<0>();
    results[4] = (table[0] != table[1]) + 10 * table[n % 2](n);
    results[5] = *pointer + steps[n % 4] + static_cast<volatile int*>(tile)[n % 4];
}

int main() {
    int value = 1000, found[6];
    cudaDeviceSetLimit(cudaLimitStackSize, 4096);
    cudaMemcpyToSymbol(set_by_host, &value, sizeof value);
    run<<<1, 1>>>(5);
    if (cudaMemcpyFromSymbol(found, results, sizeof found) || cudaMemcpyFromSymbol(&value, only_for_host, sizeof value)) return 1;
    for (int result : found) printf("%d\n", result);
    return value != 23 || found[1] != 805 || found[3] != 211 || found[4] != -49 || found[5] != 1022;
}

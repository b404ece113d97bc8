// A line that ends in a comment with a number is run so many times.
#include "check.cuh"

__device__ __forceinline__ void mark(int* where) {
    *where += 1;  // 160
}

__device__ __noinline__ int odd_part(int* out, int i) {
    out[128 + i] = i;  // 50
    return out[0];
}

__global__ void count(int* out, int n, int rounds) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n)  // 128
        return;
    mark(out + 256 + i);  // 100
    if (i % 2)            // 100
        out[i] = odd_part(out, i);  // 50
    if (i < 60)
        mark(out + 384 + i);  // 60
    if (i % 10 == 0)
        atomicAdd(out + 512, 1);  // 10
#pragma unroll 1
    for (int round = 0; round < rounds; ++round)
        ((volatile int*)out)[640 + i] = round;  // 300
    if (n < 0)
        out[1000] = 1;  // 0
}

__global__ void never(int* out) {
    *out = 1;  // 0
}

int main(int words, char**) {
    int* out = results<int>(1024);
    count<<<2, 64>>>(out, 100, 3);
    if (words > 5) never<<<1, 1>>>(out);
    finish_kernels();
}

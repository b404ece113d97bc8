// Shared variables of kernels and of callees, and dynamic memory. Any overlap changes a sum.
#include "check.cuh"

extern __device__ void fill_small(int value), fill_large(int value), fill_dynamic(int value);
extern __device__ int read_small(), read_large();
extern __shared__ int dynamic[];

__global__ void everything(int* out) {
    __shared__ int own[32];
    own[threadIdx.x] = 1;
    fill_small(10);
    fill_large(100);
    fill_dynamic(1000);
    __syncthreads();
    int other = 31 - threadIdx.x;
    atomicAdd(out, own[other] + read_small() + read_large() + dynamic[other]);
}

__global__ void only_small(int* out) {
    fill_small(7);
    fill_dynamic(70);
    __syncthreads();
    atomicAdd(out, read_small() + dynamic[31 - threadIdx.x]);
}

int main() {
    int* out = results<int>(2);
    everything<<<1, 32, 32 * sizeof(int)>>>(out);
    only_small<<<1, 32, 32 * sizeof(int)>>>(out + 1);
    finish_kernels();
    expect("everything", out[0], 32 * 1111);
    expect("only small", out[1], 32 * 77);
}

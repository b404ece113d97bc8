// Usage: bugs KERNEL. Runs one kernel. A line that ends in a comment with a tool's name must be named in that tool's
// report, which must also have the rest of the comment. The kernels whose names start with `clean` have no bug.
#include <cstring>

#include "check.cuh"

__device__ int table[100];
__device__ int neighbour[100];

__device__ __noinline__ void put(int* where, int what) { *where = what; }

__global__ void clean(int* out, int n) {
    __shared__ int tile[64];
    __shared__ unsigned char flags[64];
    __shared__ int total;
    extern __shared__ int more[];
    int* block = (int*)malloc(n * sizeof(int));
    tile[threadIdx.x] = more[threadIdx.x] = threadIdx.x, flags[threadIdx.x] = 1;
    if (threadIdx.x == 0) total = 0;
    __syncthreads();
    atomicAdd(&total, tile[63 - threadIdx.x] + flags[threadIdx.x ^ 1]);
    put(block + n - 1, more[63 - threadIdx.x]), put(table + threadIdx.x, 1), put(neighbour + 99 - threadIdx.x, 1);
    __syncthreads();
    out[threadIdx.x] = block[n - 1] + table[threadIdx.x] + total;
    free(block);
}

__global__ void clean_warps(int* out, int n) {
    __shared__ int tile[64];
    tile[threadIdx.x] = n;
    for (int step = 16; step; step /= 2) {
        __syncwarp();
        int other = tile[threadIdx.x ^ step];
        __syncwarp();
        tile[threadIdx.x] += other;
    }
    __syncwarp();
    if (threadIdx.x % 32 < n / 25) {
        tile[threadIdx.x] = 1;
        __syncwarp(0xf);
        out[threadIdx.x] = tile[threadIdx.x ^ 1];
    }
}

__global__ void no_barrier(int* out, int n) {
    __shared__ int tile[64];
    tile[threadIdx.x] = n;                      // racecheck: of 'no_barrier(int*, int)::tile'
    out[threadIdx.x] = tile[63 - threadIdx.x];  // racecheck: read by thread
}

__global__ void warp_barrier_only(int* out, int n) {
    extern __shared__ int more[];
    more[threadIdx.x] = n;  // racecheck: of dynamic shared memory
    __syncwarp();
    out[threadIdx.x] = more[threadIdx.x ^ 32];  // racecheck: read by thread
}

__global__ void within_warp(int* out, int n) {
    __shared__ volatile int tile[64];
    tile[threadIdx.x] = n;                     // racecheck: write by thread
    out[threadIdx.x] = tile[threadIdx.x ^ 1];  // racecheck: read by thread
}

__global__ void half_atomic(int* out, int n) {
    __shared__ int total;
    if (threadIdx.x == 0) total = 0;
    __syncthreads();
    atomicAdd(&total, out[threadIdx.x]);  // racecheck: atomic by thread
    if (threadIdx.x == 40) *out = total;  // racecheck: read by thread (40,0,0)
}

__global__ void null(int* out, int n) {
    if (threadIdx.x == 5) out[n] = 1;  // memcheck: write of 4 bytes, through a null pointer
}

__global__ void misaligned(int* out, int n) {
    if (threadIdx.x == 5) *(int*)((char*)out + n / 50) = 1;  // memcheck: misaligned write of 4 bytes
}

__global__ void variable_overrun(int* out, int n) {
    if (threadIdx.x == 5) *out = table[n] + neighbour[0];  // memcheck: read of 4 bytes, 0 bytes after 'table'
}

__global__ void shared_overrun(int* out, int n) {
    __shared__ volatile int first[100], second[100];
    if (threadIdx.x == 5) first[n] = 1;  // memcheck: 0 bytes after shared 'shared_overrun(int*, int)::first'
    if (threadIdx.x == 5) second[n - 1] = 1;
}

__global__ void allocation_overrun(int* out, int n) {
    if (threadIdx.x == 5) out[n - 35] = 1;  // memcheck: write of 4 bytes, 4 bytes after an allocation of 256 bytes
}

__global__ void freed_by_host(int* out, int n) {
    if (threadIdx.x == 5) out[1] = n;  // memcheck: use-after-free write of 4 bytes, at byte 4 of an allocation
}

__global__ void heap_overrun(int* out, int n) {
    if (threadIdx.x == 5) ((volatile int*)malloc(n * sizeof(int)))[n] = 1;  // memcheck: 0 bytes after a block of 400 bytes
}

__global__ void freed_by_kernel(int* out, int n) {
    if (threadIdx.x != 5) return;
    int* volatile block = (int*)malloc(n);
    free(block);
    *out = block[2];  // memcheck: use-after-free read of 4 bytes, at byte 8 of a block of 100 bytes
}

__global__ void freed_twice(int* out, int n) {
    if (threadIdx.x != 5) return;
    void* volatile block = malloc(n);
    free(block);
    free(block);  // memcheck: double free of a block of 100 bytes
}

__global__ void atomic_overrun(int* out, int n) {
    if (threadIdx.x == 5) atomicAdd(out + n, 1);  // memcheck: out-of-bounds atomic of 4 bytes
}

int main(int, char** arguments) {
    int* out = results<int>(64);
    if (!strcmp(arguments[1], "freed_by_host")) cudaFree(out);
#define KERNEL(name) if (!strcmp(arguments[1], #name)) name<<<2, 64, 256>>>(name == null ? nullptr : out, 100);
    KERNEL(clean) KERNEL(clean_warps) KERNEL(no_barrier) KERNEL(warp_barrier_only) KERNEL(within_warp) KERNEL(half_atomic)
    KERNEL(null) KERNEL(misaligned) KERNEL(variable_overrun) KERNEL(shared_overrun) KERNEL(allocation_overrun)
    KERNEL(freed_by_host) KERNEL(heap_overrun) KERNEL(freed_by_kernel) KERNEL(freed_twice) KERNEL(atomic_overrun)
    finish_kernels();
}

// Usage: bugs KIND. Runs one kernel under the example sanitizer. All but `clean` have a planted bug.
#include <cstring>

#include "check.cuh"

__device__ int table[100];

__device__ __noinline__ void put(int* where, int what) { *where = what; }

__global__ void clean(int* out, int n) {
    __shared__ int tile[32];
    extern __shared__ int more[];
    int* block = (int*)malloc(n * sizeof(int));
    tile[threadIdx.x] = more[threadIdx.x] = threadIdx.x;
    __syncthreads();
    put(block + n - 1, tile[31 - threadIdx.x]), put(table + threadIdx.x, 1), put(more + threadIdx.x, 1);
    out[threadIdx.x] = block[n - 1] + table[threadIdx.x];
    free(block);
}

__global__ void null(int* out, int n) { if (threadIdx.x == 5) out[n] = 1; }

__global__ void misaligned(int* out, int n) { if (threadIdx.x == 5) *(int*)((char*)out + n / 50) = 1; }

__global__ void global_overrun(int* out, int n) { if (threadIdx.x == 5) *out = table[n]; }

__global__ void shared_overrun(int* out, int n) {
    __shared__ volatile int small[32];
    if (threadIdx.x == 5) small[n] = 1;
}

__global__ void heap_overrun(int* out, int n) {
    if (threadIdx.x == 5) ((volatile int*)malloc(n * sizeof(int)))[n] = 1;
}

__global__ void double_free(int* out, int n) {
    if (threadIdx.x != 5) return;
    void* volatile block = malloc(n);
    free(block);
    free(block);
}

int main(int, char** arguments) {
    int* out = results<int>(32);
#define KIND(name) if (!strcmp(arguments[1], #name)) name<<<1, 32, name == clean ? 128 : 0>>>(name == null ? nullptr : out, 100);
    KIND(clean) KIND(null) KIND(misaligned) KIND(global_overrun) KIND(shared_overrun) KIND(heap_overrun) KIND(double_free)
    finish_kernels();
}

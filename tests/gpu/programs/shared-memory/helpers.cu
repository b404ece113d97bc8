__shared__ char small[32];
__shared__ double large[32];
extern __shared__ int dynamic[];

__device__ void fill_small(int value) { small[threadIdx.x] = value; }
__device__ void fill_large(int value) { large[threadIdx.x] = value; }
__device__ int read_small() { return small[31 - threadIdx.x]; }
__device__ int read_large() { return large[31 - threadIdx.x]; }

// The kernels must inherit this barrier.
__device__ void fill_dynamic(int value) {
    dynamic[threadIdx.x] = value;
    asm volatile("bar.sync 5, 32;");
}

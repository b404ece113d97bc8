extern __constant__ int limit;
extern __device__ int count;
__global__ void kernel(int* p) { *p = limit + count; }

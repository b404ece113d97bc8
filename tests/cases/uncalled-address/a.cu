// link: -extrawarn
__device__ int triple(int x) { return 3 * x; }
__device__ int (*pointer)(int) = triple;
__global__ void kernel(int* p) { *p = 1; }

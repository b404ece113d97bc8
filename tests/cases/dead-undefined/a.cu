extern __device__ int nowhere(int);
__device__ int never_called(int x) { return nowhere(x); }
__global__ void kernel(int* p) { *p = 1; }

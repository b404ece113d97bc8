extern "C" __device__ int convert(int);
__global__ void kernel(int* p) { *p = convert(*p); }

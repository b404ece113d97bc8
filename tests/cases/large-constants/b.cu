__constant__ int high[4000] = {2};
__device__ const int* into_high = high + 1;
__global__ void second(int* p) { const int* either = p[1] ? high : p; *p = high[*p] + high[3999] + either[p[2]]; }

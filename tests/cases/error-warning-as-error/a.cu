// link: -Werror
__device__ __noinline__ int depth(int n) { return n == 0 ? 0 : 3 * depth(n - 1) + n; }
__global__ void kernel(int* p) { *p = depth(*p); }

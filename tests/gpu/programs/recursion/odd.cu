extern __device__ int even(int n);
__device__ int odd(int n) { return 2 * even(n - 1) + n; }

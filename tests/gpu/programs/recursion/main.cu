// Mutual recursion across files, for which the stack size is unknown at link time.
#include "check.cuh"

extern __device__ int odd(int n);
__device__ int even(int n) { return n == 0 ? 1 : 3 * odd(n - 1) + n; }

__global__ void descend(int* out, int n) { *out = even(n); }

int main() {
    int *out = results<int>(1), wanted = 1;
    for (int n = 1; n <= 10; ++n) wanted = (n % 2 ? 2 : 3) * wanted + n;
    require(cudaDeviceSetLimit(cudaLimitStackSize, 8192), "setting the stack size");
    descend<<<1, 1>>>(out, 10);
    finish_kernels();
    expect("ten levels", *out, wanted);
}

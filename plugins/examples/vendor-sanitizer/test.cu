// Usage: test COUNT. It sets so many of 32 numbers, and then a kernel reads all of them.
#include <cstdlib>

__global__ void copy(const int* in, int* out) { out[threadIdx.x] = in[threadIdx.x]; }

int main(int, char** arguments) {
    int *in, *out;
    cudaMalloc(&in, 32 * sizeof(int));
    cudaMalloc(&out, 32 * sizeof(int));
    cudaMemset(in, 0, atoi(arguments[1]) * sizeof(int));
    copy<<<1, 32>>>(in, out);
    return cudaDeviceSynchronize();
}

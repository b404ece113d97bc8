#include <cstdio>

extern "C" __global__ void smooth(float* values);

int main() {
    float* values;
    cudaMallocManaged(&values, 32 * sizeof(float));
    for (int i = 0; i < 32; ++i) values[i] = i;
    smooth<<<1, 32>>>(values);
    if (cudaDeviceSynchronize() != cudaSuccess) return 1;
    printf("first %g, last %g\n", values[0], values[31]);
}

// Its kernel hands memory of three kinds to a kernel of another module.
#include <cstdlib>

__device__ int table[32];

__global__ void fill(int* values, int** handed) {
    values[threadIdx.x] = table[threadIdx.x] = threadIdx.x;
    if (threadIdx.x) return;
    handed[0] = table;
    handed[1] = static_cast<int*>(malloc(32 * sizeof(int)));
    for (int index = 0; index < 32; ++index) handed[1][index] = 1;
}

void run_consume(int* values, int** handed, int shift);

int main(int count, char**) {
    int *values, **handed, last = 0;
    cudaMalloc(&values, 32 * sizeof(int));
    cudaMalloc(&handed, 2 * sizeof(int*));
    fill<<<1, 32>>>(values, handed);
    run_consume(values, handed, count - 1);
    cudaMemcpy(&last, values + 31, sizeof last, cudaMemcpyDeviceToHost);
    cudaFree(values);
    return last != 2 * 31 + 31 + 1;
}

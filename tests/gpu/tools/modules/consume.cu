__device__ __noinline__ int twice(int value) { return 2 * value; }

__global__ void consume(int* values, int** handed, int shift) {
    values[threadIdx.x] = twice(values[threadIdx.x]) + handed[0][threadIdx.x] + handed[1][threadIdx.x + shift];
}

void run_consume(int* values, int** handed, int shift) { consume<<<1, 32>>>(values, handed, shift); }

// The kernel lacks a __syncthreads() between its write and its read.
__global__ void reverse(int* values) {
    __shared__ int tile[64];
    tile[threadIdx.x] = values[threadIdx.x];
    values[threadIdx.x] = tile[63 - threadIdx.x];
}

int main() {
    int* values;
    cudaMalloc(&values, 64 * sizeof(int));
    reverse<<<1, 64>>>(values);
    return cudaDeviceSynchronize();
}

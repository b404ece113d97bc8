// Kernels whose results depend on every kind of wait. Their times go to standard error.
#include <cuda_fp16.h>
#include <cuda_pipeline.h>
#include <mma.h>

#include "check.cuh"

#ifdef ON_CPU
constexpr int size = 64, tile = 16, turns = 1;
#else
constexpr int size = 1024, tile = 16, turns = 20;
#endif

__global__ void fill(float* a, half* h) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    h[i] = a[i] = i * 7 % 5 - 2;
}

__global__ void multiply(const float* a, const half*, float* c) {
    __shared__ float left[tile][tile], right[tile][tile];
    int x = threadIdx.x % tile, y = threadIdx.x / tile, row = blockIdx.x / (size / tile) * tile + y;
    int column = blockIdx.x % (size / tile) * tile + x;
    float sum = 0;
    for (int k = 0; k < size; k += tile) {
        __pipeline_memcpy_async(&left[y][x], a + row * size + k + x, sizeof(float));
        __pipeline_commit();
        right[y][x] = a[(k + y) * size + column];
        __pipeline_wait_prior(0);
        __syncthreads();
        for (int i = 0; i < tile; ++i) sum += left[y][i] * right[i][x];
        __syncthreads();
    }
    c[row * size + column] = sum;
}

__global__ void tensor(const float*, const half* h, float* c) {
    using namespace nvcuda::wmma;
    if (threadIdx.x >= 32) return;
    int row = blockIdx.x / (size / tile) * tile, column = blockIdx.x % (size / tile) * tile;
    fragment<matrix_a, tile, tile, tile, half, row_major> left;
    fragment<matrix_b, tile, tile, tile, half, row_major> right;
    fragment<accumulator, tile, tile, tile, float> sum;
    fill_fragment(sum, 0);
    for (int k = 0; k < size; k += tile) {
        load_matrix_sync(left, h + row * size + k, size), load_matrix_sync(right, h + k * size + column, size);
        mma_sync(sum, left, right, sum);
    }
    store_matrix_sync(c + row * size + column, sum, size, mem_row_major);
}

__global__ void mathematics(const float* a, const half*, float* c) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    double x = a[i] + 3;
    for (int turn = 0; turn < 8; ++turn) x = sqrt(x) + sinf(x) / (x + i % 3) + __shfl_xor_sync(~0, float(x), 1 << turn % 5);
    c[i] = x;
}

int main() {
    float *a = results<float>(size * size), *c = results<float>(size * size);
    half* h = results<half>(size * size);
    fill<<<size * size / 256, 256>>>(a, h);
    auto run = [&](const char* name, auto kernel) {
        cudaEvent_t start, end;
        cudaEventCreate(&start), cudaEventCreate(&end);
        kernel<<<size * size / 256, 256>>>(a, h, c);
        cudaEventRecord(start);
        for (int turn = 0; turn < turns; ++turn) kernel<<<size * size / 256, 256>>>(a, h, c);
        cudaEventRecord(end);
        finish_kernels();
        float milliseconds;
        cudaEventElapsedTime(&milliseconds, start, end);
        fprintf(stderr, "%s takes %.1f us\n", name, milliseconds * 1000 / turns);
        double sum = 0;
        for (int i = 0; i < size * size; ++i) sum += c[i] * double(i % 97 + 1);
        printf("%s = %.17g\n", name, sum);
        return sum;
    };
    double plain = run("multiply", multiply);
    expect("tensor", run("tensor", tensor), plain);
    run("mathematics", mathematics);
}

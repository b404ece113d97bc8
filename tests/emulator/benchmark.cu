// Usage: benchmark KERNEL. Kernels of several kinds, for tests/bench/emulator.
#include <cub/block/block_radix_sort.cuh>

#include <cstring>

constexpr int size = 512, count = size * size, tile = 16;

__global__ void fill(float* data) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    data[i] = i * 2654435761u % 1000 * 0.37f + 1;
}

__global__ void stream(const float* in, float* out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) out[i] = 0.3f * in[i] + out[i];
}

__global__ void multiply(const float* in, float* out) {
    __shared__ float left[tile][tile], right[tile][tile];
    int x = threadIdx.x % tile, y = threadIdx.x / tile;
    int row = blockIdx.x / (size / tile) * tile + y, column = blockIdx.x % (size / tile) * tile + x;
    float sum = 0;
    for (int k = 0; k < size; k += tile) {
        left[y][x] = in[row * size + k + x], right[y][x] = in[(k + y) * size + column];
        __syncthreads();
        for (int i = 0; i < tile; ++i) sum += left[y][i] * right[i][x];
        __syncthreads();
    }
    out[row * size + column] = sum;
}

__global__ void sort(const float* in, float* out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float keys[2] = {in[i], in[count - 1 - i]};
    cub::BlockRadixSort<float, 256, 2>().Sort(keys);
    out[i] = keys[0] + keys[1];
}

// Integer arithmetic in divergent loops.
__global__ void hash(const float* in, float* out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    unsigned long long value = in[i];
    for (int turn = 0; turn < 60 + i % 32; ++turn) value = value % 2 ? value * 3 + turn : value / 7 ^ value << 9;
    out[i] = value;
}

__global__ void mathematics(const float* in, float* out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    double x = in[i];
    for (int turn = 0; turn < 16; ++turn) x = sqrt(x) + expf(sinf(x)) / (x + 1);
    out[i] = x;
}

int main(int, char** arguments) {
    float *in, *out;
    cudaMalloc(&in, count * sizeof(float)), cudaMalloc(&out, count * sizeof(float));
    fill<<<count / 256, 256>>>(in);
#define KERNEL(name, launches) \
    for (int turn = 0; turn < launches && !strcmp(arguments[1], #name); ++turn) name<<<count / 256, 256>>>(in, out);
    KERNEL(stream, 100) KERNEL(multiply, 1) KERNEL(sort, 1) KERNEL(hash, 1) KERNEL(mathematics, 1)
    return cudaDeviceSynchronize();
}

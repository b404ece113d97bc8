// The kernel that search.py tunes: c = alpha * a * b + beta * c, clipped to between -999 and 999. The matrices are
// square, and their size is a multiple of 32. `nvcc -arch=sm_90 -cubin product.cu` makes product.cubin.

constexpr int TILE = 32, SIDE = 8, EACH = TILE / SIDE, DEPTH = 16;

extern "C" __global__ void product(const float* a, const float* b, float* c, int size, float alpha, float beta) {
    __shared__ float left[DEPTH][TILE], right[DEPTH][TILE];
    const int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * TILE, column = blockIdx.x * TILE;
    float sums[EACH][EACH] = {};
#pragma unroll 1
    for (int start = 0; start < size; start += DEPTH) {
        for (int i = 0; i < EACH; ++i) {
            for (int j = 0; j < DEPTH / SIDE; ++j) {
                left[x + j * SIDE][y + i * SIDE] = a[(row + y + i * SIDE) * size + start + x + j * SIDE];
                right[y + j * SIDE][x + i * SIDE] = b[(start + y + j * SIDE) * size + column + x + i * SIDE];
            }
        }
        __syncthreads();
#pragma unroll
        for (int k = 0; k < DEPTH; ++k)
            for (int i = 0; i < EACH; ++i)
                for (int j = 0; j < EACH; ++j) sums[i][j] += left[k][y * EACH + i] * right[k][x * EACH + j];
        __syncthreads();
    }
    for (int i = 0; i < EACH; ++i) {
        for (int j = 0; j < EACH; ++j) {
            float& result = c[(row + y * EACH + i) * size + column + x * EACH + j];
            result = fminf(fmaxf(alpha * sums[i][j] + beta * result, -999), 999);
        }
    }
}

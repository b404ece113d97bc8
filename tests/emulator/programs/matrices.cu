// Matrix products. The wmma interface hides the layout of fragments, so only the compiler's idea of it counts here.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <mma.h>

#include "test.cuh"

using namespace nvcuda::wmma;

__device__ int left(int row, int column) { return (row * 7 + column * 3) % 11 - 5; }
__device__ int right(int row, int column) { return (row * 5 + column * column) % 7 - 2; }

template <int M, int N, int K, class Stored, class Factor, class Sum, class LeftLayout, class RightLayout>
__device__ void multiply() {
    __shared__ __align__(32) Stored a[32 * 32], b[32 * 32];
    __shared__ __align__(32) Sum c[M * N];
    constexpr bool a_by_rows = std::is_same_v<LeftLayout, row_major>, b_by_rows = std::is_same_v<RightLayout, row_major>;
    for (int row = 0, column = threadIdx.x; row < 32; ++row) {
        a[a_by_rows ? row * 32 + column : column * 32 + row] = left(row, column);
        b[b_by_rows ? row * 32 + column : column * 32 + row] = right(row, column);
    }
    for (int index = threadIdx.x; index < M * N; index += 32) c[index] = index;
    __syncthreads();
    fragment<matrix_a, M, N, K, Factor, LeftLayout> first;
    fragment<matrix_b, M, N, K, Factor, RightLayout> second;
    fragment<accumulator, M, N, K, Sum> sum;
    load_matrix_sync(first, a, 32), load_matrix_sync(second, b, 32), load_matrix_sync(sum, c, N, mem_row_major);
    mma_sync(sum, first, second, sum), mma_sync(sum, first, second, sum);
    store_matrix_sync(c, sum, M, mem_col_major);
    __syncthreads();
#pragma unroll 1
    for (int index = threadIdx.x; index < M * N; index += 32) {
        int row = index % M, column = index / M, wanted = row * N + column;
#pragma unroll 1
        for (int k = 0; k < K; ++k) wanted += 2 * left(row, k) * right(k, column);
        CHECK(int(c[index]) == wanted);
    }
}

__global__ void halves() {
    multiply<16, 16, 16, half, half, float, row_major, col_major>();
    multiply<32, 8, 16, half, half, half, col_major, row_major>();
}

__global__ void bytes() {
    multiply<16, 16, 16, signed char, signed char, int, row_major, col_major>();
    multiply<8, 32, 16, signed char, signed char, int, col_major, row_major>();
}

__global__ void other_formats() {
#if __CUDA_ARCH__ >= 800
    multiply<16, 16, 16, __nv_bfloat16, __nv_bfloat16, float, row_major, row_major>();
    multiply<16, 16, 8, float, precision::tf32, float, row_major, col_major>();
    multiply<8, 8, 4, double, double, double, row_major, col_major>();
#endif
}

// The PTX manual fixes which thread holds which element.
__global__ void documented_layouts() {
    __shared__ __align__(16) unsigned short rows[32][8];
    int lane = threadIdx.x, group = lane / 4, member = lane % 4;
    for (int column = 0; column < 8; ++column) rows[lane][column] = lane * 8 + column;
    __syncthreads();
    unsigned row = __cvta_generic_to_shared(rows[lane]), r[4];
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];" : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3]) : "r"(row));
    for (int part = 0; part < 4; ++part) CHECK(r[part] == (64 * part + 2 * lane) * 0x10001 + 0x10000);
    asm volatile("ldmatrix.sync.aligned.m8n8.x1.trans.shared.b16 {%0}, [%1];" : "=r"(r[1]) : "r"(row));
    CHECK(r[1] == (16 * member + group) * 0x10001 + 0x80000);
    asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %1;" : "=r"(r[2]) : "r"(r[0]));
    CHECK(r[2] == r[1]);
#if __CUDA_ARCH__ >= 900
    asm volatile("stmatrix.sync.aligned.m8n8.x2.trans.shared.b16 [%0], {%1,%2};" ::"r"(row), "r"(r[3]), "r"(r[1]) : "memory");
    __syncthreads();
    CHECK(rows[member][group] == 192 + 8 * group + member && rows[8 + group][member] == 8 * group + member);
#endif
#if __CUDA_ARCH__ >= 800
    unsigned a[4] = {}, b[2] = {};
    for (int index = 0; index < 16; ++index) {
        a[index / 4] |= (left(group + index / 4 % 2 * 8, member * 4 + index % 4 + index / 8 * 16) & 255) << index % 4 * 8;
        if (index < 8) b[index / 4] |= (right(member * 4 + index % 4 + index / 4 * 16, group) + 130) << index % 4 * 8;
    }
    int sums[4] = {1, 2, 3, 4};
    asm volatile("mma.sync.aligned.m16n8k32.row.col.s32.s8.u8.s32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
                 : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
    for (int index = 0; index < 4; ++index) {
        int wanted = index + 1;
#pragma unroll 1
        for (int k = 0; k < 32; ++k) wanted += left(group + index / 2 * 8, k) * (right(k, member * 2 + index % 2) + 130);
        CHECK(sums[index] == wanted);
    }
#endif
}

int main() {
    RUN(halves, 1, 32);
    RUN(bytes, 1, 32);
    RUN(other_formats, 1, 32);
    RUN(documented_layouts, 1, 32);
}

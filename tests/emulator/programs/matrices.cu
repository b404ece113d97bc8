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
}

// A product of 16 rows through PTX. `Word` has `per_word` elements of a factor, and `encode` gives the bits of one.
template <int depth, int per_word, class Word, class Sum, class Encode, class Multiply>
__device__ void documented_product(Encode encode, Multiply multiply) {
    constexpr int words = depth / 2 / per_word, bits = 32 / per_word;
    int group = threadIdx.x / 4, member = threadIdx.x % 4;
    Word a[words] = {}, b[words / 2] = {};
#pragma unroll
    for (int word = 0; word < words; ++word) {
#pragma unroll 1
        for (int part = 0; part < per_word; ++part) {
            a[word] |= Word(encode(left(group + word % 2 * 8, (word / 2 * 4 + member) * per_word + part))) << part * bits;
            if (word < words / 2) b[word] |= Word(encode(right((word * 4 + member) * per_word + part, group))) << part * bits;
        }
    }
    Sum sums[4] = {1, 2, 3, 4};
    multiply(sums, a, b);
#pragma unroll
    for (int index = 0; index < 4; ++index) {
        int wanted = index + 1;
#pragma unroll 1
        for (int k = 0; k < depth; ++k) wanted += left(group + index / 2 * 8, k) * right(k, member * 2 + index % 2);
        CHECK(sums[index] == wanted);
    }
}

// Each of these has four registers of sums, four of the first factor and two of the second.
#define PRODUCT(shape_and_types, sum, factor)                                                                    \
    [](auto* s, auto* a, auto* b) {                                                                              \
        asm volatile("mma.sync.aligned." shape_and_types " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
                     : sum(s[0]), sum(s[1]), sum(s[2]), sum(s[3])                                                \
                     : factor(a[0]), factor(a[1]), factor(a[2]), factor(a[3]), factor(b[0]), factor(b[1]));      \
    }

__global__ void documented_products() {
#if __CUDA_ARCH__ >= 800
    documented_product<32, 4, unsigned, int>([](int x) { return x & 255; }, PRODUCT("m16n8k32.row.col.s32.s8.s8.s32", "+r", "r"));
    documented_product<64, 8, unsigned, int>([](int x) { return x & 15; }, PRODUCT("m16n8k64.row.col.s32.s4.s4.s32", "+r", "r"));
    documented_product<16, 2, unsigned, float>([](int x) { return __half_as_ushort(x); }, PRODUCT("m16n8k16.row.col.f32.f16.f16.f32", "+f", "r"));
    documented_product<8, 1, unsigned, float>([](int x) { return __float_as_uint(x); }, PRODUCT("m16n8k8.row.col.f32.tf32.tf32.f32", "+f", "r"));
#endif
#if __CUDA_ARCH__ >= 900
    documented_product<32, 4, unsigned, float>([](int x) { return __half_as_ushort(x) >> 8; }, PRODUCT("m16n8k32.row.col.f32.e5m2.e5m2.f32", "+f", "r"));
    documented_product<8, 1, long long, double>([](int x) { return __double_as_longlong(x); }, PRODUCT("m16n8k8.row.col.f64.f64.f64.f64", "+d", "l"));
#endif
}

int main() {
    RUN(halves, 1, 32);
    RUN(bytes, 1, 32);
    RUN(other_formats, 1, 32);
    RUN(documented_layouts, 1, 32);
    RUN(documented_products, 1, 32);
}

// Tensor cores, asynchronous copies and clusters, as far as each target has them.

#include <cuda_bf16.h>
#include <mma.h>

using namespace nvcuda::wmma;

template <class In, class Out, int M, int N, int K, class Stored = In> __device__ void multiply(void* p) {
    fragment<matrix_a, M, N, K, In, row_major> a;
    fragment<matrix_b, M, N, K, In, col_major> b;
    fragment<accumulator, M, N, K, Out> c;
    load_matrix_sync(a, (Stored*)p, 64), load_matrix_sync(b, (Stored*)p + 4096, 64);
    load_matrix_sync(c, (Out*)p, 64, mem_row_major);
    mma_sync(c, a, b, c);
    store_matrix_sync((Out*)p, c, 64, mem_col_major);
}

__global__ void matrices(void* p) {
    extern __shared__ char tile[];
    multiply<half, float, 16, 16, 16>(tile), multiply<half, half, 32, 8, 16>(p), multiply<signed char, int, 16, 16, 16>(p);
#if __CUDA_ARCH__ >= 800
    multiply<__nv_bfloat16, float, 16, 16, 16>(tile), multiply<double, double, 8, 8, 4>(p);
    multiply<precision::tf32, float, 16, 16, 8, float>(p);
#endif
}

#define D4 "{%0,%1,%2,%3}"
#define FLOATS "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
#define WORDS "+r"(r[0]), "+r"(r[1]), "+r"(r[2]), "+r"(r[3])

__global__ void copies(float* p, unsigned s, unsigned long long map) {
    float d[4] = {p[0], p[1], p[2], p[3]};
    unsigned r[4] = {s, s + 1, s * 3, threadIdx.x};
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 " D4 ", [%4];" : WORDS : "r"(s));
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2; cp.async.commit_group;" ::"r"(r[0]), "l"(p), "r"(r[1]));
    asm volatile("cp.async.ca.shared.global.L2::128B [%0+8], [%1+64], 4; cp.async.wait_group 1;" ::"r"(s), "l"(p));
    asm volatile("mbarrier.init.shared.b64 [%0], 32; cp.async.mbarrier.arrive.shared.b64 [%0];" ::"r"(s));
    asm volatile("cvt.rna.tf32.f32 %0, %1;" : "=r"(r[3]) : "f"(d[2]));
    asm volatile("redux.sync.max.s32 %0, %0, -1;" : "+r"(r[2]));
    asm volatile("mma.sp::ordered_metadata.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 " D4 ", {%4,%5}, {%6,%7}, " D4 ", %4, 0;"
                 : FLOATS : "r"(r[0]), "r"(r[1]), "r"(r[2]), "r"(r[3]));
#endif
#if __CUDA_ARCH__ >= 890
    asm volatile("mma.sync.aligned.m16n8k32.row.col.f32.e4m3.e5m2.f32 " D4 ", {%4,%5,%6,%7}, {%5,%6}, " D4 ";"
                 : FLOATS : "r"(r[0]), "r"(r[1]), "r"(r[2]), "r"(r[3]));
    asm volatile("{ .reg .b16 h; cvt.rn.satfinite.e4m3x2.f32 h, %1, %2; cvt.rn.f16x2.e5m2x2 %0, h; }" : "=r"(r[3]) : "f"(d[0]), "f"(d[1]));
#endif
#if __CUDA_ARCH__ >= 900
    asm volatile("{ .reg .pred p; elect.sync _|p, -1; @p mbarrier.arrive.expect_tx.shared.b64 _, [%0], 256;"
                 "@p cp.async.bulk.tensor.2d.shared::cta.global.mbarrier::complete_tx::bytes [%0+128], [%1, {%0, %0}], [%0];"
                 "again: mbarrier.try_wait.parity.shared.b64 p, [%0], 0; @!p bra again; }" ::"r"(s), "l"(map));
    asm volatile("fence.proxy.async; cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%1, {%0, %0, %0}], [%0];"
                 "cp.async.bulk.global.shared::cta.bulk_group [%1], [%0], 512;"
                 "cp.reduce.async.bulk.global.shared::cta.bulk_group.add.u32 [%1], [%0], 64;"
                 "cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0; prefetch.tensormap [%1];" ::"r"(s), "l"(map));
    asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%4], " D4 ";" : WORDS : "r"(s));
    asm volatile("barrier.cluster.arrive; barrier.cluster.wait; mapa.shared::cluster.u32 %0, %0, 1;"
                 "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.u32 [%0], %0, [%0+8];"
                 "ld.shared::cluster.u32 %0, [%0]; griddepcontrol.wait;" : "+r"(r[1]));
#endif
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    asm volatile("wgmma.fence.sync.aligned;"
                 "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 " D4 ", %4, %4, 1, 1, 1, 0, 1;"
                 "wgmma.mma_async.sync.aligned.m64n8k32.f32.e4m3.e4m3 " D4 ", {%5,%6,%7,%8}, %4, 1, 1, 1;"
                 "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
                 : FLOATS : "l"(map), "r"(r[0]), "r"(r[1]), "r"(r[2]), "r"(r[3]));
#endif
#if defined __CUDA_ARCH_FEAT_SM100_ALL || defined __CUDA_ARCH_FEAT_SM103_ALL || defined __CUDA_ARCH_FEAT_SM110_ALL
    asm volatile("tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%0], 64;"
                 "tcgen05.cp.cta_group::1.128x256b [%0], %1;"
                 "tcgen05.mma.cta_group::1.kind::f16 [%0], %1, %1, %0, 1;"
                 "tcgen05.mma.cta_group::1.kind::f8f6f4 [%0], [%0+8], %1, %0, 0;"
                 "tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [%0];" ::"r"(s), "l"(map));
    asm volatile("tcgen05.ld.sync.aligned.32x32b.x4.b32 " D4 ", [%4]; tcgen05.wait::ld.sync.aligned;"
                 "tcgen05.st.sync.aligned.16x256b.x1.b32 [%4], " D4 "; tcgen05.wait::st.sync.aligned;"
                 "tcgen05.dealloc.cta_group::1.sync.aligned.b32 %4, 64;" : WORDS : "r"(s));
#endif
    for (int i = 0; i < 4; ++i) p[threadIdx.x + 32 * i] = d[i] + r[i];
}

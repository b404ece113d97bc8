// Every shape of matrix product, with its result going straight to each kind of reader. It shows their latencies.

#define D2 "{%0,%1}"
#define D4 "{%0,%1,%2,%3}"
#define A1 "{%4}"
#define A2 "{%4,%5}"
#define A4 "{%4,%5,%6,%7}"
#define B1 "{%8}"
#define B2 "{%8,%9}"
#define B4 "{%8,%9,%10,%11}"

#define MULTIPLY(text) \
    asm volatile(text : "+r"(d.x), "+r"(d.y), "+r"(d.z), "+r"(d.w) \
                 : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y), "r"(b.z), "r"(b.w))
#define REPEAT _Pragma("unroll") for (int i = 0; i < 8; ++i)
#define KERNEL(name, text)                                                                  \
    __global__ void name(int4* p) {                                                         \
        int4 a = p[threadIdx.x], b = p[threadIdx.x + 32], d = p[threadIdx.x + 64];          \
        REPEAT { MULTIPLY(text); }                                                          \
        REPEAT { MULTIPLY(text); d.x ^= a.x; }                                              \
        REPEAT { MULTIPLY(text); d.x = __float_as_int(__int_as_float(d.x) * 3.f); }         \
        REPEAT { MULTIPLY(text); a.x = d.x, a.y = d.y; }                                    \
        REPEAT { MULTIPLY(text); p[threadIdx.x + 96 + 32 * i] = d; __syncwarp(); }          \
    }
#define DENSE(name, shape, types, D, A, B) \
    KERNEL(name, "mma.sync.aligned." shape ".row.col." types " " D "," A "," B "," D ";")
#define SPARSE(name, shape, types, D, A, B) \
    KERNEL(name, "mma.sp::ordered_metadata.sync.aligned." shape ".row.col." types " " D "," A "," B "," D ", %11, 0;")

DENSE(h8, "m16n8k8", "f16.f16.f16.f16", D2, A2, B1)
DENSE(f8, "m16n8k8", "f32.f16.f16.f32", D4, A2, B1)
DENSE(byte8, "m8n8k16", "s32.s8.s8.s32", D2, A1, B1)
DENSE(nibble8, "m8n8k32", "s32.s4.s4.s32", D2, A1, B1)
DENSE(bit8, "m8n8k128", "s32.b1.b1.s32.xor.popc", D2, A1, B1)
#if __CUDA_ARCH__ >= 800
DENSE(h16, "m16n8k16", "f16.f16.f16.f16", D2, A4, B2)
DENSE(f16, "m16n8k16", "f32.f16.f16.f32", D4, A4, B2)
DENSE(brain8, "m16n8k8", "f32.bf16.bf16.f32", D4, A2, B1)
DENSE(brain16, "m16n8k16", "f32.bf16.bf16.f32", D4, A4, B2)
DENSE(tensor4, "m16n8k4", "f32.tf32.tf32.f32", D4, A2, B1)
DENSE(tensor8, "m16n8k8", "f32.tf32.tf32.f32", D4, A4, B2)
DENSE(byte16, "m16n8k16", "s32.s8.s8.s32", D4, A2, B1)
DENSE(byte32, "m16n8k32", "s32.s8.s8.s32", D4, A4, B2)
DENSE(nibble64, "m16n8k64", "s32.s4.s4.s32", D4, A4, B2)
DENSE(bit256, "m16n8k256", "s32.b1.b1.s32.and.popc", D4, A4, B2)
SPARSE(sparse16, "m16n8k16", "f32.f16.f16.f32", D4, A2, B2)
SPARSE(sparse32, "m16n8k32", "f32.f16.f16.f32", D4, A4, B4)
SPARSE(sparse_half32, "m16n8k32", "f16.f16.f16.f16", D2, A4, B4)
SPARSE(sparse_brain32, "m16n8k32", "f32.bf16.bf16.f32", D4, A4, B4)
SPARSE(sparse_byte64, "m16n8k64", "s32.s8.s8.s32", D4, A4, B4)
#endif
#if __CUDA_ARCH__ >= 890
DENSE(quarter32, "m16n8k32", "f32.e4m3.e5m2.f32", D4, A4, B2)
#endif

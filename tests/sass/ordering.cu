// Waits that no register explains: a load or an atomic that acquires must be done before what follows starts.

#define KERNEL(name, text)                                                              \
    extern "C" __global__ void name(int* p, int* q, unsigned s) {                       \
        int v, w;                                                                       \
        asm volatile(text : "=r"(v), "=r"(w) : "l"(p), "l"(q), "r"(s) : "memory");      \
        p[9] = w, q[7] = v;                                                             \
    }

KERNEL(acquire_block, "ld.acquire.cta.global.b32 %0, [%2]; ld.global.b32 %1, [%3];")
KERNEL(acquire_device, "ld.acquire.gpu.global.b32 %0, [%2]; ld.shared.b32 %1, [%4];")
KERNEL(acquire_shared, "ld.acquire.cta.shared.b32 %0, [%4]; ld.global.b32 %1, [%3];")
KERNEL(acquire_atomic, "atom.acquire.cta.shared.exch.b32 %0, [%4], %4; ld.global.b32 %1, [%3];")
KERNEL(fence, "ld.global.b32 %0, [%2]; fence.acq_rel.gpu; ld.global.b32 %1, [%3];")

// Code for every target that image libraries lack: FP64, small floats, textures, atomics, calls and tables.

#include <cooperative_groups.h>
#include <cstdio>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

__constant__ double weights[64];

__global__ void doubles(double* p, float* f, long long* n) {
    double x = p[threadIdx.x], y = weights[*n & 63];
    p[0] = fma(x, y, 1.5) / y + sqrt(x) + exp(y) + fmin(x, y) + floor(x) + (double)*n + f[1];
    f[0] = x + tanhf(f[2]) + __sinf(f[3]) + rsqrtf(f[4]) + fmodf(f[5], f[6]);
    n[1] = (long long)x / n[2] + __popcll(n[3]) + __brevll(n[4]) + __clzll(n[5]) + max(n[6], n[7]);
}

__global__ void halves(half2* h, __nv_bfloat162* b, float* f, int* n) {
    h[0] = __hfma2(h[1], __habs2(h[2]), __float2half2_rn(0.75f)) * __hmax2(h[3], -h[4]) + __hgt2(h[5], h[6]);
    h[7].x = hexp(h[8].y) + __float2half(f[0]) + __int2half_rn(n[0]);
    b[0] = b[1] * b[2] + __floats2bfloat162_rn(f[1], f[2]);
    f[3] = __low2float(h[9]) + __high2float(b[3]);
    n[1] = __hlt(h[10].x, h[10].y) + __dp4a(n[2], n[3], n[4]) + __vabsdiffu4(n[5], n[6]) + __sad(n[7], n[8], 1) +
           __funnelshift_l(n[9], n[10], n[11]) + __vimax3_s32(n[12], n[13], n[14]) + __byte_perm(n[15], n[16], n[17]);
}

__global__ void images(cudaTextureObject_t t, cudaSurfaceObject_t s, float4* p, float x, float y) {
    p[0] = tex2D<float4>(t, x, y);
    p[1] = tex3DLod<float4>(t, x, y, x * y, 2);
    p[2] = tex2Dgather<float4>(t, x, y, 1);
    p[3] = tex2DGrad<float4>(t, x, y, {x, y}, {y, x});
    p[4].x = tex1Dfetch<float>(t, threadIdx.x) + tex2DLayered<float2>(t, x, y, 3).y + texCubemap<float>(t, x, y, 1);
    surf2Dwrite(surf3Dread<float4>(s, 16, threadIdx.x, 2), s, 32, threadIdx.y);
}

__global__ void atomics(int* n, unsigned long long* l, float* f, double* d, half2* h) {
    __shared__ int counts[32];
    __shared__ float sums[32];
    atomicAdd(&counts[*n], 1), atomicAdd(&sums[n[1]], *f), atomicMax(&counts[n[2]], n[3]);
    n[4] = __syncthreads_count(counts[3]) + __syncthreads_or(sums[2] > 0);
    n[5] = atomicCAS(n + 6, 1, 2) + atomicExch(n + 7, 3) + atomicMin(l, l[1]) + atomicCAS(l + 2, l[3], l[4]);
    atomicAdd(f, 1.f), atomicAdd(d, 2.), atomicAdd(h, h[1]), atomicOr_system(n + 8, 4);
    __threadfence(), __nanosleep(*n);
    n[9] = __match_any_sync(~0, *n) + __ballot_sync(~0, *n > 2) + __shfl_xor_sync(__activemask(), *n, 4) + clock64();
    cooperative_groups::this_grid().sync();
}

struct Shape {
    __device__ virtual float area(float x) = 0;
};

__device__ __noinline__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

__global__ void control(Shape* shape, int* n) {
    volatile int local[20];
    for (int i = 0; i < n[0]; ++i) {
        switch (n[i]) {
#define CASE(k) case k: local[n[k] % 20] = n[i + k] * (k + 3) + fibonacci(k); n[k + 9] ^= i; break;
            CASE(0) CASE(1) CASE(2) CASE(3) CASE(4) CASE(5) CASE(6) CASE(7) CASE(8) CASE(9) CASE(10) CASE(11)
        }
    }
    if (n[1] > threadIdx.x) n[2] = __shfl_sync(n[3], shape->area(local[3]), 0);
    if (n[4] < 0) printf("%d\n", n[4]), __trap();
}

// What generated programs share. All of it means the same to the host compiler and to the device's.
#pragma once
#include <cmath>
#include <cstdio>
#include <cstring>

using u32 = unsigned;
using u64 = unsigned long long;
using s64 = long long;

constexpr u32 THREADS = 64;

#define BOTH __host__ __device__

// A variable has a twin on the host. OWN picks the one that the code at hand can reach.
#define TWINS(space, type, name, ...) space type name __VA_ARGS__; type host_##name __VA_ARGS__
#define DECLARE(space, type, name, ...) extern space type name __VA_ARGS__; extern type host_##name __VA_ARGS__
#ifdef __CUDA_ARCH__
#define OWN(name) name
#define SHARED __shared__
#else
#define OWN(name) host_##name
#define SHARED static
#endif

struct State {
    u32 a, b;
    u64 w;
    float f;
    double d;
};

using Function = State (*)(State, u32 thread, u32 depth);

// NaNs differ between processors, and so do conversions of numbers that are out of range.
BOTH inline u32 bits(float value) {
    u32 result = 1;
    if (value == value) memcpy(&result, &value, sizeof result);
    return result;
}

BOTH inline u64 bits(double value) {
    u64 result = 1;
    if (value == value) memcpy(&result, &value, sizeof result);
    return result;
}

template <class T> BOTH T tame(T value) { return value > T(-1e9) && value < T(1e9) ? value : T(0.75); }
template <class T> BOTH T least(T a, T b) { return a < b ? a : b; }
template <class T> BOTH T greatest(T a, T b) { return a > b ? a : b; }
template <class T> BOTH T nonzero(T value) { return value ? value : 7; }
// The quotient of the least number and -1 is undefined.
template <class T> BOTH T divisor(T value) { return value == 0 || value == -1 ? 7 : value; }
BOTH inline u32 rotated(u32 value, u32 count) { return value << (count & 31) | value >> (-count & 31); }

#ifdef __CUDA_ARCH__
__device__ inline u32 ones(u64 value) { return __popcll(value); }
__device__ inline u32 leading_zeros(u32 value) { return __clz(value); }
__device__ inline u64 high_product(u64 a, u64 b) { return __umul64hi(a, b); }
__device__ inline u32 fetch_add(u32* place, u32 amount) { return atomicAdd(place, amount); }
#else
inline u32 ones(u64 value) { return __builtin_popcountll(value); }
inline u32 leading_zeros(u32 value) { return value ? __builtin_clz(value) : 32; }
inline u64 high_product(u64 a, u64 b) { return (unsigned __int128)a * b >> 64; }
inline u32 fetch_add(u32* place, u32 amount) { return (*place += amount) - amount; }
#endif

// Each file has its own copy of these, and the linker keeps one.
template <int N> BOTH __noinline__ u32 stirred(u32 value) { return (value ^ value >> N) * 0x9e3779b1; }

struct Shape {
    BOTH virtual u32 apply(u32 value) const { return value + 11; }
};

struct Scaled : Shape {
    u32 factor;
    BOTH Scaled(u32 factor) : factor(factor) {}
    BOTH u32 apply(u32 value) const override { return value * factor; }
};

BOTH inline State first_state(u32 thread, u32 seed) {
    u32 a = thread * 2654435761u + seed;
    return {a, thread % 5 + seed, u64(a) * a, float(thread) - 9.5f, double(int(a)) / 4096};
}

BOTH inline u64 digest(State s) { return (((s.a * 31ull + s.b) * 31 + s.w) * 31 + bits(s.f)) * 31 + bits(s.d); }

// Each thread runs `function` twice. In between it takes values from others, by a shuffle and through shared memory.
template <Function function> __global__ void kernel(u64* out, u32 seed) {
    __shared__ u32 exchanged[THREADS];
    u32 thread = threadIdx.x;
    State s = function(first_state(thread, seed), thread, 2);
    exchanged[thread] = s.a;
    __syncthreads();
    s.b += exchanged[THREADS - 1 - thread] + __shfl_xor_sync(~0, s.b, 5);
    out[thread] = digest(function(s, thread, 1));
}

template <Function function> bool agrees(u32 seed) {
    State states[THREADS];
    u64* found;
    cudaMallocManaged(&found, THREADS * sizeof(u64));
    kernel<function><<<1, THREADS>>>(found, seed);
    if (cudaError_t status = cudaGetLastError()) return printf("seed %u: %s\n", seed, cudaGetErrorString(status)), false;
    cudaDeviceSynchronize();
    for (u32 thread = 0; thread < THREADS; ++thread) states[thread] = function(first_state(thread, seed), thread, 2);
    for (u32 thread = 0; thread < THREADS; ++thread) {
        State s = states[thread];
        s.b += states[THREADS - 1 - thread].a + states[thread ^ 5].b;
        if (digest(function(s, thread, 1)) != found[thread]) return printf("seed %u: thread %u differs\n", seed, thread), false;
    }
    return true;
}

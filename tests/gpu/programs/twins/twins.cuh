// Functions that have the same code, and variables that nothing uses.
#pragma once

template <class T> __device__ __noinline__ T twice(T x) { return x + x; }
template <class T> __device__ __noinline__ T four_times(T x) { return twice(twice(x)); }
template <int Tag> __device__ __noinline__ int depth(int n) { return n < 2 ? n : depth<Tag>(n - 1) + depth<Tag>(n - 2); }
template <int Tag> __device__ __noinline__ double scaled(double x) { return x * 1.2345678 + 8.7654321; }
template <int Tag> __device__ __noinline__ double rescaled(double x) { return x * (1.2345678 + (Tag + 1) * 1e-9) + 8.7654321; }

// These differ only in what they refer to.
template <int Tag> __device__ int counter;
template <int Tag> __device__ __noinline__ int bump() { return ++counter<Tag>; }

// These must keep addresses of their own.
template <int Tag> __device__ __noinline__ int negated(int x) { return -x; }
using Unary = int (*)(int);

struct Unused {
    __device__ virtual int get() { return counter<9>; }
};

// Without -rdc the files are compiled as one, and these would be definitions.
#ifdef __CUDACC_RDC__
extern __device__ Unary table[2];
extern __constant__ int steps[4];
#endif
__device__ int elsewhere(int x);

#include "twins.cuh"

__constant__ int unused_constants[100] = {1};
__constant__ int steps[4] = {3, 5, 7, 11};
__device__ int unused_values[100] = {1}, unused_zeros[100];
__device__ Unary table[2] = {negated<0>, negated<1>}, unused_table[1] = {negated<2>};
__shared__ int unused_shared[1000];

__device__ Unused* never_called() { return unused_shared[threadIdx.x] ? new Unused : nullptr; }
static __device__ __noinline__ int own(int x) { return x + x; }
__device__ int elsewhere(int x) { return own(x) + four_times(x) + depth<2>(x); }

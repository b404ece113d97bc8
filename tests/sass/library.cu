// A good deal of ordinary code, for the targets that NVIDIA's libraries leave out.

#include <cub/cub.cuh>
#include <cuda_fp16.h>

template <class T> void use(T* in, T* out, int* keys, void* scratch, size_t size) {
    cub::DeviceRadixSort::SortPairs(scratch, size, in, out, keys, keys, 1000);
    cub::DeviceScan::InclusiveSum(scratch, size, in, out, 1000);
    cub::DeviceReduce::Max(scratch, size, in, out, 1000);
    cub::DeviceSelect::Unique(scratch, size, in, out, keys, 1000);
}

template void use(float*, float*, int*, void*, size_t);
template void use(double*, double*, int*, void*, size_t);
template void use(long long*, long long*, int*, void*, size_t);

template <class T> __global__ void mathematics(T* p) {
    T x = p[threadIdx.x], y = p[threadIdx.y];
    p[threadIdx.x] = pow(x, y) + sin(x) * tan(y) + erfinv(x) / lgamma(y) + atan2(x, y) + cbrt(x) + j1(y) + fmod(x, y);
}

template __global__ void mathematics(float*);
template __global__ void mathematics(double*);

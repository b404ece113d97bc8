// Calls across files, with registers, stack frames, literal pools and a jump table in the callees.
#include "check.cuh"

extern __device__ int many_registers(const int* values), large_frame(int n), dispatch(int which, int x);
extern __device__ double polynomial(double x);

__global__ void integers(int* out, const int* values, int n) {
    out[0] = many_registers(values);
    out[1] = large_frame(n);
    for (int which = 0; which < n; ++which) out[2] += dispatch(which, 100);
}

__global__ void reals(double* out, double x) { *out = polynomial(x) * 1.0000001; }

int main() {
    int *out = results<int>(3), *values = results<int>(64), products = 0;
    for (int i = 0; i < 64; ++i) values[i] = i;
    for (int i = 0; i < 64; ++i) products += i * (63 - i);
    double* real = results<double>(1);
    integers<<<1, 1>>>(out, values, 8);
    reals<<<1, 1>>>(real, 2);
    finish_kernels();
    expect("many registers", out[0], products);
    expect("large frame", out[1], 8 * 8);
    expect("jump table", out[2], 300 + (100 ^ 77) + 3 + 3200 + 14 - 100 + 10000 + 1);
    expect("literals", *real, (2 * 1.23456789 + 9.87654321) * 1.0000001);
}

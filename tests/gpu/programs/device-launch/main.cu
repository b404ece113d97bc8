// A kernel that launches one from another file, through cudadevrt.
#include "check.cuh"

extern __global__ void add(int* out, int amount);

__global__ void parent(int* out) {
    add<<<1, 32>>>(out, 1);
    add<<<2, 4, 0, cudaStreamTailLaunch>>>(out, 100);
}

int main() {
    int* out = results<int>(1);
    parent<<<1, 1>>>(out);
    finish_kernels();
    expect("sum over both children", *out, 32 + 800);
}

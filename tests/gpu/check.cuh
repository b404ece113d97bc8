// What the self-checking programs share. Each prints its results and exits with 1 on a wrong one.
#pragma once
#include <cstdio>
#include <cstdlib>

inline void require(cudaError_t status, const char* what) {
    if (status == cudaSuccess) return;
    printf("%s: %s\n", what, cudaGetErrorString(status));
    exit(1);
}

// Zeroed memory that both the host and kernels can use.
template <class T> T* results(int count) {
    T* memory;
    require(cudaMallocManaged(&memory, count * sizeof(T)), "allocating");
    for (int i = 0; i < count; ++i) memory[i] = T();
    return memory;
}

inline void finish_kernels() {
    require(cudaGetLastError(), "launching");
    require(cudaDeviceSynchronize(), "running");
}

inline void expect(const char* what, double found, double wanted) {
    printf("%s = %.17g\n", what, found);
    double error = found > wanted ? found - wanted : wanted - found;
    if (error <= 1e-9) return;
    printf("but it should be %.17g\n", wanted);
    exit(1);
}

// What the self-checking programs share. A kernel states its facts with CHECK, and RUN reports the first false one.
#pragma once
#include <cstdio>
#include <cstdlib>

static __device__ int failed_line;
#define CHECK(fact) ((fact) ? 0 : atomicCAS(&failed_line, 0, __LINE__))

#define REQUIRE(fact) ((fact) ? void() : (printf("line %d: %s is false\n", __LINE__, #fact), exit(1)))
#define SUCCEED(call) REQUIRE((call) == cudaSuccess)

static void finish(const char* kernel) {
    int line;
    SUCCEED(cudaGetLastError());
    SUCCEED(cudaMemcpyFromSymbol(&line, failed_line, sizeof line));
    if (line) printf("%s: the check in line %d has failed\n", kernel, line), exit(1);
}

#define RUN(kernel, blocks, threads, ...) (kernel<<<blocks, threads>>>(__VA_ARGS__), finish(#kernel))

// Zeroed memory that both the host and kernels can use.
template <class T> T* managed(size_t count) {
    T* memory;
    SUCCEED(cudaMallocManaged(&memory, count * sizeof(T)));
    SUCCEED(cudaMemset(memory, 0, count * sizeof(T)));
    return memory;
}

// Its argument, which the compiler can no longer reason about.
static __device__ int zero;
template <class T> __device__ T opaque(T value) { return value + *(volatile int*)&zero; }

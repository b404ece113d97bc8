// The functions of the runtime, with the errors that they should return.
#include <unistd.h>

#include <cassert>
#include <cstring>
#include <string>
#include <thread>
#include <vector>

#include "test.cuh"

__constant__ int factors[4];
__device__ int total = 3;

__global__ void scale(int* values, int count) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) values[i] *= factors[i % 4];
}

__global__ void __launch_bounds__(64) last_of_much(int* out, int count) {
    extern __shared__ int much[];
    much[count - 1] = count;
    *out = ((volatile int*)much)[count - 1];
}

// Each block takes a while, and then reads what the one before it has written.
__global__ void chain(unsigned* links) {
    unsigned value = threadIdx.x;
    for (int turn = 0; turn < 500; ++turn) value = value * 33 + turn;
    if (threadIdx.x == 0) links[blockIdx.x + 1] = links[blockIdx.x] + 1 + (value == 1);
}

__global__ void speak(long long large) {
    CHECK(printf("%5d|%-4s|%+.2f|%llx|%c|%hhu|%*u|%.3s|%%|%e\n", -7, "ab", 1.5f, large, 'z', 259, 3, 9u, "abcdef", 0.25) == 10);
}

__global__ void insist(int limit) { assert(threadIdx.x < limit); }

void queries() {
    cudaDeviceProp properties;
    cudaFuncAttributes attributes;
    int count, major, blocks;
    SUCCEED(cudaGetDeviceCount(&count));
    SUCCEED(cudaGetDeviceProperties(&properties, 0));
    SUCCEED(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0));
    REQUIRE(count == 1 && properties.major == major && properties.warpSize == 32 && properties.maxThreadsDim[2] == 64);
    REQUIRE(properties.managedMemory && properties.cooperativeLaunch && properties.unifiedAddressing && properties.canMapHostMemory);
    REQUIRE(properties.sharedMemPerBlockOptin + properties.reservedSharedMemPerBlock == properties.sharedMemPerMultiprocessor);
    SUCCEED(cudaFuncGetAttributes(&attributes, last_of_much));
    REQUIRE(attributes.binaryVersion / 10 == major && attributes.ptxVersion / 10 == major && attributes.maxThreadsPerBlock == 64);
    SUCCEED(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, scale, 256, 0));
    REQUIRE(blocks == properties.maxThreadsPerMultiProcessor / 256);
}

void errors() {
    int *device, host[2] = {}, *out = managed<int>(1);
    SUCCEED(cudaMalloc(&device, sizeof(int)));
    REQUIRE(cudaSetDevice(1) == cudaErrorInvalidDevice && cudaPeekAtLastError() == cudaErrorInvalidDevice);
    std::thread([] { SUCCEED(cudaGetLastError()); }).join();
    REQUIRE(cudaGetLastError() == cudaErrorInvalidDevice && cudaGetLastError() == cudaSuccess);
    REQUIRE(cudaMemcpy(device, host, sizeof host, cudaMemcpyHostToDevice) == cudaErrorInvalidValue);
    REQUIRE(cudaMemcpyToSymbol(total, host, sizeof host) == cudaErrorInvalidValue && cudaFree(host) == cudaErrorInvalidValue);
    REQUIRE(cudaFree(device) == cudaSuccess && cudaFree(device) == cudaErrorInvalidValue);
    REQUIRE(cudaMalloc(&device, 1ull << 50) == cudaErrorMemoryAllocation);
    REQUIRE(!strcmp(cudaGetErrorName(cudaGetLastError()), "cudaErrorMemoryAllocation"));
    scale<<<1, 1025>>>(out, 0);
    REQUIRE(cudaGetLastError() != cudaSuccess);
    last_of_much<<<1, 1, 60000>>>(out, 15000);
    REQUIRE(cudaGetLastError() == cudaErrorInvalidValue && *out == 0);
    SUCCEED(cudaFuncSetAttribute(last_of_much, cudaFuncAttributeMaxDynamicSharedMemorySize, 60000));
    last_of_much<<<1, 1, 60000>>>(out, 15000);
    REQUIRE(cudaDeviceSynchronize() == cudaSuccess && *out == 15000);
}

void kinds_of_memory() {
    const int count = 1 << 16, wanted[] = {2, 3, 4, 5};
    int *pinned, *device, *mapped, rows[3][2] = {{1, 2}, {3, 4}, {5, 6}}, column[3], calls = 0;
    std::vector<int> own(count, 1);
    SUCCEED(cudaMemcpyToSymbol(factors, wanted, sizeof wanted));
    SUCCEED(cudaMallocHost(&pinned, count * sizeof(int)));
    SUCCEED(cudaHostRegister(own.data(), count * sizeof(int), cudaHostRegisterMapped));
    SUCCEED(cudaHostGetDevicePointer(&mapped, own.data(), 0));
    RUN(scale, 256, 256, mapped, count);

    cudaStream_t stream;
    cudaEvent_t start, end;
    float time;
    SUCCEED(cudaStreamCreate(&stream) | cudaEventCreate(&start) | cudaEventCreate(&end) | cudaEventRecord(start, stream));
    SUCCEED(cudaMallocAsync(&device, count * sizeof(int), stream));
    SUCCEED(cudaMemcpyAsync(device, own.data(), count * sizeof(int), cudaMemcpyDefault, stream));
    scale<<<16, 64, 0, stream>>>(device, count);
    SUCCEED(cudaMemcpyAsync(pinned, device, count * sizeof(int), cudaMemcpyDeviceToHost, stream));
    SUCCEED(cudaLaunchHostFunc(stream, [](void* calls) { *(int*)calls += 1; }, &calls));
    SUCCEED(cudaEventRecord(end, stream));
    SUCCEED(cudaEventSynchronize(end));
    REQUIRE(cudaEventElapsedTime(&time, start, end) == cudaSuccess && time > 0 && calls == 1);
    for (int i = 0; i < count; ++i) REQUIRE(own[i] == wanted[i % 4] && pinned[i] == own[i] * own[i]);

    cudaPointerAttributes attributes;
    REQUIRE(cudaPointerGetAttributes(&attributes, device + 9) == cudaSuccess && attributes.type == cudaMemoryTypeDevice);
    REQUIRE(cudaPointerGetAttributes(&attributes, rows) == cudaSuccess && attributes.type == cudaMemoryTypeUnregistered);
    size_t pitch;
    SUCCEED(cudaMallocPitch(&device, &pitch, sizeof rows[0], 3));
    SUCCEED(cudaMemcpy2D(device, pitch, rows, sizeof rows[0], sizeof rows[0], 3, cudaMemcpyHostToDevice));
    SUCCEED(cudaMemcpy2D(column, sizeof(int), device + 1, pitch, sizeof(int), 3, cudaMemcpyDeviceToHost));
    REQUIRE(column[0] == 2 && column[2] == 6);
    SUCCEED(cudaHostUnregister(own.data()));

    // Blocks run as if one after the other, however many threads the emulator uses.
    unsigned* links = managed<unsigned>(101);
    RUN(chain, 100, 64, links);
    REQUIRE(links[100] == 100);
}

// What `action` writes to `stream`.
template <class Action> std::string output_of(FILE* stream, Action action) {
    FILE* file = tmpfile();
    int saved = dup(fileno(stream));
    fflush(stream), dup2(fileno(file), fileno(stream));
    action();
    fflush(stream), dup2(saved, fileno(stream)), rewind(file);
    char text[1000] = "";
    return std::string(text, fread(text, 1, sizeof text, file));
}

void printing_and_assertions() {
    std::string printed = output_of(stdout, [] { speak<<<1, 1>>>(0x123456789a), printf("first\n"), finish("speak"); });
    REQUIRE(printed == "first\n   -7|ab  |+1.50|123456789a|z|3|  9|abc|%|2.500000e-01\n");
    int value = 8;
    SUCCEED(cudaMemcpyToSymbol(total, &value, sizeof value));
    printed = output_of(stderr, [] { insist<<<1, 4>>>(3); REQUIRE(cudaDeviceSynchronize() == cudaErrorAssert); });
    REQUIRE(printed.find("block: [0,0,0], thread: [3,0,0] Assertion `threadIdx.x < limit` failed.") != std::string::npos);
    REQUIRE(cudaMemcpyFromSymbol(&value, total, sizeof value) == cudaErrorAssert);
    SUCCEED(cudaDeviceReset());
    REQUIRE(cudaMemcpyFromSymbol(&value, total, sizeof value) == cudaSuccess && value == 3);
}

int main() {
    queries();
    errors();
    kinds_of_memory();
    printing_and_assertions();
}

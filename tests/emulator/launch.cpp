// Usage: launch CUBIN KERNEL THREADS ARGUMENT...
// Launches one block. An argument is a number, or *N for a pointer to 1024 words that all hold N.
// Afterwards it prints the first word behind each pointer.
#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <vector>

static void require(cudaError_t status) {
    if (status != cudaSuccess) puts(cudaGetErrorString(status)), exit(2);
}

int main(int count, char** words) {
    cudaLibrary_t library;
    cudaKernel_t kernel;
    require(cudaLibraryLoadFromFile(&library, words[1], nullptr, nullptr, 0, nullptr, nullptr, 0));
    require(cudaLibraryGetKernel(&kernel, library, words[2]));
    std::vector<unsigned long> values(count);
    std::vector<void*> arguments;
    std::vector<unsigned*> buffers;
    for (int index = 4; index < count; ++index) {
        bool is_pointer = words[index][0] == '*';
        values[index] = strtoul(words[index] + is_pointer, nullptr, 0);
        if (is_pointer) {
            require(cudaMallocManaged((void**)&buffers.emplace_back(), 1024 * sizeof(unsigned)));
            std::fill_n(buffers.back(), 1024, values[index]);
            values[index] = (unsigned long)buffers.back();
        }
        arguments.push_back(&values[index]);
    }
    require(cudaLaunchKernel(kernel, dim3(1), dim3(atoi(words[3])), arguments.data(), 0, nullptr));
    require(cudaDeviceSynchronize());
    for (unsigned* buffer : buffers) printf("%u\n", *buffer);
}

// A driver function that only a callee in another file uses.
#include "check.cuh"

extern __device__ int greet(const char* name, int number);

__global__ void speak(int* out) { *out = greet("device", 42); }

int main() {
    int* out = results<int>(1);
    speak<<<1, 1>>>(out);
    finish_kernels();
    // On the device, printf returns the number of arguments that it read.
    expect("arguments printed", *out, 2);
}

// Global, constant, managed and weak variables, and pointers in their initialisers.
#include "check.cuh"
#include "tickets.cuh"

#ifdef __CUDACC_RDC__
extern __device__ int zeros[7], *middle, set_by_host;
extern __device__ const char* names[2];
extern __constant__ double scale[3];
extern __managed__ int managed;
#endif
extern __device__ int other_ticket();
__constant__ short bias[3] = {7, 8, 9};

__global__ void gather(double* out, int i) {
    out[0] = zeros[i] + *middle;
    out[1] = names[i][0];
    out[2] = scale[i] + scale[2] + bias[i];
    out[3] = set_by_host + managed++;
    out[4] = ticket();
    out[5] = other_ticket();
}

int main() {
    double* out = results<double>(6);
    int value = 30;
    require(cudaMemcpyToSymbol(set_by_host, &value, sizeof value), "writing a variable");
    gather<<<1, 1>>>(out, 1);
    finish_kernels();
    expect("pointer to data", out[0], 3);
    expect("pointer to a string", out[1], 'b');
    expect("constants", out[2], 1.5 + 2.5 + 8);
    expect("values from the host", out[3], 39);
    expect("managed", managed, 10);
    expect("one counter for both files", out[5] - out[4], 1);
}

#include <cufftXt.h>

__device__ cufftComplex load_scaled(void* input, size_t index, void* scale, void*) {
    cufftComplex value = static_cast<cufftComplex*>(input)[index];
    return {value.x * *static_cast<float*>(scale), value.y};
}
__device__ cufftCallbackLoadC load_pointer = load_scaled;

int main() {
    cufftHandle plan;
    cufftCallbackLoadC load;
    cufftPlan1d(&plan, 1024, CUFFT_C2C, 1);
    cudaMemcpyFromSymbol(&load, load_pointer, sizeof load);
    return cufftXtSetCallback(plan, reinterpret_cast<void**>(&load), CUFFT_CB_LD_COMPLEX, nullptr);
}

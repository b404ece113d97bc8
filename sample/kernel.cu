extern __device__ float blend(float x);

extern "C" __global__ void smooth(float* values) {
    __shared__ float tile[32];
    tile[threadIdx.x] = values[threadIdx.x];
    __syncthreads();
    values[threadIdx.x] = blend(tile[31 - threadIdx.x]);
}

// nvlink overlays `bins` on `tile`, so `total` goes after both and the last two kernels pay for a tile.
__device__ __noinline__ void use_tile(float* p) { __shared__ float tile[10240]; tile[threadIdx.x] = *p; __syncthreads(); *p = tile[7]; }
__device__ __noinline__ void use_bins(int* p) { __shared__ int bins[16]; atomicAdd(&bins[*p], 1); __syncthreads(); *p = bins[3]; }
__device__ __noinline__ void use_total(int* p) { __shared__ int total; atomicAdd(&total, *p); __syncthreads(); *p = total; }

extern "C" __global__ void transpose(float* p) { use_tile(p); }
extern "C" __global__ void blur(float* p) { use_tile(p + 1); }
extern "C" __global__ void count(int* p) { use_bins(p); use_total(p); }
extern "C" __global__ void tally(int* p) { use_total(p); use_bins(p); }

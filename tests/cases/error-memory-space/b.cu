__device__ int limit = 1;
__managed__ int count = 2;

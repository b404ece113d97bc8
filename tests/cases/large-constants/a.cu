__device__ int target[3];
__device__ __noinline__ int pick(int x) { return target[x]; }
struct __attribute__((packed)) Packed { char tag; int* data; int (*function)(int); };
__device__ Packed packed = {1, target + 1, pick};
__constant__ int low[9000] = {1};
__constant__ int (*constant_pointer)(int) = pick;
__global__ void first(int* p) { *p = low[*p] + constant_pointer(1); }

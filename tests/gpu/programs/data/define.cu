#include "tickets.cuh"

__device__ int zeros[7], table[5] = {5, 4, 3, 2, 1}, *middle = &table[2], set_by_host;
__device__ const char* names[2] = {"alpha", "beta"};
__constant__ double scale[3] = {0.5, 1.5, 2.5};
__managed__ int managed = 9;

__device__ int other_ticket() { return ticket(); }

#pragma once
inline __device__ __noinline__ int ticket() {
    static int next = 40;
    return atomicAdd(&next, 1);
}

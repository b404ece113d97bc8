__device__ int many_registers(const int* values) {
    int held[64], sum = 0;
#pragma unroll
    for (int i = 0; i < 64; ++i) held[i] = ((const volatile int*)values)[i];
#pragma unroll
    for (int i = 0; i < 64; ++i) sum += held[i] * held[63 - i];
    return sum;
}

__device__ int large_frame(int n) {
    volatile int squares[500];
    for (int i = 0; i < 500; ++i) squares[i] = i * i;
    return squares[n];
}

__device__ int dispatch(int which, int x) {
    switch (which) {
        case 0: return x * 3;
        case 1: return x ^ 77;
        case 2: return __popc(x);
        case 3: return x << 5;
        case 4: return x / 7;
        case 5: return -x;
        case 6: return x * x;
        case 7: return x % 11;
    }
    return 0;
}

__device__ double polynomial(double x) { return x * 1.23456789 + 9.87654321; }

template <class T> __constant__ T factors[4] = {1, 2, 3, 4};
template <class T> __global__ void scaled(T* p) {
    __shared__ T tile[32];
    tile[threadIdx.x] = factors<T>[threadIdx.x] * 1.23456789;
    __syncthreads();
    *p = tile[3];
}

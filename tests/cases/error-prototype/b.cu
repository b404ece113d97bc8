extern "C" __device__ long convert(int x) { return x; }

__constant__ float weights[2] = {0.25f, 0.75f};

__device__ float blend(float x) { return weights[0] * x + weights[1]; }

__device__ float never_called(float x) { return 3 * x; }

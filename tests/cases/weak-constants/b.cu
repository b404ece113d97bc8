#include "scaled.cuh"
void launch_b(double* p) { scaled<<<1, 1>>>(p); }

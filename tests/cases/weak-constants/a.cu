#include "scaled.cuh"
void launch_a(double* p) { scaled<<<1, 1>>>(p); }

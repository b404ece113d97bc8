#pragma omp declare target
float scale(float value) { return 3 * value; }
#pragma omp end declare target

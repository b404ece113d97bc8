#include <cstdio>

__device__ int greet(const char* name, int number) { return printf("hello from the %s: %d\n", name, number); }

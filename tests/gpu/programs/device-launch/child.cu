__global__ void add(int* out, int amount) { atomicAdd(out, amount); }

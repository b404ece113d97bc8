// link: -keep-system-libraries
__global__ void kernel(int* p) { *p = 1; }

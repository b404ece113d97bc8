// No kernel of this module is ever launched.
__global__ void idle(int* value) { *value = 1; }

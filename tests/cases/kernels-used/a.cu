// link: -kernels-used=keep*one,other
__global__ void keep_this_one() {}
__global__ void keep_not() {}
__global__ void another() {}
void launch() { keep_not<<<1, 1>>>(); }

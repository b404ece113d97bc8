extern "C" __global__ void exact() {}
extern "C" __global__ void inexact() {}
extern "C" __global__ void exactly() {}
__global__ void overloaded() {}
__global__ void overloaded(int) {}
namespace elsewhere { __global__ void overloaded() {} }
static __global__ void hidden() {}
static __global__ void hidden_unused() {}
void launch() { exact<<<1, 1>>>(); overloaded<<<1, 1>>>(); hidden<<<1, 1>>>(); }

#pragma once
struct Shape {
    __device__ virtual double area() const = 0;
    __device__ virtual ~Shape() {}
};
__device__ Shape* make_shape(int kind, double size);
#ifdef __CUDACC_RDC__
extern __device__ int (*operations[2])(int, int);
#endif

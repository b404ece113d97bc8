#include "shapes.cuh"

template <int Divisor> struct Fraction : Shape {
    double size;
    __device__ Fraction(double size) : size(size) {}
    __device__ double area() const override { return size * size / Divisor; }
};

__device__ Shape* make_shape(int kind, double size) {
    if (kind == 0) return new Fraction<1>(size);
    return new Fraction<2>(size);
}

__device__ int sum(int a, int b) { return a + b; }
__device__ int product(int a, int b) { return a * b; }
__device__ int (*operations[2])(int, int) = {sum, product};

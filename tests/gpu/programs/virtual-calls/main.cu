// Virtual calls, a table of function pointers, and the device heap.
#include "check.cuh"
#include "shapes.cuh"

__global__ void measure(double* out, int kinds) {
    for (int kind = 0; kind < kinds; ++kind) {
        Shape* shape = make_shape(kind, 3);
        out[kind] = shape->area();
        delete shape;
        out[kinds + kind] = operations[kind](6, 7);
    }
}

int main() {
    double* out = results<double>(4);
    measure<<<1, 1>>>(out, 2);
    finish_kernels();
    expect("square", out[0], 9);
    expect("triangle", out[1], 4.5);
    expect("sum", out[2], 13);
    expect("product", out[3], 42);
}

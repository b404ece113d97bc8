// The device's mathematical library against the host's. It leans on MUFU, on directed rounding, and on bit tricks.
#include <cmath>

#include "test.cuh"

constexpr int count = 256, most_results = 64;

template <class T> __host__ __device__ int compute(T x, T y, T* out) {
    int exponent;
    T results[] = {
        sin(x), cos(x * 1000000), tan(y), asin(y), acos(y), atan(x), atan2(x, y), sinh(y), cosh(x), tanh(x), asinh(x),
        exp(x), exp2(x), expm1(y), log(x), log2(x), log10(x), log1p(y), pow(x, y), cbrt(x), hypot(x, y), erf(y), erfc(x),
        tgamma(y), fmod(x, y), remainder(x, y), round(x), trunc(x), fmin(x, y), fdim(x, y), copysign(x, y), logb(x),
        ldexp(x, 9), frexp(x, &exponent), nextafter(x, y), T(llrint(y * 1000)), T(isnan(x) + 2 * isinf(x) + 4 * signbit(y)),
    };
    int size = sizeof results / sizeof(T);
    for (int index = 0; index < size; ++index) out[index] = results[index];
    return size;
}

template <class T> __global__ void compute_all(const T* inputs, T* out) {
    compute(inputs[threadIdx.x], inputs[count + threadIdx.x], out + threadIdx.x * most_results);
}

template <class T> void compare(T tolerance) {
    T *inputs = managed<T>(2 * count), *found = managed<T>(count * most_results), wanted[most_results];
    T edges[] = {0, -T(0), 1, T(INFINITY), -T(INFINITY), T(NAN), T(1e30), T(1e-30)};
    for (int index = 0; index < count; ++index) {
        inputs[index] = index < 8 ? edges[index] : T(index * 37 % 101 - 30) / T(3.1);
        inputs[count + index] = T(index * 53 % 97 - 40) / T(41.3) + T(0.001);
    }
    RUN(compute_all, 1, count, inputs, found);
    for (int index = 0; index < count; ++index) {
        for (int place = compute(inputs[index], inputs[count + index], wanted); place--;) {
            T a = found[index * most_results + place], b = wanted[place];
            if (a == b || (std::isnan(a) && std::isnan(b)) || fabs(a - b) <= tolerance * fabs(b)) continue;
            printf("result %d for %g and %g is %.17g, not %.17g\n", place, inputs[index], inputs[count + index], a, b), exit(1);
        }
    }
}

int main() {
    compare<float>(2e-6);
    compare<double>(4e-15);
}

// Thrust and CUB, against the standard library.
#include <thrust/copy.h>
#include <thrust/device_vector.h>
#include <thrust/reduce.h>
#include <thrust/scan.h>
#include <thrust/sort.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <vector>

#include "test.cuh"

struct ByLastDigit {
    __host__ __device__ bool operator()(int a, int b) const { return a % 10 < b % 10; }
};

struct IsOdd {
    __host__ __device__ bool operator()(int value) const { return value % 2; }
};

template <class T> bool are_equal(const thrust::device_vector<T>& found, const std::vector<T>& wanted) {
    std::vector<T> copy(found.size());
    thrust::copy(found.begin(), found.end(), copy.begin());
    return copy == wanted;
}

int main() {
    std::mt19937 random(1);
    for (int count : {1, 1000, 70001}) {
        std::vector<int> host(count);
        for (int& value : host) value = random() % 20000;
        thrust::device_vector<int> device(host.begin(), host.end()), other(count);
        REQUIRE(thrust::reduce(device.begin(), device.end(), 0.5) == std::accumulate(host.begin(), host.end(), 0.5));

        std::vector<int> wanted(count);
        thrust::inclusive_scan(device.begin(), device.end(), other.begin());
        std::partial_sum(host.begin(), host.end(), wanted.begin());
        REQUIRE(are_equal(other, wanted));

        other.erase(thrust::copy_if(device.begin(), device.end(), other.begin(), IsOdd()), other.end());
        wanted.erase(std::copy_if(host.begin(), host.end(), wanted.begin(), IsOdd()), wanted.end());
        REQUIRE(are_equal(other, wanted));

        // The first is a merge sort, and the second a radix sort.
        thrust::stable_sort(device.begin(), device.end(), ByLastDigit());
        std::stable_sort(host.begin(), host.end(), ByLastDigit());
        REQUIRE(are_equal(device, host));
        thrust::sort(device.begin(), device.end());
        std::sort(host.begin(), host.end());
        REQUIRE(are_equal(device, host));
    }
}

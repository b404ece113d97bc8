// Thrust's sorts, in which the tools must find nothing.
#include <thrust/device_vector.h>
#include <thrust/sort.h>

#include <algorithm>
#include <cstdio>
#include <vector>

struct ByLastDigit {
    __host__ __device__ bool operator()(int a, int b) const { return a % 10 < b % 10; }
};

int main() {
    for (int count : {100, 9000}) {
        std::vector<int> host(count), found(count);
        for (int i = 0; i < count; ++i) host[i] = i * 7919 % 10007;
        thrust::device_vector<int> device(host.begin(), host.end());
        thrust::sort(device.begin(), device.end());
        thrust::stable_sort(device.begin(), device.end(), ByLastDigit());
        thrust::copy(device.begin(), device.end(), found.begin());
        std::sort(host.begin(), host.end());
        std::stable_sort(host.begin(), host.end(), ByLastDigit());
        printf("%d numbers are %s\n", count, found == host ? "sorted" : "NOT sorted");
    }
}

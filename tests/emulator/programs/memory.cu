// Every memory space, atomics, asynchronous copies, the heap, and calls.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_pipeline.h>

#include <cuda/atomic>
#include <cuda/barrier>

#include "test.cuh"

__constant__ short table[4] = {1, -2, 3, -4};
__device__ signed char bytes[4] = {-1, 2, -3, 4};
__managed__ int shared_with_host = 5;

template <class T> __device__ __noinline__ T through_pointer(const T* pointer) { return *pointer; }

struct Large {
    int values[40];
};

__global__ void spaces(const __grid_constant__ Large parameter, uint4* global) {
    __shared__ uint4 fixed[32];
    extern __shared__ unsigned short dynamic[];
    int lane = threadIdx.x, local[16];
    for (int index = 0; index < opaque(16); ++index) local[index] = index * lane;
    global[lane] = fixed[lane] = make_uint4(lane, 1, 2, 3), dynamic[lane] = 60000 + lane;
    __syncthreads();
    CHECK(through_pointer(&fixed[31 - lane]).x == 31 - lane && through_pointer(&global[lane]).w == 3);
    CHECK(through_pointer(&local[lane % 16]) == lane % 16 * lane && dynamic[lane ^ 1] == 60000 + (lane ^ 1));
    CHECK(through_pointer(&table[1]) == -2 && table[lane % 4] == (lane % 2 ? -1 : 1) * (lane % 4 + 1));
    CHECK(through_pointer(&parameter.values[39]) == 7 && parameter.values[lane + 8] == (lane == 31) * 7);
    CHECK(bytes[lane & 2] == -1 - (lane & 2) && __ldg(&bytes[1]) == 2);
    void* pointers[] = {fixed, local, global};
    void* chosen = through_pointer(&pointers[lane % 3]);
    CHECK(__isShared(chosen) == (lane % 3 == 0) && __isLocal(chosen) == (lane % 3 == 1));
    CHECK(__isGlobal(chosen) == (lane % 3 == 2));
    atomicAdd(&shared_with_host, 1);
}

__global__ void widest_accesses(volatile long long* words) {
#if __CUDA_ARCH__ >= 1000
    long long a, b, c, d;
    for (int index = 0; index < 4; ++index) words[index] = index + 1;
    asm volatile("ld.global.v4.b64 {%0,%1,%2,%3}, [%4];" : "=l"(a), "=l"(b), "=l"(c), "=l"(d) : "l"(words) : "memory");
    CHECK(a == 1 && b == 2 && c == 3 && d == 4);
    asm volatile("st.global.v4.b64 [%4], {%0,%1,%2,%3};" ::"l"(a * 5), "l"(b * 5), "l"(c * 5), "l"(d * 5), "l"(words + 4) : "memory");
    CHECK(words[4] == 5 && words[5] == 10 && words[6] == 15 && words[7] == 20);
#endif
}

struct Totals {
    int sum, least, swaps;
    unsigned most, up, down, bits, cleared, flipped;
    unsigned long long wide;
    long long wide_least;
    float single;
    double precise;
    half2 halves;
    __nv_bfloat162 brains;
};

__device__ __forceinline__ void accumulate(Totals* totals) {
    int thread = threadIdx.x;
    atomicAdd(&totals->sum, thread), atomicMin(&totals->least, 9 - thread), atomicMax(&totals->most, 9u - thread);
    atomicInc(&totals->up, 9), atomicDec(&totals->down, 9);
    atomicOr(&totals->bits, 1u << thread % 20), atomicAnd(&totals->cleared, thread), atomicXor(&totals->flipped, thread + 1);
    atomicAdd(&totals->wide, 1ull << 31), atomicMin(&totals->wide_least, -(long long)thread << 33);
    atomicAdd(&totals->single, 0.5f), atomicAdd(&totals->precise, 0.25), atomicAdd(&totals->halves, half2(1, 2));
    atomicAdd(&totals->brains, __nv_bfloat162(2, 1));
    for (int seen = 0, was; (was = atomicCAS(&totals->swaps, seen, seen + 2)) != seen;) seen = was;
}

__device__ __noinline__ void accumulate_anywhere(Totals* totals) { accumulate(totals); }

__device__ void check_totals(const Totals& totals) {
    CHECK(totals.sum == 2016 && totals.least == -54 && totals.most == ~0u && totals.up == 4 && totals.down == 6);
    CHECK(totals.bits == 0xfffff && totals.cleared == 0 && totals.flipped == 64 && totals.swaps == 128);
    CHECK(totals.wide == 1ull << 37 && totals.wide_least == -(63ll << 33));
    CHECK(totals.single == 32 && totals.precise == 16 && float(totals.halves.y) == 128 && float(totals.brains.x) == 128);
}

__global__ void atomics(Totals* global) {
    __shared__ Totals shared[2];
    if (threadIdx.x < 2) memset(&shared[threadIdx.x], 0, sizeof(Totals));
    __syncthreads();
    accumulate(&shared[0]), accumulate(&global[0]);
    accumulate_anywhere(&shared[1]), accumulate_anywhere(&global[1]);
    __syncthreads();
    check_totals(shared[threadIdx.x % 2]), check_totals(global[threadIdx.x % 2]);
}

__global__ void release_and_acquire(int* words) {
    cuda::atomic_ref<int, cuda::thread_scope_device> flag(words[0]);
    if (threadIdx.x == 40) words[1] = 7, flag.store(1, cuda::memory_order_release);
    while (!flag.load(cuda::memory_order_acquire)) {}
    CHECK(words[1] == 7);
}

__global__ void asynchronous_copies(const int4* source) {
    __shared__ int4 stages[3][32];
    for (int stage = 0; stage < 3; ++stage) {
        __pipeline_memcpy_async(&stages[stage][threadIdx.x], &source[32 * stage + threadIdx.x], 16, stage == 2 ? 12 : 0);
        __pipeline_commit();
    }
    __pipeline_wait_prior(2);
    CHECK(stages[0][threadIdx.x].w == 4 * threadIdx.x + 3);
    __pipeline_wait_prior(0);
    CHECK(stages[2][threadIdx.x].x == 256 + 4 * threadIdx.x && stages[2][threadIdx.x].y == 0);
}

__global__ void copies_with_a_barrier(const int* source) {
#pragma nv_diag_suppress static_var_with_dynamic_init
    __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
    __shared__ alignas(16) int slots[64];
    if (threadIdx.x == 0) init(&barrier, 64);
    __syncthreads();
    for (int turn = 0; turn < 3; ++turn) {
        cuda::memcpy_async(&slots[threadIdx.x], &source[threadIdx.x + turn], sizeof(int), barrier);
        barrier.arrive_and_wait();
        CHECK(slots[63 - threadIdx.x] == 63 - threadIdx.x + turn);
        barrier.arrive_and_wait();
    }
    if (threadIdx.x == 0) cuda::memcpy_async(slots, source + 64, cuda::aligned_size_t<16>(sizeof slots), barrier);
    barrier.arrive_and_wait();
    CHECK(slots[threadIdx.x] == 64 + threadIdx.x);
}

__global__ void heap() {
    int count = threadIdx.x + 1, *numbers = new int[count];
    for (int index = 0; index < count; ++index) numbers[index] = index;
    CHECK(through_pointer(&numbers[count - 1]) == threadIdx.x && through_pointer((char**)&numbers) && !malloc(opaque(1ull << 40)));
    delete[] numbers;
}

__device__ __noinline__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
__device__ int twice(int x) { return 2 * x; }
__device__ int negated(int x) { return -x; }
__device__ int (*functions[])(int) = {twice, negated, fibonacci};

__device__ __noinline__ int jump(int choice, int x) {
    int result;
    asm("{ table: .branchtargets first, second, third; brx.idx %1, table;"
        "first: add.s32 %0, %2, 1; bra done; second: mul.lo.s32 %0, %2, %2; bra done; third: neg.s32 %0, %2; done: }"
        : "=r"(result) : "r"(choice), "r"(x));
    return result;
}

__device__ __noinline__ int sum_on_stack(int count) {
    int *numbers = (int*)alloca(count * sizeof(int)), sum = 0;
    for (int index = 0; index < count; ++index) numbers[index] = index;
    for (int index = 0; index < count; ++index) sum += through_pointer(&numbers[index]);
    return sum;
}

__global__ void calls() {
    int lane = threadIdx.x, wanted[] = {14, -7, 13}, jumped[] = {8, 49, -7};
    CHECK(functions[lane % 3](7) == wanted[lane % 3] && jump(lane % 3, 7) == jumped[lane % 3]);
    CHECK(jump(opaque(1), 7) == 49 && sum_on_stack(lane + 1) == lane * (lane + 1) / 2);
}

int main() {
    Large parameter = {};
    parameter.values[39] = 7;
    spaces<<<1, 32, 64>>>(parameter, managed<uint4>(32));
    finish("spaces");
    REQUIRE(shared_with_host == 37);
    RUN(widest_accesses, 1, 1, managed<long long>(8));
    RUN(atomics, 1, 64, managed<Totals>(2));
    RUN(release_and_acquire, 1, 64, managed<int>(2));
    int* numbers = managed<int>(384);
    for (int index = 0; index < 384; ++index) numbers[index] = index;
    RUN(asynchronous_copies, 2, 32, (int4*)numbers);
    RUN(copies_with_a_barrier, 2, 64, numbers);
    RUN(heap, 2, 40);
    RUN(calls, 1, 32);
}

// Shuffles, votes, reductions, barriers and divergence.
#include <cooperative_groups.h>

#include "test.cuh"

namespace cg = cooperative_groups;

__global__ void shuffles() {
    int lane = threadIdx.x % 32, value = lane * 3;
    CHECK(__shfl_sync(~0, value, 31 - lane) == (31 - lane) * 3);
    CHECK(__shfl_sync(~0, value, 2, 8) == (lane / 8 * 8 + 2) * 3);
    CHECK(__shfl_up_sync(~0, value, 3, 16) == (lane % 16 < 3 ? lane : lane - 3) * 3);
    CHECK(__shfl_down_sync(~0, value, opaque(5)) == (lane > 26 ? lane : lane + 5) * 3);
    CHECK(__shfl_xor_sync(~0, 0.5 * lane, 9) == 0.5 * (lane ^ 9));
    if (lane % 2) CHECK(__shfl_xor_sync(0xaaaaaaaa, value, 2) == (lane ^ 2) * 3);
    // Each half of the warp has a mask of its own.
    CHECK(__shfl_xor_sync(0xffffu << (lane & 16), value, 1) == (lane ^ 1) * 3);
}

__global__ void votes() {
    int lane = threadIdx.x % 32, all_equal;
    CHECK(__ballot_sync(~0, lane % 4 == 1) == 0x22222222);
    CHECK(__any_sync(~0, lane == 7) && !__all_sync(~0, lane != 7) && __uni_sync(~0, lane > 40));
    CHECK(__ballot_sync(0xffu << (lane & 24), lane % 2) == 0xaau << (lane & 24));
    CHECK(__match_any_sync(~0, lane / 4) == 0xfu << (lane & 28));
    CHECK(__match_any_sync(~0, (long long)(lane % 2) << 40) == 0x55555555u << lane % 2);
    CHECK(__match_all_sync(~0, opaque(4), &all_equal) == ~0u && all_equal);
    CHECK(__match_all_sync(~0, lane, &all_equal) == 0 && !all_equal);
#if __CUDA_ARCH__ >= 800
    CHECK(__reduce_add_sync(~0, lane) == 496 && __reduce_min_sync(~0, lane - 9) == -9);
    CHECK(__reduce_max_sync(~0, unsigned(lane - 9)) == ~0u && __reduce_xor_sync(~0, 1u << lane) == ~0u);
    if (lane < 4) CHECK(__reduce_or_sync(15, lane + 8) == 11 && __reduce_and_sync(15, lane + 8) == 8);
#endif
#if __CUDA_ARCH__ >= 900
    int leader, is_elected;
    asm volatile("{ .reg .pred p; elect.sync %0|p, 0xffffffff; selp.b32 %1, 1, 0, p; }" : "=r"(leader), "=r"(is_elected));
    CHECK(__ballot_sync(~0, is_elected) == 1u << leader);
#endif
}

// Threads meet although they call different copies of the intrinsic.
__global__ void meeting_in_two_places() {
    __shared__ int slots[32];
    int lane = threadIdx.x, other;
    if (lane % 2) {
        slots[lane] = opaque(lane);
        __syncwarp();
        CHECK(slots[lane - 1] == -lane + 1);
        other = __shfl_xor_sync(~0, opaque(lane), 1) + 1;
    } else {
        for (int turn = 0; turn < opaque(3); ++turn) slots[lane] = -opaque(lane);
        __syncwarp();
        CHECK(slots[lane + 1] == lane + 1);
        other = __shfl_xor_sync(~0, lane, 1) - opaque(1);
    }
    CHECK(other == lane);
}

__global__ void barriers() {
    __shared__ int slots[100];
    int thread = threadIdx.x;
    for (int turn = 0; turn < 5; ++turn) {
        slots[thread] = thread + turn;
        __syncthreads();
        CHECK(slots[99 - thread] == 99 - thread + turn);
        __syncthreads();
    }
    CHECK(__syncthreads_count(thread % 3 == 0) == 34);
    CHECK(__syncthreads_or(thread == 99) && !__syncthreads_and(thread != 0) && __syncthreads_and(thread < 100));
    if (thread >= 40) return;
    slots[thread] = -thread;
    __syncthreads();
    CHECK(slots[39 - thread] == thread - 39);
}

__global__ void producer_and_consumer() {
    __shared__ int slots[32];
    for (int turn = 0; turn < 4; ++turn) {
        if (threadIdx.x < 32) {
            slots[threadIdx.x] = turn;
            asm volatile("bar.arrive 1, %0; bar.sync %1, 64;" ::"r"(opaque(64)), "r"(opaque(2)) : "memory");
        } else if (threadIdx.x < 64) {
            asm volatile("barrier.sync %0, %1;" ::"r"(opaque(1)), "r"(opaque(64)) : "memory");
            CHECK(slots[threadIdx.x - 32] == turn);
            asm volatile("bar.arrive 2, 64;" ::: "memory");
        }
    }
}

// The threads of one warp compete for a lock, and each block waits for the one before.
__global__ void spinning(volatile int* words) {
    while (atomicCAS((int*)&words[0], 0, 1)) __nanosleep(10);
    words[1] = words[1] + 1;
    __threadfence();
    atomicExch((int*)&words[0], 0);
    __syncthreads();
    while (words[2] != blockIdx.x * blockDim.x + threadIdx.x) {}
    words[2] = words[2] + 1;
}

__global__ void groups(int* counts) {
    auto tile = cg::tiled_partition<8>(cg::this_thread_block());
    CHECK(tile.shfl(threadIdx.x, 0) == threadIdx.x / 8 * 8);
#if __CUDA_ARCH__ >= 800
    // A tile of several warps works through the shared memory that the system reserves.
    CHECK(cg::tiled_partition<64>(cg::this_thread_block()).shfl(threadIdx.x, 40) == threadIdx.x / 64 * 64 + 40);
#endif
    if (threadIdx.x % 3 == 0) {
        auto active = cg::coalesced_threads();
        if (active.thread_rank() == 0) atomicAdd(counts, active.size());
    }
}

__global__ void whole_grid(int* slots) {
    auto grid = cg::this_grid();
    slots[grid.thread_rank()] = grid.thread_rank();
    grid.sync();
    CHECK(slots[grid.size() - 1 - grid.thread_rank()] == grid.size() - 1 - grid.thread_rank());
}

__global__ void places(int* seen) {
    int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    unsigned lane, below;
    asm("mov.u32 %0, %%laneid; mov.u32 %1, %%lanemask_lt;" : "=r"(lane), "=r"(below));
    CHECK(lane == thread % 32 && below == (1u << lane) - 1);
    long long start = clock64();
    seen[block * 60 + thread] += 1;
    CHECK(clock64() > start);
}

int main() {
    RUN(shuffles, 1, 64);
    RUN(votes, 1, 64);
    RUN(meeting_in_two_places, 1, 32);
    RUN(barriers, 3, 100);
    RUN(producer_and_consumer, 2, 96);
    int *words = managed<int>(4), *slots = managed<int>(24 * 60);
    RUN(spinning, 3, 40, words);
    REQUIRE(words[1] == 120 && words[2] == 120);
    RUN(groups, 2, 128, words + 3);
    REQUIRE(words[3] == 86);
    RUN(places, dim3(2, 3, 4), dim3(3, 4, 5), slots);
    for (int index = 0; index < 24 * 60; ++index) REQUIRE(slots[index] == 1);
    void* arguments[] = {&slots};
    SUCCEED(cudaLaunchCooperativeKernel((void*)whole_grid, 4, 64, arguments));
    finish("whole_grid");
}

// Reads the needs of kernels, and prints what the toolkit's own headers make of each.
#include <cuda/__device/arch_traits.h>
#include <cuda_occupancy.h>

#include <cstdio>

// The traits' header needs it for its errors.
const char* cudaGetErrorString(cudaError_t) { return "no such architecture"; }

int main() {
    int arch, threads, registers, shared, barriers;
    while (scanf("%d %d %d %d %d", &arch, &threads, &registers, &shared, &barriers) == 5) {
        const auto traits = cuda::arch_traits_for(cuda::compute_capability{arch});
        cudaOccDeviceProp device;
        device.computeMajor = arch / 10, device.computeMinor = arch % 10, device.numSms = 1, device.warpSize = 32;
        device.maxThreadsPerBlock = traits.max_threads_per_block;
        device.maxThreadsPerMultiprocessor = traits.max_threads_per_multiprocessor;
        device.regsPerBlock = traits.max_registers_per_block;
        device.regsPerMultiprocessor = traits.max_registers_per_multiprocessor;
        device.sharedMemPerBlock = traits.max_shared_memory_per_block;
        device.sharedMemPerMultiprocessor = traits.max_shared_memory_per_multiprocessor;
        device.sharedMemPerBlockOptin = traits.max_shared_memory_per_block_optin;
        device.reservedSharedMemPerBlock = traits.reserved_shared_memory_per_block;
        cudaOccFuncAttributes kernel;
        kernel.maxThreadsPerBlock = 1024, kernel.numRegs = registers, kernel.sharedSizeBytes = shared;
        kernel.numBlockBarriers = barriers;
        const cudaOccDeviceState state;
        int grid;
        if (threads == 0 && cudaOccMaxPotentialOccupancyBlockSize(&grid, &threads, &device, &kernel, &state, size_t{0})) return 1;
        cudaOccResult result;
        if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &device, &kernel, &state, threads, 0)) return 1;
        const int blocks = result.activeBlocksPerMultiprocessor;
        printf("%d %d", threads, blocks);
        if (result.blockLimitRegs == blocks) printf(" registers");
        if (result.blockLimitSharedMem == blocks) printf(" shared");
        if (result.blockLimitBarriers == blocks) printf(" barriers");
        if (result.blockLimitBlocks == blocks) printf(" blocks");
        if (result.blockLimitWarps == blocks) printf(" warps");
        puts("");
    }
}

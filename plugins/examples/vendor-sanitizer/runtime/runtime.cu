// The hooks. A thread that makes a bad access prints a report and ends, so that the kernel does not fault.
#include <cstdio>
#include <cstdlib>

#include "checks.h"

using namespace acme;

// The plugin defines it.
extern "C" __device__ uint64_t acme_tables[];
__device__ Heap acme_heap;
__shared__ char acme_anchor;

namespace {

constexpr uint32_t is_write = 2;
// The plugin puts the site of a free in the pointer's unused bits.
constexpr int tag_shift = 49;

__device__ const Tables& tables() { return *reinterpret_cast<const Tables*>(acme_tables); }

__device__ __noinline__ void report(const char* fault, const char* what, uint64_t id, uint64_t address, const Extent* origin) {
    const Site& site = tables().site(id);
    bool is_named = origin && origin->name;
    printf("acme: %s %s of %#llx%s%s at %s, kernel %s, block (%u,%u,%u), thread (%u,%u,%u)\n", fault, what,
           (unsigned long long)address, is_named ? " through " : "", is_named ? tables().text(origin->name) : "",
           tables().text(site.place), tables().text(site.kernels), blockIdx.x, blockIdx.y, blockIdx.z, threadIdx.x,
           threadIdx.y, threadIdx.z);
}

__device__ void conclude(const char* fault, uint32_t flags, uint64_t id, uint64_t address, const Extent* origin = nullptr) {
    if (!fault) return;
    report(fault, flags & is_write ? "write" : "read", id, address, origin);
    asm volatile("exit;");
}

}  // namespace

// In each hook the plugin has put the site's number in place of the program counter.
extern "C" {

__device__ const Extent* acme_metadata(uint64_t, uint64_t pointer) { return find(tables(), acme_heap, pointer); }

__device__ void acme_global(uint64_t, uint64_t site, uint64_t address, const Extent* origin, uint32_t size, uint32_t flags) {
    conclude(check_global(tables(), acme_heap, origin, address, size), flags, site, address, origin);
}

__device__ void acme_shared(uint64_t, uint64_t site, uint32_t address, uint32_t size, uint32_t flags, uint32_t, uint32_t) {
    // The high bits name a block of the cluster.
    uint32_t start = __cvta_generic_to_shared(&acme_anchor) - tables().anchor, offset = (address - start) & 0xffffff;
    uint32_t dynamic, total;
    asm("mov.u32 %0, %%dynamic_smem_size; mov.u32 %1, %%total_smem_size;" : "=r"(dynamic), "=r"(total));
    conclude(check_shared(tables(), tables().site(site), offset, size, dynamic ? total : 0), flags, site, offset);
}

__device__ void acme_local(uint64_t, uint64_t site, uint32_t address, uint32_t size, uint32_t flags, uint32_t) {
    conclude(check_alignment(address, size), flags, site, address);
}

__device__ void* acme_malloc(size_t size) {
    void* block = malloc(size);
    if (block) note_block(acme_heap, atomicAdd(&acme_heap.count, 1), uint64_t(block), size);
    __threadfence();
    return block;
}

__device__ void acme_free(void* tagged) {
    uint64_t site = uint64_t(tagged) >> tag_shift, address = uint64_t(tagged) ^ site << tag_shift;
    if (const char* fault = check_free(acme_heap, address, [](uint32_t* flag) { return atomicExch(flag, 1); }))
        report(fault, "free", site, address, nullptr);
    else
        free(reinterpret_cast<void*>(address));
}
}

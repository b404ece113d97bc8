// The tool `memcheck`. Each thread looks its addresses up before it uses them, and sends only the bad ones to the host.
//
// The host keeps a sorted list of the program's variables and allocations on the device. All of them have a gap behind
// them, and freed ones are held back for a while, so that a bad address is seldom that of something else. A kernel's
// malloc is served from an arena of the tool's, whose blocks are never used twice.
#include "warpld_tool.h"

namespace warpld_memcheck {

struct Extent {
    uint64_t start, size;
};

// The arena is handed out in granules. A block's first granule has its header, and its last is the gap behind it.
constexpr uint64_t granule = 64, arena_size = 64 << 20;

struct Header {
    uint64_t size;
    uint32_t is_freed;
};

// Few kernels run at the same time, so the low bits of a launch's number tell them apart.
constexpr uint32_t launch_slots = 1024;
// The same holds for threads.
constexpr uint32_t thread_slots = 1 << 19;

struct State {
    // The live ones, by their starts.
    const Extent* extents;
    uint64_t extent_count;
    char* arena;
    // For each granule, the number of its block's first plus one.
    uint32_t* owners;
    // How many of its bytes the kernels of all modules have asked for.
    unsigned long long* arena_used;
    // Whether there may be good addresses that are not in `extents`. Only those near a known one are then reported.
    uint32_t is_incomplete;
};

enum Fault : uint32_t { misaligned, outside_shared, outside_global, outside_block, freed_block, double_free, bad_free, arena_full };

struct Finding {
    uint64_t address;
    // Of a fault in the arena, the block that it concerns.
    Extent block;
    uint32_t site, access, kernel, dynamic_shared;
    Fault fault;
    uint32_t thread[3], block_index[3];
};

constexpr uint32_t no_site = ~0u;
constexpr uint64_t near = 256, null_page = 4096;

}  // namespace warpld_memcheck

#ifndef WARPLD_HOST

using namespace warpld_memcheck;

WARPLD_TABLE(Site, warpld_memcheck_sites);
WARPLD_TABLE(Kernel, warpld_memcheck_kernels);
WARPLD_TABLE(Variable, warpld_memcheck_shared);

extern "C" {
__device__ warpld::Channel<Finding> warpld_memcheck_findings;
__device__ State warpld_memcheck_state;
__device__ uint32_t warpld_memcheck_running[launch_slots];
__device__ uint32_t warpld_memcheck_callers[thread_slots];
}

static __device__ __forceinline__ uint32_t& running_kernel() {
    uint64_t launch;
    asm("mov.u64 %0, %%gridid;" : "=l"(launch));
    return warpld_memcheck_running[launch % launch_slots];
}

// The site of this thread's last call into the toolkit.
static __device__ __forceinline__ uint32_t& caller() {
    uint32_t block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    uint32_t thread = ((block * blockDim.z + threadIdx.z) * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    return warpld_memcheck_callers[thread % thread_slots];
}

static __device__ __forceinline__ uint32_t dynamic_shared() {
    uint32_t size;
    asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(size));
    return size;
}

// The access itself may end the kernel, so this waits until the host has the finding.
static __device__ __forceinline__ void report(Fault fault, uint32_t site, uint32_t access, uint64_t address, Extent block) {
    if ((site == no_site || warpld_memcheck_sites[site].is_in_library) && caller() != no_site) site = caller();
    warpld_memcheck_findings.send_and_wait({address, block, site, access, running_kernel(), dynamic_shared(), fault,
                                            {threadIdx.x, threadIdx.y, threadIdx.z}, {blockIdx.x, blockIdx.y, blockIdx.z}});
}

static __device__ __forceinline__ bool holds(uint64_t start, uint64_t size, uint64_t address, uint32_t bytes) {
    return address - start < size && bytes <= size - (address - start);
}

static __device__ __forceinline__ bool is_in_shared(uint32_t offset, uint32_t size) {
    const warpld::Kernel& kernel = warpld_memcheck_kernels[running_kernel()];
    if (offset < kernel.shared_start || holds(kernel.shared_end, dynamic_shared(), offset, size)) return true;
#pragma unroll 1
    for (uint32_t row = kernel.first_shared; row < kernel.first_shared + kernel.shared_count; ++row)
        if (holds(warpld_memcheck_shared[row].address, warpld_memcheck_shared[row].size, offset, size)) return true;
    return false;
}

static __device__ __forceinline__ bool is_in_global(uint64_t address, uint32_t size) {
    const State& state = warpld_memcheck_state;
    uint32_t low = 0, high = state.extent_count;
#pragma unroll 1
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if (state.extents[middle].start <= address) low = middle + 1;
        else high = middle;
    }
    Extent before = low ? state.extents[low - 1] : Extent{0, 0};
    if (holds(before.start, before.size, address, size)) return true;
    bool is_near = address < null_page || address - before.start < before.size + near;
    return !is_near && (state.is_incomplete || !state.extents || *state.arena_used > arena_size);
}

// Null unless the address is in a block of the arena.
static __device__ __forceinline__ Header* header_of(uint64_t address) {
    const State& state = warpld_memcheck_state;
    uint64_t offset = address - reinterpret_cast<uint64_t>(state.arena);
    uint32_t owner = state.arena && offset < arena_size ? state.owners[offset / granule] : 0;
    return owner ? reinterpret_cast<Header*>(state.arena + (owner - 1) * granule) : nullptr;
}

static __device__ __forceinline__ Extent extent_of(const Header* header) {
    return {reinterpret_cast<uint64_t>(header) + granule, header->size};
}

WARPLD_HOOK(warpld_memcheck_start) {
    running_kernel() = warpld_memcheck_sites[site].kernel;
    caller() = no_site;
}

WARPLD_HOOK(warpld_memcheck_call) {
    if (runs) caller() = site;
}

WARPLD_ACCESS_HOOK(warpld_memcheck_access) {
    warpld::Access what{access};
    if (!warpld::takes_part(runs, what) || what.may_be_less()) return;
    warpld::Space space = warpld::resolve(what, address);
    uint32_t size = what.size() ? what.size() : 1;
    Fault fault;
    Extent block{};
    if (address & (size - 1)) {
        fault = misaligned;
    } else if (space == warpld::shared) {
        address &= warpld::shared_offset_mask;
        // The compiler may widen a read past the end of a variable.
        if (is_in_shared(address, what.writes() ? size : 1)) return;
        fault = outside_shared;
    } else if (space != warpld::global) {
        return;
    } else if (const Header* header = header_of(address)) {
        block = extent_of(header);
        if (holds(block.start, block.size, address, size) && !header->is_freed) return;
        fault = holds(block.start, block.size, address, size) ? freed_block : outside_block;
    } else {
        if (is_in_global(address, size)) return;
        fault = outside_global;
    }
    report(fault, site, access, address, block);
}

extern "C" __device__ void* warpld_memcheck_malloc(size_t size) {
    const State& state = warpld_memcheck_state;
    if (!state.arena || size > arena_size) return malloc(size);
    uint64_t bytes = ((size + granule - 1) / granule + 2) * granule, start = atomicAdd(state.arena_used, bytes);
    if (start + bytes > arena_size) {
        if (start <= arena_size) report(arena_full, no_site, 0, 0, {});
        return malloc(size);
    }
    *reinterpret_cast<Header*>(state.arena + start) = {size, 0};
    for (uint64_t offset = start; offset < start + bytes; offset += granule) state.owners[offset / granule] = start / granule + 1;
    return state.arena + start + granule;
}

extern "C" __device__ void warpld_memcheck_free(void* pointer) {
    uint64_t address = reinterpret_cast<uint64_t>(pointer);
    Header* header = header_of(address);
    if (!header) return free(pointer);
    Extent block = extent_of(header);
    if (address != block.start || atomicExch(&header->is_freed, 1)) report(address == block.start ? double_free : bad_free, no_site, 0, address, block);
}

#else

#include <algorithm>
#include <deque>
#include <map>
#include <mutex>
#include <set>

namespace warpld_memcheck {
namespace {

// So many bytes of freed memory are held back.
constexpr uint64_t most_held_back = 256 << 20;
// Each allocation has so many bytes behind it in which nothing lies.
constexpr uint64_t gap = 4096;

struct Known {
    uint64_t size;
    // Such as "'table'" or "an allocation of 400 bytes".
    std::string name;
    bool is_freed;
};

// What the program has in global memory. A pointer can go from one module to another, so all share this.
struct Heap {
    // Where each module that has started keeps its copy of `state`.
    std::vector<void*> copies;
    State state;
    // How many extents the list on the device can hold.
    size_t room = 0;
    // The threads of receivers read `known` too.
    std::mutex lock;
    std::map<uint64_t, Known> known;
    std::deque<uint64_t> held_back;
    uint64_t held_bytes = 0;

    void start() {
        const char* lenient = getenv("WARPLD_MEMCHECK_ALLOW_UNKNOWN");
        state = State();
        state.is_incomplete = !warpld::sees_launches_and_allocations() || (lenient && *lenient);
        if (!warpld::sees_launches_and_allocations())
            fputs("memcheck: the bounds of cudaMalloc's memory are not checked, since the program is not linked with -cudart=shared\n", stderr);
        size_t owners_size = arena_size / granule * sizeof(uint32_t), zeros = owners_size + sizeof *state.arena_used;
        warpld::require(cudaMalloc(reinterpret_cast<void**>(&state.arena), arena_size + zeros), "memcheck's arena");
        state.owners = reinterpret_cast<uint32_t*>(state.arena + arena_size);
        state.arena_used = reinterpret_cast<unsigned long long*>(state.arena + arena_size + owners_size);
        warpld::require(cudaMemset(state.owners, 0, zeros), "memcheck's arena");
        room = 0, held_bytes = 0;
        known.clear(), held_back.clear();
    }

    void add(uint64_t address, uint64_t size, const std::string& name) {
        std::lock_guard<std::mutex> guard(lock);
        known[address] = {size, name, false};
    }

    // Returns whether the memory is held back.
    bool release(void* address, warpld::Memory memory) {
        // Kernels that are still running may use it.
        cudaDeviceSynchronize();
        std::unique_lock<std::mutex> guard(lock);
        auto found = known.find(reinterpret_cast<uint64_t>(address));
        if (found == known.end()) return false;
        if (found->second.is_freed) {
            fprintf(stderr, "memcheck: double free of %s by the host\n", found->second.name.c_str());
            warpld::fail_at_exit();
            return true;
        }
        bool is_held = memory != warpld::Memory::pinned && found->second.size <= most_held_back;
        if (is_held) found->second.is_freed = true, held_back.push_back(found->first), held_bytes += found->second.size + gap;
        else known.erase(found);
        for (; held_bytes > most_held_back; held_back.pop_front()) {
            held_bytes -= known[held_back.front()].size + gap;
            known.erase(held_back.front());
            cudaFree(reinterpret_cast<void*>(held_back.front()));
        }
        guard.unlock();
        publish();
        return is_held;
    }

    // Gives the device the live extents, once no kernel is reading the old ones.
    void publish() {
        std::vector<Extent> extents;
        for (const auto& entry : known)
            if (!entry.second.is_freed) extents.push_back({entry.first, entry.second.size});
        if (cudaDeviceSynchronize() != cudaSuccess) return;
        void* list = const_cast<Extent*>(state.extents);
        if (extents.size() >= room) {
            room = 2 * extents.size() + 1;
            cudaFree(list);
            warpld::require(cudaMalloc(&list, room * sizeof(Extent)), "memcheck's list of allocations");
        }
        cudaMemcpy(list, extents.data(), extents.size() * sizeof(Extent), cudaMemcpyHostToDevice);
        state.extents = static_cast<Extent*>(list), state.extent_count = extents.size();
        for (void* copy : copies) cudaMemcpy(copy, &state, sizeof state, cudaMemcpyHostToDevice);
    }
};

// It is needed before the constructors of this file run, and after its destructors.
Heap& heap() {
    static Heap* only = new Heap;
    return *only;
}

class Memcheck : public warpld::Tool {
  public:
    Memcheck() { padding = gap; }

  private:
    void start() override {
        sites.load("warpld_memcheck_sites");
        kernels.load("warpld_memcheck_kernels");
        shared.load("warpld_memcheck_shared");
        globals.load("warpld_memcheck_globals");
        if (heap().copies.empty()) heap().start();
        heap().copies.push_back(state = warpld::address_of("warpld_memcheck_state"));
        for (const warpld::Variable& variable : *globals)
            heap().add(variable.address, variable.size, std::string("'") + globals->text(variable.name) + "'");
        heap().publish();
        receiver.open("warpld_memcheck_findings", [this](const Finding& finding) { report(finding); });
    }

    void finish() override {
        receiver.close();
        heap().copies.erase(std::find(heap().copies.begin(), heap().copies.end(), state));
    }

    // Each module is told of each allocation, and one of them acts for all.
    bool keeps_heap() const { return heap().copies.front() == state; }

    void allocated(void* address, size_t size, warpld::Memory) override {
        if (!keeps_heap()) return;
        heap().add(reinterpret_cast<uint64_t>(address), size, "an allocation of " + std::to_string(size) + " bytes");
        heap().publish();
    }

    bool freeing(void* address, warpld::Memory memory) override { return keeps_heap() && heap().release(address, memory); }

    static std::string relate(uint64_t address, uint64_t start, uint64_t size, const std::string& name) {
        if (address < start) return std::to_string(start - address) + " bytes before " + name;
        if (address - start < size) return "at byte " + std::to_string(address - start) + " of " + name;
        return std::to_string(address - start - size) + " bytes after " + name;
    }

    static uint64_t distance(uint64_t address, uint64_t start, uint64_t size) {
        return address < start ? start - address : address - start < size ? 0 : address - start - size;
    }

    // Sets `is_freed` if the address is within memory that has been freed.
    std::string place_in_global(uint64_t address, bool& is_freed) {
        if (address < null_page) return "through a null pointer";
        std::lock_guard<std::mutex> guard(heap().lock);
        std::string place = "outside all memory that the program is known to have";
        uint64_t least = gap;
        for (const auto& entry : heap().known) {
            uint64_t away = distance(address, entry.first, entry.second.size);
            if (away >= least) continue;
            least = away, place = relate(address, entry.first, entry.second.size, entry.second.name);
            is_freed = entry.second.is_freed && address - entry.first < entry.second.size;
        }
        return place;
    }

    std::string place_in_shared(const Finding& finding) const {
        const warpld::Kernel& kernel = kernels[finding.kernel];
        uint64_t least = finding.dynamic_shared || !kernel.shared_count ? distance(finding.address, kernel.shared_end, finding.dynamic_shared) : ~0ull;
        std::string place = relate(finding.address, kernel.shared_end, finding.dynamic_shared, "dynamic shared memory");
        for (uint32_t row = kernel.first_shared; row < kernel.first_shared + kernel.shared_count; ++row) {
            uint64_t away = distance(finding.address, shared[row].address, shared[row].size);
            if (away >= least) continue;
            least = away, place = relate(finding.address, shared[row].address, shared[row].size, std::string("shared '") + shared->text(shared[row].name) + "'");
        }
        return place;
    }

    std::string explain(const Finding& finding) {
        warpld::Access access{finding.access};
        std::string what = access.is_atomic() ? "atomic" : access.writes() ? "write" : "read";
        if (access.size()) what += " of " + std::to_string(access.size()) + " bytes";
        std::string block = "a block of " + std::to_string(finding.block.size) + " bytes from malloc";
        std::string in_block = relate(finding.address, finding.block.start, finding.block.size, block);
        bool is_freed = false;
        switch (finding.fault) {
            case misaligned: return "misaligned " + what;
            case outside_shared: return "out-of-bounds " + what + ", " + place_in_shared(finding) + ",";
            case outside_block: return "out-of-bounds " + what + ", " + in_block + ",";
            case freed_block: return "use-after-free " + what + ", " + in_block + ",";
            case double_free: return "double free of " + block;
            case bad_free: return "free of an address " + in_block;
            default: std::string place = place_in_global(finding.address, is_freed);
                return (is_freed ? "use-after-free " : "out-of-bounds ") + what + ", " + place + ",";
        }
    }

    void report(const Finding& finding) {
        if (finding.fault == arena_full) {
            fputs("memcheck: kernels have allocated all of the tool's arena, so later blocks from malloc are not checked\n", stderr);
            return;
        }
        std::string line = finding.site == no_site ? "" : " at " + describe(sites, finding.site);
        if (!reported.insert(line + " " + std::to_string(finding.kernel) + " " + std::to_string(finding.fault)).second) return;
        fprintf(stderr, "memcheck: %s%s, kernel %s, thread (%u,%u,%u), block (%u,%u,%u)\n", explain(finding).c_str(), line.c_str(),
                kernels->text(kernels[finding.kernel].name), finding.thread[0], finding.thread[1], finding.thread[2],
                finding.block_index[0], finding.block_index[1], finding.block_index[2]);
        warpld::fail_at_exit();
    }

    warpld::Copy<warpld::Site> sites;
    warpld::Copy<warpld::Kernel> kernels;
    warpld::Copy<warpld::Variable> shared, globals;
    warpld::Receiver<Finding> receiver;
    void* state = nullptr;
    // Each kind of fault is reported once for each line and kernel.
    std::set<std::string> reported;
};

WARPLD_TOOL(Memcheck)

}  // namespace
}  // namespace warpld_memcheck

#endif

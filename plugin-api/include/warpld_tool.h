// For tools that warpld links into a program. docs/tools.md is the guide.
//
// A tool's one file is compiled twice. nvcc compiles its hooks to PTX, and warpld has the same text compiled into the
// host program with WARPLD_HOST defined.
#ifndef WARPLD_TOOL_H
#define WARPLD_TOOL_H

#include <stddef.h>
#include <stdint.h>

#ifdef WARPLD_HOST
#include <cuda_runtime_api.h>

#include <atomic>
#include <chrono>
#include <cstdio>
#include <functional>
#include <string>
#include <thread>
#include <vector>
#define WARPLD_BOTH
#else
#define WARPLD_BOTH __host__ __device__ __forceinline__
#endif

namespace warpld {

// ---- What hooks are given ----

enum Space : uint32_t { global = 1, shared = 2, local = 4, generic = 5 };

// The last argument of a hook for memory accesses, taken apart.
struct Access {
    uint32_t bits;

    // The bytes for each thread, or 0 if a register or a tensor's descriptor gives that.
    WARPLD_BOTH uint32_t size() const { return bits & 0xff; }
    WARPLD_BOTH bool reads() const { return bits >> 8 & 1; }
    WARPLD_BOTH bool writes() const { return bits >> 9 & 1; }
    WARPLD_BOTH bool is_atomic() const { return bits >> 10 & 1; }
    // Whether further operands can make it smaller, or leave it out.
    WARPLD_BOTH bool may_be_less() const { return bits >> 11 & 1; }
    WARPLD_BOTH Space space() const { return Space(bits >> 16 & 0xff); }
    // Only the first so many lanes of the warp give an address. It is 32 except for matrices.
    WARPLD_BOTH uint32_t lanes() const { return bits >> 24; }
};

// What a hook for barriers is told, and what its last argument then is.
enum Barrier : uint32_t {
    // __syncthreads and its like. The operand is the number of threads, or 0 for the whole block.
    block_barrier,
    // __syncwarp. The operand is the mask of lanes, or 0 for those that are active.
    warp_barrier,
    // An arrival that does not wait, an mbarrier, a barrier of a cluster, or one for a varying number of threads.
    other_barrier,
};

// ---- The tables that warpld writes for the tool NAME ----

// `count` rows follow this header, and then their texts.
template <class Row> struct alignas(8) Table {
    uint32_t bytes, count;

    WARPLD_BOTH const Row* begin() const { return reinterpret_cast<const Row*>(this + 1); }
    WARPLD_BOTH const Row* end() const { return begin() + count; }
    WARPLD_BOTH const Row& operator[](size_t index) const { return begin()[index]; }
    // The fields that are called texts hold offsets for this.
    WARPLD_BOTH const char* text(uint32_t offset) const { return reinterpret_cast<const char*>(this) + offset; }
};

// The variable NAME_sites has one for each place at which a hook is called.
struct Site {
    // Texts. The file is empty without -lineinfo or -G.
    uint32_t function, file, instruction;
    uint32_t line;
    // That of the instruction in its function, as compiled.
    uint32_t offset;
    // At the start of a block, how many instructions it has.
    uint32_t instructions;
    // In a kernel's own code, its row in NAME_kernels.
    uint32_t kernel;
    // 1 if no line of the user's is known here. The thread's last call into the toolkit then says more.
    uint32_t is_in_library;
};

// NAME_kernels has one for each kernel.
struct Kernel {
    uint32_t name;
    // Its rows in NAME_shared.
    uint32_t first_shared, shared_count;
    // The part of shared memory that its variables take. Dynamic shared memory starts at the end.
    uint32_t shared_start, shared_end;
};

// NAME_shared has the shared variables of each kernel, and NAME_globals the program's global variables.
struct Variable {
    uint64_t address, size;
    uint64_t name;
};

// A shared address has the number of its block within the cluster above these bits.
constexpr uint32_t shared_offset_mask = 0xffffff;

// ---- Records, from kernels to the host ----

template <class Record> struct Slot {
    Record record;
    // The record's number plus one, once it is whole.
    volatile uint64_t stamp;
};

// Define one as a __device__ variable, and give its name to a Receiver. Each thread's records arrive in their order.
template <class Record> struct Channel {
    static constexpr uint64_t capacity = 1 << 16;

    // Both are in the host's memory.
    Slot<Record>* slots;
    volatile uint64_t* received;
    // How many records have been begun, and a number up to which there is known to be room.
    unsigned long long begun;
    volatile uint64_t room;

#ifndef WARPLD_HOST
    // Waits if the host is behind. Returns how many records there are up to this one, or 0 if no host is listening.
    __device__ __forceinline__ uint64_t send(const Record& record) {
        if (!slots) return 0;
        uint64_t number = atomicAdd(&begun, 1);
        if (number >= room) room = wait_until_received(number < capacity ? 0 : number - capacity + 1) + capacity;
        Slot<Record>& slot = slots[number % capacity];
        slot.record = record;
        __threadfence_system();
        slot.stamp = number + 1;
        return number + 1;
    }

    // For a record that must arrive even if the next instruction ends the kernel with a fault.
    __device__ __forceinline__ void send_and_wait(const Record& record) {
        if (uint64_t count = send(record)) wait_until_received(count);
    }

  private:
    __device__ __forceinline__ uint64_t wait_until_received(uint64_t count) {
        // This pauses by counting. A sleep would let threads of the program go on that have to wait for this one.
        for (uint32_t tries = 1;; ++tries) {
            uint64_t seen = *received;
            if (seen >= count) return seen;
            asm volatile("" : "+r"(tries));
            if (!tries) __trap();
        }
    }
#endif
};

#ifndef WARPLD_HOST

// ---- The prototypes of hooks ----
//
// `site` is a row of NAME_sites. All active threads call a hook, and `runs` is 0 in those whose guard is false.
#define WARPLD_HOOK(name) extern "C" __device__ void name(uint32_t site, uint32_t runs)
#define WARPLD_ACCESS_HOOK(name) \
    extern "C" __device__ void name(uint32_t site, uint32_t runs, uint64_t address, uint32_t access)
#define WARPLD_BARRIER_HOOK(name) \
    extern "C" __device__ void name(uint32_t site, uint32_t runs, warpld::Barrier barrier, uint32_t operand)

// Declares one of the tables, as in WARPLD_TABLE(Site, acme_sites).
#define WARPLD_TABLE(Row, name) extern "C" __device__ warpld::Table<warpld::Row> name

__device__ __forceinline__ uint32_t lane() {
    uint32_t number;
    asm("mov.u32 %0, %%laneid;" : "=r"(number));
    return number;
}

// Whether this thread takes part in an access.
__device__ __forceinline__ bool takes_part(uint32_t runs, Access access) {
    return runs && (access.lanes() == 32 || lane() < access.lanes());
}

// The space of an access. A generic address becomes one of that space, and stays generic if it is of none of them.
__device__ __forceinline__ Space resolve(Access access, uint64_t& address) {
    if (access.space() != generic) return access.space();
    // In a program without constants, their window may start at null.
    constexpr uint64_t null_page = 1 << 16;
    if (address < null_page) return global;
    const void* pointer = reinterpret_cast<const void*>(address);
    if (__isShared(pointer)) return address = __cvta_generic_to_shared(pointer), shared;
    if (__isLocal(pointer)) return address = __cvta_generic_to_local(pointer), local;
    return __isGlobal(pointer) && !__isConstant(pointer) && !__isGridConstant(pointer) ? global : generic;
}

#else

// ---- The host's side ----

struct Launch {
    dim3 grid, block;
    size_t dynamic_shared;
    cudaStream_t stream;
};

enum class Memory { device, managed, pinned };

// Derive from it, and name the class in WARPLD_TOOL. Its functions are called one at a time, and may call CUDA.
// Launches and allocations are seen only in a program that is built with -cudart=shared.
//
// There is one object for each module: one for a device link, and one for each file that was compiled without -rdc. It
// sees the variables and the launches of its own module, and all allocations.
class Tool {
  public:
    virtual ~Tool() = default;
    // Before the program's first launch or allocation, and again after a reset of the device.
    virtual void start() {}
    virtual void before_launch(const Launch&) {}
    // The kernel may still be running.
    virtual void after_launch(const Launch&) {}
    virtual void allocated(void* /* address */, size_t /* size */, Memory) {}
    // Returns true to keep the memory from being freed. The tool then owns it.
    virtual bool freeing(void* /* address */, Memory) { return false; }
    // At exit and before a reset, once all kernels are done.
    virtual void finish() {}

    // Each allocation on the device gets so many more bytes at its end.
    size_t padding = 0;
};

#define WARPLD_TOOL(Class) \
    __attribute__((constructor(101))) static void warpld_add_##Class() { warpld::add_tool([]() -> warpld::Tool* { return new Class; }); }

// Each linked program and library has its own tools.
namespace {
void add_tool(Tool* (*make)());
bool sees_launches_and_allocations();
// Has the program end with status 1.
void fail_at_exit();
// Where one of the tool's __device__ variables or tables is. The program ends if the tool has no such variable.
void* address_of(const char* name);
// Ends the program unless a call of the tool's own has worked.
void require(cudaError_t status, const char* what);

// These return false if a kernel has faulted.
template <class T> bool read(const char* name, T& value) {
    return cudaMemcpy(&value, address_of(name), sizeof value, cudaMemcpyDeviceToHost) == cudaSuccess;
}

template <class T> bool write(const char* name, const T& value) {
    return cudaMemcpy(address_of(name), &value, sizeof value, cudaMemcpyHostToDevice) == cudaSuccess;
}

// The host's copy of a table.
template <class Row> class Copy {
  public:
    void load(const char* name) {
        Table<Row> header{};
        read(name, header);
        words.assign(header.bytes / sizeof(uint64_t) + 1, 0);
        require(cudaMemcpy(words.data(), address_of(name), header.bytes, cudaMemcpyDeviceToHost), name);
    }
    const Table<Row>& operator*() const { return *reinterpret_cast<const Table<Row>*>(words.data()); }
    const Table<Row>* operator->() const { return &**this; }
    const Row& operator[](size_t index) const { return (**this)[index]; }

  private:
    std::vector<uint64_t> words;
};

// Such as "sum.cu:12 in add(int*)".
inline std::string describe(const Copy<Site>& sites, uint32_t number) {
    const Site& site = sites[number];
    char offset[32];
    snprintf(offset, sizeof offset, "offset 0x%x", site.offset);
    std::string place = site.line ? sites->text(site.file) + (":" + std::to_string(site.line)) : offset;
    return place + " in " + sites->text(site.function);
}

// Hands each record of a channel to a function, on a thread of its own. That function must not call CUDA.
template <class Record> class Receiver {
  public:
    void open(const char* channel, std::function<void(const Record&)> receive) {
        Channel<Record> device{};
        size_t size = Channel<Record>::capacity * sizeof(Slot<Record>);
        require(cudaHostAlloc(&memory, size + sizeof(uint64_t), cudaHostAllocMapped), channel);
        slots = static_cast<Slot<Record>*>(memory);
        received = reinterpret_cast<uint64_t*>(slots + Channel<Record>::capacity);
        for (uint64_t index = 0; index < Channel<Record>::capacity; ++index) slots[index].stamp = 0;
        *received = 0;
        require(cudaHostGetDevicePointer(reinterpret_cast<void**>(&device.slots), memory, 0), channel);
        device.received = reinterpret_cast<uint64_t*>(device.slots + Channel<Record>::capacity);
        write(channel, device);
        is_closing = false;
        thread = std::thread([this, receive] { listen(receive); });
    }

    // Returns once all whole records have been received. No kernel may be running.
    void close() {
        is_closing = true;
        thread.join();
        cudaFreeHost(memory);
    }

  private:
    void listen(const std::function<void(const Record&)>& receive) {
        for (uint64_t number = 0;;) {
            bool is_last_look = is_closing;
            Slot<Record>& slot = slots[number % Channel<Record>::capacity];
            if (slot.stamp == number + 1) {
                std::atomic_thread_fence(std::memory_order_acquire);
                receive(slot.record);
                std::atomic_thread_fence(std::memory_order_release);
                *received = ++number;
            } else if (is_last_look) {
                return;
            } else {
                std::this_thread::sleep_for(std::chrono::microseconds(100));
            }
        }
    }

    void* memory = nullptr;
    Slot<Record>* slots = nullptr;
    volatile uint64_t* received = nullptr;
    std::atomic<bool> is_closing{false};
    std::thread thread;
};
}  // namespace

#endif

}  // namespace warpld

#endif

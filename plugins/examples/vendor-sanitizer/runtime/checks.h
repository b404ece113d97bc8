// The tables that the plugin writes, and the checks on them. It compiles for a CPU too, where it is tested.
#pragma once
#include <cstdint>

#ifdef __CUDACC__
#define ACME __device__ inline
#else
#define ACME inline
#endif

namespace acme {

// Names and places are offsets of C strings from the start of the tables.
struct Extent {
    uint64_t start, size;
    uint32_t name, is_freed;
};

// A call of a hook. Site 0 stands for any that the plugin could not number.
struct Site {
    uint32_t place, kernels;
    // The shared variables of the kernels that reach it, and where the first of them may have dynamic memory.
    uint32_t first_shared, shared_count, dynamic_start;
};

// The arrays follow in this order.
struct Tables {
    uint32_t global_count, shared_count, site_count;
    // The offset of the runtime's own shared variable, from which it finds where shared memory starts.
    uint32_t anchor;

    ACME const Extent* globals() const { return reinterpret_cast<const Extent*>(this + 1); }
    ACME const Extent* shared() const { return globals() + global_count; }
    ACME const Site& site(uint64_t id) const {
        return reinterpret_cast<const Site*>(shared() + shared_count)[id < site_count ? id : 0];
    }
    ACME const char* text(uint32_t offset) const { return reinterpret_cast<const char*>(this) + offset; }
};

// The blocks that kernels have allocated. Those that find no room are not checked.
struct Heap {
    static constexpr uint32_t capacity = 4096;
    uint32_t count;
    Extent blocks[capacity];

    ACME uint32_t known() const { return count < capacity ? count : capacity; }
};

constexpr uint64_t null_page = 4096;

ACME bool holds(const Extent& extent, uint64_t address, uint64_t size) {
    return address - extent.start < extent.size && size <= extent.size - (address - extent.start);
}

// The variable or block that an address lies in. A newer block hides the freed ones that it overlaps.
ACME const Extent* find(const Tables& tables, const Heap& heap, uint64_t address) {
    for (uint32_t i = 0; i < tables.global_count; ++i)
        if (holds(tables.globals()[i], address, 1)) return &tables.globals()[i];
    for (uint32_t i = heap.known(); i-- > 0;)
        if (holds(heap.blocks[i], address, 1)) return &heap.blocks[i];
    return nullptr;
}

// Each check returns what is wrong, or null.
ACME const char* check_alignment(uint64_t address, uint32_t size) { return address % size ? "misaligned" : nullptr; }

// `origin` is what the pointer pointed into before it was offset, if that is known.
ACME const char* check_global(const Tables& tables, const Heap& heap, const Extent* origin, uint64_t address, uint32_t size) {
    if (address < null_page) return "null";
    if (const char* fault = check_alignment(address, size)) return fault;
    if (!origin) return nullptr;
    if (holds(*origin, address, size)) return origin->is_freed ? "use-after-free" : nullptr;
    // A pointer to the end of one variable is also one to the start of the next.
    const Extent* before = address < origin->start ? find(tables, heap, address) : nullptr;
    return before && before->start + before->size == origin->start ? nullptr : "out-of-bounds";
}

// `offset` counts from the start of the kernel's shared memory, whose dynamic part ends at `dynamic_end` if it has one.
ACME const char* check_shared(const Tables& tables, const Site& site, uint32_t offset, uint32_t size, uint32_t dynamic_end) {
    if (const char* fault = check_alignment(offset, size)) return fault;
    for (uint32_t i = 0; i < site.shared_count; ++i)
        if (holds(tables.shared()[site.first_shared + i], offset, size)) return nullptr;
    return offset >= site.dynamic_start && uint64_t(offset) + size <= dynamic_end ? nullptr : "out-of-bounds";
}

ACME void note_block(Heap& heap, uint32_t slot, uint64_t address, uint64_t size) {
    if (slot < Heap::capacity) heap.blocks[slot] = {address, size, 0, 0};
}

// `exchange` sets a flag to 1 and returns its old value, so that of two threads one sees the other's free.
template <class Exchange> ACME const char* check_free(Heap& heap, uint64_t address, Exchange exchange) {
    for (uint32_t i = heap.known(); i-- > 0;)
        if (heap.blocks[i].start == address)
            return exchange(&heap.blocks[i].is_freed) && heap.count <= Heap::capacity ? "double" : nullptr;
    return nullptr;
}

}  // namespace acme

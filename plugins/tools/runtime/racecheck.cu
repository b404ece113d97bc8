// The tool `racecheck`. Kernels send each access to shared memory and each barrier to the host, which looks for races.
//
// Two accesses race if they are by different threads of a block, share a byte, are not both reads or both atomic, and
// no barrier lies between them. For that each thread counts the block's barriers that it has passed. Within a warp each
// thread also has a clock, and knows what each other's clock was when they last met at a __syncwarp.
//
//     thread 0: write s[1]   __syncwarp()                 its write has the clock 0, and then its clock is 1
//     thread 1:              __syncwarp()   read s[1]     it knows of thread 0's clock 1, so the write is earlier
//     thread 32:                            read s[1]     another warp, and no barrier of the block since: a race
#include "warpld_tool.h"

namespace warpld_racecheck {

enum Kind : uint8_t { starts, exits, calls, accesses, synchronises };

struct alignas(16) Event {
    uint64_t grid;
    uint32_t block_x;
    uint16_t block_y, block_z;
    uint32_t site;
    // Of a start: the block's size in x and y, and in z. Of an access: its offset and bits. Of a barrier: its operand and kind.
    uint32_t first, second;
    uint16_t thread;
    Kind kind;
};

}  // namespace warpld_racecheck

#ifndef WARPLD_HOST

using namespace warpld_racecheck;

extern "C" {
__device__ warpld::Channel<Event> warpld_racecheck_events;
}

static __device__ __forceinline__ void send(Kind kind, uint32_t site, uint32_t first, uint32_t second) {
    uint64_t grid;
    asm("mov.u64 %0, %%gridid;" : "=l"(grid));
    uint16_t thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    warpld_racecheck_events.send({grid, blockIdx.x, uint16_t(blockIdx.y), uint16_t(blockIdx.z), site, first, second, thread, kind});
}

WARPLD_HOOK(warpld_racecheck_start) {
    if (warpld::lane() == 0) send(starts, site, blockDim.x | blockDim.y << 16, blockDim.z);
}

WARPLD_HOOK(warpld_racecheck_exit) {
    if (runs) send(exits, site, 0, 0);
}

WARPLD_HOOK(warpld_racecheck_call) {
    if (runs) send(calls, site, 0, 0);
}

WARPLD_ACCESS_HOOK(warpld_racecheck_access) {
    if (warpld::takes_part(runs, {access}) && warpld::resolve({access}, address) == warpld::shared)
        send(accesses, site, address & warpld::shared_offset_mask, access);
}

WARPLD_BARRIER_HOOK(warpld_racecheck_barrier) {
    uint32_t active = __activemask();
    if (runs) send(synchronises, site, barrier == warpld::warp_barrier && !operand ? active : operand, barrier);
}

#else

#include <map>
#include <set>
#include <tuple>
#include <unordered_map>

namespace warpld_racecheck {
namespace {

constexpr uint32_t warp_size = 32, word_size = 4;

struct Thread {
    uint32_t barriers = 0;
    // The site of its last call into the toolkit, plus one.
    uint32_t caller = 0;
    // The lanes of the __syncwarp at which it has arrived, until that is known to be over.
    uint32_t awaited = 0;
    // For each lane of its warp, the accesses with a lower clock than this come before its own next one.
    uint32_t clocks[warp_size] = {};
};

struct Use {
    uint32_t site, clock;
};

// The uses of one word since the last barrier of the block. A key is a thread and the bytes that it has used.
using Uses = std::unordered_map<uint32_t, Use>;

struct Word {
    uint32_t barriers = 0;
    Uses reads, writes, atomics;
};

struct Block {
    uint32_t kernel = 0, size_x = 1, size_y = 1, exited = 0;
    bool is_checked = true;
    std::vector<Thread> threads;
    std::unordered_map<uint32_t, Word> words;
};

class Racecheck : public warpld::Tool {
    void start() override {
        sites.load("warpld_racecheck_sites");
        kernels.load("warpld_racecheck_kernels");
        variables.load("warpld_racecheck_shared");
        receiver.open("warpld_racecheck_events", [this](const Event& event) { receive(event); });
    }

    void finish() override {
        receiver.close();
        blocks.clear();
    }

    void receive(Event event) {
        auto key = std::make_tuple(event.grid, event.block_x, event.block_y, event.block_z);
        if (event.kind == starts) {
            Block& block = blocks[key];
            block.kernel = sites[event.site].kernel, block.size_x = event.first & 0xffff, block.size_y = event.first >> 16;
            block.threads.resize(block.size_x * block.size_y * event.second);
            return;
        }
        // The link has warned of a kernel that could not be instrumented.
        auto found = blocks.find(key);
        if (found == blocks.end()) return;
        Block& block = found->second;
        end_warp_barrier(block, event.thread);
        uint32_t& caller = block.threads[event.thread].caller;
        if (event.kind == calls) caller = event.site + 1;
        if (caller && sites[event.site].is_in_library) event.site = caller - 1;
        if (event.kind == synchronises) synchronise(block, event);
        if (event.kind == accesses && block.is_checked) access(block, event);
        if (event.kind == exits && ++block.exited == block.threads.size()) blocks.erase(found);
    }

    void synchronise(Block& block, const Event& event) {
        Thread& thread = block.threads[event.thread];
        if (event.second == warpld::warp_barrier) {
            thread.awaited = event.first;
        } else if (event.second == warpld::block_barrier && (!event.first || event.first >= block.threads.size())) {
            ++thread.barriers;
        } else if (block.is_checked) {
            block.is_checked = false;
            if (unchecked.insert(block.kernel).second)
                fprintf(stderr, "racecheck: kernel %s is not checked after the barrier at %s, which is not one of the whole block or of a warp\n",
                        kernels->text(kernels[block.kernel].name), describe(sites, event.site).c_str());
        }
    }

    // A thread that does anything after a __syncwarp shows that all the others have arrived there.
    void end_warp_barrier(Block& block, uint32_t number) {
        uint32_t mask = block.threads[number].awaited, first = number - number % warp_size, clocks[warp_size] = {};
        if (!mask) return;
        std::vector<Thread*> met;
        for (uint32_t lane = 0; lane < warp_size && first + lane < block.threads.size(); ++lane) {
            Thread& thread = block.threads[first + lane];
            if (!(mask >> lane & 1) || thread.awaited != mask) continue;
            ++thread.clocks[lane];
            for (uint32_t other = 0; other < warp_size; ++other) clocks[other] = std::max(clocks[other], thread.clocks[other]);
            met.push_back(&thread);
        }
        for (Thread* thread : met) std::copy(clocks, clocks + warp_size, thread->clocks), thread->awaited = 0;
    }

    void access(Block& block, const Event& event) {
        warpld::Access access{event.second};
        const Thread& thread = block.threads[event.thread];
        uint32_t start = event.first, end = start + access.size();
        for (uint32_t offset = start - start % word_size; offset < end; offset += word_size) {
            uint32_t bytes = 0;
            for (uint32_t byte = 0; byte < word_size; ++byte) bytes |= uint32_t(offset + byte >= start && offset + byte < end) << byte;
            Word& word = block.words[offset];
            if (word.barriers < thread.barriers) word = Word(), word.barriers = thread.barriers;
            compare(block, event, offset, bytes, word.writes, "write");
            if (access.writes()) compare(block, event, offset, bytes, word.reads, "read");
            if (!access.is_atomic()) compare(block, event, offset, bytes, word.atomics, "atomic");
            // A write of the whole word stands for all earlier uses: each has come before it, or has been reported.
            if (access.writes() && !access.is_atomic() && bytes == (1 << word_size) - 1) word.reads.clear(), word.writes.clear(), word.atomics.clear();
            Uses& uses = access.is_atomic() ? word.atomics : access.writes() ? word.writes : word.reads;
            uses[uint32_t(event.thread) << word_size | bytes] = {event.site, thread.clocks[event.thread % warp_size]};
        }
    }

    void compare(const Block& block, const Event& event, uint32_t offset, uint32_t bytes, const Uses& uses, const char* earlier_verb) {
        for (const auto& use : uses) {
            uint32_t other = use.first >> word_size, common = use.first & bytes;
            bool has_met = other / warp_size == event.thread / warp_size && use.second.clock < block.threads[event.thread].clocks[other % warp_size];
            if (other == event.thread || !common || has_met) continue;
            std::string earlier = describe(sites, use.second.site), later = describe(sites, event.site);
            if (!reported.insert(std::minmax(earlier, later)).second) continue;
            warpld::Access access{event.second};
            fprintf(stderr, "racecheck: race on %s in kernel %s, block (%u,%u,%u): %s by thread %s at %s, and %s by thread %s at %s\n",
                    name_place(block, offset + __builtin_ctz(common)).c_str(), kernels->text(kernels[block.kernel].name), event.block_x,
                    event.block_y, event.block_z, earlier_verb, name_thread(block, other).c_str(), earlier.c_str(),
                    access.is_atomic() ? "atomic" : access.writes() ? "write" : "read", name_thread(block, event.thread).c_str(), later.c_str());
            warpld::fail_at_exit();
        }
    }

    static std::string name_thread(const Block& block, uint32_t thread) {
        using std::to_string;
        uint32_t x = thread % block.size_x, y = thread / block.size_x % block.size_y, z = thread / block.size_x / block.size_y;
        return "(" + to_string(x) + "," + to_string(y) + "," + to_string(z) + ")";
    }

    std::string name_place(const Block& block, uint32_t offset) const {
        const warpld::Kernel& kernel = kernels[block.kernel];
        for (uint32_t row = kernel.first_shared; row < kernel.first_shared + kernel.shared_count; ++row)
            if (offset - variables[row].address < variables[row].size)
                return "byte " + std::to_string(offset - variables[row].address) + " of '" + variables->text(variables[row].name) + "'";
        if (offset >= kernel.shared_end) return "byte " + std::to_string(offset - kernel.shared_end) + " of dynamic shared memory";
        return "byte " + std::to_string(offset) + " of shared memory";
    }

    warpld::Copy<warpld::Site> sites;
    warpld::Copy<warpld::Kernel> kernels;
    warpld::Copy<warpld::Variable> variables;
    warpld::Receiver<Event> receiver;
    std::map<std::tuple<uint64_t, uint32_t, uint16_t, uint16_t>, Block> blocks;
    // Each pair of lines is reported once, and each kernel that is not checked.
    std::set<std::pair<std::string, std::string>> reported;
    std::set<uint32_t> unchecked;
};

WARPLD_TOOL(Racecheck)

}  // namespace
}  // namespace warpld_racecheck

#endif

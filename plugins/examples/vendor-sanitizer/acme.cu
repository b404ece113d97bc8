// A vendor's sanitizer: it reports reads of cudaMalloc's memory that nothing has written.
//
// The host fills each new allocation with a pattern. A thread that is about to read that pattern tells the host.
#include "warpld_tool.h"

namespace acme {

constexpr uint8_t pattern = 0xa5;

struct Finding {
    uint64_t address;
    uint32_t site, block, thread;
};

}  // namespace acme

#ifndef WARPLD_HOST

extern "C" {
__device__ warpld::Channel<acme::Finding> acme_findings;
}

WARPLD_ACCESS_HOOK(acme_access) {
    warpld::Access what{access};
    // A single byte has the pattern by chance too often.
    if (!runs || !what.reads() || what.may_be_less() || what.size() < 4) return;
    if (warpld::resolve(what, address) != warpld::global) return;
    if (*reinterpret_cast<const uint32_t*>(address) == acme::pattern * 0x01010101u)
        acme_findings.send({address, site, blockIdx.x, threadIdx.x});
}

#else

#include <map>
#include <mutex>
#include <set>

namespace acme {

class Sanitizer : public warpld::Tool {
    void start() override {
        if (!warpld::sees_launches_and_allocations()) fputs("acme: nothing is checked; link with -cudart=shared\n", stderr);
        sites.load("acme_sites");
        receiver.open("acme_findings", [this](const Finding& finding) { report(finding); });
    }

    void allocated(void* address, size_t size, warpld::Memory memory) override {
        if (memory != warpld::Memory::device) return;
        cudaMemset(address, pattern, size);
        cudaDeviceSynchronize();
        std::lock_guard<std::mutex> guard(lock);
        sizes[reinterpret_cast<uint64_t>(address)] = size;
    }

    void finish() override { receiver.close(); }

    void report(const Finding& finding) {
        std::lock_guard<std::mutex> guard(lock);
        auto allocation = sizes.upper_bound(finding.address);
        if (allocation == sizes.begin()) return;
        uint64_t offset = finding.address - (--allocation)->first;
        std::string place = describe(sites, finding.site);
        if (offset >= allocation->second || !reported.insert(place).second) return;
        fprintf(stderr, "acme: uninitialised read at byte %zu of %zu, at %s, block %u, thread %u\n", size_t(offset),
                allocation->second, place.c_str(), finding.block, finding.thread);
        warpld::fail_at_exit();
    }

    warpld::Copy<warpld::Site> sites;
    warpld::Receiver<Finding> receiver;
    // The receiver's thread reads `sizes` too.
    std::mutex lock;
    std::map<uint64_t, size_t> sizes;
    std::set<std::string> reported;
};

WARPLD_TOOL(Sanitizer)

}  // namespace acme

#endif

// Calls the host code of tools. It is part of the registration file, after warpld_tool.h.
//
// The program's calls of the CUDA runtime arrive at the weak definitions here, which hand on to libcudart.so. A static
// runtime overrides them, and then tools are told only of the start and the end.
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <algorithm>
#include <mutex>

// nvcc's own stubs register each __device__ variable with this.
extern "C" void __cudaRegisterVar(void**, char*, char*, const char*, int, size_t, int, int);

namespace warpld {
namespace {

struct Exported {
    const char* name;
    size_t size;
};

// The address of each row stands for its variable in calls of the runtime.
Exported exported[] = {WARPLD_VARIABLES{nullptr, 0}};

struct State {
    std::recursive_mutex lock;
    std::vector<Tool*> tools;
    int device = 0;
    bool has_started = false, waits_for_exit = false, has_warned = false;
    std::atomic<bool> has_failed{false};
};

// It is needed before the constructors of this file run, and after its destructors.
State& state() {
    static State* only = new State;
    return *only;
}

// Set while a tool or the runtime is at work, whose own calls are no events.
thread_local bool is_inside;

struct Inside {
    bool was_inside = is_inside;
    std::lock_guard<std::recursive_mutex> guard{state().lock};
    Inside() { is_inside = true; }
    ~Inside() { is_inside = was_inside; }
};

void add_tool(Tool* tool) { state().tools.push_back(tool); }

void fail_at_exit() { state().has_failed = true; }

void require(cudaError_t status, const char* what) {
    if (status == cudaSuccess) return;
    fprintf(stderr, "warpld: a tool cannot set up %s: %s\n", what, cudaGetErrorString(status));
    fflush(nullptr);
    _exit(1);
}

void* address_of(const char* name) {
    Exported* row = exported;
    while (row->name && strcmp(row->name, name)) ++row;
    if (!row->name) require(cudaErrorInvalidSymbol, name);
    void* address = nullptr;
    cudaGetSymbolAddress(&address, row);
    return address;
}

void finish() {
    Inside inside;
    if (!state().has_started) return;
    state().has_started = false;
    int device = state().device;
    cudaGetDevice(&device);
    cudaSetDevice(state().device);
    cudaDeviceSynchronize();
    for (Tool* tool : state().tools) tool->finish();
    cudaSetDevice(device);
}

void finish_at_exit() {
    finish();
    if (!state().has_failed) return;
    fflush(nullptr);
    _exit(1);
}

// Returns whether the tools are at work on the current device.
bool start() {
    int device = 0;
    if (cudaGetDevice(&device) != cudaSuccess) return false;
    if (!state().has_started) {
        // This makes the context, so that the runtime's own exit handler is registered before ours and runs after it.
        if (cudaFree(nullptr) != cudaSuccess) return false;
        state().has_started = true, state().device = device;
        if (!state().waits_for_exit) atexit(finish_at_exit);
        state().waits_for_exit = true;
        for (Tool* tool : state().tools) tool->start();
    }
    if (device != state().device && !state().has_warned) {
        fprintf(stderr, "warpld: tools see only device %d, and the program also uses device %d\n", state().device, device);
        state().has_warned = true;
    }
    return device == state().device;
}

template <class Call> cudaError_t launch(Launch launch, Call call) {
    if (is_inside) return call();
    Inside inside;
    if (!start()) return call();
    for (Tool* tool : state().tools) tool->before_launch(launch);
    cudaError_t status = call();
    for (Tool* tool : state().tools) tool->after_launch(launch);
    return status;
}

// `call` takes the bytes to add, and `size` is read after it.
template <class Call> cudaError_t allocate(void** address, const size_t& size, Memory memory, Call call) {
    if (is_inside) return call(0);
    Inside inside;
    if (!start()) return call(0);
    size_t padding = 0;
    for (Tool* tool : state().tools) padding = std::max(padding, tool->padding);
    cudaError_t status = call(size && size + padding > size ? padding : 0);
    if (status != cudaSuccess || !*address) return status;
    for (Tool* tool : state().tools) tool->allocated(*address, size, memory);
    return status;
}

template <class Call> cudaError_t release(void* address, Memory memory, Call call) {
    if (is_inside || !address) return call();
    Inside inside;
    bool is_kept = false;
    if (start())
        for (Tool* tool : state().tools) is_kept |= tool->freeing(address, memory);
    return is_kept ? cudaSuccess : call();
}

// A process can have the runtimes of two releases, and this is the one that the program was built with.
void* find_next(const char* name) {
    return dlvsym(RTLD_NEXT, name, ("libcudart.so." + std::to_string(CUDART_VERSION / 1000)).c_str());
}

// Defines the runtime's function `name`. The body that follows calls the real one as `next`.
#define WARPLD_INTERPOSE(name, parameters, arguments)                                                         \
    cudaError_t body_##name parameters;                                                                       \
    cudaError_t (*next_##name) parameters;                                                                    \
    }                                                                                                         \
    extern "C" __attribute__((weak, visibility("default"))) cudaError_t warpld_##name parameters __asm__(#name); \
    extern "C" cudaError_t warpld_##name parameters {                                                         \
        if (!next_##name) next_##name = reinterpret_cast<decltype(next_##name)>(find_next(#name));            \
        return next_##name ? body_##name arguments : cudaErrorNotSupported;                                   \
    }                                                                                                         \
    namespace {                                                                                               \
    cudaError_t body_##name parameters

#define WARPLD_LAUNCH(name)                                                                                   \
    WARPLD_INTERPOSE(name, (const void* kernel, dim3 grid, dim3 block, void** values, size_t shared, cudaStream_t stream), \
                     (kernel, grid, block, values, shared, stream)) {                                         \
        return launch({grid, block, shared, stream}, [&] { return next_##name(kernel, grid, block, values, shared, stream); }); \
    }

#define WARPLD_CONFIGURED_LAUNCH(name)                                                                        \
    WARPLD_INTERPOSE(name, (const cudaLaunchConfig_t* how, const void* kernel, void** values), (how, kernel, values)) { \
        auto call = [&] { return next_##name(how, kernel, values); };                                         \
        return how ? launch({how->gridDim, how->blockDim, how->dynamicSmemBytes, how->stream}, call) : call(); \
    }

#define WARPLD_ALLOCATE(name, memory)                                                                         \
    WARPLD_INTERPOSE(name, (void** address, size_t size), (address, size)) {                                  \
        return allocate(address, size, memory, [&](size_t more) { return next_##name(address, size + more); }); \
    }

#define WARPLD_ALLOCATE_WITH(name, memory, Extra)                                                             \
    WARPLD_INTERPOSE(name, (void** address, size_t size, Extra extra), (address, size, extra)) {              \
        return allocate(address, size, memory, [&](size_t more) { return next_##name(address, size + more, extra); }); \
    }

#define WARPLD_FREE(name, memory)                                                                             \
    WARPLD_INTERPOSE(name, (void* address), (address)) {                                                      \
        return release(address, memory, [&] { return next_##name(address); });                                \
    }

#define WARPLD_FREE_IN_STREAM(name)                                                                           \
    WARPLD_INTERPOSE(name, (void* address, cudaStream_t stream), (address, stream)) {                         \
        return release(address, Memory::device, [&] { return next_##name(address, stream); });                \
    }

// Programs with a default stream for each thread use the longer names.
WARPLD_LAUNCH(cudaLaunchKernel)
WARPLD_LAUNCH(cudaLaunchKernel_ptsz)
WARPLD_LAUNCH(__cudaLaunchKernel)
WARPLD_LAUNCH(__cudaLaunchKernel_ptsz)
WARPLD_LAUNCH(cudaLaunchCooperativeKernel)
WARPLD_LAUNCH(cudaLaunchCooperativeKernel_ptsz)
WARPLD_CONFIGURED_LAUNCH(cudaLaunchKernelExC)
WARPLD_CONFIGURED_LAUNCH(cudaLaunchKernelExC_ptsz)
WARPLD_ALLOCATE(cudaMalloc, Memory::device)
WARPLD_ALLOCATE(cudaMallocHost, Memory::pinned)
WARPLD_ALLOCATE_WITH(cudaMallocManaged, Memory::managed, unsigned)
WARPLD_ALLOCATE_WITH(cudaHostAlloc, Memory::pinned, unsigned)
WARPLD_ALLOCATE_WITH(cudaMallocAsync, Memory::device, cudaStream_t)
WARPLD_ALLOCATE_WITH(cudaMallocAsync_ptsz, Memory::device, cudaStream_t)
WARPLD_FREE(cudaFree, Memory::device)
WARPLD_FREE(cudaFreeHost, Memory::pinned)
WARPLD_FREE(cudaHostUnregister, Memory::pinned)
WARPLD_FREE_IN_STREAM(cudaFreeAsync)
WARPLD_FREE_IN_STREAM(cudaFreeAsync_ptsz)

WARPLD_INTERPOSE(cudaMallocPitch, (void** address, size_t* pitch, size_t width, size_t height), (address, pitch, width, height)) {
    size_t size = width * height;
    return allocate(address, size, Memory::device, [&](size_t more) {
        cudaError_t status = next_cudaMallocPitch(address, pitch, width, height + (more ? (more + width - 1) / width : 0));
        if (status == cudaSuccess) size = *pitch * height;
        return status;
    });
}

WARPLD_INTERPOSE(cudaHostRegister, (void* address, size_t size, unsigned flags), (address, size, flags)) {
    return allocate(&address, size, Memory::pinned, [&](size_t) { return next_cudaHostRegister(address, size, flags); });
}

WARPLD_INTERPOSE(cudaDeviceReset, (), ()) {
    int device = 0;
    if (state().has_started && cudaGetDevice(&device) == cudaSuccess && device == state().device) finish();
    return next_cudaDeviceReset();
}

bool sees_launches_and_allocations() { return next_cudaMalloc; }

void register_and_end(void** handle) {
    for (Exported* row = exported; row->name; ++row)
        __cudaRegisterVar(handle, reinterpret_cast<char*>(row), const_cast<char*>(row->name), row->name, 0, row->size, 0, 0);
    __cudaRegisterFatBinaryEnd(handle);

    // If the program's calls do not come here, this is the only chance to start.
    Dl_info here, runtime;
    bool is_shared = dladdr(reinterpret_cast<void*>(register_and_end), &here) && dladdr(dlsym(RTLD_DEFAULT, "cudaMalloc"), &runtime);
    if (is_shared && here.dli_fbase == runtime.dli_fbase && find_next("cudaMalloc")) {
        next_cudaMalloc = reinterpret_cast<decltype(next_cudaMalloc)>(find_next("cudaMalloc"));
        return;
    }
    Inside inside;
    start();
}

}  // namespace
}  // namespace warpld

// nvcc's link stub calls it once all of the program's own variables are registered.
#define __cudaRegisterFatBinaryEnd warpld::register_and_end

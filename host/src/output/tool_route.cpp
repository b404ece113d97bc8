// Calls the host code of tools. It follows warpld_tool.h, in the registration file or in a library of its own.
//
// The program's calls of the CUDA runtime arrive at the weak definitions here, which hand on to libcudart.so. A static
// runtime overrides them, and then tools are told only of the start and the end of the linked module.
//
// Code that is not linked has a module for each file, and each has its own copy of the tools' variables. So there is an
// object of each tool for each module, and the names of variables are those of the module whose turn it is.
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <algorithm>
#include <list>
#include <map>
#include <mutex>

// nvcc's own stubs register each __device__ variable with this.
extern "C" void __cudaRegisterVar(void**, char*, char*, const char*, int, size_t, int, int);

namespace warpld {
namespace {

struct Exported {
    const char* name;
    size_t size;
};

// The last row is the variable that only finished modules with these tools have. Without it, none is looked for.
const Exported exported[] = {WARPLD_VARIABLES{WARPLD_MARK, 1}};
constexpr size_t mark_row = sizeof exported / sizeof *exported - 1;

struct Module {
    void** handle;
    bool is_linked;
    bool has_started;
    // Empty if the module turns out not to have them.
    std::vector<Tool*> tools;
    // The address of each stands for a row of `exported` in calls of the runtime.
    char twins[mark_row + 1];
};

struct State {
    std::recursive_mutex lock;
    std::vector<Tool* (*)()> makers;
    std::list<Module> modules;
    Module* current = nullptr;
    // The handle of each kernel's module, by all that stands for the kernel in a launch.
    std::map<const void*, void**> kernels;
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

void add_tool(Tool* (*make)()) { state().makers.push_back(make); }

// Gives the tools of one module their turn, or with a null handle those of all modules.
template <class Visit> void for_tools(void** handle, Visit visit) {
    for (Module& module : state().modules) {
        if (!module.has_started || (handle && module.handle != handle)) continue;
        state().current = &module;
        for (Tool* tool : module.tools) visit(*tool);
    }
}

void fail_at_exit() { state().has_failed = true; }

void require(cudaError_t status, const char* what) {
    if (status == cudaSuccess) return;
    fprintf(stderr, "warpld: a tool cannot set up %s: %s\n", what, cudaGetErrorString(status));
    fflush(nullptr);
    _exit(1);
}

void* address_of(const char* name) {
    size_t row = 0;
    while (row < mark_row && strcmp(exported[row].name, name)) ++row;
    if (row == mark_row) require(cudaErrorInvalidSymbol, name);
    void* address = nullptr;
    cudaGetSymbolAddress(&address, &state().current->twins[row]);
    return address;
}

// Of one module, or with a null handle of all.
void finish(void** handle) {
    Inside inside;
    if (!state().has_started) return;
    int device = state().device;
    cudaGetDevice(&device);
    cudaSetDevice(state().device);
    cudaDeviceSynchronize();
    for_tools(handle, [](Tool& tool) { tool.finish(); });
    for (Module& module : state().modules) module.has_started &= handle && module.handle != handle;
    state().has_started = handle;
    cudaSetDevice(device);
}

void finish_at_exit() {
    finish(nullptr);
    if (!state().has_failed) return;
    fflush(nullptr);
    _exit(1);
}

void start_module(Module& module) {
    module.has_started = true;
    void* mark = nullptr;
    if (!module.is_linked && cudaGetSymbolAddress(&mark, &module.twins[mark_row]) != cudaSuccess) {
        cudaGetLastError();
        return;
    }
    while (module.tools.size() < state().makers.size()) module.tools.push_back(state().makers[module.tools.size()]());
    for_tools(module.handle, [](Tool& tool) { tool.start(); });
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
    }
    for (Module& module : state().modules)
        if (!module.has_started && device == state().device) start_module(module);
    if (device != state().device && !state().has_warned) {
        fprintf(stderr, "warpld: tools see only device %d, and the program also uses device %d\n", state().device, device);
        state().has_warned = true;
    }
    return device == state().device;
}

template <class Call> cudaError_t launch(const void* kernel, Launch launch, Call call) {
    if (is_inside) return call();
    Inside inside;
    if (!start()) return call();
    auto found = state().kernels.find(kernel);
    void** handle = found == state().kernels.end() ? nullptr : found->second;
    for_tools(handle, [&](Tool& tool) { tool.before_launch(launch); });
    cudaError_t status = call();
    for_tools(handle, [&](Tool& tool) { tool.after_launch(launch); });
    return status;
}

// `call` takes the bytes to add, and `size` is read after it.
template <class Call> cudaError_t allocate(void** address, const size_t& size, Memory memory, Call call) {
    if (is_inside) return call(0);
    Inside inside;
    if (!start()) return call(0);
    size_t padding = 0;
    for_tools(nullptr, [&](Tool& tool) { padding = std::max(padding, tool.padding); });
    cudaError_t status = call(size && size + padding > size ? padding : 0);
    if (status != cudaSuccess || !*address) return status;
    for_tools(nullptr, [&](Tool& tool) { tool.allocated(*address, size, memory); });
    return status;
}

template <class Call> cudaError_t release(void* address, Memory memory, Call call) {
    if (is_inside || !address) return call();
    Inside inside;
    bool is_kept = false;
    if (start()) for_tools(nullptr, [&](Tool& tool) { is_kept |= tool.freeing(address, memory); });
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
        return launch(kernel, {grid, block, shared, stream}, [&] { return next_##name(kernel, grid, block, values, shared, stream); }); \
    }

#define WARPLD_CONFIGURED_LAUNCH(name)                                                                        \
    WARPLD_INTERPOSE(name, (const cudaLaunchConfig_t* how, const void* kernel, void** values), (how, kernel, values)) { \
        auto call = [&] { return next_##name(how, kernel, values); };                                         \
        return how ? launch(kernel, {how->gridDim, how->blockDim, how->dynamicSmemBytes, how->stream}, call) : call(); \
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
    if (state().has_started && cudaGetDevice(&device) == cudaSuccess && device == state().device) finish(nullptr);
    return next_cudaDeviceReset();
}

void add_module(void** handle, bool is_linked) {
    state().modules.push_back({handle, is_linked, false, {}, {}});
    for (size_t row = 0; row < mark_row + !is_linked; ++row) {
        char* name = const_cast<char*>(exported[row].name);
        __cudaRegisterVar(handle, &state().modules.back().twins[row], name, name, 0, exported[row].size, 0, 0);
    }
}

bool is_known(void** handle) {
    for (const Module& module : state().modules)
        if (module.handle == handle) return true;
    return false;
}

// nvcc's stubs make the next four calls. The result is not used where the runtime's function has none.
WARPLD_INTERPOSE(__cudaRegisterFunction,
                 (void** handle, const char* kernel, char* device, const char* name, int limit, void* thread, void* block, void* block_size, void* grid_size, int* warp),
                 (handle, kernel, device, name, limit, thread, block, block_size, grid_size, warp)) {
    Inside inside;
    state().kernels.emplace(kernel, handle);
    return next___cudaRegisterFunction(handle, kernel, device, name, limit, thread, block, block_size, grid_size, warp);
}

WARPLD_INTERPOSE(__cudaGetKernel, (void** found, const void* kernel), (found, kernel)) {
    Inside inside;
    cudaError_t status = next___cudaGetKernel(found, kernel);
    auto known = state().kernels.find(kernel);
    if (status == cudaSuccess && known != state().kernels.end()) state().kernels[*found] = known->second;
    return status;
}

// The runtime looks a variable up only when it is used, so a module without these tools does not mind their names.
WARPLD_INTERPOSE(__cudaRegisterFatBinaryEnd, (void** handle), (handle)) {
    Inside inside;
    if (exported[mark_row].name && !is_known(handle)) add_module(handle, false);
    return next___cudaRegisterFatBinaryEnd(handle);
}

WARPLD_INTERPOSE(__cudaUnregisterFatBinary, (void** handle), (handle)) {
    Inside inside;
    if (is_known(handle)) finish(handle);
    cudaError_t status = next___cudaUnregisterFatBinary(handle);
    state().modules.remove_if([&](const Module& module) { return module.handle == handle; });
    for (auto kernel = state().kernels.begin(); kernel != state().kernels.end();)
        kernel = kernel->second == handle ? state().kernels.erase(kernel) : std::next(kernel);
    return status;
}

// Where this code is, and where the program's calls of the runtime arrive.
struct Places {
    Dl_info here, runtime;
    bool are_known = dladdr(reinterpret_cast<void*>(add_module), &here) && dladdr(dlsym(RTLD_DEFAULT, "cudaMalloc"), &runtime);
};

bool sees_launches_and_allocations() {
    Places places;
    return places.are_known && places.here.dli_fbase == places.runtime.dli_fbase && find_next("cudaMalloc");
}

// The calls may also arrive at another copy of this code, which then looks after all modules.
__attribute__((constructor(101))) void warn_unless_reached() {
    if (!exported[mark_row].name || sees_launches_and_allocations()) return;
    Places places;
    if (!places.are_known || !find_next("cudaMalloc")) {
        fputs("warpld: tools get no results from code that was compiled without -rdc=true, since the program is not linked with -cudart=shared\n", stderr);
    } else if (strstr(places.runtime.dli_fname, "libcudart") || !strncmp(places.runtime.dli_fname, "/proc/", 6)) {
        fprintf(stderr, "warpld: tools get no results, since the CUDA runtime is loaded before them; run the program with LD_PRELOAD=%s\n", places.here.dli_fname);
    }
}

#ifdef WARPLD_IN_LINK_STUB
void register_and_end(void** handle) {
    Inside inside;
    add_module(handle, true);
    __cudaRegisterFatBinaryEnd(handle);
    // If the program's calls do not come here, this is the only chance to start.
    if (!sees_launches_and_allocations()) start();
}

// nvcc's link stub calls it once all of the program's own variables are registered.
#define __cudaRegisterFatBinaryEnd warpld::register_and_end
#endif

}  // namespace
}  // namespace warpld

// # Written by warpld overlay.
#pragma GCC system_header

#include <fatbinary_section.h>
#include <stdlib.h>

#pragma GCC visibility push(default)
extern "C" {
void** __cudaRegisterFatBinary(void*);
void __cudaRegisterFatBinaryEnd(void**);
void __cudaUnregisterFatBinary(void**);
}
#pragma GCC visibility pop

typedef void (*WarpldRegisterEntities)(void**);

// A later device link learns from the text in __nv_module_id that the module is linked already. The pointer makes the
// host's linker take the module from its archive, since registration waits for all of them.
#define DEFINE_REGISTER_FUNC(id)                                                                                       \
    extern const __fatBinC_Wrapper_t __fatbinwrap##id;                                                                 \
    static const void* const warpld_needs##id __attribute__((used)) = &__fatbinwrap##id;                               \
    static const char warpld_linked##id[] __attribute__((used, aligned(1), section("__nv_module_id"))) = "def " #id;   \
    void __cudaRegisterLinkedBinary##id(WarpldRegisterEntities, void*, void*, void (*)(void*))                         \
        __attribute__((alias("warpld_register_module")));

extern "C" {
#include REGISTERLINKBINARYFILE
}

// The fatbin's file refers to it by this name. A null pointer ends it.
static void* __cudaPrelinkedFatbins[NUM_PRELINKED_OBJECTS + 1];

#include FATBINFILE

#if NUM_PRELINKED_OBJECTS > 0
static void** warpld_handle;

// It takes no room. The use of it keeps its section under --gc-sections.
static const char warpld_linked_modules[0] __attribute__((used, aligned(1), section("__nv_module_id"))) = {};

static void warpld_unregister(void) { __cudaUnregisterFatBinary(warpld_handle); }

extern "C" {
static void warpld_register_module(WarpldRegisterEntities entities, void* wrapper, void*, void (*keep)(void*))
    __asm__("warpld_register_module");

static void warpld_register_module(WarpldRegisterEntities entities, void* wrapper, void*, void (*keep)(void*)) {
    static WarpldRegisterEntities waiting[NUM_PRELINKED_OBJECTS + 1];
    static int count;
    keep((void*)warpld_linked_modules);
    __cudaPrelinkedFatbins[count] = (void*)((const __fatBinC_Wrapper_t*)wrapper)->data;
    waiting[count] = entities;
    if (++count != NUM_PRELINKED_OBJECTS) return;

    // The last module has arrived.
    __NV_EXTRA_INITIALIZATION
    warpld_handle = __cudaRegisterFatBinary((void*)&__fatDeviceText);
    atexit(warpld_unregister);
    __NV_EXTRA_FINALIZATION
    for (int module = 0; module < NUM_PRELINKED_OBJECTS; ++module) waiting[module](warpld_handle);
    __cudaRegisterFatBinaryEnd(warpld_handle);
}
}
#endif

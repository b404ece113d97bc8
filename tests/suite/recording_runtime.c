/* Stands in for the CUDA runtime, and prints each call of a program's start and end. */
#include <stdio.h>

typedef struct {
    int magic, version;
    const unsigned char *data;
    const unsigned char **modules;
} Wrapper;

static void *handles[16];
static int handle_count;

/* Its size and the architecture of its first entry, and for the objects' own fatbins a hash too. */
static void describe(const unsigned char *fatbin, int is_hashed) {
    unsigned long size = *(const unsigned long *)(fatbin + 8), hash = 0;
    for (unsigned long at = 0; is_hashed && at < size; ++at) hash = hash * 31 + fatbin[16 + at];
    printf(" [%x sm_%u %lx]", *(const unsigned *)fatbin, *(const unsigned *)(fatbin + 44), hash);
}

void **__cudaRegisterFatBinary(const Wrapper *wrapper) {
    printf("register %x version %d:", wrapper->magic, wrapper->version);
    describe(wrapper->data, wrapper->version == 1);
    for (const unsigned char **module = wrapper->modules; wrapper->version == 2 && *module; ++module) describe(*module, 1);
    puts("");
    return &handles[handle_count++];
}

void __cudaRegisterFatBinaryEnd(void **handle) { printf("end %td\n", handle - handles); }
void __cudaUnregisterFatBinary(void **handle) { printf("unregister %td\n", handle - handles); }
void __cudaRegisterFunction(void **handle, void *host, void *device, const char *name) { printf("kernel %td %s\n", handle - handles, name); }
void __cudaRegisterVar(void **handle, void *host, void *device, const char *name) { printf("variable %td %s\n", handle - handles, name); }
void __cudaInitModule(void) {}
void __cudaPopCallConfiguration(void) {}
void __cudaGetKernel(void) {}
void __cudaLaunchKernel(void) {}
void cudaLaunchKernel(void) {}

// # Written by warpld overlay.
//
// nvcc compiles this into the host object of a device link, with the registration file and the fatbin's file included.
// Each module's constructor calls a function that is named after the module, and passes its own fatbin. So one function
// can serve under all the names, and the compiler has no code to generate for each module.
#if !defined(__linux__) || !defined(__GNUC__) || defined(__ANDROID__) || defined(__NVCOMPILER) || defined(__PGI) || \
    !(defined(__x86_64__) || defined(__aarch64__)) || __CUDACC_VER_MAJOR__ * 10 + __CUDACC_VER_MINOR__ < @OLDEST@ || \
    __CUDACC_VER_MAJOR__ * 10 + __CUDACC_VER_MINOR__ > @NEWEST@ || __CUDACC_VER_MINOR__ > 9
#include "nvidia-link.stub"
#else
// The program's own warning flags are not meant for this file.
#include "warpld-link.h"
#endif

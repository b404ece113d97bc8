// Holds three fatbins as nvcc's stubs do, and writes those that it finds at run time to standard output.
#include <stdio.h>

#define FATBIN(name, file) \
    asm(".section .nv_fatbin, \"a\"\n.balign 8\n" #name ": .incbin \"" file "\"\n.size " #name ", . - " #name "\n.text"); \
    extern const unsigned long long name[] __attribute__((visibility("hidden")))

FATBIN(first, "first.fatbin");
FATBIN(second, "second.fatbin");
FATBIN(third, "first.fatbin");

struct Wrapper {
    int magic, version;
    const unsigned long long *data, *more;
};

__attribute__((section(".nvFatBinSegment"), aligned(8))) struct Wrapper wrappers[] = {
    {0x466243b1, 1, first, 0}, {0x466243b1, 1, second, 0}, {0x466243b1, 1, third, 0}};

// The new segment has to lie beyond this.
char zeros[1 << 20];

int show(void) {
    for (int index = 0; index < 3; ++index) fwrite(wrappers[index].data, 1, 16 + wrappers[index].data[1], stdout);
    return zeros[sizeof zeros - 1]++;
}

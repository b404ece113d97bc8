// The stand-in for libcudart, as a program sees it. It knows no function: it sends each call to `warpld run`, and then
// follows orders until one of them gives the result. src/program.rs has the other end.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

typedef uint64_t word;

// All arguments are integers or pointers, and a dim3 is passed as two of them. Reading more than were given is harmless.
struct call {
    word major, thread, arguments[8];
    char name[96];
};

enum { RETURN, READ, WRITE, MEASURE, KEEP, MAP, UNMAP, PRINT, QUIT };

struct order {
    word kind, a, b, callback[4];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int channel;
static pid_t connected;

static void quit(const char* message) {
    fputs(message, stderr);
    fflush(NULL);
    _exit(1);
}

static void transfer(int is_sending, void* bytes, size_t size) {
    while (size) {
        ssize_t done = is_sending ? send(channel, bytes, size, MSG_NOSIGNAL) : recv(channel, bytes, size, 0);
        if (done < 0 && errno == EINTR) continue;
        // The program has given a bad pointer, on which the real runtime crashes too.
        if (done < 0 && errno == EFAULT) raise(SIGSEGV);
        if (done <= 0) quit("The connection to `warpld run` is lost.\n");
        bytes = (char*)bytes + done, size -= done;
    }
}

static void answer(word value) { transfer(1, &value, sizeof value); }

static char* receive_text(size_t size) {
    char* text = calloc(size + 1, 1);
    if (!text) quit("The stand-in for the CUDA runtime is out of memory.\n");
    transfer(0, text, size);
    return text;
}

static void connect_once(void) {
    if (connected == getpid()) return;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const char* name = getenv("WARPLD_RUN_SOCKET");
    int length = snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "%.100s", name ? name : "");
    channel = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (connect(channel, (struct sockaddr*)&address, offsetof(struct sockaddr_un, sun_path) + 1 + length))
        quit("The stand-in for the CUDA runtime cannot reach `warpld run`.\n");
    connected = getpid();
}

static word map(word wish, size_t path_size) {
    char* path = receive_text(path_size);
    int file = open(path, O_RDWR | O_CLOEXEC);
    void* address = mmap((void*)wish, lseek(file, 0, SEEK_END), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    free(path), close(file);
    return address == MAP_FAILED ? 0 : (word)address;
}

static void follow(struct order order) {
    char* text;
    switch (order.kind) {
        case READ: transfer(1, (void*)order.a, order.b); break;
        case WRITE: transfer(0, (void*)order.a, order.b); break;
        case MEASURE: answer(strlen((char*)order.a)); break;
        case KEEP: answer((word)receive_text(order.b)); break;
        case MAP: answer(map(order.a, order.b)); break;
        case UNMAP: munmap((void*)order.a, order.b); break;
        case PRINT:
            fwrite(text = receive_text(order.b), 1, order.b, order.a == STDOUT_FILENO ? stdout : stderr);
            free(text);
            break;
        default: quit("");
    }
}

static word forward(const char* name, word a, word b, word c, word d, word e, word f, word g, word h) {
    struct call call = {MAJOR, syscall(SYS_gettid), {a, b, c, d, e, f, g, h}, ""};
    struct order order;
    strncpy(call.name, name, sizeof call.name - 1);
    pthread_mutex_lock(&lock);
    connect_once();
    transfer(1, &call, sizeof call);
    while (transfer(0, &order, sizeof order), order.kind != RETURN) follow(order);
    pthread_mutex_unlock(&lock);
    if (order.callback[0]) ((void (*)(word, word, word))order.callback[0])(order.callback[1], order.callback[2], order.callback[3]);
    return order.a;
}

// Programs with a default stream for each thread use the longer names.
#define FUNCTION(name)                                                                                                   \
    word name(word a, word b, word c, word d, word e, word f, word g, word h) { return forward(#name, a, b, c, d, e, f, g, h); } \
    word name##_ptsz(word, word, word, word, word, word, word, word) __attribute__((alias(#name)));                     \
    word name##_ptds(word, word, word, word, word, word, word, word) __attribute__((alias(#name)));
#include "functions.h"

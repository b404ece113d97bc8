#include <nvshmem.h>
#include <nvshmemx.h>

__global__ void pass_on(int* slot, uint64_t* signal) {
    int me = nvshmem_my_pe(), next = (me + 1) % nvshmem_n_pes();
    nvshmem_int_p(slot, me, next);
    nvshmem_int_atomic_add(slot, 1, next);
    nvshmemx_signal_op(signal, 1, NVSHMEM_SIGNAL_SET, next);
    nvshmem_quiet();
    nvshmemx_barrier_all_block();
}

int main() { pass_on<<<1, 32>>>(nullptr, nullptr); }

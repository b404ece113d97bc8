//! The command `warpld run` itself.

use crate::sandbox::Sandbox;

/// It prints its architecture, a hash of the order in which warps came, and a sum. Its status is its count of arguments.
const PROGRAM: &str = r#"
#include <cstdio>
#include <cstdlib>
__managed__ unsigned arch, order, tickets, sums[64 * 64];
__global__ void race() {
#ifdef __CUDA_ARCH__
    arch = __CUDA_ARCH__;
#endif
    if (threadIdx.x % 32 == 0) atomicAdd(&order, atomicAdd(&tickets, 1) * (threadIdx.x * threadIdx.x + 1));
}
__global__ void work(int turns) {
    unsigned sum = blockIdx.x;
    for (int turn = 0; turn < turns; ++turn) sum = sum * 3 + threadIdx.x;
    sums[blockIdx.x * 64 + threadIdx.x] = sum;
}
int main(int count, char** words) {
    race<<<4, 512>>>(), work<<<64, 64>>>(500), work<<<64, 64>>>(700);
    cudaDeviceSynchronize();
    unsigned sum = 0;
    for (int i = 0; i < 64 * 64; ++i) sum = sum * 7 + sums[i];
    printf("%u %u %u\n", arch, order, sum);
    if (count > 3) fflush(stdout), abort();
    return count - 1;
}"#;

#[test]
fn it_runs_a_program_as_it_is_and_repeats() {
    let sandbox = Sandbox::new();
    let targets = "-gencode arch=compute_80,code=sm_80 -gencode arch=compute_120,code=sm_120";
    sandbox.compile("program", &format!("-cudart=shared {targets} -o program"), PROGRAM);
    let first = sandbox.warpld("run --threads 1 --stats program");
    assert!(first.status == Some(0) && first.stdout.starts_with("1200 "), "{first:?}");
    let rows: Vec<Vec<_>> = first.stderr.lines().map(|line| line.split_whitespace().collect()).collect();
    assert_eq!([rows[1][0], rows[1][3], rows[2][0], rows[2][3]], ["1", "race()", "2", "work(int)"]);
    let [instructions, cycles] = [1, 2].map(|column| rows[2][column].parse::<u64>().unwrap());
    assert!(instructions > 128 * 1200 / 4 && cycles > instructions, "{first:?}");

    let parallel = sandbox.warpld("run --threads 4 --stats ./program");
    assert_eq!((&parallel.stdout, &parallel.stderr), (&first.stdout, &first.stderr));
    assert_ne!(sandbox.warpld("run --seed 1 ./program").stdout, first.stdout);
    assert!(sandbox.warpld("run --arch sm_86 ./program").stdout.starts_with("800 "));
    assert!(sandbox.warpld("run --arch sm_90 ./program").stderr.contains("it has code for sm_80, sm_120"));
    assert_eq!(sandbox.warpld("run ./program --arch --help").status, Some(2));
    assert_eq!(sandbox.warpld("run ./program a b c").status, Some(128 + libc::SIGABRT));

    sandbox.write("twice.sh", "./program && ./program");
    assert_eq!(sandbox.warpld("run /bin/sh twice.sh").stdout, first.stdout.repeat(2));
}

//! Reading, printing and editing machine code.

mod consequences;
mod disasm;
mod edits;
mod listings;
mod moves;
mod rewrite;

use warpld_tests::listing;
use warpld_tests::tools::project;

use crate::sandbox::Sandbox;

/// Has calls, a subroutine, a jump table, a system call, a divergent shuffle and relocations of all kinds.
const TANGLE: &str = r#"#include <cstdio>
    __constant__ int scales[4];
    __device__ int total;
    __device__ __noinline__ int helper(int x) { return x < 2 ? x : helper(x - 1) * scales[x & 3] + scales[2]; }
    __device__ __forceinline__ float ratio(float* f) { return f[0] / f[1]; }
    __global__ void kernel(int* n, float* f) {
        __shared__ int tile[8];
        tile[*n] = helper(n[2]) + ratio(f);
        if (tile[1] > threadIdx.x) total = __shfl_sync(n[3], n[4], 0);
        int i = n[0];
        asm volatile("{t: .branchtargets A, B, C; brx.idx %0, t; A: add.s32 %0, %0, 77; B: st.global.u32 [%1], %0; C: }" : "+r"(i) : "l"(n));
        printf("%d", i);
    }"#;

impl Sandbox {
    /// Builds the example plugin `nop` as `nop/libnop.so`.
    pub fn build_nop(&self) {
        let root = project().display();
        self.run(&format!("cp -r {root}/plugins/examples/nop ."));
        self.run(&format!("make -B -C nop INCLUDE={root}/plugin-api/include"));
    }

    /// A function's instructions as nvdisasm prints them, with offsets for labels.
    pub fn code_of(&self, cubin: &str, function: &str) -> Vec<String> {
        let mut listing = listing::parse(&listing::nvdisasm(&self.path(cubin), &["-c"]), |offset| offset);
        listing.remove(&format!(".text.{function}")).unwrap().into_iter().map(|line| line.text).collect()
    }
}

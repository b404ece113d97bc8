//! Instrumented and stack-protected code.

mod hooks;
mod protector;

use warpld_tests::tools;

use crate::sandbox::Sandbox;

const PROGRAM: &str = r#"__device__ int table[100];
    extern "C" __device__ int plain(int* p);
    extern "C" __device__ __noinline__ int get(int* p) { return p[3]; }
    extern "C" __global__ void k(int* p, int i) {
        __shared__ volatile int tile[10];
        tile[i] = table[i];
        p[5] = get(p) + plain(p) + tile[1];
    }"#;
const PLAIN: &str = r#"extern "C" __device__ int plain(int* p) { return *p; }"#;

impl Sandbox {
    /// Compiles `NAME.cu` with the nvcc of a release. `SANITIZE` stands for its flag.
    fn compile_with(&self, release: &str, name: &str, flags: &str, source: &str) {
        self.write(&format!("{name}.cu"), source);
        self.run(&format!(
            "{}/bin/nvcc -w {} {name}.cu",
            tools::toolkit_of(release).display(),
            flags.replace("SANITIZE", tools::sanitize_flag(release))
        ));
    }

    /// Has `a.cubin`, which is instrumented, and `b.cubin`, which is not.
    fn with_instrumented(arch: &str) -> Self {
        let sandbox = Self::new();
        sandbox.compile_with(
            "13.0",
            "a",
            &format!("-arch={arch} -rdc=true -cubin -lineinfo SANITIZE"),
            PROGRAM,
        );
        sandbox.compile_with("13.0", "b", &format!("-arch={arch} -rdc=true -cubin"), PLAIN);
        sandbox
    }
}

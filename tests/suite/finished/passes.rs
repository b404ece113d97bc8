//! What passes can do to a finished cubin.

use super::{NOP, TWO_KERNELS};
use crate::sandbox::Sandbox;

const POINTERS: &str = r#"#include <cstdio>
    __device__ __noinline__ int twice(int x) { return 2 * x; }
    __device__ __noinline__ int square(int x) { return x * x; }
    __device__ __noinline__ int third(int x) { return x / 3.0; }
    __device__ int (*table[2])(int) = {twice, square};
    extern "C" __global__ void pick(int n) { printf("%d\n", table[threadIdx.x](n) + (n > 5 ? third : twice)(n)); }
    #ifdef SECOND
    extern "C" __global__ void second(int* n) { *n = table[*n](*n); }
    #endif
    int main() { pick<<<1, 2>>>(9); return cudaDeviceSynchronize(); }"#;

#[test]
fn calls_through_pointers_follow_their_functions_with_a_table_and_without() {
    let sandbox = Sandbox::new();
    sandbox.build_nop();
    for (flags, has_table) in [("-arch=sm_90", false), ("-arch=sm_80 -DSECOND", true)] {
        sandbox.compile("pick", &format!("{flags} -cudart=shared -o app"), POINTERS);
        for options in [NOP, NOP, "--pipeline reschedule"] {
            assert_eq!(sandbox.rewrite_file(&format!("app -o app --remove-ptx {options}")), "");
            let run = sandbox.warpld("run ./app");
            assert_eq!((run.status, &*run.stdout), (Some(0), "21\n84\n"), "{flags}: {run:?}");
        }
        let listing = sandbox.warpld("disasm app").stdout;
        assert_eq!(
            listing.lines().any(|line| line.contains("CALL.REL") && line.contains("(pick)")),
            has_table
        );
    }
}

const HOOK: &str = r#"#include <cstdio>
    __constant__ int offsets[2] = {100, 200};
    extern __device__ int total;
    extern "C" __device__ void hook(unsigned site, unsigned runs) {
        volatile int frame[300];
        frame[total] = offsets[total & 1] * 1.000123456789 + 0.123456789123;
        printf("hook %d\n", frame[total]);
    }"#;
const PROGRAM: &str = r#"#include <cstdio>
    __constant__ int own[3] = {1, 2, 3};
    __device__ int total = 1;
    __global__ void show(double x) { printf("own %d %.3f\n", own[total], x * 3.14159265358); }
    int main() { show<<<1, 1>>>(1); return cudaDeviceSynchronize(); }"#;

#[test]
fn added_code_brings_its_constants_literals_and_stack_and_finds_the_programs_variables() {
    let sandbox = Sandbox::new();
    sandbox.compile("hook", "-arch=sm_80 -rdc=true -cubin", HOOK);
    sandbox.compile("app", "-arch=sm_80 -cudart=shared -o app", PROGRAM);
    sandbox.write(
        "p.toml",
        "passes = ['instrument']\n[options.instrument]\nruntime = 'hook.cubin'\nhooks.kernel = 'hook'",
    );
    sandbox.rewrite_file("app -o hooked --pipeline p.toml");
    let run = sandbox.warpld("run ./hooked");
    assert_eq!((run.status, &*run.stdout), (Some(0), "hook 200\nown 2 3.142\n"), "{run:?}");
    assert_eq!(sandbox.padded("hooked").len(), 2);
    sandbox.run("nvdisasm hooked.2.sm_80.cubin");
}

#[test]
fn what_cannot_join_a_finished_cubin_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.compile("two", "-arch=sm_90 -cubin", TWO_KERNELS);
    sandbox.write(
        "p.toml",
        "passes = ['instrument']\n[options.instrument]\nruntime = 'hook.cubin'\nhooks.entry = 'hook'",
    );
    let hook =
        |body: &str| format!(".visible .func hook(.param .b32 site, .param .b32 runs) {{ {body} ret; }}");
    for (code, cause) in [
        (
            format!(".shared .u32 seen; {}", hook("st.shared.u32 [seen], 1;")),
            "has variables in shared memory",
        ),
        (format!(".extern .func gone(); {}", hook("call gone;")), "Undefined reference to 'gone'"),
        (format!(".visible .entry left() {{ ret; }} {}", hook("")), "the cubin defines 'left' already"),
    ] {
        sandbox.assemble("hook", "sm_90", &code);
        let run = sandbox.warpld("rewrite two.cubin -o out.cubin --pipeline p.toml");
        assert!(run.stderr.contains(cause) && !sandbox.path("out.cubin").exists(), "{run:?}");
    }
}

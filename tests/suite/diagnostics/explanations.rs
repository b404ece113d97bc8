//! The notes that say what to change.

use crate::sandbox::Sandbox;

const CUBIN: &str = "-arch=sm_90 -rdc=true -cubin";

#[test]
fn a_use_is_traced_through_inlining_in_any_input() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "inner.cuh",
        "__device__ int absent(int);\n\n\n\n__device__ __forceinline__ int inner(int x) { return absent(x) + 1; }",
    );
    sandbox.write("early.cu", "__device__ __forceinline__ int twice(int x) { return x * x; }\n__global__ void early(int* p) { *p = twice(*p); }");
    sandbox.write("late.cu", "#include \"inner.cuh\"\n__device__ __forceinline__ int outer(int x) { return inner(x * 2); }\n\
        __device__ __noinline__ int step(int x) { return outer(x); }\n__global__ void kernel(int* p) { *p = step(*p); }");
    let story = [
        "absent(int) is used at inner.cuh:5, in '",
        "     5 | __device__ __forceinline__ int inner(int x) { return absent(x) + 1; }",
        "in inner(int), inlined from outer(int) at late.cu:2",
        "in outer(int), inlined from step(int) at late.cu:3",
        "reached by kernel(int*) -> step(int)",
    ];
    for (arch, mode) in
        [("sm_80", "-lineinfo"), ("sm_90", "-G"), ("sm_100", "-lineinfo"), ("sm_90", "-lineinfo")]
    {
        sandbox.run(&format!("nvcc -arch={arch} {mode} -rdc=true -cubin early.cu late.cu"));
        sandbox.expect(&format!("-arch {arch} early.cubin late.cubin"), &story);
        sandbox.link(&format!("-arch {arch} -r early.cubin late.cubin"));
        sandbox.run("mv out.cubin both.cubin");
        sandbox.expect(&format!("-arch {arch} both.cubin"), &story);
    }
    sandbox.write("inner.cuh", "// Edited\n// since\n// it\n// was\n// compiled.");
    sandbox.expect(
        "-arch sm_90 late.cubin",
        &["inner.cuh:5, in 'late.cubin'\nwarpld         .   in inner(int)"],
    );
}

#[test]
fn near_misses_and_skipped_inputs_are_named() {
    let sandbox = Sandbox::new();
    sandbox.compile("use", CUBIN,
        "__device__ int sum(int), hidden(int), plain(int), scoped(int), tabled(int); extern \"C\" __device__ int cxx(int);
        __device__ int (*table[])(int) = {0, tabled};
        __global__ void kernel(int* p) { *p = sum(1) + hidden(2) + plain(3) + scoped(4) + cxx(5); }");
    sandbox.compile("define", CUBIN,
        "__device__ int sum(long x) { return x; } static __device__ __noinline__ int hidden(int x) { return x * x; }
        extern \"C\" __device__ int plain(int x) { return hidden(x); } __device__ int cxx(int x) { return x; }
        namespace deep { __device__ int scoped(int x) { return x; } } __device__ int summit(int x) { return x; }");
    sandbox.run("nvcc -arch=sm_90 -c library.cu -o whole.o");
    sandbox.run("nvcc -gencode=arch=compute_80,code=sm_80 -dc library.cu -o old.o");
    sandbox.run("gcc -shared -x c /dev/null -o libhost.so");
    let (_, said) = sandbox.hear("-arch sm_90 use.cubin define.cubin whole.o old.o libhost.so -lgone");
    for phrase in [
        "'define.cubin' defines sum(long), which has another signature",
        "defines hidden(int), which is static",
        "defines plain, which has C linkage",
        "defines cxx(int), which has C++ linkage",
        "defines deep::scoped(int), which is in another scope",
        "tabled(int) is used in the value of table",
        "'whole.o' was skipped: it was built without -rdc=true",
        "'old.o' was skipped: it has no code for sm_90",
        "it holds sm_80",
        "'libhost.so' was skipped",
        "-lgone was skipped",
    ] {
        assert_eq!(said.matches(phrase).count(), 1, "{phrase} in:\n{said}");
    }
    assert!(!said.contains("summit"));
}

#[test]
fn a_mismatch_shows_both_places() {
    let sandbox = Sandbox::new();
    sandbox.compile(
        "a",
        &format!("{CUBIN} -G"),
        "\n__device__ int sized[4], spaced;\nextern \"C\" __device__ int typed(int x) { return x; }",
    );
    sandbox.compile("b", &format!("{CUBIN} -lineinfo"),
        "extern __device__ int sized[9]; extern __constant__ int spaced; extern \"C\" __device__ void typed(double, int);\n\
        __global__ void kernel(int* p) {\n typed(1, 2);\n *p = sized[1] + spaced; }");
    let line = "-arch sm_90 a.cubin b.cubin";
    sandbox.expect(
        line,
        &[
            "typed is defined as (4 bytes) -> 4 bytes at a.cu:3",
            "declared as (8, 4 bytes) -> 0 bytes and used at b.cu:3",
        ],
    );
    sandbox.expect(
        line,
        &["sized is defined with 16 bytes at a.cu:2", "sized is declared with 36 bytes and used at b.cu:4"],
    );
    sandbox.expect(
        line,
        &["spaced is defined as a __device__ variable at a.cu:2", "declared as a __constant__ variable"],
    );
}

#[test]
fn a_long_chain_keeps_its_ends_and_pointers_are_marked() {
    let sandbox = Sandbox::new();
    let link = |number: usize| {
        format!("__device__ __noinline__ int f{number}(long x) {{ return f{}(x) + 1; }}\n", number + 1)
    };
    let chain: String = (0..40).rev().map(link).collect();
    sandbox.compile("chain", CUBIN, &format!(
        "__device__ int back(int); __device__ int (*volatile next)(int) = back;
        __device__ __noinline__ int f40(long x) {{ return next(x) + 1; }} __device__ int back(int x) {{ return f40(x) * 3; }}
        {chain} __global__ void kernel(int* p) {{ *p = f0(*p); }}"));
    sandbox.expect(
        "-arch sm_90 chain.cubin",
        &[
            "the calls are kernel(int*) -> f0(long)",
            "f6(long) -> (26 more) -> f33(long)",
            "the cycle is f40(long) -> back(int) (through a pointer) -> f40(long)",
        ],
    );
}

#[test]
fn shared_memory_is_charged_to_who_brings_it_and_gaps_are_counted() {
    let sandbox = Sandbox::new();
    sandbox.compile(
        "gaps",
        CUBIN,
        "__shared__ char big[40000], small[64], second[20000];
        __device__ __noinline__ int a(int i) { big[i] = i; return big[3]; }
        __device__ __noinline__ int b(int i) { small[i] = i; return small[3]; }
        __global__ void one(int* p) { *p = a(*p); } __global__ void two(int* p) { *p = a(*p) + b(*p); }
        __global__ void three(int* p) { second[*p] = 1; *p = b(*p) + second[5]; }",
    );
    sandbox.expect(
        "-arch sm_90 gaps.cubin",
        &[
            "three(int*) has 60064 bytes",
            "20000 bytes: second in 'gaps.cubin', used by three(int*)",
            "64 bytes: small in 'gaps.cubin', used by three(int*) -> b(int)",
            "40000 bytes: gaps; --pass shared-pack",
        ],
    );
}

#[test]
fn a_pass_gets_the_source_line_of_an_instruction() {
    let sandbox = Sandbox::with_probe();
    sandbox.run(&format!("nvcc {CUBIN} -lineinfo library.cu"));
    sandbox.script("prune", "emit:odd:_Z5blendf:16");
    sandbox.expect(
        "-arch sm_90 kernel.cubin library.cubin --pipeline p.toml",
        &["first: odd", "at library.cu:3", "weights[0] * x"],
    );
}

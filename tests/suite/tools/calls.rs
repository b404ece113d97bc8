//! What a pass can pass to a hook, and the calls that the host refuses.

use warpld_tests::tools;

use crate::sandbox::{Sandbox, WARPLD, says};

const PROGRAM: &str = r#"#include <cstdio>
    extern "C" __device__ __noinline__ void show(unsigned a, unsigned long long b, unsigned c, unsigned long long d, unsigned e) {
        printf("%u %llu %u %llu %u\n", a, b, c, d, e);
    }
    extern "C" __global__ void kernel(int* p, int n) { if (threadIdx.x == n) p[threadIdx.x + 3] = 77 + n; }
    int main() {
        int* p;
        cudaMallocManaged(&p, 64);
        printf("%llu\n", (unsigned long long)p);
        kernel<<<1, 2>>>(p, 1);
        return cudaDeviceSynchronize() || p[4] != 78;
    }"#;

fn write_pipeline(sandbox: &Sandbox, hook: &str, pass: &str, script: &str) {
    let options = format!("options.first.script = 'root:{hook}'\noptions.{pass}.script = '{script}'");
    let code_pass = if pass == "second" { "'idle', 'second'" } else { "'editor'" };
    sandbox.write(
        "p.toml",
        format!("passes = ['first', 'prune', {code_pass}]\nplugins.p = 'probe.so'\n{options}"),
    );
}

#[test]
fn a_hook_gets_constants_registers_the_guard_and_the_address() {
    let sandbox = Sandbox::with_probe();
    sandbox.compile("program", "-arch=sm_90 -dc", PROGRAM);
    sandbox.run(&format!("{WARPLD} overlay overlay --cuda $CUDA"));
    let code = {
        sandbox.link("-arch sm_90 program.o");
        sandbox.code_of("out.cubin", "kernel")
    };
    let store = code.iter().position(|line| line.contains("STG")).unwrap();
    let value = code[store].rsplit(' ').next().unwrap();
    write_pipeline(
        &sandbox,
        "show",
        "editor",
        &format!("call:kernel:{store}:show:{value}:long4294967298:guard:address0:word9"),
    );

    let arguments = ["-arch=sm_90", "-rdc=true", "-cudart=shared", "program.o", "-o", "program"];
    tools::succeed(
        tools::command(sandbox.folder(), sandbox.path("overlay/bin/nvcc"), arguments)
            .env("WARPLD_PIPELINE", "p.toml"),
    );
    let printed = tools::succeed(&mut sandbox.command("run ./program"));
    let base: u64 = printed.lines().next().unwrap().parse().unwrap();
    assert!(printed.contains(&format!("78 4294967298 1 {} 9\n", base + 16)), "{printed}");
}

#[test]
fn the_kernel_answers_for_its_hook_and_later_passes_see_what_was_inserted() {
    let sandbox = Sandbox::with_probe();
    let hook = ".visible .shared .b32 tile[8]; .visible .func hook() { st.volatile.shared.b32 [tile], 2; bar.sync 4; ret; }";
    sandbox.assemble("program", "sm_90", &format!("{hook} .visible .entry kernel() {{ ret; }}"));
    write_pipeline(&sandbox, "hook", "editor", "call:kernel:1:hook");
    let text = String::from_utf8(sandbox.read("p.toml")).unwrap().replace("'editor']", "'editor', 'second']");
    sandbox.write("p.toml", text + "\noptions.second.script = 'origins:kernel'");
    let phrases = ["[Some(0), None, None, None]", "used 5 barriers", "1056 bytes smem"];
    let cubin =
        sandbox.link_and_hear("-arch sm_90 program.cubin --pipeline p.toml --verify-each -v", &phrases);
    assert!(says(&cubin, ".nv.callgraph", "Calls kernel hook"));
}

#[test]
fn calls_that_cannot_be_right_are_refused() {
    let sandbox = Sandbox::with_probe();
    let loads: String = (0..60).map(|index| format!("ld.volatile.global.b32 x{index}, [total];")).collect();
    let stores: String = (0..60).map(|index| format!("st.volatile.global.b32 [total], x{index};")).collect();
    let body = format!(
        ".visible .global .b32 total; .visible .func hook() {{ st.volatile.global.b32 [total], 1; ret; }}
        .visible .func idle() {{ ret; }}
        .visible .func greedy() {{ .reg .b32 x<60>; {loads} {stores} ret; }}
        .visible .entry kernel() .maxnreg 32 {{ st.volatile.global.b32 [total], 2; ret; }}"
    );
    sandbox.assemble("program", "sm_90", &body);
    let calls = [
        ("hook", "second", "call:kernel:1:hook", 1, "must declare that it invalidates the fact 'schedule'"),
        ("hook", "editor", "call:kernel:1:idle", 1, "it has been removed; keep it with add_root"),
        ("hook", "editor", "call:hook:0:hook", 1, "the hook can itself lead to that function"),
        ("hook", "editor", "call:kernel:1:kernel", 1, "since it is a kernel"),
        ("hook", "editor", "call:kernel:1:total", 1, "not a function that an input defines"),
        ("hook", "editor", "call:kernel:1:hook:word1", 1, "it has the prototype #v, and the call needs #vi"),
        (
            "greedy",
            "editor",
            "call:kernel:1:greedy",
            255,
            "'kernel' with max regcount of 32 calls function 'greedy'",
        ),
    ];
    for (hook, pass, script, status, cause) in calls {
        write_pipeline(&sandbox, hook, pass, script);
        sandbox.refuse("-arch sm_90 program.cubin --pipeline p.toml", status, &[cause]);
    }
}

#[test]
fn a_stand_in_for_a_function_of_the_driver_must_keep_as_many_registers() {
    let sandbox = Sandbox::with_probe();
    let wrapper =
        r#"extern "C" __device__ void* wrapper(size_t size) { return (char*)malloc(size + 8) + 8; }"#;
    sandbox.compile("roomy", "-arch=sm_90 -rdc=true -cubin", wrapper);
    sandbox.compile("lean", "-arch=sm_90 -rdc=true -cubin -maxrregcount=32", wrapper);
    // ptxas keeps this function's return address in R32 and above while malloc runs.
    let caller = r#"extern "C" __device__ __noinline__ int* make() { int* p = (int*)malloc(4); *p = 1; return p; }
        __global__ void kernel(int** p) { *p = make(); }"#;
    sandbox.compile("program", "-arch=sm_90 -rdc=true -cubin", caller);
    sandbox.script("resolve", "wrap:malloc:wrapper");
    let line = "-arch sm_90 program.cubin --pipeline p.toml";
    sandbox.refuse(
        &format!("{line} roomy.cubin"),
        1,
        &["'make' counts on the driver to keep R32 and above", "-maxrregcount=32"],
    );
    assert!(says(&sandbox.link(&format!("{line} lean.cubin")), ".nv.callgraph", "Calls make wrapper"));
}

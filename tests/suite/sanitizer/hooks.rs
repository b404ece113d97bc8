//! The built-in pass.

use warpld_tests::tools;

use super::{PLAIN, PROGRAM};
use crate::sandbox::{Sandbox, WARPLD, has_function};

const HOOK: &str = "__cuda_sanitizer_memcheck_global";
const RUNTIME: &str = r#"extern "C" {
    __device__ void __cuda_sanitizer_memcheck_global(long, long, long, long, int, int);
    __device__ void acme_global(long a, long b, long c, long d, int e, int f) {
        __shared__ volatile int seen[500];
        volatile int deep[300];
        deep[e] = seen[f];
        asm volatile("bar.sync 7, 32;");
        if (deep[f]) __cuda_sanitizer_memcheck_global(a, b, c, d, e, f);
    }
    __device__ void acme_short(long) {}
    __device__ long acme_malloc(long, long) { return 0; }
    __device__ int acme_variable;
    __device__ int get(int*);
    __device__ void acme_again(long, long, long c, long, int, int) { get((int*)c); }
    __device__ void __cuda_sanitizer_acme_extra() {}
}"#;
const OPTIONS: &str =
    "--pass-option sanitizer.runtime=hooks.o --pass-option sanitizer.hooks.global=acme_global";

fn calls(code: &[String], callee: &str) -> usize {
    code.iter().filter(|line| line.contains("CALL") && line.contains(&format!("`({callee})"))).count()
}

#[test]
fn calls_go_to_the_replacement_and_kernels_get_its_needs() {
    for arch in ["sm_80", "sm_90", "sm_100"] {
        let sandbox = Sandbox::with_instrumented(arch);
        sandbox.compile("hooks", &format!("-arch={arch} -dc"), RUNTIME);
        let line = format!("-arch {arch} a.cubin b.cubin");
        sandbox.agree_and_link(&line);
        let said = sandbox.warpld(&format!("{line} {OPTIONS} -v -o out.cubin")).stderr;
        let number =
            |unit: &str| said.split(unit).next().unwrap().rsplit(' ').next().unwrap().parse::<u32>().unwrap();
        // Before sm_90, ptxas's own hooks are in a cycle of the call graph.
        let has_stack = arch == "sm_80" || number(" stack") >= 1200;
        assert!(number(" barriers") == 8 && has_stack && number(" bytes smem") >= 2040, "{said}");
        for function in ["k", "__cuda_sanitizer_memcheck_generic"] {
            let (before, after) =
                (sandbox.code_of("a.cubin", function), sandbox.code_of("out.cubin", function));
            assert!(calls(&before, HOOK) > 0);
            assert_eq!((calls(&after, HOOK), calls(&after, "acme_global")), (0, calls(&before, HOOK)));
        }
        assert_eq!(calls(&sandbox.code_of("out.cubin", "acme_global"), HOOK), 1);
        assert_eq!(
            cubin::elf::File::parse(&sandbox.read("out.cubin")).unwrap().has_capsule(),
            arch == "sm_100"
        );
    }
}

#[test]
fn runtimes_come_in_any_form_and_keep_the_prefix() {
    let sandbox = Sandbox::with_instrumented("sm_90");
    sandbox.compile("hooks", "-arch=sm_90 -dc", RUNTIME);
    sandbox.run("nvcc -arch=sm_90 -rdc=true -ptx -w hooks.cu");
    sandbox.run("ar rc libhooks.a hooks.o");
    let extra = "__cuda_sanitizer_acme_extra";
    for runtime in ["hooks.ptx", "libhooks.a"] {
        let line =
            format!("-arch sm_90 a.cubin --cuda $CUDA --pass-option sanitizer.runtime={runtime}:b.cubin");
        assert!(has_function(&sandbox.link(&line), extra));
        assert!(!has_function(
            &sandbox.link(&format!("{line} --pass-option sanitizer.keep-prefix=false")),
            extra
        ));
    }
    sandbox.write(
        "p.toml",
        "[options.sanitizer]\nruntime = [\"hooks.o\", \"b.cubin\"]\nhooks.global = \"acme_global\"",
    );
    assert!(has_function(&sandbox.link("-arch sm_90 a.cubin --pipeline p.toml"), "acme_global"));
}

#[test]
fn threadsteer_calls_no_hook() {
    let sandbox = Sandbox::new();
    for (name, source) in [("a", PROGRAM), ("b", PLAIN)] {
        sandbox.compile(name, "-arch=sm_90 -rdc=true -cubin -Xptxas -sanitize=threadsteer", source);
    }
    sandbox.agree_and_link("-arch sm_90 a.cubin b.cubin");
    sandbox.compile(
        "hooks",
        "-arch=sm_90 -dc",
        r#"extern "C" __device__ void acme_global(long, long, long, long, int, int) {}"#,
    );
    let run = sandbox.warpld(&format!("-arch sm_90 a.cubin b.cubin {OPTIONS} -o out.cubin"));
    assert!(run.status == Some(0) && run.stderr.contains("no input calls the hook 'global'"), "{run:?}");
}

#[test]
fn bad_replacements_are_refused_and_idle_ones_named() {
    let sandbox = Sandbox::with_instrumented("sm_90");
    sandbox.compile("hooks", "-arch=sm_90 -dc", RUNTIME);
    let line =
        "-arch sm_90 a.cubin b.cubin --pass-option sanitizer.runtime=hooks.o --pass-option sanitizer.hooks.";
    for (setting, cause) in [
        ("global=acme_absent", "no input defines it"),
        ("global=acme_variable", "it is not a device function"),
        ("global=acme_short", "in 'hooks.o' it is void (64 bits)"),
        (
            "global=acme_again",
            "it would recurse, since acme_again -> get in 'a.cubin' was compiled with instrumentation",
        ),
    ] {
        sandbox.refuse(&format!("{line}{setting}"), 255, &["cannot replace the hook 'global'", cause]);
    }
    sandbox.refuse(&format!("{line}globl=acme_global"), 1, &["the nearest is 'hooks.global'"]);
    let said = sandbox.warpld(&format!("{line}malloc=acme_malloc -o out.cubin --remarks")).stderr;
    assert!(
        said.contains("no input calls the hook 'malloc'")
            && said.contains("'plain' in 'b.cubin' is not instrumented"),
        "{said}"
    );
    assert_eq!(said.matches("is not instrumented").count(), 1);

    sandbox.compile_with(
        "13.0",
        "hooks",
        "-arch=sm_90 -dc SANITIZE",
        r#"extern "C" __device__ void acme_global(long, long, long, long, int, int) {}"#,
    );
    sandbox.refuse(
        &format!("{line}global=acme_global"),
        255,
        &["it would recurse, since acme_global in 'hooks.o'"],
    );
}

#[test]
fn instrumented_objects_must_share_a_toolkit() {
    let sandbox = Sandbox::with_instrumented("sm_90");
    sandbox.compile_with("13.5", "b", "-arch=sm_90 -rdc=true -cubin", PLAIN);
    sandbox.link("-arch sm_90 a.cubin b.cubin");
    sandbox.compile_with("13.5", "b", "-arch=sm_90 -rdc=true -cubin SANITIZE", PLAIN);
    let phrases = [
        "Cannot link sanitized object 'b.cubin' from version 135",
        "'a.cubin' is from CUDA 13.0, and 'b.cubin' is from CUDA 13.5",
    ];
    sandbox.refuse("-arch sm_90 a.cubin b.cubin --cuda $CUDA", 255, &phrases);
}

#[test]
fn the_options_reach_a_link_through_nvcc() {
    let sandbox = Sandbox::new();
    sandbox.compile("hooks", "-arch=sm_90 -dc", RUNTIME);
    sandbox.write("main.cu", format!("{PROGRAM}{PLAIN} int main() {{ k<<<1, 32>>>(0, 0); }}"));
    sandbox.run(&format!("{WARPLD} overlay overlay --cuda $CUDA"));
    let mut nvcc = tools::command(
        sandbox.folder(),
        sandbox.path("overlay/bin/nvcc"),
        "-arch=sm_90 -rdc=true --sanitize=memcheck main.cu".split(' '),
    );
    tools::succeed(nvcc.env("WARPLD_FLAGS", OPTIONS));
    assert!(sandbox.warpld("disasm a.out --function k").stdout.contains("CALL.ABS.NOINC `(acme_global)"));
}

//! `-dlto`, and the options that reach NVIDIA's compilers.

use std::fs;
use std::os::unix::fs::symlink;

use warpld_tests::equivalence::describe;
use warpld_tests::tools;

use crate::sandbox::{SAMPLE, Sandbox, has_function, says};

const LTO: &str = "-arch sm_90 -dlto -nvvmpath $CUDA/nvvm -L$CUDA/lib -lcudadevrt";

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.run("nvcc -gencode=arch=compute_90,code=lto_90 -dc kernel.cu library.cu");
    sandbox
}

/// For a whole program warpld also passes on ptxas's report, so only the files are compared.
#[track_caller]
fn same_files(sandbox: &Sandbox, line: &str) -> Vec<u8> {
    let both = sandbox.compare(line);
    assert!(both.warpld.cubin.is_some() && both.warpld.registration.is_some(), "{:?}", both.warpld.run);
    assert_eq!(both.warpld.registration, both.nvlink.registration);
    let (theirs, ours) = (both.nvlink.cubin.unwrap(), both.warpld.cubin.unwrap());
    assert_eq!(describe(&ours), describe(&theirs), "{line}");
    ours
}

#[test]
fn a_whole_program_is_nvlinks_and_loses_what_the_host_does_not_use() {
    let sandbox = sandbox();
    sandbox.compile(
        "host",
        "-arch=sm_90 -dlto -dc",
        "extern \"C\" __global__ void smooth(float*);
        __device__ int forgotten; __global__ void orphan() { forgotten++; }
        void run() { smooth<<<1, 1>>>(nullptr); }",
    );
    for flags in ["", "-maxrregcount 16 -Xptxas -O1", "-Ofc min", "-split-compile 2"] {
        let cubin =
            describe(&same_files(&sandbox, &format!("{LTO} {flags} kernel.o library.o host.o"))).unwrap();
        assert!(
            has_function(&cubin, "smooth")
                && !has_function(&cubin, "_Z6orphanv")
                && !says(&cubin, ".symtab", "forgotten")
        );
    }
}

#[test]
fn a_partial_program_is_linked_with_the_other_inputs() {
    let sandbox = sandbox();
    for inputs in
        ["kernel.o library.cubin", "kernel.cubin library.o", "kernel.o library.o --force-partial-lto"]
    {
        assert!(has_function(&sandbox.agree_and_link(&format!("{LTO} {inputs}")), "smooth"));
    }
    assert!(
        sandbox
            .agree(&format!("{LTO} kernel.o"))
            .warpld
            .run
            .stderr
            .contains("Undefined reference to '_Z5blendf' in 'lto.cubin'")
    );
    assert!(
        sandbox
            .agree(&format!("{LTO} kernel.cubin library.cubin"))
            .warpld
            .run
            .stderr
            .contains("no LTO objects found")
    );
}

#[test]
fn passes_see_the_optimised_program() {
    let sandbox = sandbox();
    let run = sandbox.warpld(&format!(
        "{LTO} kernel.o library.o -o out.cubin --pass shared-pack --print-after shared-pack"
    ));
    assert!(run.status == Some(0) && run.stderr.contains("smooth"), "{run:?}");
    assert!(!has_function(&describe(&sandbox.read("out.cubin")).unwrap(), "_Z5blendf"), "it is inlined");
}

#[test]
fn the_ptx_can_be_had_instead() {
    let sandbox = sandbox();
    sandbox.run(&format!("nvlink {LTO} -emit-ptx kernel.o library.o -o theirs.ptx"));
    tools::succeed(&mut sandbox.command(&format!("{LTO} -emit-ptx kernel.o library.o -o ours.ptx")));
    let text =
        |name| String::from_utf8(sandbox.read(name)).unwrap().trim_end_matches(['\0', '\n']).to_owned();
    assert_eq!(text("ours.ptx"), text("theirs.ptx"));
    sandbox.agree(&format!("{SAMPLE} -emit-ptx"));
}

#[test]
fn recorded_options_spread_or_have_to_match() {
    let sandbox = sandbox();
    sandbox.run("nvcc -arch=sm_90 -dlto -dc -lineinfo -maxrregcount 40 library.cu -o limited.o");
    same_files(&sandbox, &format!("{LTO} kernel.o limited.o"));
    assert!(
        sandbox
            .warpld(&format!("{LTO} kernel.o limited.o -o out.cubin"))
            .stderr
            .contains("everything with '-maxrregcount=40'")
    );
    sandbox.run("nvcc -arch=sm_90 -dlto -dc -use_fast_math library.cu -o fast.o");
    sandbox.refuse(
        &format!("{LTO} kernel.o fast.o"),
        1,
        &["'-ftz' do not match", "0 in 'kernel.o' and 1 in 'fast.o'"],
    );
}

#[test]
fn what_the_compilers_say_is_passed_on() {
    let sandbox = sandbox();
    let run = sandbox.warpld(&format!("{LTO} kernel.o library.o -Xptxas -v -o out.cubin"));
    assert!(run.stderr.contains("Compiling entry function 'smooth'"), "{run:?}");
    sandbox.refuse(&format!("{LTO} kernel.o library.o -Xnvvm -odd"), 1, &["-odd is an unsupported option"]);
    sandbox.refuse(&format!("{LTO} kernel.o library.o library.o"), 1, &["multiply defined"]);
}

#[test]
fn a_missing_compiler_is_named_with_the_places_tried() {
    let sandbox = sandbox();
    fs::create_dir_all(sandbox.path("bare/bin")).unwrap();
    symlink(tools::tool("ptxas"), sandbox.path("bare/bin/ptxas")).unwrap();
    sandbox.refuse(
        "-arch sm_90 -dlto kernel.o --cuda bare",
        1,
        &["Could not load libnvJitLink", "bare/lib64"],
    );
    sandbox.refuse("-arch sm_90 -dlto kernel.o", 1, &["Could not find a CUDA toolkit", "-dlto needs"]);
}

#[test]
fn options_reach_ptxas_for_ptx_inputs() {
    let sandbox = Sandbox::new();
    sandbox.compile(
        "frame",
        "-arch=sm_90 -rdc=true -ptx",
        "__device__ int pick(int i) { volatile int a[64]; a[i] = i; return a[3]; }
        __global__ void kernel(int* p) { int (*volatile call)(int) = pick; *p = call(*p); }",
    );
    let plain = sandbox.agree_and_link("-arch sm_90 frame.ptx");
    for flags in ["-maxrregcount 40", "-Xptxas -O0", "-device-stack-protector=true"] {
        assert_ne!(sandbox.agree_and_link(&format!("-arch sm_90 frame.ptx {flags}")), plain, "{flags}");
    }
}

#[test]
fn a_clean_link_says_nothing_and_keeps_what_the_host_uses() {
    let source = "__device__ int unused = 1; __device__ int read_by_host = 2; __global__ void idle() {}
        int main() { int x; idle<<<1, 1>>>(); cudaMemcpyFromSymbol(&x, read_by_host, 4); return x; }";
    for release in ["13.0", warpld_tests::tools::NEWEST] {
        let sandbox = Sandbox::of_release(release);
        sandbox.compile("main", "-arch=sm_90 -dlto -dc", source);
        let cubin = sandbox.link("-arch sm_90 --cuda $CUDA -dlto main.o");
        assert!(crate::sandbox::says(&cubin, ".symtab", "read_by_host"), "{release}");
    }
}

//! Every form in which NVIDIA's tools hand out device code is linked, or refused by name.

use crate::sandbox::{Sandbox, has_function};
use warpld_tests::tools::NEWEST;

#[test]
fn fatbins_that_are_packed_together_are_linked() {
    let sandbox = Sandbox::of_release(NEWEST);
    let targets = "-gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_90,code=sm_90";
    sandbox.run(&format!("nvcc {targets} -dc -Xfatbin --concat kernel.cu library.cu"));
    for arch in ["sm_80", "sm_90"] {
        assert!(has_function(
            &sandbox.agree_and_link(&format!("-arch {arch} kernel.o library.o")),
            "_Z5blendf"
        ));
    }
}

#[test]
fn bare_lto_ir_is_linked_under_dlto_and_refused_without() {
    let sandbox = Sandbox::new();
    sandbox.run("nvcc -arch=sm_90 -rdc=true -dlto -ltoir kernel.cu library.cu");
    assert!(has_function(
        &sandbox.link("-arch sm_90 --cuda $CUDA -dlto kernel.ltoir library.ltoir"),
        "smooth"
    ));
    sandbox.refuse("-arch sm_90 kernel.cubin library.ltoir", 1, &["'library.ltoir' holds LTO IR", "-dlto"]);
}

#[test]
fn ptx_is_known_by_its_contents() {
    let sandbox = Sandbox::new();
    sandbox.run("nvcc -arch=sm_90 -rdc=true -ptx library.cu -o library.txt");
    assert!(has_function(&sandbox.link("-arch sm_90 --cuda $CUDA kernel.cubin library.txt"), "_Z5blendf"));
}

#[test]
fn device_code_that_cannot_be_read_is_never_skipped() {
    let sandbox = Sandbox::new();
    sandbox.run("nvcc -arch=sm_90 -dc -Xcompiler -flto library.cu -o hidden.o");
    sandbox.refuse("-arch sm_90 hidden.o", 1, &["'hidden.o' was compiled with -flto", "-fno-lto"]);
    sandbox.run("nvcc -arch=sm_90 -optix-ir library.cu -o shader.bin");
    sandbox.refuse("-arch sm_90 shader.bin", 1, &["'shader.bin'", "OptiX IR"]);
    sandbox.run("nvcc -arch=sm_90 -dc library.cu");
    sandbox.run("ar rc inner.a library.o");
    sandbox.run("ar rc outer.a inner.a");
    sandbox.refuse("-arch sm_90 outer.a", 1, &["outer.a:inner.a", "archive within an archive"]);
}

#[test]
fn only_the_runtime_itself_is_left_out_when_unused() {
    let sandbox = Sandbox::new();
    sandbox.assemble("libcudadevrt_glue", "sm_90", ".visible .entry glue() { ret; }");
    assert!(has_function(&sandbox.link("-arch sm_90 libcudadevrt_glue.cubin"), "glue"));
}

#[test]
fn a_member_for_another_architecture_is_blamed_for_what_it_lacks() {
    let sandbox = Sandbox::new();
    sandbox.run("nvcc -gencode=arch=compute_80,code=sm_80 -dc library.cu");
    sandbox.run("ar rc libold.a library.o");
    sandbox.refuse("-arch sm_90 kernel.cubin libold.a", 255, &["libold.a:library.o", "for sm_90 too"]);
}

#[test]
fn an_undefined_name_comes_with_its_likely_cause() {
    let sandbox = Sandbox::new();
    sandbox.run("nvcc -arch=sm_90 -Xcompiler -fPIC -rdc=true -shared library.cu -o libblend.so");
    sandbox.refuse("-arch sm_90 kernel.cubin -L. -lblend", 255, &["libblend.so", "cannot be linked"]);

    sandbox.compile("host", "-c", "float blend(float x) { return x; }");
    sandbox.refuse("-arch sm_90 kernel.cubin host.o", 255, &["'host.o'", "blend(float)", "__device__"]);

    let launcher =
        "__global__ void child() {} __global__ void parent() { child<<<1, 1>>>(); cudaGetLastError(); }";
    sandbox.compile("launcher", "-arch=sm_90 -rdc=true -cubin", launcher);
    let said = sandbox.warpld("-arch sm_90 launcher.cubin -o out.cubin").stderr;
    assert!(said.matches("Undefined").count() > 1 && said.matches("-lcudadevrt").count() == 1, "{said}");
}

//! Objects that have been device-linked before, or that a link has twice.

use crate::sandbox::{Sandbox, has_function};

const OTHER: &str = "extern \"C\" __global__ void other(int* p) { *p = 1; }";

/// With `library.o` and `kernel.o`, and their device link in `first.o`.
fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("other.cu", OTHER);
    sandbox.run("nvcc -arch=sm_90 -Xcompiler -fPIC -dc kernel.cu library.cu other.cu");
    sandbox.run("nvcc -arch=sm_90 -Xcompiler -fPIC -dlink kernel.o library.o -o first.o");
    sandbox
}

#[test]
fn what_an_earlier_link_has_taken_is_left_out() {
    let sandbox = sandbox();
    sandbox.run("ar rc libdone.a kernel.o library.o first.o");
    for inputs in ["other.o libdone.a", "first.o kernel.o library.o other.o"] {
        let cubin = sandbox.agree_and_link(&format!("-arch sm_90 {inputs}"));
        assert!(has_function(&cubin, "other") && !has_function(&cubin, "smooth"));
    }
}

#[test]
fn a_name_that_went_into_an_earlier_link_is_traced_to_both_files() {
    let sandbox = sandbox();
    sandbox.compile(
        "user",
        "-arch=sm_90 -dc",
        "__device__ float blend(float); __global__ void user(float* p) { *p = blend(1); }",
    );
    let line = "-arch sm_90 user.o library.o first.o --register-link-binaries ids.c";
    sandbox.refuse(line, 255, &["'library.o' was skipped: it was device-linked before, into 'first.o'"]);
}

#[test]
fn the_result_of_nvcc_r_is_linked_once() {
    let sandbox = sandbox();
    sandbox.run("nvcc -arch=sm_90 -r kernel.o library.o -o part.o");
    let both = sandbox.compare("-arch sm_90 part.o other.o");
    assert!(both.warpld.cubin.is_some(), "{:?}", both.warpld.run);
    assert_eq!(both.warpld.registration, both.nvlink.registration);
}

#[test]
fn an_object_that_is_named_twice_is_registered_once() {
    let sandbox = Sandbox::new();
    sandbox.compile(
        "twice",
        "-arch=sm_90 -dc",
        "template <class T> __global__ void fill(T* p) { *p = 1; } template __global__ void fill(int*);",
    );
    sandbox.run("ar rc libtwice.a twice.o");
    sandbox.link("-arch sm_90 twice.o libtwice.a --register-link-binaries ids.c");
    assert_eq!(String::from_utf8(sandbox.read("ids.c")).unwrap().matches("DEFINE_REGISTER_FUNC").count(), 1);
}

#[test]
fn an_object_that_a_shared_library_has_linked_too_draws_a_warning() {
    let sandbox = sandbox();
    sandbox.run("nvcc -arch=sm_90 -shared kernel.o library.o -o libsmooth.so");
    for library in ["libsmooth.so", "-L. -lsmooth"] {
        let line = format!("-arch sm_90 library.o other.o {library} --register-link-binaries ids.c");
        sandbox.link_and_hear(&line, &["'library.o' is device-linked here", "libsmooth.so"]);
    }
}

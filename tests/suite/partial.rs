//! `-r`: cubins that are linked again.

use warpld_tests::equivalence::Description;
use warpld_tests::random;

use crate::sandbox::{Sandbox, WARPLD};

/// Comes first in the final link, so that all of the sample's constant and shared data has to move.
const FIRST: &str = "__constant__ int bias[3] = {1, 2, 3}; __shared__ int staging[100];
    extern __device__ float blend(float);
    __global__ void first(int* p) { staging[*p] = 1; *p = bias[*p] + blend(2) + staging[3]; }";

fn sandbox_for(arch: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("first.cu", FIRST);
    sandbox.run(&format!("nvcc -arch={arch} -rdc=true -cubin first.cu kernel.cu library.cu"));
    sandbox
}

/// A partial link's notes replace those of its inputs, and it no longer marks unused frames.
fn program(mut cubin: Description) -> Description {
    cubin.retain(|name, _| !name.ends_with("debug_frame") && !name.ends_with("tkinfo"));
    cubin
}

#[test]
fn linking_in_two_steps_gives_the_same_program_with_either_linker() {
    for arch in ["sm_80", "sm_90", "sm_100"] {
        let sandbox = sandbox_for(arch);
        let direct = sandbox.agree_and_link(&format!("-arch {arch} first.cubin kernel.cubin library.cubin"));
        sandbox.run(&format!("{WARPLD} -arch {arch} -r kernel.cubin library.cubin -o part.cubin"));
        let both = sandbox.compare(&format!("-arch {arch} first.cubin part.cubin"));
        for linked in [both.nvlink, both.warpld] {
            let cubin = warpld_tests::equivalence::describe(&linked.cubin.unwrap()).unwrap();
            assert_eq!(program(cubin), program(direct.clone()), "{arch}");
        }
    }
}

#[test]
fn without_constant_or_shared_data_it_is_nvlinks_partial_link() {
    let sandbox = Sandbox::new();
    for arch in ["sm_80", "sm_100"] {
        sandbox.assemble(
            "a",
            arch,
            ".extern .func later(); .extern .global .u32 count; .weak .func both() { ret; }
            .visible .entry kernel() { call later, (); call both, (); st.global.u32 [count], 1; ret; }",
        );
        sandbox.assemble(
            "b",
            arch,
            ".visible .global .u32 count = 3; .weak .func both() { ret; } .visible .func unused() { ret; }",
        );
        assert!(
            sandbox.agree_and_link(&format!("-arch {arch} -r a.cubin b.cubin")).contains_key(".text.unused")
        );
    }
}

#[test]
fn offsets_that_nvlink_fixed_too_early_get_a_warning() {
    let sandbox = sandbox_for("sm_90");
    sandbox.run("nvlink -arch sm_90 -r kernel.cubin library.cubin -o part.cubin");
    sandbox.refuse(
        "-arch sm_90 first.cubin part.cubin -Werror",
        255,
        &["'part.cubin' may use the wrong offsets"],
    );
}

#[test]
fn both_linkers_finish_random_partial_links_alike() {
    for (seed, arch) in (0..45).zip(["sm_80", "sm_90", "sm_100"].into_iter().cycle()) {
        let sandbox = Sandbox::new();
        let arguments = random::build(sandbox.folder(), seed, arch);
        let debug = arguments.iter().find(|&word| word == "-g").map_or("", String::as_str);
        sandbox.run(&format!("{WARPLD} {} -r -o part.cubin", arguments.join(" ")));
        let comparison = sandbox.compare(&format!("-arch {arch} part.cubin {debug}"));
        assert!(comparison.warpld.cubin.is_some(), "seed {seed}: {:?}", comparison.warpld.run);
        assert_eq!(comparison.differences(), [""; 0], "seed {seed}");
    }
}

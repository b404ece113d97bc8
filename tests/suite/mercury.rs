//! Targets from sm_100 on, with their capsules and without.

use warpld_tests::compare::Comparison;
use warpld_tests::equivalence;

use crate::sandbox::{Sandbox, WARPLD, says, section};

const LINE: &str = "-arch sm_100 kernel.cubin library.cubin";

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.run("nvcc -arch=sm_100 -rdc=true -cubin kernel.cu library.cu");
    sandbox
}

fn has_capsule(image: &[u8]) -> bool {
    equivalence::describe(image).unwrap().keys().any(|name| name.contains("merc"))
}

#[test]
fn the_capsule_free_form_is_the_one_that_nvlink_makes_of_such_inputs() {
    let sandbox = sandbox();
    let asked = sandbox.link(&format!("{LINE} --binary-kind=sass"));
    assert!(!has_capsule(&sandbox.read("out.cubin")));

    sandbox.run(&format!("{WARPLD} -arch sm_100 -r --binary-kind=sass library.cubin -o bare.cubin"));
    let line = "-arch sm_100 kernel.cubin bare.cubin";
    let Comparison { nvlink, warpld: forced, .. } = sandbox.compare(line);
    assert_eq!(equivalence::describe(&nvlink.cubin.unwrap()).unwrap()["file"], asked["file"]);
    assert!(forced.run.stderr.contains(
        "Output is limited to run on SM Arch '100' only due to limitations in input file bare.cubin"
    ));
    assert_eq!(equivalence::describe(&forced.cubin.unwrap()).unwrap()[".text.smooth"], asked[".text.smooth"]);
    sandbox.link(&format!("{line} --binary-kind=sass"));
    sandbox.refuse(
        &format!("{line} --binary-kind=capmerc"),
        255,
        &["Cannot write --binary-kind=capmerc", "bare.cubin"],
    );
}

#[test]
fn code_for_sm_120_serves_sm_121() {
    let sandbox = Sandbox::new();
    sandbox.run("nvcc -arch=sm_120 -rdc=true -cubin kernel.cu library.cu");
    sandbox.agree_and_link("-arch sm_121 kernel.cubin library.cubin");
}

#[test]
fn a_callees_tensor_memory_reaches_its_kernel() {
    let sandbox = Sandbox::new();
    sandbox.assemble(
        "columns",
        "sm_100a",
        ".shared .align 4 .b32 slot;
        .visible .func borrow() { .reg .b32 x; mov.u32 x, slot;
            tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [x], 32; ld.shared.b32 x, [slot];
            tcgen05.dealloc.cta_group::1.sync.aligned.b32 x, 32; ret; }
        .visible .func other_name(); .alias other_name, borrow;
        .visible .entry user() { call other_name, (); ret; } .visible .entry bystander() { ret; }",
    );
    let cubin = sandbox.agree_and_link("-arch sm_100a columns.cubin");
    assert!(
        says(&cubin, ".nv.info.user", "AT_ENTRY_FRAGMENTS")
            && !says(&cubin, ".nv.info.bystander", "AT_ENTRY_FRAGMENTS")
    );
    assert!(cubin.contains_key(".nv.shared.reserved.0"));
}

#[test]
fn a_capsule_of_an_unknown_form_is_not_patched_blindly() {
    let sandbox = sandbox();
    let mut image = sandbox.read("library.cubin");
    let signature = section(&image, ".nv.capmerc.text._Z5blendf").offset as usize + 4;
    image[signature] += 1;
    sandbox.write("library.cubin", image);
    sandbox.refuse(LINE, 255, &["_Z5blendf in 'library.cubin'", "of an unknown form", "--binary-kind=sass"]);
    sandbox.link(&format!("{LINE} --binary-kind=sass"));
}

//! Where nvlink loses code or data that the program uses, warpld does not.

use crate::sandbox::{Sandbox, has_function, says};

#[test]
fn the_callees_of_an_address_taken_function_stay() {
    let sandbox = Sandbox::new();
    sandbox.assemble(
        "taken",
        "sm_90",
        ".visible .func callee() { bar.sync 1; ret; } .visible .func taken() { call callee, (); ret; }
         .visible .global .u64 pointer = taken; .visible .entry kernel() { ret; }",
    );
    let cubin = sandbox.link("-arch sm_90 taken.cubin");
    assert!(has_function(&cubin, "callee") && says(&cubin, ".rela.text.taken", " callee "));
}

#[test]
fn data_may_hold_the_address_of_a_function_whose_own_copy_lost() {
    let sandbox = Sandbox::new();
    sandbox.assemble("first", "sm_90", ".weak .func shared() { ret; } .visible .entry kernel() { ret; }");
    sandbox.assemble(
        "second",
        "sm_90",
        ".weak .func shared() { ret; } .visible .global .u64 pointer = shared;",
    );
    let cubin = sandbox.link("-arch sm_90 first.cubin second.cubin");
    assert!(has_function(&cubin, "shared") && says(&cubin, ".rela.nv.global.init", " shared "));
}

#[test]
fn every_fatbin_of_a_partly_linked_object_is_linked() {
    let sandbox = Sandbox::new();
    sandbox.run("nvcc -arch=sm_90 -dc kernel.cu library.cu");
    sandbox.run("ld -r kernel.o library.o -o merged.o");
    let apart = sandbox.agree("-arch sm_90 kernel.o library.o").warpld;
    sandbox.link("-arch sm_90 merged.o --register-link-binaries merged.c");
    assert_eq!(Some(sandbox.read("out.cubin")), apart.cubin);
    assert_eq!(String::from_utf8(sandbox.read("merged.c")).ok(), apart.registration);
}

#[test]
fn a_cubin_is_linked_whatever_holds_it_or_names_it() {
    let sandbox = Sandbox::new();
    let expected = sandbox.link(crate::sandbox::SAMPLE);
    sandbox.run("ar rc libraw.a library.cubin");
    sandbox.run("cp library.cubin library.bin");
    for input in ["libraw.a", "library.bin"] {
        assert_eq!(sandbox.link(&format!("-arch sm_90 kernel.cubin {input}")), expected);
    }
}

#[test]
fn a_constant_after_a_losing_weak_one_keeps_its_value() {
    let sandbox = Sandbox::new();
    let weak = ".weak .const .align 16 .b8 table[16] = {1};";
    sandbox.assemble("first", "sm_90", &format!("{weak} .visible .entry kernel() {{ ret; }}"));
    sandbox.assemble("second", "sm_90", weak);
    sandbox.assemble("third", "sm_90", ".visible .const .b8 last = 9;");
    let cubin = sandbox.link("-arch sm_90 first.cubin second.cubin third.cubin -kernels-used kernel");
    assert!(
        says(&cubin, ".symtab", "last GLOBAL OBJECT flags 0x0 at .nv.constant3+0x20")
            && says(&cubin, ".nv.constant3", "000020 09")
    );
}

#[test]
fn a_common_variable_gets_the_strictest_alignment() {
    let sandbox = Sandbox::new();
    sandbox.assemble(
        "first",
        "sm_90",
        ".visible .global .b8 before; .common .global .align 4 .b8 common[12];",
    );
    sandbox.assemble("second", "sm_90", ".common .global .align 16 .b8 common[40];");
    assert!(says(
        &sandbox.link("-arch sm_90 first.cubin second.cubin"),
        ".symtab",
        "common GLOBAL OBJECT flags 0x0 at .nv.global+0x10 size 0x28"
    ));
}

#[test]
fn a_kernel_filter_does_not_trip_over_a_replaced_copy() {
    let sandbox = Sandbox::new();
    let weak = ".weak .func copied() { .shared .b8 cell; st.volatile.shared.u8 [cell], 1; ret; }";
    sandbox.assemble("first", "sm_100", &format!("{weak} .visible .entry kernel() {{ call copied; ret; }}"));
    sandbox.assemble("second", "sm_100", ".visible .func copied() { ret; }");
    let both = sandbox.compare("-arch sm_100 first.cubin second.cubin -kernels-used kernel");
    assert!(both.nvlink.run.stderr.contains("unexpected reloc") && both.warpld.cubin.is_some());
}

//! Each change to code is refused, or is followed by all that depends on it, whichever call has asked for it.

use crate::sandbox::{Sandbox, says};

const PROGRAM: &str = "
    .visible .global .u32 total;
    .visible .func helper() { st.volatile.global.u32 [total], 2; ret; }
    .visible .entry kernel() { .reg .b32 x; mov.b32 x, %tid.x; st.volatile.global.u32 [total], x; call helper, (); ret; }";

fn sandbox(arch: &str) -> Sandbox {
    let sandbox = Sandbox::with_probe();
    sandbox.assemble("program", arch, PROGRAM);
    sandbox.link(&format!("-arch {arch} program.cubin"));
    sandbox.write("linked.cubin", sandbox.read("out.cubin"));
    sandbox
}

fn index_of(code: &[String], phrase: &str) -> usize {
    code.iter().position(|line| line.contains(phrase)).unwrap_or_else(|| panic!("no {phrase} in {code:?}"))
}

/// Runs the pipeline in a link and in a rewrite, and hands on the description of each result.
fn both_ways(sandbox: &Sandbox, arch: &str, check: impl Fn(&warpld_tests::equivalence::Description)) {
    check(&sandbox.link(&format!("-arch {arch} program.cubin --pipeline p.toml --verify-each")));
    let run = sandbox.warpld("rewrite linked.cubin -o out.cubin --pipeline p.toml");
    assert_eq!(run.status, Some(0), "{run:?}");
    check(&warpld_tests::equivalence::describe(&sandbox.read("out.cubin")).unwrap());
}

#[test]
fn a_replaced_word_is_held_to_the_rules_of_an_inserted_one() {
    let sandbox = sandbox("sm_90");
    let at = index_of(&sandbox.code_of("linked.cubin", "kernel"), "S2R");
    let words = [
        ("BRA_0x4000", "not one of the function's instructions", "branches out of the inserted code"),
        ("CALL.ABS.NOINC_0x0", "is a call", "is a call"),
        ("LDG.E.128_R21,desc[UR4][R2.64]", "4 registers from R21, which is not a multiple of 4", "R21"),
        ("LDG.E_R20,desc[UR5][R2.64]", "2 registers from UR5", "UR5"),
        ("LDG.E_R20,desc[UR4][R3.64]", "2 registers from R3", "R3"),
        ("NOP,,{stall=13_stay}", "'stay', which needs a stall of 1 to 11", "'stay'"),
        ("USETMAXREG.DEALLOC.CTAPOOL_0x18", "would change the registers", "would change the registers"),
    ];
    for (word, when_replacing, when_inserting) in words {
        for (script, cause) in [
            (format!("replace:kernel:{at}:{word}"), when_replacing),
            (format!("insert:kernel:{at}:0:{word}"), when_inserting),
        ] {
            sandbox.script("code", &script);
            let run = sandbox.warpld("-arch sm_90 program.cubin --pipeline p.toml -o refused.cubin");
            assert!(run.status != Some(0) && run.stderr.contains(cause), "{script}: {run:?}");
            assert!(!sandbox.path("refused.cubin").exists());
        }
    }
    sandbox.script("code", &format!("control:kernel:{at}:13:0"));
    sandbox.refuse("-arch sm_90 program.cubin --pipeline p.toml", 1, &["cannot be issued", "'stay'"]);
}

#[test]
fn the_list_of_exits_follows_a_replaced_word() {
    let sandbox = sandbox("sm_90");
    let code = sandbox.code_of("linked.cubin", "kernel");
    let (store, exit) = (index_of(&code, "STG"), index_of(&code, "EXIT"));
    let exits = || {
        let listing = sandbox.run("cuobjdump -elf out.cubin");
        let record = listing.split_once("EIATTR_EXIT_INSTR_OFFSETS").unwrap().1;
        record.split_once("Value:").unwrap().1.lines().next().unwrap().trim().to_owned()
    };
    sandbox.script("code", &format!("replace:kernel:{store}:EXIT,,{{stall=15_wait=0,1,2,3,4,5}}"));
    both_ways(&sandbox, "sm_90", |_| assert_eq!(exits(), format!("{:#x} {:#x}", store * 16, exit * 16)));
    sandbox.script(
        "code",
        &format!("replace:kernel:{store}:EXIT,,{{stall=15_wait=0,1,2,3,4,5}};replace:kernel:{exit}:NOP"),
    );
    both_ways(&sandbox, "sm_90", |_| assert_eq!(exits(), format!("{:#x}", store * 16)));
}

#[test]
fn a_new_barrier_or_block_index_in_a_callee_reaches_the_kernel() {
    let sandbox = sandbox("sm_80");
    sandbox.script(
        "code",
        "insert:helper:0:2:BAR.SYNC_0x3/S2R_R8,SR~CTAID.Z,,{stall=2_write=0}/NOP,,{stall=1_wait=0}",
    );
    // ptxas and nvlink say what such a kernel has.
    let body = PROGRAM.replace(
        "st.volatile.global.u32 [total], 2;",
        ".reg .b32 z; bar.sync 3; mov.b32 z, %ctaid.z; st.volatile.global.u32 [total], z;",
    );
    sandbox.assemble("compiled", "sm_80", &body);
    sandbox.run("nvlink -arch sm_80 compiled.cubin -o theirs.cubin");
    let theirs = warpld_tests::equivalence::describe(&sandbox.read("theirs.cubin")).unwrap();
    assert!(says(&theirs, ".nv.info.kernel", "NUM_BARRIERS Byte(4)"));
    both_ways(&sandbox, "sm_80", |ours| {
        assert!(says(ours, ".nv.info.kernel", "NUM_BARRIERS Byte(4)"));
        for part in [".nv.info.kernel", ".nv.info.helper"] {
            assert_eq!(says(ours, part, "CTAIDZ_USED"), says(&theirs, part, "CTAIDZ_USED"), "{part}");
        }
    });
}

#[test]
fn a_register_above_the_budget_at_its_place_is_refused() {
    let sandbox = Sandbox::with_probe();
    sandbox.write(
        "budget.ptx",
        ".version 8.8\n.target sm_90a\n.address_size 64\n.visible .global .u32 total;
        .visible .entry kernel() .maxntid 384 .minnctapersm 1 { st.volatile.global.u32 [total], 1;
            setmaxnreg.dec.sync.aligned.u32 40; st.volatile.global.u32 [total], 2; ret; }",
    );
    sandbox.run("ptxas -arch sm_90a budget.ptx -o budget.cubin");
    let code = sandbox.code_of("budget.cubin", "kernel");
    let (setter, exit) = (index_of(&code, "USETMAXREG"), index_of(&code, "EXIT"));
    let rewrite = |script: String| {
        sandbox.script("code", &script);
        sandbox.warpld("rewrite budget.cubin -o out.cubin --pipeline p.toml")
    };
    assert_eq!(rewrite(format!("insert:kernel:{setter}:0:MOV_R100,RZ")).status, Some(0));
    assert_eq!(rewrite(format!("insert:kernel:{exit}:0:MOV_R37,RZ")).status, Some(0));
    let run = rewrite(format!("insert:kernel:{exit}:0:MOV_R38,RZ"));
    assert!(
        run.status == Some(1) && run.stderr.contains("needs 41 registers, and USETMAXREG leaves 40"),
        "{run:?}"
    );
}

#[test]
fn two_passes_that_spill_to_slot_zero_get_a_slot_each() {
    let sandbox = sandbox("sm_90");
    let scripts = "options.first.script = \"insert:helper:0:0:SPILL_0x0,R4/RESTORE_R4,0x0\"
                   options.second.script = \"insert:helper:1:0:SPILL_0x0,R5/RESTORE_R5,0x0\"";
    sandbox.write(
        "p.toml",
        format!(
            "passes = [\"idle\", \"first\", \"second\", \"expand\"]\nplugins.p = \"probe.so\"\n{scripts}"
        ),
    );
    both_ways(&sandbox, "sm_90", |_| {
        let code = sandbox.code_of("out.cubin", "helper");
        assert_eq!(
            code[..4],
            ["STL [R1+-0x4], R4", "STL [R1+-0xc], R5", "LDL R5, [R1+-0xc]", "LDL R4, [R1+-0x4]"]
        );
        assert!(sandbox.run("cuobjdump -res-usage out.cubin").contains("STACK:16 "));
    });
}

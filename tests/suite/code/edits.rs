//! What passes can learn of instructions, and do to them.

use crate::plugins::built;
use crate::sandbox::{SAMPLE, Sandbox, has_function};

const LOOP: &str = "-arch sm_90 loop.cubin";

/// `sum` has a loop that starts at its instruction 2.
fn with_loop() -> Sandbox {
    let sandbox = Sandbox::with_probe();
    sandbox.assemble("loop", "sm_90",
        ".visible .func (.reg .b32 total) sum(.reg .b32 n) { mov.b32 total, 0; .reg .pred more;
            again: .pragma \"nounroll\"; mad.lo.s32 total, total, n, 7; sub.s32 n, n, 1; setp.ne.s32 more, n, 0; @more bra again; ret; }
        .visible .entry kernel(.param .u64 p) .maxnreg 64 { .reg .b32 x; .reg .b64 a; ld.param.u64 a, [p]; ld.u32 x, [a];
            call (x), sum, (x); st.u32 [a], x; ret; }");
    sandbox
}

fn edited(sandbox: &Sandbox, script: &str) -> Vec<String> {
    sandbox.script("code", script);
    sandbox.link(&format!("{LOOP} --pipeline p.toml --verify-each"));
    sandbox.code_of("out.cubin", "sum")
}

/// The index of the loop's branch, and that of its target.
fn back_edge(code: &[String]) -> (usize, usize) {
    let branch = code.iter().position(|line| line.starts_with("@P0 BRA")).unwrap();
    (branch, usize::from_str_radix(code[branch].split(['x', '>']).nth(1).unwrap(), 16).unwrap() / 16)
}

#[test]
fn branches_land_on_code_before_their_target_and_on_no_other() {
    let sandbox = with_loop();
    let (_, head) = back_edge(&sandbox.code_of("loop.cubin", "sum"));
    let script = format!(
        "insert:sum:{head}:0:MOV_R9,0x2;insert:sum:{}:1:MOV_R9,0x1;insert:sum:0:2:MOV_R9,0x0;branch:sum:0:{head}",
        head - 1
    );
    let code = edited(&sandbox, &script);
    let (_, landing) = back_edge(&code);
    assert_eq!([&code[0], &code[landing - 1], &code[landing]], ["MOV R9, 0x0", "MOV R9, 0x1", "MOV R9, 0x2"]);
    assert_eq!((&code[1], code.len() % 8), (&format!("@P6 BRA `(<{:#x}>)", 16 * landing), 0));
}

#[test]
fn a_removed_instruction_leaves_its_cycles_behind() {
    let sandbox = with_loop();
    let before = sandbox.code_of("loop.cubin", "sum");
    let (branch, head) = back_edge(&before);
    let cycles = |cubin: &str| {
        let listing = sandbox.warpld(&format!("disasm {cubin} --function sum --control")).stdout;
        listing
            .split("stall=")
            .skip(1)
            .map(|rest| rest.split([' ', '}']).next().unwrap().parse::<u32>().unwrap())
            .sum::<u32>()
    };
    for (index, removed) in before.iter().enumerate().take(branch).skip(head) {
        let code = edited(&sandbox, &format!("remove:sum:{index}"));
        assert!(!code.contains(removed) && back_edge(&code).1 == head, "{code:?}");
        assert_eq!(cycles("out.cubin"), cycles("loop.cubin"));
    }
}

#[test]
fn new_registers_and_exits_reach_the_attributes() {
    let sandbox = with_loop();
    for script in ["insert:sum:0:0:MOV_R40,RZ", "operand:sum:0:0:40"] {
        sandbox.script("code", script);
        assert!(
            sandbox
                .warpld(&format!("{LOOP} --pipeline p.toml -v -o out.cubin"))
                .stderr
                .contains("used 43 registers")
        );
        sandbox.link(LOOP);
        assert_eq!(sandbox.warpld("rewrite out.cubin -o again.cubin --pipeline p.toml").status, Some(0));
        assert_eq!(sandbox.run("cuobjdump -elf again.cubin").matches("register count: 43").count(), 2);
    }
    edited(&sandbox, "insert:kernel:1:0:@P3_EXIT");
    assert!(sandbox.run("cuobjdump -elf out.cubin").contains("Value:\t0x10 0x"));
}

#[test]
fn edits_that_cannot_be_right_are_refused() {
    let sandbox = with_loop();
    for (script, status, cause) in [
        ("insert:sum:999:0:NOP", 1, "'sum' has no instruction 999"),
        ("insert:sum:1:2:NOP", 1, "2 is not a place at instruction 1"),
        ("insert:sum:0:0:BRA_0x20", 1, "branches out of the inserted code"),
        ("insert:sum:0:0:CALL.ABS.NOINC_0x0", 1, "is a call"),
        ("insert:sum:0:0:.word_0x1", 1, "is unknown"),
        ("insert:kernel:0:0:MOV_R70,RZ", 1, "'kernel' would need 73 registers, and may use 64"),
        (
            "insert:sum:0:0:MOV_R70,RZ",
            255,
            "with max regcount of 64 calls function 'sum' with regcount of 73",
        ),
        (
            "insert:sum:0:0:MOVE_R1,R2",
            255,
            "cannot assemble 'MOVE R1, R2': this architecture has no instruction MOVE",
        ),
        ("operand:sum:0:0:256", 255, "no such value"),
        ("control:sum:0:2:6", 255, "offset 0x0 of 'sum' names scoreboard 6"),
    ] {
        sandbox.script("code", script);
        sandbox.refuse(&format!("{LOOP} --pipeline p.toml --pass encode"), status, &[cause]);
    }
}

#[test]
fn encode_gives_up_a_hint_that_the_stall_forbids() {
    let sandbox = with_loop();
    sandbox.script("code", "control:sum:0:14:7");
    sandbox.link(&format!("{LOOP} --pipeline p.toml --pass encode"));
    assert_eq!(sandbox.code_of("out.cubin", "sum"), sandbox.code_of("loop.cubin", "sum"));
    assert!(sandbox.warpld("disasm out.cubin --control").stdout.contains("{stall=14}"));
}

#[test]
fn a_pass_sees_operands_blocks_and_live_registers() {
    let sandbox = with_loop();
    sandbox.script("code", "decode:@!P1_LDS.64_R4,[R2.X4+0x10];decode:FADD_R0,-|R1|,RZ;graph:sum");
    let said = sandbox.warpld(&format!("{LOOP} --pipeline p.toml -o out.cubin")).stderr;
    let (branch, head) = back_edge(&sandbox.code_of("loop.cubin", "sum"));
    for phrase in [
        "LDS.64 unit 8 [2] [4, 5] 0/0/4 0/8/2.X4 1/8/16 0/17/1",
        "FADD unit 2 [1] [0] 0/0/0 0/3/1 0/4/255",
        &format!("0..{head} to [1] needs [4, 20, 21]"),
        &format!("{head}..{} to [1, 2] needs", branch + 1),
    ] {
        assert!(said.contains(phrase), "no '{phrase}' in:\n{said}");
    }
}

#[test]
fn the_example_counts_calls_in_an_array() {
    let sandbox = Sandbox::new();
    let flags = format!(
        "--load-plugin {} --pass count-calls-array,count-calls",
        built("libcount_calls.so").display()
    );
    assert!(
        sandbox
            .warpld(&format!("{SAMPLE} {flags} -o out.cubin"))
            .stderr
            .contains("warpld_calls[1] counts '_Z5blendf'")
    );
    for arch in ["sm_75", "sm_80", "sm_90", "sm_100", "sm_120"] {
        sandbox.assemble("one", arch, ".visible .entry first() { ret; } .visible .entry second() { ret; }");
        let cubin =
            sandbox.link(&format!("-arch {arch} one.cubin {flags} --disable-infos --binary-kind=sass"));
        let code = sandbox.code_of("out.cubin", "first");
        assert!(has_function(&cubin, "second") && cubin.contains_key(".nv.global"));
        assert!(
            code[0].starts_with("UMOV UR4, 32@lo(")
                && code[1].contains("warpld_calls")
                && code[3].ends_with("UR4], R0"),
            "{code:?}"
        );
    }
}

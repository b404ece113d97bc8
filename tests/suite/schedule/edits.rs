//! Scheduling after other passes have changed the code.

use sass::Control;

use super::{control_of, waits_for};
use crate::sandbox::Sandbox;

const FLAGS: &str = "--load-plugin probe.so --pipeline p.toml";

/// The probe runs `script`, and then come the passes `after`.
fn write_pipeline(sandbox: &Sandbox, script: &str, after: &str) {
    let quoted = |names: &str| names.split_whitespace().map(|name| format!("{name:?}, ")).collect::<String>();
    let passes = quoted(&format!("decode first {after} encode"));
    sandbox.write("p.toml", format!("passes = [{passes}]\noptions.first.script = {script:?}"));
}

#[test]
fn pseudo_instructions_are_lowered_and_scheduled() {
    let sandbox = Sandbox::with_probe();
    let script = "insert:k:0:2:SPILL_0x2,R4/@P1_MOV64_R6,0x1122334455/MOV64_R7,R6/RESTORE_R4,0x2/MOV_R5,R4;address:k:1:ADDRESS_R8,0x0:total";
    for arch in ["sm_75", "sm_90", "sm_120"] {
        sandbox.assemble(
            "a",
            arch,
            ".visible .global .b32 total[2]; .visible .entry k() { st.global.u32 [total], 1; ret; }",
        );
        let link = format!("-arch {arch} a.cubin --binary-kind=sass {FLAGS}");
        write_pipeline(&sandbox, script, "");
        sandbox.refuse(&link, 1, &["left the pseudo-instruction 'SPILL 0x2, R4' in 'k'", "'schedule'"]);

        write_pipeline(&sandbox, script, "post-fix expand");
        let said = sandbox.warpld(&format!("{link} -v -o out.cubin")).stderr;
        assert!(said.contains(" 16 stack"), "{said}");
        let text = sandbox.code_of("out.cubin", "k");
        let lowered = [
            "STL [R1+-0xc], R4",
            "@P1 MOV R6, 0x22334455",
            "@P1 MOV R7, 0x11",
            "MOV R8, R7",
            "MOV R7, R6",
            "LDL R4, [R1+-0xc]",
            "MOV R5, R4",
        ];
        assert!(text[0].contains(" R1, ") && text[1..8] == lowered, "{text:?}");
        assert!(
            text[9].starts_with("MOV R8, 32@lo(")
                && text[10].starts_with("MOV R9, 32@hi(")
                && text[10].contains("total"),
            "{text:?}"
        );
        let code = sandbox.schedule_of("out.cubin", "k");
        assert!(waits_for(control_of(&code, "MOV R5"), control_of(&code, "LDL").write));
        let padding = text.iter().rev().take_while(|line| *line == "NOP").count();
        assert!(text.len().is_multiple_of(8) && (padding >= 8 || arch == "sm_75"), "{text:?}");
    }
}

#[test]
fn a_latency_beyond_any_stall_gets_nops() {
    let sandbox = Sandbox::new();
    sandbox.write_by_hand("HMMA.16816.F32 R4, R8, R12, R4\nFADD R2, R4, R4");
    for pipeline in ["reschedule", "conservative"] {
        sandbox.rewrite(&format!("hand.cubin --pipeline {pipeline}"));
        assert_eq!(sandbox.schedule_of("out.cubin", "k")[1].0, "NOP");
    }
}

#[test]
fn an_edit_to_code_outside_the_model_gets_conservative_waits() {
    let sandbox = Sandbox::with_probe();
    sandbox.write_by_hand(
        "STS [R3], R2 ; {stall=1}\nMOV R4, RZ ; {stall=1}\n.word 0x000fc200000000000000000000000000",
    );
    write_pipeline(&sandbox, "operand:k:1:0:2", "scoreboard wars opex wars");
    let said = sandbox.rewrite(&format!("hand.cubin {FLAGS}"));
    assert!(said.contains("warning : scoreboard: 'k' gets a conservative schedule"), "{said}");
    let code = sandbox.schedule_of("out.cubin", "k");
    assert!(waits_for(control_of(&code, "MOV R2"), code[0].1.read) && code[0].1.stall == Control::SLOW.stall);
}

#[test]
fn assumes_last_until_an_edit() {
    let sandbox = Sandbox::with_probe();
    sandbox.write_by_hand("LDS R2, [R3]\n@P0 EXIT\nMOV R4, R2");
    for (edit, bytes) in [("control:k:2:15:7", 6), ("insert:k:0:0:NOP", 0)] {
        let passes = "passes = [\"scoreboard\", \"first\", \"second\", \"conservative\"]";
        sandbox.write(
            "p.toml",
            format!("{passes}\noptions.first.script = {edit:?}\noptions.second.script = \"assumed:k\""),
        );
        assert!(sandbox.rewrite(&format!("hand.cubin {FLAGS}")).contains(&format!("second: {bytes} bytes")));
    }
}

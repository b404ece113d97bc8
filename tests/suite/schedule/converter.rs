//! `dce`, `copy-prop` and `swap`.

use crate::sandbox::Sandbox;

/// The instructions up to the last `EXIT` after some passes, which must leave no hazard.
fn converted(sandbox: &Sandbox, passes: &str, lines: &str) -> String {
    sandbox.write_by_hand(lines);
    sandbox.rewrite(&format!("hand.cubin --pass {passes}"));
    let code: Vec<_> = sandbox.schedule_of("out.cubin", "k").into_iter().map(|(text, _)| text).collect();
    code[..code.iter().rposition(|text| text == "EXIT").unwrap()].join("\n")
}

#[test]
fn dce_removes_dead_arithmetic_only() {
    let sandbox = Sandbox::new();
    let kept = "MOV R2, 0x1\n@P0 MOV R2, 0x2\nLDS R9, [R3]\nSTS [R3], R2";
    assert_eq!(
        converted(&sandbox, "dce", &format!("MOV R1, 0x0\nMOV R7, 0x3\nFADD R2, R7, R7\n{kept}")),
        format!("MOV R1, 0x0\n{kept}")
    );
}

#[test]
fn copy_prop_stops_where_the_source_changes() {
    let sandbox = Sandbox::new();
    let lines = "MOV R2, R4\nFADD R5, R2, R2\nFMUL R4, R5, R2\nFADD R6, R2, R4\nSTS [R3], R6";
    assert_eq!(
        converted(&sandbox, "copy-prop", lines),
        "MOV R2, R4\nFADD R5, R4, R4\nFMUL R4, R5, R4\nFADD R6, R2, R4\nSTS [R3], R6"
    );
    assert_eq!(
        converted(&sandbox, "copy-prop,dce", "MOV R2, R4\nFADD R5, R2, R2\nSTS [R3], R5"),
        "FADD R5, R4, R4\nSTS [R3], R5"
    );
}

#[test]
fn swap_interleaves_independent_chains() {
    let sandbox = Sandbox::new();
    let lines = "FADD R2, R2, R2\nFMUL R2, R2, R2\nFADD R4, R4, R4\nFMUL R4, R4, R4\nSTS [R2], R4";
    let text = converted(&sandbox, "swap", lines);
    assert!(
        text.lines().take(2).all(|line| line.starts_with("FADD")) && text.ends_with("STS [R2], R4"),
        "{text}"
    );
}

#[test]
fn they_pass_their_own_check_on_compiled_code() {
    let sandbox = Sandbox::new();
    sandbox.compile_specimen("general", "-arch=sm_90 -Xptxas -O0");
    let said = sandbox.rewrite(
        "general.cubin --pipeline reschedule --pass copy-prop,dce,swap --knob MercuryConverterStats=true",
    );
    assert!(["copy-prop: ", "dce: ", "swap: "].iter().all(|pass| said.contains(pass)), "{said}");
    sandbox.run("nvdisasm -c out.cubin");
}

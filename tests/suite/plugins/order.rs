//! Facts decide which passes follow an edit, and in which order.

use warpld_tests::tools;

use crate::sandbox::{SAMPLE, Sandbox};

const STAGES: &str = "post-fix, expand, scoreboard, wars, opex, wars";

/// The steps of the code stage.
fn code_stage(sandbox: &Sandbox, flags: &str) -> String {
    let listing = tools::succeed(&mut sandbox.command(&format!("passes --load-plugin probe.so {flags}")));
    let steps = listing.split_once("prune, sanitizer, ").unwrap().1;
    steps.split_once(", resources").unwrap().0.into()
}

#[test]
fn what_an_edit_spoils_is_restored_before_it_is_needed() {
    let sandbox = Sandbox::with_probe();
    let added = [
        ("--pass dce", format!("dce, {STAGES}, verify")),
        ("--pass dce,opex", format!("dce, {STAGES}, verify")),
        ("--pass opex,dce", format!("dce, {STAGES}, verify")),
        ("--pass dce,encode", format!("dce, {STAGES}, encode, verify")),
        ("--pass dce,verify", format!("dce, {STAGES}, verify")),
        ("--pass scoreboard", "scoreboard, wars, opex, wars, verify".into()),
        ("--pass slow,dce", "dce, post-fix, expand, slow, verify".into()),
        ("--pipeline reschedule --pass dce", format!("decode, dce, {STAGES}, encode, verify")),
        (
            "--pipeline conservative --pass editor",
            "decode, editor, post-fix, expand, conservative, encode, verify".into(),
        ),
    ];
    for (flags, steps) in added {
        assert_eq!(code_stage(&sandbox, flags), steps, "{flags}");
    }
    let listed = [
        (r#""slow", "dce""#, "slow, dce, post-fix, expand, slow, verify"),
        (
            r#""conservative", "swap", "idle""#,
            "conservative, swap, idle, post-fix, expand, conservative, verify",
        ),
        (r#""slow", "opex""#, "slow, opex, wars, verify"),
    ];
    for (passes, steps) in listed {
        sandbox.write("p.toml", format!("passes = [{passes}]"));
        assert_eq!(code_stage(&sandbox, "--pipeline p.toml"), steps);
    }
}

#[test]
fn stages_in_an_order_that_undoes_their_work_are_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("p.toml", r#"passes = ["opex", "wars", "scoreboard"]"#);
    let causes = ["p.toml:1:27: 'scoreboard' undoes the work of 'opex'", "put 'scoreboard' before 'opex'"];
    sandbox.refuse(&format!("{SAMPLE} --pipeline p.toml"), 1, &causes);
}

#[test]
fn a_scheduler_that_knows_only_the_fact_schedule_has_the_last_word() {
    let sandbox = Sandbox::with_probe();
    let script = "options.editor.script = \"insert:smooth:1:0:MOV64_R20,0x5\"";
    for passes in [r#""slow", "editor""#, r#""editor", "slow""#] {
        sandbox.write("p.toml", format!("passes = [{passes}]\n{script}"));
        sandbox.link(&format!("{SAMPLE} --load-plugin probe.so --pipeline p.toml"));
        let listing = sandbox.warpld("disasm out.cubin --function smooth --control").stdout;
        let controls: Vec<_> = listing.lines().filter(|line| line.contains("stall=")).collect();
        assert!(
            listing.contains("MOV R21, 0x0") && controls.iter().all(|line| line.contains("stall=14")),
            "{listing}"
        );
    }
}

#[test]
fn a_replaced_stage_that_names_no_part_of_the_schedule_does_that_stages_job() {
    let sandbox = Sandbox::with_probe();
    sandbox.build_plain("own.so", "tests/plugins/frozen/2", "-DNO_FACTS -DSCHEDULES -DNAME=\"scoreboard\"");
    sandbox.write("p.toml", "replace = [\"scoreboard\"]\nplugins.own = \"own.so\"");
    assert_eq!(code_stage(&sandbox, "--pipeline p.toml --pass dce"), format!("dce, {STAGES}, verify"));
}

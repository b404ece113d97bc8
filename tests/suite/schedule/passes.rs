//! `reschedule` and `conservative` on ptxas's code.

use warpld_tests::schedule::Score;

use super::{control_of, waits_for};
use crate::plugins::built;
use crate::sandbox::{SAMPLE, Sandbox, WARPLD};

fn meets_the_targets(arch: &str) {
    let (sandbox, mut score) = (Sandbox::new(), Score::default());
    for name in ["general", "tensor", "ordering"] {
        sandbox.compile_specimen(name, &format!("-arch={arch}"));
        score.add(WARPLD.as_ref(), &sandbox.path(&format!("{name}.cubin")), 3);
        // nvdisasm refuses control fields that an instruction cannot have.
        for pipeline in ["reschedule", "conservative"] {
            sandbox.rewrite(&format!("{name}.cubin --pipeline {pipeline}"));
            sandbox.run("nvdisasm -c out.cubin");
        }
    }
    let is_most = |[all, some]: [usize; 2]| all > 10 && some * 100 >= all * 95;
    assert!(
        score.is_sound()
            && [score.functions, score.cleared_waits, score.lowered_stalls].into_iter().all(is_most),
        "{score}"
    );
    assert!(
        score.stalls[1] * 100 <= score.stalls[0] * 110 && score.waits[1] * 100 <= score.waits[0] * 125,
        "{score}"
    );

    sandbox.rewrite("ordering.cubin --pipeline reschedule");
    for (function, load, end) in [
        ("acquire_block", "STRONG", "NOP"),
        ("acquire_device", "STRONG", "CCTL"),
        ("acquire_shared", "LDS", "NOP"),
        ("acquire_atomic", "ATOMS", "NOP"),
    ] {
        let code = sandbox.schedule_of("out.cubin", function);
        assert!(waits_for(control_of(&code, end), control_of(&code, load).write), "{code:?}");
    }
}

#[test]
fn sm_80_meets_the_targets() {
    meets_the_targets("sm_80");
}

#[test]
fn sm_90_meets_the_targets() {
    meets_the_targets("sm_90a");
}

#[test]
fn sm_100_meets_the_targets() {
    meets_the_targets("sm_100");
}

#[test]
fn sm_120_meets_the_targets() {
    meets_the_targets("sm_120");
}

#[test]
fn what_a_depbar_counts_keeps_its_scoreboard() {
    let sandbox = Sandbox::new();
    for (name, function, counted) in [("tensor", "_Z6copiesPfjy", 0), ("general", "_Z6imagesyyP6float4ff", 5)]
    {
        sandbox.compile_specimen(name, "-arch=sm_80");
        let on_it = |cubin: &str| {
            let code = sandbox.schedule_of(cubin, function).into_iter();
            code.filter(|(text, control)| {
                control.write == Some(counted) && (counted != 0 || text == "LDGDEPBAR")
            })
            .map(|(text, _)| text)
            .collect::<Vec<_>>()
        };
        let before = on_it(&format!("{name}.cubin"));
        for pipeline in ["reschedule", "conservative"] {
            sandbox.rewrite(&format!("{name}.cubin --pipeline {pipeline}"));
            assert!(!before.is_empty() && on_it("out.cubin") == before);
        }
    }
}

#[test]
fn code_outside_the_model_keeps_its_schedule() {
    let sandbox = Sandbox::new();
    sandbox.write_by_hand("LDS R2, [R3] ; {stall=7 write=4}\n.word 0x000fc200000000000000000000000000");
    let said = sandbox.rewrite("hand.cubin --pipeline reschedule --remarks");
    assert!(said.contains("'k' keeps its schedule, since the model does not cover"), "{said}");
    assert!(sandbox.read("out.cubin") == sandbox.read("hand.cubin"));
}

#[test]
fn tcgen05_is_scheduled() {
    let sandbox = Sandbox::new();
    sandbox.compile_specimen("tensor", "-arch=sm_100a");
    let schedule = |cubin| sandbox.schedule_of(cubin, "_Z6copiesPfjy");
    let stalls = |cubin| schedule(cubin).iter().map(|(_, control)| u32::from(control.stall)).sum::<u32>();
    assert_eq!(sandbox.rewrite("tensor.cubin --pipeline reschedule --remarks"), "");
    let plain = schedule("out.cubin");
    assert_ne!(plain, schedule("tensor.cubin"));
    assert!(stalls("out.cubin") * 10 <= stalls("tensor.cubin") * 11);
    sandbox.rewrite("tensor.cubin --pipeline reschedule --knob MercuryForceUnknownTcgen05Attr=true");
    assert_ne!(schedule("out.cubin"), plain);
}

#[test]
fn latencies_are_no_shorter_than_naks() {
    let sandbox = Sandbox::new();
    for (lines, least) in [
        ("@P0 FADD R2, R3, R4\nLDS R2, [R5]", 6),
        ("@P0 DADD R2, R4, R4\nMOV R2, R6", 6),
        ("@P0 IADD3 R2, R3, R4, RZ\nIMAD.WIDE R2, R5, R6, R8", 3),
        ("@P1 ISETP.NE.AND P0, PT, R2, RZ, PT\nSHFL.IDX P0, R3, R4, R5, R6", 12),
        ("CCTL.IVALL\nMOV R2, R3", 11),
        ("BAR.SYNC.DEFER_BLOCKING 0x0\nMOV R2, R3", 6),
        ("FADD R2, R3, R4\nBSYNC B0", 7),
    ] {
        sandbox.write_by_hand(lines);
        sandbox.rewrite("hand.cubin --pipeline reschedule");
        let stall = sandbox.schedule_of("out.cubin", "k")[0].1.stall;
        assert!((least..15).contains(&stall), "{lines}: {stall}");
    }
}

#[test]
fn the_passes_give_the_same_from_files_and_on_any_number_of_threads() {
    let sandbox = Sandbox::new();
    sandbox.link(&format!("{SAMPLE} --pipeline reschedule --pass copy-prop,dce,swap --threads 1"));
    let built_in = sandbox.read("out.cubin");
    let files = ["mercury", "converter", "verify"]
        .map(|name| format!("plugins.{name} = {:?}\n", built(&format!("examples/lib{name}.so"))));
    let names = r#""decode", "copy-prop", "dce", "swap", "post-fix", "expand", "scoreboard", "wars", "opex""#;
    sandbox.write("p.toml", format!("passes = [{names}, \"wars\", \"encode\"]\nreplace = [{names}, \"encode\", \"conservative\", \"verify\"]\n{}", files.concat()));
    sandbox.link(&format!("{SAMPLE} --pipeline p.toml --threads 8"));
    assert!(sandbox.read("out.cubin") == built_in);
}

#[test]
fn the_example_replaces_scoreboard() {
    let sandbox = Sandbox::new();
    sandbox.compile_specimen("general", "-arch=sm_90");
    let pipeline = warpld_tests::tools::project().join("plugins/examples/eager-waits/pipeline.toml");
    sandbox.rewrite(&format!(
        "general.cubin --pipeline {} --load-plugin {}",
        pipeline.display(),
        built("libeager_waits.so").display()
    ));
    let code = sandbox.schedule_of("out.cubin", "_Z7doublesPdPfPx");
    let boards: std::collections::BTreeSet<_> =
        code.iter().filter_map(|(_, control)| control.write).collect();
    assert_eq!(Vec::from_iter(boards), [2]);
    assert_eq!(sandbox.warpld("verify out.cubin").status, Some(0));
}

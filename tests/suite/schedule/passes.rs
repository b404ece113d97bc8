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
        score.faults.is_empty()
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
    sandbox.compile_specimen("tensor", "-arch=sm_100a");
    let said = sandbox.rewrite("tensor.cubin --pipeline reschedule --remarks");
    assert!(said.contains("'_Z6copiesPfjy' keeps its schedule, since the model does not cover"), "{said}");
    let schedule = |cubin| sandbox.schedule_of(cubin, "_Z6copiesPfjy");
    assert_eq!(schedule("out.cubin"), schedule("tensor.cubin"));
    sandbox.rewrite("tensor.cubin --pipeline reschedule --knob MercuryForceUnknownTcgen05Attr=true");
    assert_ne!(schedule("out.cubin"), schedule("tensor.cubin"));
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

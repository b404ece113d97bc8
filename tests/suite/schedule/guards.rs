//! The differential test: no schedule of ours protects less than ptxas's.

use sass::Control;
use warpld_sass_probe::check;
use warpld_sass_probe::provoke::{self, Choice};
use warpld_tests::differential::Losses;
use warpld_tests::schedule::Score;
use warpld_tests::tools::{project, toolkit_of};

use crate::sandbox::{Sandbox, WARPLD};

const SPECIMENS: [&str; 6] =
    ["accumulators", "conversions", "exit", "family-fp64", "late-reads", "unproven-orders"];

/// Compiles `tests/sass/guards/NAME.cu` to `NAME.cubin`.
fn compile(sandbox: &Sandbox, release: &str, target: &str, name: &str) {
    let (toolkit, source) = (toolkit_of(release), project().join(format!("tests/sass/guards/{name}.cu")));
    sandbox.run(&format!("{}/bin/nvcc -w -arch={target} -cubin {}", toolkit.display(), source.display()));
}

fn loses_no_guard(target: &str) {
    let (sandbox, mut score) = (Sandbox::new(), Score::default());
    // The evidence was made with other seeds.
    for (release, seed) in [("13.0", 1), ("13.5", 2)] {
        let choice = Choice { target, percent: 1, seed, flags: &[] };
        for cubin in provoke::compile(&toolkit_of(release), choice, &sandbox.path("generated")).unwrap() {
            score.add(WARPLD.as_ref(), &cubin, 0);
        }
    }
    let first = if target == "sm_90a" { 0 } else { 1 };
    for name in SPECIMENS[first..].iter().filter(|&&name| name != "exit" || target != "sm_80") {
        compile(&sandbox, "13.5", target, name);
        score.add(WARPLD.as_ref(), &sandbox.path(&format!("{name}.cubin")), 0);
    }
    assert!(
        score.is_sound() && score.functions[0] > 2000 && score.functions[0] == score.functions[1],
        "{score}"
    );
}

#[test]
fn sm_80_loses_no_guard() {
    loses_no_guard("sm_80");
}

#[test]
fn sm_90_loses_no_guard() {
    loses_no_guard("sm_90a");
}

#[test]
fn sm_100_loses_no_guard() {
    loses_no_guard("sm_100a");
}

#[test]
fn sm_120_loses_no_guard() {
    loses_no_guard("sm_120");
}

#[test]
fn each_kind_of_loss_is_noticed() {
    let sandbox = Sandbox::new();
    // The instructions of one mnemonic lose their waits.
    for (name, target, mnemonic, kind) in [
        ("conversions", "sm_90", "MUFU", "F2F.64, MUFU: overwrites a result"),
        ("accumulators", "sm_90a", "WARPGROUP", "STG, HGMMA: overwrites a source"),
        ("exit", "sm_90", "EXIT", "UBLKCP, EXIT: issues with it in flight"),
        ("unproven-orders", "sm_90", "LDC", "LDC, LDC: overwrites a result"),
        ("unproven-orders", "sm_90", "IMAD", "SUST, fma: overwrites a source"),
        ("family-fp64", "sm_100", "DFMA", "DFMA, DFMA: reads a result"),
    ] {
        compile(&sandbox, "13.5", target, name);
        let (cubin, mut losses) = (format!("{name}.cubin"), Losses::default());
        sandbox.alter(&cubin, "broken.cubin", |own| {
            let wait = if own.mnemonic() == mnemonic { 0 } else { own.control().wait };
            Control { wait, ..own.control() }.apply(own.word)
        });
        losses.add(name, &sandbox.read(&cubin), &sandbox.read("broken.cubin"));
        assert!(losses.0.contains_key(kind), "{kind}: {losses}");
    }

    let mut losses = Losses::default();
    sandbox.alter("conversions.cubin", "broken.cubin", |own| {
        Control { stall: 1, ..own.control() }.apply(own.word)
    });
    losses.add("conversions", &sandbox.read("conversions.cubin"), &sandbox.read("broken.cubin"));
    for kind in ["uses a register sooner", "has a shorter stall"] {
        assert!(losses.0.keys().any(|found| found.ends_with(kind)), "{kind}: {losses}");
    }
}

#[test]
fn code_for_sm_100_gets_the_scoreboards_that_sm_103_needs() {
    let sandbox = Sandbox::new();
    compile(&sandbox, "13.0", "sm_100", "family-fp64");
    let has_scoreboards = |cubin| {
        let code = sandbox.schedule_of(cubin, "horner");
        code.iter()
            .filter(|(text, _)| text.starts_with("DFMA"))
            .map(|(_, own)| own.write.is_some())
            .collect::<Vec<_>>()
    };
    sandbox.rewrite("family-fp64.cubin --pipeline reschedule");
    assert_eq!(has_scoreboards("family-fp64.cubin"), [false; 2]);
    assert_eq!(has_scoreboards("out.cubin"), [true; 2]);
}

#[test]
fn every_generated_operation_decodes_as_in_nvdisasm() {
    let (sandbox, toolkit) = (Sandbox::new(), toolkit_of("13.5"));
    let choice = Choice { target: "sm_100a", percent: 0, seed: 0, flags: &[] };
    let cubins = provoke::compile(&toolkit, choice, &sandbox.path("generated")).unwrap();
    let score = &check::compare(&toolkit, &cubins)[&100];
    assert!(score.total > 10_000 && score.unknown.is_empty() && score.wrong.is_empty(), "{score}");
}

//! `--repro`.

use warpld_tests::tools;

use crate::sandbox::{Sandbox, WARPLD};

/// Unpacks `bug.tar` in a new folder and runs it there, once the original files are gone.
fn replay(original: Sandbox) -> (Sandbox, tools::Run) {
    let elsewhere = Sandbox::new();
    elsewhere.write("bug.tar", original.read("bug.tar"));
    drop(original);
    elsewhere.run("tar xf bug.tar");
    let run = tools::run(
        tools::command(elsewhere.folder(), elsewhere.path("bug/run"), [""; 0]).env("WARPLD", WARPLD),
    );
    (elsewhere, run)
}

#[test]
fn an_archive_replays_libraries_options_and_the_pipeline() {
    let sandbox = Sandbox::with_probe();
    sandbox.run("mkdir libs");
    sandbox.run(&format!("ar rcT libs/libthin.a {}", sandbox.path("library.cubin").display()));
    sandbox.write("my kernel.cubin", sandbox.read("kernel.cubin"));
    sandbox
        .write("arguments", "-arch sm_90 \"libs/../my kernel.cubin\" -Llibs -lthin -lgone --knob Loud=true");
    sandbox.write("p.toml", "passes = [\"first\"]\nplugins.probe = \"probe.so\"\ndiagnostics.first.slow = \"info\"\n\
        options.first.script = \"emit:slow;section:.vendor;settings\"\noptions.first.nested.file = \"kernel.cu\"");
    let line = "@arguments --pipeline p.toml --pass second --pass-option first.count=9 --repro bug.tar --cuda-release 13.4";
    assert_eq!(sandbox.hear(line).0, 0);
    let expected = sandbox.read("out.cubin");

    let (elsewhere, run) = replay(sandbox);
    for phrase in
        ["info    : first: slow", "Some(9) Some(\"root/", "kernel.cu\") Some(true)", "second: stage"]
    {
        assert!(run.stderr.contains(phrase), "{run:?}");
    }
    assert!(elsewhere.read("bug/output/out.cubin") == expected);
}

#[test]
fn a_link_that_fails_replays_its_failure() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.hear("-arch sm_90 kernel.cubin -lblend --repro bug.tar").0, 255);
    let (_, run) = replay(sandbox);
    assert!(run.status == Some(255) && run.stderr.contains("-lblend was skipped"), "{run:?}");
}

//! `warpld new-plugin`. The guides start from its scaffolds in Rust and in CUDA, so `manual` tests those.

use warpld_tests::tools;

use crate::sandbox::Sandbox;

#[test]
fn the_c_scaffold_runs_through_nvcc() {
    let sandbox = Sandbox::new();
    tools::succeed(&mut sandbox.command("new-plugin acme-check --lang c"));
    sandbox.run("make -C acme-check");
    assert_eq!(
        sandbox.said("--load-plugin acme-check/libacme_check.so --pass acme-check"),
        ["acme-check: 2 of 3 functions stay"]
    );

    tools::succeed(&mut sandbox.command("overlay toolkit --cuda $CUDA"));
    let mut nvcc = tools::command(
        sandbox.folder(),
        sandbox.path("toolkit/bin/nvcc"),
        ["-arch=sm_90", "-rdc=true", "-dlink", "kernel.cu", "library.cu"],
    );
    let run = tools::run(nvcc.env("WARPLD_PIPELINE", sandbox.path("acme-check/pipeline.toml")));
    assert_eq!(
        (run.status, run.stderr.as_str()),
        (Some(0), "nvlink info    : acme-check: 2 of 3 functions stay\n")
    );
}

#[test]
fn a_scaffold_overwrites_nothing_and_needs_a_usable_name() {
    let sandbox = Sandbox::new();
    sandbox.run("mkdir used");
    sandbox.write("used/notes", "");
    let before = sandbox.file_names();
    for (folder, cause) in
        [("used", "not empty"), ("1st", "must be a letter"), ("layout", "a step named 'layout'")]
    {
        let run = sandbox.warpld(&format!("new-plugin {folder}"));
        assert!(run.status == Some(1) && run.stderr.contains(cause), "{run:?}");
    }
    assert_eq!(sandbox.file_names(), before);
}

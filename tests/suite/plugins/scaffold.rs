//! `warpld new-plugin`, and the tutorial that starts from it.

use std::fs;

use warpld_tests::tools::{self, project};

use super::{build_folder, cargo_build};
use crate::sandbox::Sandbox;

/// The code blocks of one language in the tutorial.
fn tutorial_blocks(language: &str) -> Vec<String> {
    let text = fs::read_to_string(project().join("docs/plugin-tutorial.md")).unwrap();
    text.split("```")
        .filter_map(|block| block.strip_prefix(&format!("{language}\n")))
        .map(String::from)
        .collect()
}

#[test]
fn the_rust_scaffold_and_the_tutorials_code_build_and_run() {
    let sandbox = Sandbox::new();
    tools::succeed(&mut sandbox.command("new-plugin frame-check"));
    fs::copy(project().join("Cargo.lock"), sandbox.path("frame-check/Cargo.lock")).unwrap();
    let build = || {
        tools::succeed(&mut cargo_build(&sandbox.path("frame-check")));
        fs::create_dir_all(sandbox.path("frame-check/target/release")).unwrap();
        fs::copy(
            build_folder().join("libframe_check.so"),
            sandbox.path("frame-check/target/release/libframe_check.so"),
        )
        .unwrap();
    };
    build();
    assert_eq!(sandbox.said("--pipeline frame-check/pipeline.toml"), ["frame-check: 2 of 3 functions stay"]);

    sandbox.write("frame-check/src/lib.rs", &tutorial_blocks("rust")[0]);
    sandbox.write("frame-check/pipeline.toml", &tutorial_blocks("toml")[0]);
    build();
    sandbox.compile("big", "-arch=sm_90 -rdc=true -cubin", &tutorial_blocks("cuda")[0]);
    let run = sandbox.warpld("-arch sm_90 big.cubin -o big.out --pipeline frame-check/pipeline.toml");
    assert_eq!((run.status, &run.stderr), (Some(0), &tutorial_blocks("text")[0]));
    assert!(sandbox.read("big.out").windows(13).any(|bytes| bytes == b".frame-check\0"));
}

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

//! Keeps `tests/gpu` working on machines that have no GPU.

use warpld_tests::tools;

use crate::sandbox::{Sandbox, WARPLD};

#[test]
fn the_gpu_programs_build_and_link_with_both_linkers() {
    let sandbox = Sandbox::new();
    let mut command =
        tools::command(sandbox.folder(), tools::project().join("tests/gpu/run"), [WARPLD, "opt"]);
    let report = tools::succeed(command.env("CUDA_HOME", tools::toolkit()));
    assert!(report.contains(", 0 failed") && !report.contains("\n0 passed"), "{report}");
}

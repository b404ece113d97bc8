//! The programs of `tests/gpu`, in a few modes. Without a GPU they run on the CPU.

use warpld_tests::tools;

use crate::plugins::built;
use crate::sandbox::{Sandbox, WARPLD};

#[test]
fn the_gpu_programs_give_the_same_with_both_linkers() {
    let sandbox = Sandbox::new();
    let mut command = tools::command(sandbox.folder(), tools::project().join("tests/gpu/run"), [WARPLD]);
    command.args(["opt", "rescheduled", "small", "assembled", "counted"]);
    command.env("CUDA_HOME", tools::toolkit()).env("WARPLD_PLUGINS", built(""));
    let report = tools::succeed(&mut command);
    assert!(report.contains(", 0 failed") && !report.contains("\n0 passed"), "{report}");
}

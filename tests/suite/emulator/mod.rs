//! The emulator and `warpld run`. `tests/emulator/matrix` tries far more.

mod command;
mod faults;
mod wild_code;

use std::fs;
use std::sync::OnceLock;

use warpld_tests::generated::{Batch, Mode};
use warpld_tests::tools::{self, Run, project};

use crate::sandbox::{Sandbox, WARPLD};

impl Sandbox {
    /// A sandbox with the program `launch`, which runs one kernel of a cubin.
    pub fn with_launcher() -> Self {
        static PROGRAM: OnceLock<Vec<u8>> = OnceLock::new();
        let sandbox = Self::new();
        let program = PROGRAM.get_or_init(|| {
            sandbox.run(&format!(
                "nvcc -cudart=shared --no-device-link {}/tests/emulator/launch.cpp -o launch",
                project().display()
            ));
            sandbox.read("launch")
        });
        // Another test's child could inherit a file that this process has open for writing, and so keep it busy.
        fs::write(sandbox.path("launch.bytes"), program).unwrap();
        sandbox.run("install launch.bytes launch");
        sandbox
    }

    /// `line` is the cubin, the kernel, the threads and the arguments.
    fn launch(&self, arch: u32, line: &str) -> Run {
        self.warpld(&format!("run --arch sm_{arch} --instruction-limit 10000000 ./launch {line}"))
    }
}

fn check_programs(architectures: &str, modes: &str, programs: &[&str]) {
    let sandbox = Sandbox::new();
    let mut command = tools::command(
        sandbox.folder(),
        project().join("tests/emulator/run"),
        [WARPLD, architectures, modes],
    );
    let report = tools::succeed(command.args(programs).env("CUDA_HOME", tools::toolkit()));
    assert_eq!(report.lines().filter(|line| line.starts_with("ok")).count(), programs.len(), "{report}");
}

#[test]
fn each_ptx_operation_gives_what_the_manual_says() {
    check_programs("80 120", "whole", &["vector"]);
}

#[test]
fn warps_memory_and_matrices_work() {
    check_programs("80 100", "whole", &["warps", "memory", "matrices"]);
}

#[test]
fn the_runtime_works() {
    check_programs("120", "whole", &["runtime"]);
}

#[test]
fn thrust_sorts_scans_and_reduces() {
    check_programs("90", "whole", &["libraries"]);
}

#[test]
fn generated_programs_agree_with_the_host_under_each_pass() {
    use Mode::*;
    let sandbox = Sandbox::new();
    let batch = Batch {
        folder: sandbox.folder(),
        warpld: WARPLD.as_ref(),
        seeds: 0..8,
        architectures: &[80, 90, 120],
    };
    let modes =
        [Nvlink, Warpld, Nop, Reschedule, Conservative, SharedPack, Small, Converter, Shuffled, Completed];
    assert_eq!(batch.check(&modes), [""; 0]);
    assert!(batch.moves() >= 10_000, "only {} moves", batch.moves());
}

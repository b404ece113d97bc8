//! Plugins and pipelines.

mod abi;
mod decisions;
mod edits;
mod examples;
mod faults;
mod order;
mod pipelines;
mod released;
mod scaffold;
mod shared_pack;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Once;

use warpld_tests::tools::{self, project};

use crate::sandbox::{SAMPLE, Sandbox, WARPLD};

/// Where cargo puts the programs of the profile under test.
fn build_folder() -> &'static Path {
    Path::new(WARPLD).parent().unwrap()
}

/// `cargo build` in `folder`. It shares the tests' target folder, so that dependencies are built once.
fn cargo_build(folder: &Path) -> Command {
    let mut cargo = tools::command(folder, env!("CARGO"), ["build", "--quiet", "--target-dir"]);
    let profile = if build_folder().ends_with("release") { "release" } else { "test" };
    cargo.arg(build_folder().parent().unwrap()).args(["--profile", profile]);
    cargo
}

/// One of the workspace's plugin files.
pub fn built(name: &str) -> PathBuf {
    static BUILD: Once = Once::new();
    BUILD.call_once(|| {
        drop(tools::succeed(cargo_build(project()).args(["--workspace", "--lib", "--examples"])))
    });
    build_folder().join(name)
}

impl Sandbox {
    /// A sandbox that has the probe plugin as `probe.so`.
    pub fn with_probe() -> Self {
        let sandbox = Self::new();
        std::os::unix::fs::symlink(built("examples/libprobe.so"), sandbox.path("probe.so")).unwrap();
        sandbox
    }

    /// Builds `tests/plugins/plain.c` against the header in `include`.
    fn build_plain(&self, output: &str, include: &str, flags: &str) {
        let root = project().display();
        self.run(&format!("gcc -shared -fPIC -Wall -Werror -I{root}/{include} {root}/tests/plugins/plain.c -o {output} {flags}"));
    }

    /// Writes `p.toml`, in which the probe's pass `first` runs `script` after `phase`.
    pub fn script(&self, phase: &str, script: &str) {
        let after = if phase == "code" { "\"idle\"".into() } else { format!("\"{phase}\"") };
        let before = ["load", "resolve", "prune", "resources", "layout", "relocate", "write"]
            .into_iter()
            .skip_while(|name| *name != phase)
            .nth(1);
        let passes = format!(
            "passes = [{after}, \"first\"{}]",
            before.map(|phase| format!(", \"{phase}\"")).unwrap_or_default()
        );

        self.write(
            "p.toml",
            format!("{passes}\nplugins.probe = \"probe.so\"\noptions.first.script = \"{script}\""),
        );
    }

    /// What a link of the sample says, which has to work. The lines' headings are cut off.
    #[track_caller]
    fn said(&self, flags: &str) -> Vec<String> {
        let run = self.warpld(&format!("{SAMPLE} -o out.cubin {flags}"));
        assert_eq!(run.status, Some(0), "{run:?}");
        run.stderr.lines().map(|line| line["warpld info    : ".len()..].to_owned()).collect()
    }
}

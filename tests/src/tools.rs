//! Runs programs, NVIDIA's among them.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, OnceLock};

/// The top of the checkout.
pub fn project() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// A pinned toolkit, which is installed on first use.
pub fn toolkit_of(release: &str) -> PathBuf {
    static ROOTS: Mutex<BTreeMap<String, PathBuf>> = Mutex::new(BTreeMap::new());
    let install = || succeed(Command::new(project().join("scripts/get-cuda")).arg(release)).trim().into();
    ROOTS.lock().unwrap().entry(release.into()).or_insert_with(install).clone()
}

/// The newest release that warpld knows.
pub const NEWEST: &str = "13.5";

/// The release that tests use: 13.0, or the one that `WARPLD_TEST_TOOLKIT` names.
pub fn release() -> &'static str {
    static RELEASE: OnceLock<String> = OnceLock::new();
    RELEASE.get_or_init(|| std::env::var("WARPLD_TEST_TOOLKIT").unwrap_or("13.0".into()))
}

/// The toolkit of that release.
pub fn toolkit() -> &'static Path {
    static ROOT: OnceLock<PathBuf> = OnceLock::new();
    ROOT.get_or_init(|| toolkit_of(release()))
}

/// What makes the nvcc of a release instrument memory accesses.
pub fn sanitize_flag(release: &str) -> &'static str {
    if release < "13.4" { "--sanitize=memcheck" } else { "-fdevice-sanitize=memcheck" }
}

/// One of the toolkit's programs.
pub fn tool(name: &str) -> PathBuf {
    toolkit().join("bin").join(name)
}

/// A command that runs in `folder` and cannot see the user's own settings.
pub fn command<S: AsRef<OsStr>>(
    folder: &Path,
    program: impl AsRef<OsStr>,
    arguments: impl IntoIterator<Item = S>,
) -> Command {
    let mut command = Command::new(program);
    command.args(arguments).current_dir(folder);
    for variable in [
        "CUDA_HOME",
        "CUDA_PATH",
        "WARPLD_FLAGS",
        "WARPLD_PIPELINE",
        "WARPLD_LOG",
        "MAKEFLAGS",
        "CARGO_MAKEFLAGS",
    ] {
        command.env_remove(variable);
    }
    command
}

/// How a program ended.
#[derive(Debug)]
pub struct Run {
    /// `None` if a signal killed it.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub fn run(command: &mut Command) -> Run {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
    Run { status: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

/// Runs a command that has to work, and returns its standard output.
pub fn succeed(command: &mut Command) -> String {
    let run = run(command);
    assert_eq!(run.status, Some(0), "{command:?} failed:\n{}{}", run.stdout, run.stderr);
    run.stdout
}

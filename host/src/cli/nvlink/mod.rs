//! `--nvlink`: the only two ways in which warpld runs NVIDIA's linker.

pub mod compare;
pub mod fallback;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{Command, Output};
use std::sync::{Mutex, PoisonError};

use crate::base::child;
use crate::base::diagnostics::{Diagnostic, Diagnostics, Failure, Message, Outcome, catalogue, cause, text};
use crate::base::toolkit::Toolkit;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Mode {
    /// Run it too, write its output, and warn of each difference
    Compare,
    /// Hand it a link that warpld refuses as unsupported, unless a pass is at work
    Fallback,
}

/// The options of warpld that nvlink has too, by their long names.
pub const OPTIONS: [&str; 47] = [
    "Ofast-compile",
    "Xnvvm",
    "Xptxas",
    "arch",
    "cpu-arch",
    "cuda-api-version",
    "debug",
    "device-stack-protector",
    "device-stack-protector-frame-size-threshold",
    "disable-infos",
    "disable-warnings",
    "dlto",
    "dont-reserve-null-pointer",
    "dot-file",
    "dump-callgraph",
    "dump-callgraph-no-demangle",
    "emit-ptx",
    "enable-extended-smem",
    "extra-warnings",
    "force-partial-lto",
    "force-rela",
    "force-whole-lto",
    "host-ccbin",
    "host-linker-options",
    "ignore-host-info",
    "keep-system-libraries",
    "kernels-used",
    "library",
    "library-path",
    "machine",
    "maxrregcount",
    "nvvmpath",
    "output-file",
    "preserve-relocs",
    "register-link-binaries",
    "relocatable-link",
    "report-arch",
    "shared",
    "split-compile",
    "split-compile-extended",
    "suppress-arch-warning",
    "suppress-debug-info",
    "suppress-stack-size-warning",
    "use-host-info",
    "variables-used",
    "verbose",
    "warning-as-error",
];

/// Runs the real toolkit's nvlink.
fn run(toolkit: &Toolkit, arguments: &[OsString]) -> Result<Output, Diagnostic> {
    let program =
        toolkit.real_root().map_err(|problem| problem.note("--nvlink needs its nvlink"))?.join("bin/nvlink");
    let failed =
        |why: String| catalogue::NVLINK_FAILED.with(format!("Could not run '{}': {why}", program.display()));
    let is_self = |warpld: PathBuf| program.canonicalize().is_ok_and(|other| other == warpld);
    if std::env::current_exe().is_ok_and(is_self) {
        return Err(failed("it is warpld itself".into()));
    }
    let mut command = Command::new(&program);
    command.args(arguments).env_remove("WARPLD_FLAGS");
    child::end_with_us(&mut command).output().map_err(|error| failed(cause(&error)))
}

/// Passes on what nvlink has said, and ends as it has.
fn relay(run: &Output, diagnostics: &Diagnostics<'_>) -> Outcome {
    let said = text(&[&run.stdout[..], &run.stderr].concat()).into_owned();
    let lines = said.lines().map(String::from);
    match run.status.code() {
        Some(0) if said.is_empty() => Ok(()),
        Some(0) => {
            diagnostics.emit_all([catalogue::NVLINK_SAID.with("nvlink has linked, and said:").notes(lines)])
        }
        status => {
            diagnostics.emit(
                catalogue::NVLINK_REFUSED.with(format!("nvlink ended with {}", run.status)).notes(lines),
            );
            Err(if status == Some(255) { Failure::Errors } else { Failure::Fatal })
        }
    }
}

/// Runs `link` with diagnostics of its own. Their messages are returned, to be shown once it is clear
/// whose result counts.
fn holding_messages<T>(
    diagnostics: &Diagnostics<'_>,
    link: impl FnOnce(&Diagnostics<'_>) -> T,
) -> (T, Vec<Message>) {
    let messages = Mutex::new(Vec::new());
    let hold =
        |message: &Message| messages.lock().unwrap_or_else(PoisonError::into_inner).push(message.clone());
    let mut held = Diagnostics::new(diagnostics.renderer);
    held.policy = diagnostics.policy.clone();
    held.callback = Some(&hold);
    let result = link(&held);
    held.report_omissions();
    (result, messages.into_inner().unwrap_or_else(PoisonError::into_inner))
}

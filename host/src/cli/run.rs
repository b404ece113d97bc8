//! `warpld run`: a program, with its kernels on the CPU.

use std::ffi::{OsStr, OsString};
use std::num::{NonZeroU64, NonZeroUsize};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use emulator::{Chip, FaultKind, Settings};
use runtime::{Options, Report};

use crate::base::diagnostics::{Diagnostic, Diagnostics, Failure, Outcome, catalogue, cause};

/// A shell's status for a program that a signal has ended is this plus the signal's number.
const SIGNALLED: i32 = 128;

/// Run a program that was built with -cudart=shared, with its kernels on the CPU.
#[derive(clap::Parser)]
#[command(name = "warpld", bin_name = "warpld run")]
pub struct Arguments {
    /// The GPU to stand in for [default: the newest that the program has code for]
    #[arg(long, value_parser = parse_chip)]
    arch: Option<Chip>,
    /// Decides how warps interleave
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// How many threads to use; the results are the same [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// Stop a block that has executed more warp instructions than this
    #[arg(long, value_name = "N")]
    instruction_limit: Option<NonZeroU64>,
    /// At the end, print each kernel's executed instructions and modelled cycles to standard error
    #[arg(long)]
    stats: bool,
    /// At the end, print how many threads have run each source line to standard error
    #[arg(long)]
    line_counts: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

fn parse_chip(text: &str) -> Result<Chip, &'static str> {
    Chip::of(super::disasm::parse_arch(text)?).ok_or("the emulator starts at sm_75")
}

pub fn run(arguments: Arguments, diagnostics: &Diagnostics<'_>) -> Outcome {
    let name = arguments.command[0].to_string_lossy();
    let path = find(&arguments.command[0]);
    // If it cannot be read, starting it will say why.
    if let Some(image) = path.is_file().then(|| std::fs::read(&path).ok()).flatten() {
        runtime::check_program(&image).map_err(|failure| diagnostics.fatal(explain(failure, &name)))?;
    }
    let settings = Settings {
        seed: arguments.seed,
        threads: arguments.threads.or(std::thread::available_parallelism().ok()).unwrap_or(NonZeroUsize::MIN),
        instruction_limit: arguments.instruction_limit.map_or(u64::MAX, NonZeroU64::get),
        counts_lines: arguments.line_counts,
    };
    let mut command = Command::new(path);
    crate::base::child::end_with_us(command.args(&arguments.command[1..]));
    let (status, report) =
        runtime::run(&mut command, Options { chip: arguments.arch, settings }).map_err(|error| {
            diagnostics
                .fatal(catalogue::RUN_FAILED.with(format!("Could not start '{name}'")).note(cause(&error)))
        })?;

    if arguments.stats {
        eprint!("{}", statistics(&report));
    }
    for ((file, line), count) in &report.lines {
        eprintln!("{file}:{line} {count}");
    }
    if !report.was_used {
        diagnostics.emit(
            catalogue::RUNTIME_UNUSED
                .with(format!("'{name}' has never called the stand-in for the CUDA runtime")),
        );
    }
    if report.lacks_host_code {
        let text = format!("The kernels of '{name}' have tools whose host code is not in the program");
        let cure = "link it with the overlay's nvcc and the same pipeline, or preload what warpld host-library makes";
        diagnostics.emit(catalogue::HOST_CODE_LEFT_OUT.with(text).cure(cure));
    }
    let mut outcome = match status.code().or(status.signal().map(|signal| SIGNALLED + signal)) {
        Some(0) => Ok(()),
        code => Err(Failure::Status(code.unwrap_or(1) as u8)),
    };
    for failure in report.failures {
        outcome = Err(diagnostics.fatal(explain(failure, &name)));
    }
    outcome
}

/// As a shell does, but a bare name that is not on `PATH` may also be in the current folder.
fn find(name: &OsStr) -> PathBuf {
    if name.as_encoded_bytes().contains(&b'/') {
        return name.into();
    }
    let folders = std::env::var_os("PATH").unwrap_or_default();
    let mut candidates = std::env::split_paths(&folders).map(|folder| Path::new(".").join(folder).join(name));
    candidates.find(|path| path.is_file()).unwrap_or_else(|| Path::new(".").join(name))
}

fn explain(failure: runtime::Failure, name: &str) -> Diagnostic {
    match failure {
        runtime::Failure::Fault(fault) => {
            let descriptor = match fault.kind {
                FaultKind::Unsupported => &catalogue::NOT_EMULATED,
                _ => &catalogue::KERNEL_FAULT,
            };
            descriptor.with(fault.text).notes(fault.notes)
        }
        runtime::Failure::Missing(what) => catalogue::NOT_EMULATED
            .with(format!("'{name}' uses {what}, which the stand-in for the CUDA runtime lacks")),
        runtime::Failure::StaticRuntime => catalogue::RUN_FAILED
            .with(format!("'{name}' has the CUDA runtime linked into it, so it cannot be replaced"))
            .cure("link it with nvcc -cudart=shared, or with CMAKE_CUDA_RUNTIME_LIBRARY=Shared"),
        runtime::Failure::NoCode { wanted, present } => {
            let target = wanted.map_or("the emulator".into(), |chip| format!("sm_{}", chip.number));
            let present: Vec<_> = present.iter().map(ToString::to_string).collect();
            let note = match present.join(", ") {
                list if list.is_empty() => "it has only PTX, which a driver would compile".into(),
                list => format!("it has code for {list}"),
            };
            catalogue::RUN_FAILED.with(format!("'{name}' has no machine code for {target}")).note(note).cure(
                "build it for sm_75 or later with nvcc -arch=sm_NN, and give --arch only one that it has",
            )
        }
    }
}

fn statistics(report: &Report) -> String {
    let mut text = format!("{:>9} {:>15} {:>15}  kernel\n", "launches", "instructions", "cycles");
    for (kernel, totals) in &report.kernels {
        text += &format!(
            "{:>9} {:>15} {:>15}  {kernel}\n",
            totals.launches, totals.work.instructions, totals.work.cycles
        );
    }
    text
}

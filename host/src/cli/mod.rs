//! The command line: a link with nvlink's arguments, or a subcommand.

mod arguments;
mod normalise;
mod options_file;
mod overlay;

use std::ffi::OsString;
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use arguments::Arguments;
use clap::Parser;

use crate::diagnostics::{Diagnostics, Failure, Outcome, Policy, Printer};
use crate::input::Storage;
use crate::link::Link;
use crate::pipeline;

/// The whole of the `warpld` command. The process should end when it returns, since the link's memory
/// is left for the system to reclaim.
///
/// The status is nvlink's: 0 on success, 255 after errors, and 1 after a fatal error.
pub fn main() -> ExitCode {
    let mut arguments = std::env::args_os().peekable();
    let program = PathBuf::from(arguments.next().unwrap_or_default());
    let name = if program.file_stem() == Some("nvlink".as_ref()) { "nvlink" } else { "warpld" };
    let printer = Printer { program: name.into(), target: None };
    let outcome = if name == "warpld" && arguments.next_if_eq("overlay").is_some() {
        overlay::run(arguments, &Diagnostics::new(Policy::default(), printer))
    } else {
        link(&program, arguments, printer)
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(Failure::Errors) => ExitCode::from(255),
        Err(Failure::Fatal) => ExitCode::from(1),
    }
}

fn link(program: &Path, words: impl Iterator<Item = OsString>, printer: Printer) -> Outcome {
    let early = Diagnostics::new(Policy::default(), printer.clone());
    let line = normalise::normalise(words).map_err(|problem| early.fatal(problem))?;
    let Some(arguments) = parse::<Arguments>(line.options.into_iter(), &early)? else { return Ok(()) };

    let printer = Printer { target: arguments.reported_arch(), ..printer };
    let diagnostics = Diagnostics::new(arguments.policy(), printer);
    diagnostics.emit_all(line.warnings)?;
    let Some(options) =
        arguments.into_options(program, line.inputs).map_err(|problem| diagnostics.fatal(problem))?
    else {
        return diagnostics.stop_on_errors();
    };
    let storage = ManuallyDrop::new(Storage::default());
    pipeline::run(&mut ManuallyDrop::new(Link::new(&options, &diagnostics, &storage)))
}

/// `None` if the arguments asked for help or the version, which has then been printed.
fn parse<T: Parser>(words: impl Iterator<Item = OsString>, diagnostics: &Diagnostics) -> Outcome<Option<T>> {
    match T::try_parse_from([OsString::from("warpld")].into_iter().chain(words)) {
        Ok(arguments) => Ok(Some(arguments)),
        Err(error) if error.use_stderr() => Err(diagnostics.fatal(arguments::explain(&error))),
        Err(information) => {
            // A closed pipe, as in `--help | head`, is the reader's choice.
            let _ = information.print();
            Ok(None)
        }
    }
}

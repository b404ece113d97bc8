//! The command line: a link with nvlink's arguments, or a subcommand.

mod arguments;
mod compilers;
mod host_script;
mod new_plugin;
mod normalise;
mod options_file;
mod overlay;
mod passes;
mod time_table;

use std::ffi::OsString;
use std::mem::{ManuallyDrop, take};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use arguments::Arguments;
use clap::Parser;
use tracing::level_filters::LevelFilter;

use crate::diagnostics::{Diagnostics, Failure, Outcome, Policy, Printer, catalogue};
use crate::input::Storage;
use crate::link::Link;
use crate::pipeline::Pipeline;

/// The whole of the `warpld` command. The process should end when it returns, since the link's memory
/// is left for the system to reclaim.
///
/// The status is nvlink's: 0 on success, 255 after errors, and 1 after a fatal error.
pub fn main() -> ExitCode {
    let mut arguments = std::env::args_os().peekable();
    let program = PathBuf::from(arguments.next().unwrap_or_default());
    let printer = Printer::for_process();
    let early = Diagnostics::new(Policy::default(), printer.clone());
    let is_subcommand = |word: &OsString| {
        printer.program == "warpld" && ["overlay", "passes", "new-plugin"].iter().any(|name| word == name)
    };
    let outcome = start_log(&early).and_then(|()| {
        match arguments.next_if(is_subcommand).as_ref().and_then(|word| word.to_str()) {
            Some("overlay") => overlay::run(arguments, &early),
            Some("passes") => passes::run(arguments, &early),
            Some(_) => new_plugin::run(arguments, &early),
            None => link(&program, arguments, &early, printer.clone()),
        }
    });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(Failure::Errors) => ExitCode::from(255),
        Err(Failure::Fatal) => ExitCode::from(1),
    }
}

/// `WARPLD_LOG=LEVEL` prints the `tracing` events of the host and of all plugins.
fn start_log(diagnostics: &Diagnostics) -> Outcome {
    let Some(level) = std::env::var("WARPLD_LOG").ok().filter(|level| !level.is_empty()) else {
        return Ok(());
    };
    let problem = || {
        catalogue::BAD_OPTION
            .with(format!("WARPLD_LOG is '{level}', not one of off, error, warn, info, debug and trace"))
    };
    let level: LevelFilter = level.parse().map_err(|_| diagnostics.fatal(problem()))?;
    let log =
        tracing_subscriber::fmt().with_max_level(level).with_writer(std::io::stderr).without_time().finish();
    // A program that calls this function may have a subscriber of its own.
    let _ = tracing::subscriber::set_global_default(log);
    Ok(())
}

fn link(
    program: &Path,
    words: impl Iterator<Item = OsString>,
    early: &Diagnostics,
    printer: Printer,
) -> Outcome {
    let more = options_file::from_environment().map_err(|problem| early.fatal(problem))?;
    let line = normalise::normalise(words, more).map_err(|problem| early.fatal(problem))?;
    let Some(mut arguments) = parse::<Arguments>(line.options.into_iter(), early)? else { return Ok(()) };

    let printer = Printer { target: arguments.reported_arch(), ..printer };
    let diagnostics = Diagnostics::new(arguments.policy(), printer);
    diagnostics.emit_all(line.warnings.into_iter().chain(arguments.caveats()))?;
    if let Some(written) = arguments.write_host_script() {
        return written.map_err(|problem| diagnostics.fatal(problem));
    }
    arguments
        .time
        .as_deref()
        .map_or(Ok(()), time_table::start)
        .map_err(|problem| diagnostics.fatal(problem))?;
    let (request, inspection) = (take(&mut arguments.request), take(&mut arguments.inspection));
    let Some(options) =
        arguments.into_options(program, line.inputs).map_err(|problem| diagnostics.fatal(problem))?
    else {
        return diagnostics.stop_on_errors();
    };
    let pipeline = Pipeline::open(request).map_err(|problem| diagnostics.fatal(problem))?;
    let storage = ManuallyDrop::new(Storage::default());
    let mut link = ManuallyDrop::new(Link::new(&options, &diagnostics, &storage));
    let outcome = pipeline.run(&mut link, &inspection);
    // Unlike memory, a file that was not committed has to be removed.
    drop(take(&mut link.outputs));
    outcome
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

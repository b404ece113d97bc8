//! The command line: a link with nvlink's arguments, or a subcommand.

mod arguments;
mod compilers;
mod disasm;
mod explain;
mod host_script;
mod library;
mod messages;
mod new_plugin;
mod normalise;
mod options_file;
mod overlay;
mod passes;
mod repro;
mod rewrite;
mod session;
mod time_table;
mod verify;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use tracing::level_filters::LevelFilter;

pub use library::{Error, link};

use crate::diagnostics::{
    Diagnostics, Failure, Outcome, Renderer, catalogue, last_words, terminal_has_color,
};

/// The whole of the `warpld` command. The process should end when it returns, since the link's memory
/// is left for the system to reclaim.
///
/// The status is nvlink's: 0 on success, 255 after errors, and 1 after a fatal error.
pub fn main() -> ExitCode {
    let mut words = std::env::args_os().peekable();
    let program = PathBuf::from(words.next().unwrap_or_default());
    let is_nvlink = program.file_stem() == Some("nvlink".as_ref());
    let renderer = Renderer {
        has_color: terminal_has_color(),
        ..Renderer::plain(if is_nvlink { "nvlink" } else { "warpld" })
    };
    last_words::enable(renderer);
    session::silence_panics();
    let outcome = session::recover(&mut Diagnostics::new(renderer), |diagnostics| {
        start_log(diagnostics)?;
        match words.peek().filter(|_| !is_nvlink).and_then(|word| word.to_str()) {
            Some("disasm") => disasm::run(words.skip(1), diagnostics),
            Some("rewrite") => rewrite::run(words.skip(1), diagnostics),
            Some("verify") => verify::run(words.skip(1), diagnostics),
            Some("explain") => explain::run(words.skip(1), diagnostics),
            Some("new-plugin") => new_plugin::run(words.skip(1), diagnostics),
            Some("overlay") => overlay::run(words.skip(1), diagnostics),
            Some("passes") => passes::run(words.skip(1), diagnostics),
            _ => session::run(session::Caller::Command(&program), words.collect(), diagnostics),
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

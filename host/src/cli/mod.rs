//! The command line: a link with nvlink's arguments, or a subcommand.

mod arguments;
mod asm;
mod compilers;
mod diff;
mod disasm;
mod explain;
mod host_library;
mod host_object;
mod host_script;
mod identify;
mod job;
mod library;
mod manual;
mod messages;
mod new_plugin;
mod normalise;
mod nvlink;
mod options_file;
mod overlay;
mod passes;
mod ptxas;
mod report_paths;
mod repro;
mod rewrite;
mod run;
mod session;
mod size;
mod time_table;
mod trace;
pub mod tuning;
mod verify;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Command, CommandFactory, Parser};

pub use library::{Error, link, link_in_memory, run_subcommand};

use crate::base::diagnostics::{
    Diagnostic, Diagnostics, Failure, Outcome, Renderer, catalogue, cause, last_words, terminal_has_color,
};

/// What warpld does beside linking.
struct Subcommand {
    name: &'static str,
    syntax: fn() -> Command,
    run: fn(Vec<OsString>, &mut Diagnostics<'_>) -> Outcome,
}

macro_rules! subcommands {
    ($($name:literal => $module:ident,)*) => {
        &[$(Subcommand {
            name: $name,
            syntax: $module::Arguments::command,
            run: |words, diagnostics| match parse(words, diagnostics)? {
                Some(arguments) => $module::run(arguments, diagnostics),
                None => Ok(()),
            },
        }),*]
    };
}

const SUBCOMMANDS: &[Subcommand] = subcommands! {
    "overlay" => overlay,
    "identify" => identify,
    "diff" => diff,
    "size" => size,
    "explain" => explain,
    "passes" => passes,
    "new-plugin" => new_plugin,
    "disasm" => disasm,
    "asm" => asm,
    "verify" => verify,
    "rewrite" => rewrite,
    "host-library" => host_library,
    "run" => run,
    "generate" => manual,
};

/// The whole of the `warpld` command. The process should end when it returns, since the link's memory
/// is left for the system to reclaim.
///
/// The status is nvlink's: 0 on success, 255 after errors, and 1 after a fatal error.
pub fn main() -> ExitCode {
    crate::base::allocator::prepare();
    crate::base::workers::join_jobserver();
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
        trace::start_log().map_err(|problem| diagnostics.fatal(problem))?;
        if program.file_name() == Some("fatbinary".as_ref()) {
            return host_object::fatbinary::run(&program, words.collect(), diagnostics);
        }
        if program.file_stem() == Some("ptxas".as_ref()) {
            return ptxas::run(&program, words.collect(), diagnostics);
        }
        let first = words.peek().filter(|_| !is_nvlink);
        match SUBCOMMANDS.iter().find(|subcommand| first.is_some_and(|word| word == subcommand.name)) {
            Some(subcommand) => {
                // People type it as they do for a link. What follows `run` is not ours to change.
                let spell = |word: OsString| {
                    if word == "-Werror" && subcommand.name != "run" { "--Werror".into() } else { word }
                };
                (subcommand.run)(words.skip(1).map(spell).collect(), diagnostics)
            }
            None => session::run(session::Caller::Command(&program), words.collect(), diagnostics).map(drop),
        }
    });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(Failure::Errors) => ExitCode::from(255),
        Err(Failure::Fatal) => ExitCode::from(1),
        Err(Failure::Status(status)) => ExitCode::from(status),
    }
}

/// `None` if the arguments asked for help or the version, which has then been printed.
fn parse<T: Parser>(words: Vec<OsString>, diagnostics: &Diagnostics) -> Outcome<Option<T>> {
    parse_by(&mut T::command(), words, diagnostics)
}

/// The same with `T`'s syntax, which takes long to build.
fn parse_by<T: Parser>(
    syntax: &mut Command,
    words: Vec<OsString>,
    diagnostics: &Diagnostics,
) -> Outcome<Option<T>> {
    let matches = syntax.try_get_matches_from_mut([OsString::from("warpld")].into_iter().chain(words));
    match matches.and_then(|mut matches| T::from_arg_matches_mut(&mut matches)) {
        Ok(arguments) => Ok(Some(arguments)),
        Err(error) if error.use_stderr() => Err(diagnostics.fatal(arguments::explain(&error))),
        Err(information) => print(information.to_string().as_bytes(), diagnostics).map(|()| None),
    }
}

fn no_temporary_folder(error: &io::Error) -> Diagnostic {
    catalogue::UNWRITABLE_OUTPUT
        .with(format!("Could not make a temporary folder in '{}'", std::env::temp_dir().display()))
        .note(cause(error))
        .cure("set TMPDIR to a folder that exists and can be written")
}

/// Writes to standard output. A closed pipe is the reader's choice.
fn print(text: &[u8], diagnostics: &Diagnostics<'_>) -> Outcome {
    let mut out = io::stdout().lock();
    match out.write_all(text).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(diagnostics.fatal(
            catalogue::UNWRITABLE_OUTPUT.with("Could not write to standard output").note(cause(&error)),
        )),
        _ => Ok(()),
    }
}

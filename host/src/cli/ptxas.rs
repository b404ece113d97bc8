//! An overlay's `bin/ptxas`: runs the real one, and then the pipeline on what that has made of a whole program.
//!
//! The arguments are all ptxas's. The pipeline comes from `WARPLD_PIPELINE` and `WARPLD_FLAGS`, which also serve the
//! link, so options that only a link has are passed over here.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use clap::CommandFactory;
use cubin::elf::{self, FileType};
use cubin::stamp;

use super::arguments::Arguments;
use super::{normalise, options_file, parse, session};
use crate::base::child;
use crate::base::diagnostics::{Diagnostic, Diagnostics, Failure, Outcome, Severity, catalogue, cause};
use crate::base::options::BinaryKind;
use crate::base::toolkit::OVERLAY_MARKER;
use crate::base::workers::Workers;
use crate::driver::files::{Rewriter, stamped};
use crate::input::{unreadable, whole_programs};
use crate::output::StagedFile;

const DEFAULT_OUTPUT: &str = "elf.o";
const QUESTIONS: [&str; 4] = ["--version", "-V", "--help", "-h"];
/// nvcc sets it for the programs that it runs.
const SET_BY_NVCC: &str = "_HERE_";

/// The values of an option of ptxas's, which takes one dash or two before either name.
fn values<'w>(words: &'w [OsString], names: [&str; 2]) -> Vec<&'w OsStr> {
    let mut found = Vec::new();
    for (place, word) in words.iter().enumerate() {
        let Some(option) = word.as_bytes().strip_prefix(b"--").or(word.as_bytes().strip_prefix(b"-")) else {
            continue;
        };
        let mut parts = option.splitn(2, |&byte| byte == b'=');
        if parts.next().is_some_and(|name| names.iter().any(|known| known.as_bytes() == name)) {
            found.extend(
                parts.next().map(OsStr::from_bytes).or(words.get(place + 1).map(OsString::as_os_str)),
            );
        }
    }
    found
}

fn output_path(words: &[OsString]) -> Result<PathBuf, Diagnostic> {
    let mut all = Vec::new();
    for list in values(words, ["optf", "options-file"]) {
        for path in list.as_bytes().split(|&byte| byte == b',') {
            all.extend(options_file::read(OsStr::from_bytes(path).as_ref())?);
        }
    }
    all.extend_from_slice(words);
    Ok(values(&all, ["o", "output-file"]).pop().unwrap_or(DEFAULT_OUTPUT.as_ref()).into())
}

/// Tells whether ptxas has written the file. With some options it writes none, and an older one may be there.
fn version(path: &Path) -> Option<(u64, i64, i64)> {
    fs::metadata(path).ok().map(|file| (file.ino(), file.ctime(), file.ctime_nsec()))
}

fn run_real(ptxas: &Path, words: &[OsString], diagnostics: &Diagnostics<'_>) -> Outcome {
    let status = child::end_with_us(Command::new(ptxas).args(words)).status().map_err(|error| {
        let problem = catalogue::COMPILER_FAILED.with(format!("Could not run '{}'", ptxas.display()));
        diagnostics.fatal(problem.note(cause(&error)))
    })?;
    if !status.success() {
        return Err(Failure::Status(status.code().map_or(1, |code| code as u8)));
    }
    Ok(())
}

/// `program` lies in a folder of the overlay.
pub fn run(program: &Path, words: Vec<OsString>, diagnostics: &mut Diagnostics<'_>) -> Outcome {
    let toolkit = program.with_file_name("..").join(OVERLAY_MARKER);
    let ptxas = toolkit.join("bin/ptxas");
    // Triton asks for the version, and takes its own ptxas without a word if that fails for a bad pipeline.
    if matches!(&words[..], [word] if QUESTIONS.iter().any(|question| word == question)) {
        return run_real(&ptxas, &words, diagnostics);
    }
    let mut command = Arguments::command();
    command.build();
    let line = options_file::from_environment()
        .and_then(|flags| normalise::normalise(&command, std::iter::empty(), flags));
    let line = line.map_err(|problem| diagnostics.fatal(problem))?;
    let Some(mut arguments) = parse::<Arguments>(line.options, diagnostics)? else { return Ok(()) };
    let request = std::mem::take(&mut arguments.request);
    let pipeline = session::configure(&arguments.messages, request, diagnostics, true)
        .map_err(|problem| diagnostics.fatal(problem))?;
    let diagnostics = &*diagnostics;
    let fatal = |problem| diagnostics.fatal(problem);
    let has_work = pipeline.has_work(&pipeline.steps().map_err(fatal)?);

    let output = output_path(&words).map_err(fatal)?;
    let before = version(&output);
    run_real(&ptxas, &words, diagnostics)?;
    if !has_work || output == Path::new("/dev/null") {
        return Ok(());
    }
    if output.exists() && !output.is_file() {
        let text =
            format!("The passes have not reached the code that ptxas has written to '{}'", output.display());
        diagnostics.emit(catalogue::NOT_REACHED.with(text).cure("have it write to a plain file"));
        return diagnostics.stop_at(Severity::Error);
    }
    if version(&output) == before {
        return Ok(());
    }
    let binary_kind = arguments.binary_kind.filter(|&kind| kind == BinaryKind::Sass);
    let rewriter =
        Rewriter { toolkit: Some(toolkit), ..Rewriter::new(&pipeline, &arguments.inspection, binary_kind) };
    let outcome = rewrite(&output, &rewriter, &Workers::new(arguments.threads), diagnostics);
    if outcome.is_err() {
        // A build system would take it for the finished work.
        let _ = fs::remove_file(&output);
    }
    session::conclude(outcome, diagnostics, arguments.messages.trap_into_debugger)
}

fn rewrite(
    path: &Path,
    rewriter: &Rewriter<'_>,
    workers: &Workers,
    diagnostics: &Diagnostics<'_>,
) -> Outcome {
    let (name, fatal) = (path.display().to_string(), |problem| diagnostics.fatal(problem));
    let image = fs::read(path).map_err(|error| fatal(unreadable(&name, &error)))?;
    // Relocatable code is left for the link.
    let file = elf::File::parse(&image)
        .ok()
        .filter(|file| file.is_cuda() && file.file_type() == FileType::EXECUTABLE);
    let Some(count) = file.map(|file| whole_programs::functions_in(&file)) else { return Ok(()) };

    let (outcome, messages) = diagnostics.held_back(|diagnostics| {
        rewriter.check(diagnostics)?;
        rewriter.run(&image, &name, diagnostics, workers)
    });
    // One pipeline serves a whole build, and a pass may be meant for its link alone.
    let mut new = None;
    if let Some(refusal) = messages.iter().find(|message| message.code == catalogue::NEEDS_LINK.code) {
        let functions = if count == 1 { "function".into() } else { format!("{count} functions") };
        let text = format!("The passes have not reached the {functions} in '{name}'");
        let warning = catalogue::NOT_REACHED.with(text).note(&refusal.text).cure("compile it with -rdc=true");
        diagnostics.emit_all((count != 0).then_some(warning))?;
    } else {
        diagnostics.replay(&messages);
        let worked = outcome?;
        // nvcc's own link adds the host code.
        let left_out = worked.host.filter(|_| env::var_os(SET_BY_NVCC).is_none()).map(|host| host.left_out());
        diagnostics.emit_all(worked.misses.warning(&name).into_iter().chain(left_out))?;
        new = worked.image;
    }
    diagnostics.stop_at(Severity::DeferredError)?;
    let marked = match new {
        Some(new) => stamped(new, stamp::EDITED),
        None => stamped(image, stamp::READ),
    };
    let marked = marked
        .map_err(|why| fatal(catalogue::BAD_INPUT.with(format!("Could not rewrite '{name}': {why}"))))?;
    StagedFile::save(path, marked).map_err(fatal)
}

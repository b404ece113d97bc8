//! One link, from its arguments to the one point at which all failures arrive.

use std::any::Any;
use std::ffi::OsString;
use std::mem::take;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::sync::Mutex;

use clap::CommandFactory;

use super::arguments::Arguments;
use super::job::Job;
use super::report_paths::{self, Written};
use super::repro::Repro;
use super::{manual, messages, normalise, options_file, parse_by, print, time_table};
use crate::base::diagnostics::{Diagnostic, Diagnostics, Failure, Outcome, Severity, catalogue, last_words};
use crate::driver::pipeline::{Pipeline, Request};
use crate::driver::workbench::Script;
use crate::output::Outputs;

/// Where the last panic was, if the command's hook has seen it.
static PANIC_PLACE: Mutex<Option<String>> = Mutex::new(None);

/// Who has asked for the link.
#[derive(Clone, Copy)]
pub enum Caller<'p> {
    /// The process is warpld's own, started by this name. It follows the environment, and leaves the link's
    /// memory for the system to reclaim.
    Command(&'p Path),
    Library,
    /// A library's user who holds these inputs, each with its name, and wants the cubin back. The scripts are
    /// passes of its own.
    InMemory(&'p [(&'p str, &'p [u8])], &'p [Script]),
}

/// The cubin, if it was to stay in memory.
type Linked = Outcome<Option<Vec<u8>>>;

/// Leaves panics for [`recover`] to report.
pub fn silence_panics() {
    let print = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        if let Ok(mut place) = PANIC_PLACE.lock() {
            *place = panic.location().map(ToString::to_string);
        }
        if std::env::var_os("RUST_BACKTRACE").is_some_and(|wanted| wanted != "0") {
            print(panic);
        }
    }));
}

/// Runs `work`, and makes a fatal error of a panic.
pub fn recover<'s, T>(
    diagnostics: &mut Diagnostics<'s>,
    work: impl FnOnce(&mut Diagnostics<'s>) -> Outcome<T>,
) -> Outcome<T> {
    panic::catch_unwind(AssertUnwindSafe(|| work(diagnostics)))
        .unwrap_or_else(|panic| Err(diagnostics.fatal(internal_error(&*panic))))
}

/// The same for work that only emits messages.
pub fn recover_shared<T>(diagnostics: &Diagnostics<'_>, work: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
    panic::catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|panic| Err(diagnostics.fatal(internal_error(&*panic))))
}

fn internal_error(panic: &(dyn Any + Send)) -> Diagnostic {
    let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
    let place = PANIC_PLACE.lock().ok().and_then(|mut place| place.take());
    let place = place.map(|place| format!(" at {place}")).unwrap_or_default();
    let text = format!("Internal error{place}: {}", text.unwrap_or("no message"));
    catalogue::INTERNAL_ERROR.with(text)
}

pub fn run(caller: Caller<'_>, words: Vec<OsString>, diagnostics: &mut Diagnostics<'_>) -> Linked {
    let mut traps = false;
    let outcome = recover(diagnostics, |diagnostics| link(caller, words, diagnostics, &mut traps));
    conclude(outcome, diagnostics, traps)
}

/// What follows any run, once its partial outputs are gone.
pub fn conclude<T>(outcome: Outcome<T>, diagnostics: &Diagnostics<'_>, traps: bool) -> Outcome<T> {
    diagnostics.report_omissions();
    if traps && matches!(outcome, Err(Failure::Fatal)) {
        std::process::abort();
    }
    outcome
}

fn link(
    caller: Caller<'_>,
    words: Vec<OsString>,
    diagnostics: &mut Diagnostics<'_>,
    traps: &mut bool,
) -> Linked {
    let (program, is_command, in_memory) = match caller {
        Caller::Command(program) => (program, true, None),
        Caller::Library => (Path::new(""), false, None),
        Caller::InMemory(inputs, _) => (Path::new(""), false, Some(inputs)),
    };
    let more = if is_command { options_file::from_environment() } else { Ok(Vec::new()) };
    diagnostics.renderer.format =
        messages::foresee_format(&words).max(messages::foresee_format(more.as_deref().unwrap_or_default()));
    let mut command = Arguments::command();
    command.build();
    let line = more.and_then(|more| normalise::normalise(&command, words.into_iter(), more));
    let mut line = line.map_err(|problem| diagnostics.fatal(problem))?;
    if line.last_value("nvlink").is_none() {
        line.check_supported().map_err(|problem| diagnostics.fatal(problem))?;
    }
    report_paths::expand(&mut line).map_err(|problem| diagnostics.fatal(problem))?;
    if line.options.iter().any(|option| option == "--help") {
        return print(manual::everything().render_help().to_string().as_bytes(), diagnostics).map(|()| None);
    }
    let Some(mut arguments) = parse_by::<Arguments>(&mut command, line.options.clone(), diagnostics)? else {
        return Ok(None);
    };
    if is_command {
        std::mem::forget(command);
    }
    *traps = arguments.messages.trap_into_debugger;
    diagnostics.renderer.target = arguments.reported_arch();
    let written = Written::check(&line).map_err(|problem| diagnostics.fatal(problem))?;
    let mut request = take(&mut arguments.request);
    if let Caller::InMemory(_, scripts) = caller {
        request.scripts = scripts.to_vec();
    }
    let pipeline = configure(&arguments.messages, request, diagnostics, is_command)
        .map_err(|problem| diagnostics.fatal(problem))?;

    let diagnostics = &*diagnostics;
    let fatal = |problem| diagnostics.fatal(problem);
    written.check_pipeline(&pipeline).map_err(fatal)?;
    diagnostics.emit_all(take(&mut line.warnings).into_iter().chain(arguments.caveats()))?;
    if let Some(written) = arguments.write_host_script() {
        return line.check_supported().and(written).map(|()| None).map_err(fatal);
    }
    arguments.time.as_deref().map_or(Ok(()), time_table::start).map_err(fatal)?;
    let (inspection, repro, trace, mode) =
        (take(&mut arguments.inspection), arguments.repro.take(), arguments.trace.take(), arguments.nvlink);
    let held = in_memory.unwrap_or_default();
    let inputs = held.iter().map(|(name, _)| name.into()).chain(line.inputs.iter().cloned()).collect();
    let Some(options) = arguments.into_options(program, inputs, in_memory.is_some()).map_err(fatal)? else {
        return diagnostics.stop_at(Severity::DeferredError).map(|()| None);
    };
    for (option, is_given) in [("--repro", repro.is_some()), ("--nvlink", mode.is_some())] {
        if is_given && in_memory.is_some() {
            return Err(fatal(
                catalogue::BAD_OPTION.with(format!("{option} needs inputs and an output that are files")),
            ));
        }
    }
    // Before the link, which may be one that crashes.
    let repro = repro
        .map(|path| Repro::write(&path, &line.options, &options, &pipeline))
        .transpose()
        .map_err(fatal)?;
    let job = Job { line, options, pipeline, inspection, repro, trace, held, is_command };
    if in_memory.is_some() {
        return job.run(diagnostics, true, Outputs::commit_without_cubin).map(Some);
    }
    match mode {
        None => job.run(diagnostics, false, Outputs::commit),
        Some(mode) => job.run_with_nvlink(mode, diagnostics),
    }
    .map(|()| None)
}

/// Sets up the sinks, and then the policy, which can name the codes of plugins.
pub fn configure(
    messages: &messages::Messages,
    mut request: Request,
    diagnostics: &mut Diagnostics<'_>,
    is_command: bool,
) -> Result<Pipeline, Diagnostic> {
    messages.open_sinks(diagnostics)?;
    if is_command {
        last_words::enable(diagnostics.renderer);
        request = request.or_environment();
    }
    let pipeline = Pipeline::open(request)?;
    diagnostics.policy = messages.policy(&pipeline)?;
    Ok(pipeline)
}

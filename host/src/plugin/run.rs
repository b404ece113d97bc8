//! Runs one pass, and then acts on what it asked for.

use super::cache::Cache;
use super::call::{Batch, Call};
use super::excess::Excess;
use super::facts::FactStore;
use super::view::View;
use super::{Entry, Pass, Setting, Value, timed};
use crate::base::diagnostics::{Failure, Outcome, Severity, catalogue, last_words};
use crate::edit::{Applied, Edit, Editor};
use crate::input::Loaded;
use crate::link::explain::Locator;
use crate::link::{Phase, Stage};
use crate::model::FunctionId;
use crate::output::Outputs;

/// The most functions that a thread takes at a time, and the least number of such shares.
const SHARE: usize = 64;

/// A pass as the pipeline has placed and configured it.
pub struct Invocation<'p> {
    pub pass: &'p Pass,
    pub stage: Stage,
    /// In the order of the pass's declarations.
    pub options: Vec<Option<Value>>,
    pub knobs: Vec<Option<Value>>,
    /// Whether the host has added it to follow up on edits. It then runs on the changed functions only.
    pub follows_up: bool,
    /// The functions that it runs on, if not all.
    pub only: Option<&'p [FunctionId]>,
}

impl<'p> Invocation<'p> {
    /// The pass with its default settings.
    pub fn new(pass: &'p Pass, stage: Stage) -> Self {
        let defaults =
            |settings: &[Setting]| settings.iter().map(|setting| setting.default.clone()).collect();
        Self {
            pass,
            stage,
            options: defaults(&pass.options),
            knobs: defaults(&pass.knobs),
            follows_up: false,
            only: None,
        }
    }

    pub fn following_up(pass: &'p Pass) -> Self {
        Self { follows_up: true, ..Self::new(pass, Stage::Code) }
    }

    /// The phase whose decision it makes. Only such a pass may have the name of a phase.
    pub fn replaces(&self) -> Option<Phase> {
        Phase::named(&self.pass.name)
    }
}

/// What the host keeps for passes, from one to the next.
#[derive(Default)]
pub struct Memory {
    facts: FactStore,
    cache: Cache,
}

impl Memory {
    /// Why a pass was told that it cannot move this function's code, if one was.
    pub fn why_immovable(&self, function: FunctionId) -> Option<&str> {
        self.cache.functions.get(function)?.why_immovable.get().map(String::as_str)
    }

    /// Says whether the next pass is the last of the code stage.
    pub fn expect_last_pass(&mut self, is_last: bool) {
        self.cache.serves_last_pass = is_last;
    }

    /// What a pass at the code stage would see.
    pub fn view<'v, 'a>(&'v mut self, editor: &'v Editor<'_, 'a>) -> View<'v, 'a> {
        self.cache.refresh(editor.loaded.program.functions.len(), editor.ledger);
        View::with_cache(editor, None, &self.cache)
    }
}

/// `outputs` exist at the final stage.
pub fn run(
    invocation: &Invocation<'_>,
    editor: &mut Editor<'_, '_>,
    outputs: Option<&Outputs>,
    memory: &mut Memory,
) -> Outcome {
    let (pass, diagnostics) = (invocation.pass, editor.loaded.diagnostics);
    if let Entry::Script(script) = &pass.run {
        return script(editor, memory);
    }
    if invocation.stage >= Stage::Code {
        memory.cache.refresh(editor.loaded.program.functions.len(), editor.ledger);
    }
    let view = View::with_cache(editor, outputs, &memory.cache);
    let mut batches = call_all(invocation, &view, &memory.facts);
    drop(view);
    report(pass, editor.loaded, &mut batches)?;

    for fact in &pass.invalidated {
        memory.facts.remove(fact);
    }
    let mut edits = Vec::new();
    for batch in batches {
        edits.extend(batch.edits);
        for value in batch.facts {
            let is_assumed = pass.assumed.contains(&value.fact);
            memory.facts.set(value, is_assumed, editor.ledger);
        }
    }
    let mut edits: Applied<Vec<_>> = edits.into_iter().collect();
    if let Ok(edits) = &mut edits {
        if let Some(name) = editor.first_needing_link(edits) {
            let text =
                format!("The {} uses {name}, which needs a link, and this is a rewrite", pass.describe());
            return Err(diagnostics.fatal(catalogue::NEEDS_LINK.with(text)));
        }
        if let Some(selection) = &editor.ledger.selection {
            edits.retain(|edit| !matches!(edit, Edit::Code(id, _) if selection.leaves_out(*id)));
        }
    }
    edits.and_then(|edits| editor.apply(edits, invocation.replaces())).map_err(|refusal| {
        let text = format!("Refused an edit by the {}: {refusal}", pass.describe());
        diagnostics.fatal(catalogue::PASS_FAULT.with(text))
    })
}

/// The batches of the calls that asked for anything, in the order of the functions.
fn call_all(invocation: &Invocation<'_>, view: &View<'_, '_>, facts: &FactStore) -> Vec<Batch> {
    let (pass, excess) = (invocation.pass, Excess::default());
    let _blame = pass.file.is_some().then(|| {
        let culprit = pass.describe();
        last_words::blame(&format!("The {culprit} crashed"), &culprit)
    });
    let call = |function: Option<FunctionId>| Call::make(invocation, view, facts, &excess, function);
    let batches = if pass.runs_per_function {
        let mut functions = invocation.only.unwrap_or(view.live_functions()).to_vec();
        if invocation.follows_up {
            functions.retain(|&id| view.ledger.is_changed(id));
        } else if let Some(selection) = &view.ledger.selection {
            functions.retain(|&id| selection.names(id));
        }
        // Libraries have few and large functions, and linked programs many small ones.
        view.loaded.workers.map(&functions, (functions.len() / SHARE).clamp(1, SHARE), |&id| call(Some(id)))
    } else {
        vec![call(None)]
    };
    batches.into_iter().flatten().map(|batch| *batch).collect()
}

/// Emits the pass's messages, and fails if it has failed or has broken the ABI's rules.
fn report(pass: &Pass, loaded: &Loaded<'_>, batches: &mut [Batch]) -> Outcome {
    let (diagnostics, locator) = (loaded.diagnostics, Locator::new(&loaded.program));
    let messages = batches.iter().flat_map(|batch| &batch.messages);
    diagnostics.emit_all(timed::count_unchecked(messages.map(|(message, _)| message)))?;
    let mut failed = false;
    for batch in batches {
        for (message, place) in batch.messages.drain(..) {
            failed |= message.descriptor.severity == Severity::Error;
            diagnostics.emit_explained(message, |message| match place {
                Some(place) => locator.point_at(message, "this is", place),
                None => message,
            });
        }
        if let Some(panic) = batch.panic.take() {
            std::panic::resume_unwind(panic);
        }
        if batch.fault.is_none() {
            for &(kind, count) in &batch.hidden {
                for _ in 0..count {
                    diagnostics.emit(kind.with(""));
                }
            }
        }
        diagnostics.stop_at(Severity::Fatal)?;
        if let Some(fault) = &batch.fault {
            return Err(
                diagnostics.fatal(catalogue::PASS_FAULT.with(format!("The {} {fault}", pass.describe())))
            );
        }
        failed |= batch.failed;
    }
    if failed {
        diagnostics.emit(catalogue::PASS_ERROR.with(format!("The {} failed", pass.describe())));
        return Err(Failure::Errors);
    }
    Ok(())
}

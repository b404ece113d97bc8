//! Runs one pass, and then acts on what it asked for.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use warpld_plugin::abi;

use super::edits::{self, Edit};
use super::excess::Excess;
use super::view::View;
use super::{Fact, Pass, Value};
use crate::diagnostics::{Descriptor, Diagnostic, Failure, Outcome, Severity, catalogue, last_words};
use crate::explain::{Explainer, Place};
use crate::link::Link;
use crate::model::FunctionId;

/// Each fact's values, by function.
pub type FactStore = HashMap<Fact, HashMap<u32, Stored>>;

pub struct Stored {
    pub value: Vec<u8>,
    /// Of an assumed fact: it holds until the function has had more edits than these.
    pub edits: Option<u32>,
}

/// A pass as the pipeline has placed and configured it.
pub struct Invocation<'p> {
    pub pass: &'p Pass,
    pub stage: u32,
    /// In the order of the pass's declarations.
    pub options: Vec<Option<Value>>,
    pub knobs: Vec<Option<Value>>,
    /// Whether the host has added it to follow up on edits. It then runs on the changed functions only.
    pub follows_up: bool,
}

impl<'p> Invocation<'p> {
    pub fn new(pass: &'p Pass, stage: u32, follows_up: bool) -> Self {
        Self { pass, stage, options: Vec::new(), knobs: Vec::new(), follows_up }
    }
}

/// What one call of a pass asked for. Nothing is done with it until all calls have returned.
#[derive(Default)]
pub(super) struct Batch {
    pub edits: Vec<Edit>,
    pub facts: Vec<(Fact, u32, Vec<u8>)>,
    pub messages: Vec<(Diagnostic, Option<Place>)>,
    /// For each kind, how many further messages there were that will not be shown.
    pub hidden: Vec<(&'static Descriptor, usize)>,
    /// The first request that broke the ABI's rules.
    pub fault: Option<String>,
    pub failed: bool,
}

/// What stands behind the context pointer of one call.
#[repr(C)]
pub(super) struct Call<'c, 'v, 'a> {
    context: abi::Context,
    pub invocation: &'c Invocation<'c>,
    pub view: &'c View<'v, 'a>,
    pub facts: &'c FactStore,
    excess: &'c Excess,
    // A pass may call the services from threads of its own.
    batch: Mutex<Option<Box<Batch>>>,
    lent: Mutex<Vec<Box<dyn Lent + 'c>>>,
}

/// Plain data, which may hold pointers.
trait Lent {}
impl<T> Lent for T {}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<'c> Call<'c, '_, '_> {
    pub fn record(&self, change: impl FnOnce(&mut Batch)) {
        change(lock(&self.batch).get_or_insert_default());
    }

    /// Counts a message in place of keeping it, if it is past the limit.
    pub fn hide(&self, kind: &'static Descriptor) -> bool {
        let is_hidden = self.excess.hides(self.view.link.diagnostics, kind, self.context.function);
        if is_hidden {
            self.record(|batch| match batch.hidden.last_mut() {
                Some((last, count)) if last.code == kind.code => *count += 1,
                _ => batch.hidden.push((kind, 1)),
            });
        }
        is_hidden
    }

    /// Keeps `rows` until the call ends.
    pub fn lend<T: 'c>(&self, rows: Vec<T>) -> abi::Array {
        let array = abi::Array::new(&rows);
        self.keep(rows);
        array
    }

    pub fn lend_text(&self, text: impl Into<Vec<u8>>) -> abi::Bytes<'static> {
        let array = self.lend(text.into());
        // SAFETY: the bytes are kept until the call ends, which is as long as the ABI promises them.
        #[expect(unsafe_code)]
        abi::Bytes::new(unsafe { std::slice::from_raw_parts(array.data.cast(), array.count) })
    }

    /// Keeps the memory that lent rows point into.
    pub fn keep(&self, memory: impl Sized + 'c) {
        lock(&self.lent).push(Box::new(memory));
    }
}

pub fn run(link: &mut Link<'_>, invocation: &Invocation<'_>, facts: &mut FactStore) -> Outcome {
    let (pass, diagnostics) = (invocation.pass, link.diagnostics);
    let mut edits = Vec::new();
    if invocation.stage >= abi::STAGE_CODE {
        link.ledger.functions.resize_with(link.program.functions.len(), Default::default);
    }
    let batches = call_all(link, invocation, facts);
    pass.invalidated.iter().for_each(|fact| drop(facts.remove(fact)));
    let (mut failed, explainer) = (false, Explainer::new(link));
    let messages = batches.iter().flat_map(|batch| &batch.messages);
    diagnostics.emit_all(super::timed::count_unchecked(messages.map(|(message, _)| message)))?;
    for batch in batches {
        for (message, place) in batch.messages {
            failed |= message.descriptor.severity == Severity::Error;
            diagnostics.emit_explained(message, |message| match place {
                Some(place) => explainer.point_at(message, "this is", place),
                None => message,
            });
        }
        for (kind, count) in batch.hidden.into_iter().filter(|_| batch.fault.is_none()) {
            for _ in 0..count {
                diagnostics.emit(kind.with(""));
            }
        }
        diagnostics.stop_at(Severity::Fatal)?;
        if let Some(fault) = batch.fault {
            return Err(
                diagnostics.fatal(catalogue::PASS_FAULT.with(format!("The {} {fault}", pass.describe())))
            );
        }
        failed |= batch.failed;
        edits.extend(batch.edits);
        for (fact, function, value) in batch.facts {
            let edits = pass.assumed.contains(&fact).then(|| edits_of(link, function));
            facts.entry(fact).or_default().insert(function, Stored { value, edits });
        }
    }
    if failed {
        diagnostics.emit(catalogue::PASS_ERROR.with(format!("The {} failed", pass.describe())));
        return Err(Failure::Errors);
    }
    drop(explainer);
    edits::apply(link, invocation.stage, edits).map_err(|refusal| {
        diagnostics.fatal(
            catalogue::PASS_FAULT.with(format!("Refused an edit by the {}: {refusal}", pass.describe())),
        )
    })
}

pub(super) fn edits_of(link: &Link<'_>, function: u32) -> u32 {
    link.ledger.functions.raw.get(function as usize).map_or(0, |entry| entry.edits)
}

/// The batches of the calls that asked for anything, in the order of the functions.
fn call_all(link: &Link<'_>, invocation: &Invocation<'_>, facts: &FactStore) -> Vec<Batch> {
    let pass = invocation.pass;
    let (view, excess) = (View::new(link, invocation.stage), Excess::default());
    let _blame = pass.file.is_some().then(|| {
        let culprit = pass.describe();
        last_words::blame(&format!("The {culprit} crashed"), &culprit)
    });
    let call = |function: u32| {
        let context = abi::Context { stage: invocation.stage, function };
        let call = Call {
            context,
            invocation,
            view: &view,
            facts,
            excess: &excess,
            batch: Mutex::default(),
            lent: Mutex::default(),
        };
        // SAFETY: the pass follows the ABI, and a `Call` starts with its context.
        #[expect(unsafe_code)]
        if unsafe { (pass.run)(std::ptr::from_ref(&call).cast()) } != 0 {
            call.record(|batch| batch.failed = true);
        }
        lock(&call.batch).take()
    };
    let batches = if pass.runs_per_function {
        let is_due = |&&id: &&FunctionId| !invocation.follows_up || link.ledger.functions[id].is_changed;
        let functions: Vec<_> = link.live.functions.iter().filter(is_due).collect();
        // Libraries have few and large functions, and linked programs many small ones.
        link.workers.map(&functions, (functions.len() / 64).clamp(1, 64), |function| call(function.raw()))
    } else {
        vec![call(abi::NONE)]
    };
    batches.into_iter().flatten().map(|batch| *batch).collect()
}

//! One call of a pass: what it may see, and what it has asked for.

use std::any::Any;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use warpld_plugin::abi;

use super::excess::Excess;
use super::facts::{FactStore, NewValue};
use super::timed::Timed;
use super::view::{Answer, View};
use super::{Entry, Invocation};
use crate::base::diagnostics::{Descriptor, Diagnostic};
use crate::edit::{Applied, Edit};
use crate::link::explain::Place;
use crate::model::FunctionId;

/// What one call of a pass asked for. Nothing is done with it until all calls have returned.
#[derive(Default)]
pub struct Batch {
    pub edits: Vec<Applied<Edit>>,
    pub facts: Vec<NewValue>,
    pub messages: Vec<(Diagnostic, Option<Place>)>,
    /// For each kind, how many further messages there were that will not be shown.
    pub hidden: Vec<(&'static Descriptor, usize)>,
    /// The first request that broke the ABI's rules.
    pub fault: Option<String>,
    /// The first panic in one of the host's services. It goes on once the pass has returned.
    pub panic: Option<Box<dyn Any + Send>>,
    pub failed: bool,
}

impl Batch {
    pub fn queue(&mut self, edit: Applied<Edit>) {
        match (self.edits.last_mut(), edit) {
            (Some(Ok(Edit::Code(function, last))), Ok(Edit::Code(id, change))) if *function == id => {
                let rest = last.absorb(change);
                self.edits.extend(rest.map(|change| Ok(Edit::Code(id, change))));
            }
            (_, edit) => self.edits.push(edit),
        }
    }

    /// Whether every request has had a true answer.
    pub fn is_sound(&self) -> bool {
        self.fault.is_none() && self.panic.is_none()
    }
}

/// A pass may call the services from threads of its own. Most calls ask for nothing, and need no batch.
pub type SharedBatch = Mutex<Option<Box<Batch>>>;

pub fn record(batch: &SharedBatch, change: impl FnOnce(&mut Batch)) {
    change(lock(batch).get_or_insert_default());
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// What stands behind the context pointer of one call.
#[repr(C)]
pub struct Call<'c, 'v, 'a> {
    context: abi::Context,
    pub invocation: &'c Invocation<'c>,
    pub view: &'c View<'v, 'a>,
    pub facts: &'c FactStore,
    excess: &'c Excess,
    pub batch: SharedBatch,
    lent: Mutex<Vec<Box<dyn Lent + 'c>>>,
    /// The rows of its function, if no later pass could use them.
    timed: OnceLock<Timed>,
}

/// Plain data, which may hold pointers.
trait Lent {}
impl<T> Lent for T {}

impl<'c, 'v, 'a> Call<'c, 'v, 'a> {
    /// Calls the pass, for one function or for the whole link.
    pub fn make(
        invocation: &'c Invocation<'c>,
        view: &'c View<'v, 'a>,
        facts: &'c FactStore,
        excess: &'c Excess,
        function: Option<FunctionId>,
    ) -> Option<Box<Batch>> {
        let stage = super::codes::stage(invocation.stage);
        let context = abi::Context { stage, function: function.map_or(abi::NONE, FunctionId::raw) };
        let call = Self {
            context,
            invocation,
            view,
            facts,
            excess,
            batch: Mutex::default(),
            lent: Mutex::default(),
            timed: OnceLock::new(),
        };
        let Entry::Abi(run) = invocation.pass.run else {
            unreachable!("a script is not called through the ABI")
        };
        // SAFETY: the pass follows the ABI, and a `Call` starts with its context.
        #[expect(unsafe_code)]
        if unsafe { run(std::ptr::from_ref(&call).cast()) } != 0 {
            call.record(|batch| batch.failed = true);
        }
        lock(&call.batch).take()
    }

    pub fn record(&self, change: impl FnOnce(&mut Batch)) {
        record(&self.batch, change);
    }

    pub fn timed(&self, function: u32) -> Answer<&Timed> {
        if function != self.context.function {
            return self.view.timed(function);
        }
        self.view.timed_or_lent(function, &self.timed)
    }

    /// Counts a message in place of keeping it, if it is past the limit.
    pub fn hide(&self, kind: &'static Descriptor) -> bool {
        let is_hidden = self.excess.hides(self.view.loaded.diagnostics, kind, self.context.function);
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

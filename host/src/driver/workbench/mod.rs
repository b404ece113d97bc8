//! Code that is edited one step at a time, from a listing or from Python.
//!
//! A pass's edits wait until it returns, and a refusal ends the link. Here each edit takes the same path at once, and a
//! refusal changes nothing. Scheduling is put off until its result is asked for, so a run of edits pays for it once.

mod assemble;
mod cubin;
mod edits;
mod reading;
mod script;

use std::collections::BTreeMap;

pub use cubin::OpenCubin;
pub use edits::{Argument, Code, Insertion};
pub use reading::{Access, Block, Dependence, Function, Instruction};
pub use script::Script;

use super::pipeline::Menders;
use crate::base::diagnostics::{Diagnostic, Diagnostics, Failure, Message, Severity, catalogue};
use crate::edit::code::{Change, Plan};
use crate::edit::listing::Mending;
use crate::edit::{self, Edit, Editor};
use crate::model::{self, FunctionId};
use crate::plugin::{self, Invocation, Memory, Pass};

/// Why something was not done. It is empty if passes have reported that themselves.
#[derive(Default)]
pub struct Refusal(Vec<Diagnostic>);

impl Refusal {
    fn because(text: impl Into<String>) -> Self {
        Self(vec![catalogue::REFUSED_EDIT.with(text)])
    }

    /// For a caller who does not go on.
    pub(crate) fn report(self, diagnostics: &Diagnostics<'_>) -> Failure {
        for problem in self.0 {
            diagnostics.emit(problem);
        }
        diagnostics.stop_at(Severity::DeferredError).err().unwrap_or(Failure::Errors)
    }

    /// The errors that have not been reported.
    pub fn into_messages(self) -> Vec<Message> {
        self.0.into_iter().map(Diagnostic::into_message).collect()
    }
}

impl From<Failure> for Refusal {
    fn from(_: Failure) -> Self {
        Self::default()
    }
}

type Done<T = ()> = Result<T, Refusal>;

/// What an edited function still needs. It always needs to be checked.
#[derive(Clone, Copy)]
struct Due {
    /// Whether it may lack padding, or have pseudo-instructions.
    has_new_instructions: bool,
    mending: Mending,
}

/// What is remembered from one step to the next.
#[derive(Default)]
struct Backlog {
    due: BTreeMap<FunctionId, Due>,
    /// Set once an edit has failed halfway, which only damaged debug information brings about.
    is_spoilt: bool,
}

/// The code of a link at the code stage, or of an open cubin. A function goes by its id.
pub struct Workbench<'w, 'a> {
    editor: Editor<'w, 'a>,
    memory: &'w mut Memory,
    backlog: &'w mut Backlog,
}

impl Workbench<'_, '_> {
    fn isa(&self) -> Done<&'static sass::Isa> {
        model::isa(self.editor.loaded.options.arch.number).map_err(Refusal::because)
    }

    fn id(&self, function: u32) -> Done<FunctionId> {
        if self.backlog.is_spoilt {
            return Err(Refusal::because("An earlier edit has failed halfway, so this code cannot be used"));
        }
        let id = FunctionId::from_raw(function);
        let is_known = id.index() < self.editor.loaded.program.functions.len();
        is_known.then_some(id).ok_or_else(|| Refusal::because(format!("There is no function {function}")))
    }

    fn apply(&mut self, id: FunctionId, plan: Plan, mending: Mending) -> Done {
        self.apply_all(vec![(id, plan, mending)])
    }

    fn apply_all(&mut self, plans: Vec<(FunctionId, Plan, Mending)>) -> Done {
        let (mut edits, mut dues) = (Vec::new(), Vec::new());
        for (id, plan, mending) in plans {
            let has_new_instructions =
                plan.moves_code() || mending != Mending::Nothing && plan.order.is_none();
            dues.push((id, Due { has_new_instructions, mending }, self.editor.ledger.edits(id)));
            edits.push(Edit::Code(id, Change::Whole(Box::new(plan))));
        }
        if let Err(why) = self.editor.apply(edits, None) {
            self.backlog.is_spoilt |=
                dues.iter().any(|&(id, _, edits)| self.editor.ledger.edits(id) != edits);
            return Err(Refusal::because(format!("Refused an edit: {why}")));
        }
        for (id, new, _) in dues {
            let due = self.backlog.due.entry(id).or_insert(new);
            due.has_new_instructions |= new.has_new_instructions;
            due.mending = due.mending.max(new.mending);
        }
        Ok(())
    }

    fn run(&mut self, passes: &[&Pass], functions: &[FunctionId]) -> Done {
        if functions.is_empty() {
            return Ok(());
        }
        for pass in passes {
            let invocation = Invocation { only: Some(functions), ..Invocation::new(pass, self.editor.stage) };
            plugin::run(&invocation, &mut self.editor, None, self.memory)?;
        }
        Ok(())
    }

    /// Gives these functions the control fields that their edits call for.
    fn mend(&mut self, functions: &[FunctionId]) -> Done {
        let (menders, due) = (Menders::get(), &self.backlog.due);
        let those = |wanted: fn(&Due) -> bool| -> Vec<_> {
            functions.iter().copied().filter(|id| due.get(id).is_some_and(wanted)).collect()
        };
        let steps = [
            (&menders.preparing, those(|due| due.has_new_instructions)),
            (&menders.completing, those(|due| due.mending == Mending::Complete)),
            (&menders.rescheduling, those(|due| due.mending == Mending::Reschedule)),
        ];
        for (passes, functions) in steps {
            self.run(passes, &functions)?;
        }
        for id in functions {
            if let Some(due) = self.backlog.due.get_mut(id) {
                *due = Due { has_new_instructions: false, mending: Mending::Nothing };
            }
        }
        Ok(())
    }

    fn mend_all(&mut self) -> Done<Vec<FunctionId>> {
        let edited: Vec<_> = self.backlog.due.keys().copied().collect();
        self.mend(&edited)?;
        Ok(edited)
    }

    /// Makes all edited functions ready to run.
    fn finish(&mut self, checks_hazards: bool) -> Done {
        if self.backlog.is_spoilt {
            return self.id(0).map(drop);
        }
        let edited = self.mend_all()?;
        if checks_hazards {
            self.run(&Menders::get().checking, &edited)?;
        }
        self.editor.loaded.diagnostics.stop_at(Severity::DeferredError)?;
        if let Some(link) = self.editor.results.pruned(self.editor.loaded) {
            edit::code::check_final(&link, self.editor.ledger).map_err(|problem| Refusal(vec![problem]))?;
        }
        self.backlog.due.clear();
        Ok(())
    }

    /// Works out all of a function's control fields anew.
    pub fn reschedule(&mut self, function: u32) -> Done {
        let id = self.id(function)?;
        let due = Due { has_new_instructions: false, mending: Mending::Reschedule };
        self.backlog.due.entry(id).or_insert(due).mending = Mending::Reschedule;
        self.mend(&[id])
    }

    /// The modelled time of one warp that runs each instruction once.
    pub fn cycles(&mut self, function: u32) -> Done<u64> {
        self.mend(&[self.id(function)?])?;
        self.memory.view(&self.editor).modelled_cycles(function).map_err(Refusal::because)
    }
}

//! A pass that is a function of the program which has called warpld, such as a Python function.

use std::sync::Arc;

use cubin::elf::Space;

use super::{Backlog, Workbench};
use crate::base::diagnostics::{Outcome, catalogue};
use crate::edit::{Applied, Edit, Editor, NewVariable};
use crate::link::Stage;
use crate::model::SymbolKind;
use crate::plugin::{Memory, Pass};

/// Enough for any access.
const VARIABLE_ALIGN: u64 = 16;

/// What a script does at the code stage. An error is shown after its name.
pub type Run = dyn Fn(&mut Workbench<'_, '_>) -> Result<(), String> + Send + Sync;

/// A pass that `--pass` and pipeline files can name.
#[derive(Clone)]
#[allow(missing_docs)]
pub struct Script {
    pub name: String,
    pub run: Arc<Run>,
    /// Global variables of zeros that it adds, each with its size.
    pub variables: Vec<(String, u64)>,
    /// Files that it adds, each with its name.
    pub inputs: Vec<(String, Vec<u8>)>,
    /// The functions that it calls, which nothing else may keep alive.
    pub hooks: Vec<String>,
}

impl Script {
    /// The pass that adds what it needs, if it needs anything.
    pub(crate) fn preparation(&self) -> Option<Pass> {
        if self.variables.is_empty() && self.inputs.is_empty() && self.hooks.is_empty() {
            return None;
        }
        let script = self.clone();
        let run = move |editor: &mut Editor<'_, '_>, _: &mut Memory| {
            script.prepare(editor).map_err(|why| {
                let text = format!("Refused an addition by the pass '{}': {why}", script.name);
                editor.loaded.diagnostics.fatal(catalogue::PASS_FAULT.with(text))
            })
        };
        Some(Pass::scripted(format!("{}-additions", self.name), Stage::Loaded, Box::new(run)))
    }

    fn prepare(&self, editor: &mut Editor<'_, '_>) -> Applied {
        let mut edits = Vec::new();
        for (name, size) in &self.variables {
            let (name, space, contents) = (name.clone().into(), Space::GLOBAL, Vec::new());
            edits.push(Edit::AddData(NewVariable {
                name,
                space,
                size: *size,
                align: VARIABLE_ALIGN,
                contents,
            }));
        }
        for (name, contents) in self.inputs.iter().cloned() {
            edits.push(Edit::AddInputBytes { name, contents, registers: None });
        }
        editor.apply(edits, None)?;
        let mut roots = Vec::new();
        for hook in &self.hooks {
            let mut symbols = editor.loaded.program.symbols.iter_enumerated();
            let found = symbols.find(|(_, symbol)| {
                symbol.kind == SymbolKind::Function && symbol.is_defined() && symbol.name == hook.as_bytes()
            });
            roots.push(Edit::AddRoot(found.ok_or_else(|| format!("no input defines its hook '{hook}'"))?.0));
        }
        editor.apply(roots, None)
    }

    pub(crate) fn pass(&self) -> Pass {
        let script = self.clone();
        let run = move |editor: &mut Editor<'_, '_>, memory: &mut Memory| script.run_on(editor, memory);
        Pass::scripted(self.name.clone(), Stage::Code, Box::new(run))
    }

    /// It leaves the code scheduled, so that its own control fields count as they do in a listing.
    fn run_on(&self, editor: &mut Editor<'_, '_>, memory: &mut Memory) -> Outcome {
        let diagnostics = editor.loaded.diagnostics;
        let Editor { stage, loaded, results, decisions, ledger } = editor;
        let editor = Editor { stage: *stage, loaded, results: *results, decisions, ledger };
        let mut workbench = Workbench { editor, memory, backlog: &mut Backlog::default() };
        if let Err(why) = (self.run)(&mut workbench) {
            diagnostics.emit(catalogue::PASS_ERROR.with(format!("The pass '{}' failed: {why}", self.name)));
        }
        diagnostics.stop_at(crate::Severity::Error)?;
        // The pipeline has the checks.
        workbench.finish(false).map_err(|refusal| refusal.report(diagnostics))
    }
}

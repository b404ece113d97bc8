//! Makes code for an earlier GPU of the target's family right for the target, before any pass sees it.

use super::pipeline::Pipeline;
use crate::base::diagnostics::{Outcome, catalogue};
use crate::edit::{Editor, Ledger, family};
use crate::input::Loaded;
use crate::link::prune::Live;
use crate::link::resolve::Resolution;
use crate::link::{Decisions, Pruned, Results, Stage};
use crate::plugin;

pub fn run(loaded: &mut Loaded<'_>, resolution: &Resolution, live: &Live, pipeline: &Pipeline) -> Outcome {
    let diagnostics = loaded.diagnostics;
    let functions = family::foreign_functions(&Pruned::new(loaded, resolution, live));
    if functions.is_empty() || diagnostics.has_errors() {
        return Ok(());
    }
    // Passes get this code as if it had been compiled for the target, so nothing is remembered of these edits.
    let (mut decisions, mut ledger, mut memory) =
        (Decisions::default(), Ledger::default(), plugin::Memory::default());
    let results = Results { resolution: Some(resolution), live: Some(live), ..Results::default() };
    let mut editor =
        Editor { stage: Stage::Code, loaded, results, decisions: &mut decisions, ledger: &mut ledger };

    family::translate(&mut editor, &functions).map_err(|problem| diagnostics.fatal(problem))?;
    for &id in &functions {
        editor.ledger.mark_changed(id);
    }
    editor.ledger.is_porting = true;
    for invocation in pipeline.rescheduling() {
        plugin::run(&invocation, &mut editor, None, &mut memory)?;
    }

    let text =
        format!("Scheduled {} functions of an earlier GPU anew for {}", functions.len(), loaded.options.arch);
    diagnostics.emit(catalogue::CODE_PORTED.with(text));
    Ok(())
}

//! Runs the Mercury stages on code for an earlier GPU of the target's family, before any pass sees it.

use warpld_plugin::abi;

use super::schedule::{SCHEDULERS, VERIFY};
use super::settings;
use crate::code::family;
use crate::diagnostics::{Outcome, catalogue};
use crate::link::Link;
use crate::plugin::{self, FactStore, Invocation, Ledger, Registry};

pub fn run(link: &mut Link<'_>, registry: &Registry) -> Outcome {
    let (functions, diagnostics) = (family::foreign_functions(link), link.diagnostics);
    if functions.is_empty() || diagnostics.has_errors() {
        return Ok(());
    }
    family::translate(link, &functions).map_err(|problem| diagnostics.fatal(problem))?;

    link.ledger.functions.resize_with(link.program.functions.len(), Default::default);
    for &id in &functions {
        link.ledger.functions[id].is_changed = true;
    }
    link.is_porting = true;
    let mut facts = FactStore::new();
    for pass in SCHEDULERS.into_iter().chain([VERIFY]).filter_map(|name| registry.find(name)) {
        let mut invocation = Invocation::new(pass, abi::STAGE_CODE, true);
        settings::assign_defaults(&mut invocation);
        plugin::run(link, &invocation, &mut facts)?;
    }
    link.is_porting = false;
    // Passes get this code as if it had been compiled for the target.
    link.ledger = Ledger::default();

    let text =
        format!("Scheduled {} functions of an earlier GPU anew for {}", functions.len(), link.options.arch);
    diagnostics.emit(catalogue::CODE_PORTED.with(text));
    Ok(())
}

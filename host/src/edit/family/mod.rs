//! Makes code that was compiled for an earlier GPU of the target's family right for the target.
//!
//! The GPUs of a family differ in latencies, and some in a few instructions. nvlink regenerates such code
//! from its capsule. warpld replaces the instructions that the target lacks, and the pipeline then gives
//! the functions a schedule for the target.

mod lower;

use std::collections::BTreeMap;

use cubin::{Arch, compat, portable};
use sass::{Control, Isa};

use super::Editor;
use super::code::{Inserted, Insertion, InsertionPoint, Plan, Replacement};
use crate::base::diagnostics::{Diagnostic, catalogue};
use crate::input::Loaded;
use crate::link::Pruned;
use crate::model::{FunctionId, index_at, isa, offset_of};

/// The live functions that cannot run on the target as they are.
pub fn foreign_functions(link: &Pruned<'_, '_>) -> Vec<FunctionId> {
    let (program, target) = (&link.program, link.options.arch);
    let mut foreign = Vec::new();
    if !program.modules.iter().any(|module| Arch::plain(module.arch_number).needs_finalizer(target)) {
        return foreign;
    }
    for &id in &link.live.functions {
        let code = &program.sections[program.functions[id].code];
        let module = &program.modules[code.module];
        let arch = Arch::plain(module.arch_number);
        if !arch.needs_finalizer(target) || portable::allows(compat::fast_path(module.compat), target) {
            continue;
        }
        if !portable::allows(portable::family_mask(arch, [code.contents].into_iter()), target) {
            foreign.push(id);
        }
    }
    foreign
}

/// Replaces the instructions that the target lacks or encodes in another way.
pub fn translate(editor: &mut Editor<'_, '_>, functions: &[FunctionId]) -> Result<(), Diagnostic> {
    let loaded = &*editor.loaded;
    let translations = loaded.workers.map(functions, 16, |&id| translation(loaded, id));
    let mut plans = BTreeMap::new();
    for (&id, plan) in functions.iter().zip(translations) {
        let plan = plan.map_err(|why| refusal(editor.loaded, id, why))?;
        if plan.replacements.is_empty() {
            continue;
        }
        let module = &editor.loaded.program.modules[editor.loaded.program.code_of(id).module];
        editor
            .loaded
            .drop_capsule(&format!("the translation of sm_{} code in {}", module.arch_number, module.name));
        plans.insert(id, plan);
    }
    editor.change_code(plans).map_err(|why| {
        let text = format!("Cannot translate code for {}: {why}", editor.loaded.options.arch);
        catalogue::NEEDS_FINALIZER.with(text).unsupported()
    })
}

fn refusal(link: &Loaded<'_>, id: FunctionId, why: String) -> Diagnostic {
    let symbol = link.program.function_symbol(id);
    let module = &link.program.modules[symbol.module];
    let text = format!(
        "Function '{}' in '{}' was compiled for sm_{}, and cannot be made to run on {}",
        symbol.text(),
        module.name,
        module.arch_number,
        link.options.arch
    );
    catalogue::NEEDS_FINALIZER.with(text).note(why).unsupported()
}

fn translation(link: &Loaded<'_>, id: FunctionId) -> Result<Plan, String> {
    let section = &link.program.sections[link.program.functions[id].code];
    let source = isa(link.program.modules[section.module].arch_number)?;
    let target = isa(link.options.arch.number)?;
    let mut plan = Plan { is_translation: true, ..Plan::default() };
    for (index, word) in sass::words(section.contents).enumerate() {
        let offset = offset_of(index);
        let (old, new) = (source.decode(word), target.decode(word));
        if old.form.is_none() {
            return Err(format!("warpld does not know the instruction at offset {offset:#x}"));
        }
        if new.form.is_some_and(|form| old.form == Some(form) || old.text(offset) == new.text(offset)) {
            continue;
        }
        let text = source.decode(word & !Control::REUSE).text(offset);
        let cannot = || format!("the target has no instruction for '{text}' at offset {offset:#x}");
        let mut words = assemble_all(target, &lower::lower(&text).ok_or_else(cannot)?).ok_or_else(cannot)?;
        let is_relocated = || section.relocations.iter().any(|entry| index_at(entry.offset) == index);
        if words.len() > 1 && is_relocated() {
            return Err(cannot());
        }
        let last = words.pop().ok_or_else(cannot)?;
        plan.replacements.push(Replacement { index, word: Control::of(word).apply(last) });
        if !words.is_empty() {
            let instructions = words.into_iter().map(Inserted::plain).collect();
            plan.insertions.push(Insertion {
                index,
                point: InsertionPoint::Before,
                instructions,
                call: None,
            });
        }
    }
    Ok(plan)
}

fn assemble_all(isa: &Isa, lines: &[String]) -> Option<Vec<u128>> {
    lines.iter().map(|line| isa.assemble(line, 0).ok()).collect()
}

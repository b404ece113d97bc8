//! Makes code that was compiled for an earlier GPU of the target's family right for the target.
//!
//! The GPUs of a family differ in latencies, and some in a few instructions. nvlink regenerates such code
//! from its capsule. warpld replaces the instructions that the target lacks, and the pipeline then gives
//! the functions a schedule for the target.

mod lower;

use cubin::{Arch, compat, portable};
use sass::{Control, Isa, SIZE};

use super::edit::{self, Inserted, Insertion, Place, Plan};
use super::{isa, offset_of};
use crate::diagnostics::{Diagnostic, catalogue};
use crate::link::Link;
use crate::model::FunctionId;

/// The live functions that cannot run on the target as they are.
pub fn foreign_functions(link: &Link<'_>) -> Vec<FunctionId> {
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

/// A function with only the target's instructions.
struct Translation {
    code: Vec<u8>,
    /// What has to go before the replaced instructions.
    plan: Plan,
}

/// Replaces the instructions that the target lacks or encodes in another way.
pub fn translate(link: &mut Link<'_>, functions: &[FunctionId]) -> Result<(), Diagnostic> {
    let translations = link.workers.map(functions, 16, |&id| translation(link, id));
    let mut plans = Vec::new();
    for (&id, translation) in functions.iter().zip(translations) {
        let Translation { code, plan } = translation.map_err(|why| refusal(link, id, why))?;
        let section = link.program.functions[id].code;
        if code == link.program.sections[section].contents {
            continue;
        }
        link.program.sections[section].contents = link.storage.keep(code).data;
        let module = &link.program.modules[link.program.sections[section].module];
        link.drop_capsule(&format!("the translation of sm_{} code in {}", module.arch_number, module.name));
        if !plan.insertions.is_empty() {
            plans.push((id, plan));
        }
    }
    edit::apply(link, plans).map_err(|why| {
        let text = format!("Cannot translate code for {}: {why}", link.options.arch);
        catalogue::NEEDS_FINALIZER.with(text).unsupported()
    })
}

pub fn refusal(link: &Link<'_>, id: FunctionId, why: String) -> Diagnostic {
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

fn translation(link: &Link<'_>, id: FunctionId) -> Result<Translation, String> {
    let section = &link.program.sections[link.program.functions[id].code];
    let source = isa(link.program.modules[section.module].arch_number)?;
    let target = isa(link.options.arch.number)?;
    let mut result = Translation { code: Vec::with_capacity(section.contents.len()), plan: Plan::default() };
    for (index, word) in sass::words(section.contents).enumerate() {
        let offset = offset_of(index);
        let (old, new) = (source.decode(word), target.decode(word));
        if old.form.is_none() {
            return Err(format!("warpld does not know the instruction at offset {offset:#x}"));
        }
        if new.form.is_some_and(|form| old.form == Some(form) || old.text(offset) == new.text(offset)) {
            result.code.extend(word.to_le_bytes());
            continue;
        }
        let text = source.decode(word & !Control::REUSE).text(offset);
        let cannot = || format!("the target has no instruction for '{text}' at offset {offset:#x}");
        let mut words = assemble_all(target, &lower::lower(&text).ok_or_else(cannot)?).ok_or_else(cannot)?;
        let is_relocated = || section.relocations.iter().any(|entry| entry.offset / SIZE == index as u64);
        if words.len() > 1 && is_relocated() {
            return Err(cannot());
        }
        let last = words.pop().ok_or_else(cannot)?;
        result.code.extend(Control::of(word & !Control::REUSE).apply(last).to_le_bytes());
        if !words.is_empty() {
            let instructions =
                words.into_iter().map(|word| Inserted { word, target: None, relocation: None }).collect();
            result.plan.insertions.push(Insertion { index, place: Place::Before, instructions });
        }
    }
    Ok(result)
}

fn assemble_all(isa: &Isa, lines: &[String]) -> Option<Vec<u128>> {
    lines.iter().map(|line| isa.assemble(line, 0).ok()).collect()
}

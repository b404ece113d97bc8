//! What is reported about a layout: the limits that it passes, and code that may not expect it.

use cubin::arch::BANK_SIZE;
use index_vec::IndexVec;

use super::{Layout, OutputSection};
use crate::base::diagnostics::catalogue;
use crate::link::Pruned;
use crate::link::explain::Explainer;
use crate::model::{ModuleId, Role};

/// nvlink's partial links write offsets into the code and drop the relocations.
pub fn warn_of_fixed_offsets(link: &Pruned<'_, '_>, layout: &Layout<'_>) {
    let program = &link.program;
    let is_suspect: IndexVec<ModuleId, _> = program
        .modules
        .iter()
        .map(|module| module.linker().is_some_and(|note| note.tool == b"nvlink"))
        .collect();
    let mut warned = None;
    for (id, section) in program
        .sections
        .iter_enumerated()
        .filter(|(_, section)| is_suspect[section.module] && section.size != 0)
    {
        let what = match section.role {
            Role::UserConstants | Role::Pool(_)
                if layout.section_offsets[id].is_some_and(|offset| offset != 0) =>
            {
                "constant"
            }
            Role::KernelShared(_) | Role::OtherShared => "shared",
            _ => continue,
        };
        if warned.replace(section.module) != Some(section.module) {
            let file = &program.modules[section.module].name;
            let warning = catalogue::FIXED_OFFSETS
                .with(format!("The code in '{file}' may use the wrong offsets in {what} memory"));
            link.diagnostics.emit(
                warning
                    .note("nvlink -r made it, and fixed offsets that the final link decides")
                    .cure("link its inputs directly, or make it with warpld -r"),
            );
        }
    }
}

fn sizes(size: u64, limit: u64) -> String {
    format!("({size:#x} bytes, {limit:#x} max)")
}

pub fn check_banks(link: &Pruned<'_, '_>, layout: &Layout<'_>) {
    let (diagnostics, explainer) = (link.diagnostics, Explainer::new(link));
    let name = |kernel| link.program.function_symbol(kernel).text();
    for &OutputSection { role, size, .. } in &layout.sections {
        match role {
            Role::UserConstants if size > BANK_SIZE => {
                let text = format!("File uses too much global constant data {}", sizes(size, BANK_SIZE));
                diagnostics.emit_explained(catalogue::TOO_MUCH_CONSTANT.with(text), |error| {
                    explainer.too_many_constants(error, size)
                });
            }
            Role::Pool(kernel) | Role::Parameters(kernel) if size > BANK_SIZE => {
                let text = format!(
                    "Entry function '{}' uses too much data for compiler-generated constants {}",
                    name(kernel),
                    sizes(size, BANK_SIZE)
                );
                diagnostics.emit_explained(catalogue::TOO_MUCH_CONSTANT.with(text), |error| {
                    explainer.bank_too_large(error, kernel, role == Role::Pool(kernel))
                });
            }
            _ => {}
        }
    }
}

pub fn check_shared(link: &Pruned<'_, '_>, layout: &Layout<'_>) {
    if link.format.is_relocatable || link.options.extended_shared {
        return;
    }
    let (arch, explainer) = (link.options.arch, Explainer::new(link));
    for &OutputSection { role, size, .. } in &layout.sections {
        let size = size.saturating_sub(arch.reserved_shared());
        if let Role::KernelShared(kernel) = role
            && size > arch.shared_limit()
        {
            let name = link.program.function_symbol(kernel).text();
            let text = format!(
                "Entry function '{name}' uses too much shared data {}",
                sizes(size, arch.shared_limit())
            );
            link.diagnostics.emit_explained(catalogue::TOO_MUCH_SHARED.with(text), |error| {
                explainer.too_much_shared(error, kernel, size, &layout.shared)
            });
        }
    }
}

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

pub fn check_limits(link: &Pruned<'_, '_>, layout: &Layout<'_>) {
    let (arch, diagnostics, explainer) = (link.options.arch, link.diagnostics, Explainer::new(link));
    let name = |kernel| link.program.function_symbol(kernel).text();
    let limits_shared = !link.format.is_relocatable && !link.options.extended_shared;
    for &OutputSection { role, size, .. } in &layout.sections {
        let sizes = |size: u64, limit: u64| format!("({size:#x} bytes, {limit:#x} max)");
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
            Role::KernelShared(kernel)
                if limits_shared && size > arch.shared_limit() + arch.reserved_shared() =>
            {
                let size = size - arch.reserved_shared();
                let text = format!(
                    "Entry function '{}' uses too much shared data {}",
                    name(kernel),
                    sizes(size, arch.shared_limit())
                );
                diagnostics.emit_explained(catalogue::TOO_MUCH_SHARED.with(text), |error| {
                    explainer.too_much_shared(error, kernel, size, &layout.shared)
                });
            }
            _ => {}
        }
    }
}

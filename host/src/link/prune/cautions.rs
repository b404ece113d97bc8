//! Warnings about live code that links, and yet may not run as its authors expect.

use cubin::Release;
use cubin::info::Attribute;
use foldhash::HashSet;
use memchr::memmem;
use sass::{Isa, SIZE};

use crate::base::diagnostics::{brief, catalogue};
use crate::link::Pruned;
use crate::model::{Code, FunctionId, Module};

pub fn warn(link: &Pruned<'_, '_>) {
    unknown_attributes(link);
    missing_workaround(link);
    lowered_virtual_arch(link);
}

fn module_of<'l, 'a>(link: &'l Pruned<'l, 'a>, function: FunctionId) -> &'l Module<'a> {
    &link.program.modules[link.program.function_symbol(function).module]
}

/// Once for each attribute.
fn unknown_attributes(link: &Pruned<'_, '_>) {
    let program = &link.program;
    let mut warned = HashSet::default();
    for &function in &link.live.functions {
        for record in program.functions[function].records() {
            let attribute = record.attribute;
            if attribute > Release::LAST_ATTRIBUTE && !program.is_kernel(function) && warned.insert(attribute)
            {
                let (name, file) =
                    (program.function_symbol(function).text(), &module_of(link, function).name);
                link.diagnostics.emit(catalogue::UNKNOWN_ATTRIBUTE.with(format!(
                    "Function '{name}' in '{file}' has the unknown attribute {:#x}, which its callers do not inherit",
                    attribute.0
                )));
            }
        }
    }
}

/// Once for each file.
fn missing_workaround(link: &Pruned<'_, '_>) {
    let format = link.format;
    if !format.arch.is_mercury() || !format.conventions().pads_reconvergence {
        return;
    }
    let mut files: Vec<&str> = Vec::new();
    let mut settled = HashSet::default();
    for &function in &link.live.functions {
        let (module, id) = (module_of(link, function), link.program.function_symbol(function).module);
        if module.note.release.conventions().pads_reconvergence
            || settled.contains(&id)
            || link.program.functions[function].records().get(Attribute::NVSAL_SW_WAR).is_some()
        {
            continue;
        }
        let Some(isa) = Isa::of(module.arch_number) else { continue };
        if branches_to_reconvergence(&Code::new(&link.program, function, isa)) {
            settled.insert(id);
            files.push(&module.name);
        }
    }
    let Some((first, others)) = files.split_first() else { return };
    let mut warning = catalogue::WORKAROUND_NOT_APPLIED.with(format!(
        "The code in '{first}' lacks a workaround (NVSAL_SW_WAR) that nvlink {} would add",
        format.release
    ));
    if !others.is_empty() {
        warning = warning.note(format!("so does the code in {} more files", others.len()));
    }
    link.diagnostics.emit(warning);
}

/// NVIDIA's finalizer puts a `NOP` before each `BSYNC` that a branch leads to.
fn branches_to_reconvergence(code: &Code<'_, '_>) -> bool {
    for (instruction, offset) in code.instructions.iter().zip((0..).step_by(SIZE as usize)) {
        if instruction.mnemonic() == "BRA"
            && let Some(target) = instruction.target(offset)
            && let Some(next) = code.instructions.get(target as usize / SIZE as usize)
            && next.mnemonic() == "BSYNC"
            && (next.has(".RECONVERGENT") || next.has(".RELIABLE"))
        {
            return true;
        }
    }
    false
}

/// CUB asks the driver for the virtual architecture of its `EmptyKernel`, and launches the kernels
/// that it would have compiled for that.
fn lowered_virtual_arch(link: &Pruned<'_, '_>) {
    let program = &link.program;
    let Some(oldest) = program.modules.iter().min_by_key(|module| module.note.virtual_arch) else { return };
    for &kernel in &link.live.kernels {
        let winner = program.function_symbol(kernel);
        let lowest = oldest.note.virtual_arch;
        let newer = module_of(link, kernel);
        if newer.note.virtual_arch > lowest && memmem::find(winner.name, b"EmptyKernel").is_some() {
            let wanted = newer.note.virtual_arch;
            let warning = catalogue::VIRTUAL_ARCH_LOWERED.with(format!(
                "Input file '{}' lowers the virtual architecture from compute_{wanted} to compute_{lowest}",
                oldest.name
            ));
            let reader = format!("CUB in '{}' reads it back through {}", newer.name, brief(winner.name));
            link.diagnostics.emit(
                warning.note(reader).cure(format!("compile '{}' for compute_{wanted} too", oldest.name)),
            );
            return;
        }
    }
}

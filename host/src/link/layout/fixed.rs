//! Code from `nvcc -ewp`. It has no relocations for shared memory or constant banks, so these must
//! come out as the compiler laid them out.

use roaring::RoaringBitmap;

use super::Layout;
use crate::base::diagnostics::catalogue;
use crate::link::Pruned;
use crate::model::{FunctionId, ModuleId, Role, SymbolKind};

fn is_fixed(link: &Pruned<'_, '_>, function: FunctionId) -> bool {
    link.program.modules[link.program.function_symbol(function).module].has_fixed_offsets
}

/// The bytes of shared memory that the compiler has laid out itself.
pub fn shared_size(link: &Pruned<'_, '_>, kernel: FunctionId) -> u64 {
    let section = link.program.functions[kernel].shared.filter(|_| is_fixed(link, kernel));
    section.map_or(0, |id| link.program.sections[id].size)
}

/// Gives each kernel the shared memory that its file states.
pub fn place_shared<'a>(link: &Pruned<'_, 'a>, layout: &mut Layout<'a>) {
    let program = &link.program;
    for &kernel in link.live.kernels.iter().filter(|&&kernel| is_fixed(link, kernel)) {
        let Some(given) = program.functions[kernel].shared.map(|id| &program.sections[id]) else { continue };
        let section = layout.section(Role::KernelShared(kernel));
        let counts_reserved = given.size != 0 || link.format.has_capsule;
        let size = given.size + if counts_reserved { link.options.arch.reserved_shared() } else { 0 };
        (section.size, section.align) = (section.size.max(size), section.align.max(given.align));
    }
    // With -G the variables have symbols, whose values are their offsets.
    for module in program.modules.iter().filter(|module| module.has_fixed_offsets) {
        for id in module.symbol_ids().filter(|&id| program.symbols[id].kind == SymbolKind::Variable) {
            if let Some(role @ Role::KernelShared(kernel)) = program.role_of(id)
                && link.live.contains(kernel)
            {
                layout.allocated.insert(id, program.symbols[id].value);
                layout.shared_homes.insert(id, role);
            }
        }
    }
}

/// Refuses a layout that such code does not expect.
pub fn check(link: &Pruned<'_, '_>, layout: &Layout<'_>) {
    let program = &link.program;
    if !program.modules.iter().any(|module| module.has_fixed_offsets) {
        return;
    }
    let refuse = |module: ModuleId, why: &str| {
        let text = format!("Input file '{}' was compiled with -ewp, and {why}", program.modules[module].name);
        link.diagnostics.emit(catalogue::WHOLE_PROGRAM.with(text));
    };
    for (module, _) in program.modules.iter_enumerated().filter(|(_, module)| module.has_fixed_offsets) {
        if link.format.is_relocatable {
            refuse(module, "cannot be part of a partial link");
            continue;
        }
        for id in program.sections_of(module).filter(|&id| program.sections[id].size != 0) {
            let is_moved = layout.section_offsets[id].is_some_and(|offset| offset != 0);
            match program.sections[id].role {
                Role::UserConstants | Role::Pool(_) if is_moved => {
                    refuse(module, "other constants would take the place of its own");
                }
                Role::OtherShared => refuse(module, "does not say which kernels need its shared variables"),
                Role::ReservedShared => refuse(module, "has variables in reserved shared memory"),
                _ => {}
            }
        }
    }

    let live = &link.live;
    let dynamic_users: Vec<_> =
        layout.dynamic_shared.keys().copied().filter(|&user| !is_fixed(link, user)).collect();
    let mut sharing = RoaringBitmap::new();
    for kernels in live.graph.kernels_reaching(&live.kernels, &dynamic_users) {
        sharing |= &*kernels;
    }
    for variable in &layout.shared {
        sharing |= &*variable.kernels;
    }
    for kernel in
        sharing.iter().map(|place| live.kernels[place as usize]).filter(|&kernel| is_fixed(link, kernel))
    {
        let symbol = program.function_symbol(kernel);
        refuse(
            symbol.module,
            &format!("its kernel '{}' calls code that has shared memory of its own", symbol.text()),
        );
    }
}

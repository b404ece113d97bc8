//! The layout of a finished cubin. All that it has stays in place, and what passes have added goes behind that.

use cubin::Image;
use cubin::elf::Home;
use cubin::info::Attribute;
use roaring::RoaringBitmap;

use super::shared::{Placed, Variable};
use super::{Layout, Placement, banks, checks, place_commons, variables};
use crate::base::diagnostics::catalogue;
use crate::input::Finished;
use crate::link::Pruned;
use crate::model::{FunctionId, ModuleId, Role, SymbolKind};

/// These would change how a kernel is started, and a finished cubin has settled that.
const START_UP_ATTRIBUTES: [Attribute; 4] = [
    Attribute::NUM_MBARRIERS,
    Attribute::AT_ENTRY_FRAGMENTS,
    Attribute::VRC_CTA_INIT_COUNT,
    Attribute::SPARSE_MMA_MASK,
];

pub fn run<'a>(link: &Pruned<'_, 'a>, finished: &Finished) -> Layout<'a> {
    let layout = place(link, finished);
    for function in added_functions(link) {
        if let Some(why) = objection(link, function) {
            let (symbol, program) = (link.program.functions[function].symbol, &link.program);
            let (name, file) = (program.symbols[symbol].text(), program.file_of(symbol));
            let text = format!("'{name}' in '{file}' cannot be added to a finished cubin, since it {why}");
            link.diagnostics.emit(catalogue::NEEDS_LINK.with(text));
        }
    }
    checks::check_banks(link, &layout);
    layout
}

fn added_functions<'l>(link: &'l Pruned<'_, '_>) -> impl Iterator<Item = FunctionId> + 'l {
    link.live.functions.iter().copied().filter(|&function| link.is_added(function))
}

fn objection(link: &Pruned<'_, '_>, function: FunctionId) -> Option<&'static str> {
    let program = &link.program;
    for relocation in &program.code_of(function).relocations {
        let target = link.resolution.of(relocation.symbol);
        if program.role_of(target).is_some_and(Role::is_shared) || program.symbols[target].is_dynamic_shared()
        {
            return Some("has variables in shared memory");
        }
        if matches!(program.symbols[target].kind, SymbolKind::Image(_)) {
            return Some("names a texture or a surface");
        }
    }
    let mut records = program.functions[function].records();
    let has_needs =
        records.any(|record| START_UP_ATTRIBUTES.contains(&record.attribute) && record.number() != 0);
    has_needs.then_some("uses mbarriers, tensor memory or sparse products")
}

fn place<'a>(link: &Pruned<'_, 'a>, finished: &Finished) -> Layout<'a> {
    let program = &link.program;
    let mut layout = Layout::empty(program);
    for (id, section) in program.sections.iter_enumerated() {
        if section.is_vacated {
            continue;
        }
        if !link.is_fixed(section.module) {
            if section.role.holds_variables() || !section.role.is_loaded() {
                layout.append(program, section.role, id);
            }
        } else if finished.other_banks.contains(&id) || layout.find(section.role).is_some() {
            layout.section_offsets[id] = Some(0);
        } else {
            layout.append(program, section.role, id);
        }
    }
    place_commons(link, &mut layout);
    for function in added_functions(link) {
        layout.append(program, Role::Code(function), program.functions[function].code);
        if program.is_kernel(function) {
            banks::place_own(link, &mut layout, function);
        }
    }
    let has_pool = |&id: &FunctionId| !program.is_kernel(id) && program.functions[id].pool.is_some();
    banks::place_pools_of(link, &mut layout, &Vec::from_iter(added_functions(link).filter(has_pool)));
    for placed in shared_variables(link) {
        layout.allocated.insert(placed.variable.symbol, placed.offset);
        layout.shared.push(placed);
    }
    layout
}

/// Only code for a debugger still names them, and says which kernel has them only if no other does.
pub fn shared_variables(link: &Pruned<'_, '_>) -> Vec<Placed> {
    let (program, mut all) = (&link.program, Vec::new());
    for id in program.modules[ModuleId::new(0)].symbol_ids() {
        let symbol = &program.symbols[id];
        if let (SymbolKind::Variable, Some(Role::KernelShared(kernel))) = (symbol.kind, program.role_of(id))
            && let Some(offset) = symbol.value.checked_sub(link.options.arch.reserved_shared())
            && let Some(place) = link.live.kernels.iter().position(|&other| other == kernel)
        {
            let variable =
                Variable { symbol: id, size: symbol.size, align: variables::alignment(program, id) };
            all.push(Placed { variable, offset, kernels: RoaringBitmap::from([place as u32]).into() });
        }
    }
    all
}

/// Where the global and constant variables are, unless a pass decides otherwise.
pub(super) fn placements(link: &Pruned<'_, '_>, finished: &Finished) -> Vec<Placement> {
    let (program, layout, mut all) = (&link.program, place(link, finished), Vec::new());
    for &id in &link.resolution.definitions {
        let symbol = &program.symbols[id];
        let is_in_other_bank =
            matches!(symbol.home, Home::Section(home) if finished.other_banks.contains(&home));
        if symbol.kind == SymbolKind::Variable
            && !is_in_other_bank
            && let Some(area) = variables::area_of(program, id)
            && let Some(offset) = layout.offset(program, id, Image::Sass)
        {
            let align = variables::alignment(program, id);
            all.push(Placement { symbol: id, area, size: symbol.size, align, offset });
        }
    }
    all
}

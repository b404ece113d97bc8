//! What callees add to a kernel's constant banks. A function has one copy of its code, so whatever
//! it reads from a bank must be at the same offset in every kernel that reaches it.

use std::cmp::Ordering;

use cubin::elf::SymbolType;

use super::Layout;
use super::order::{Tie, dealt_sort};
use crate::link::Link;
use crate::model::{FunctionId, Role, SymbolKind};

/// The size of an image's handle.
const SLOT_SIZE: u64 = 4;

/// Copies each callee's pool into the banks of its kernels, past whatever any of them holds already.
pub fn place_pools<'a>(link: &Link<'a>, layout: &mut Layout<'a>) {
    let (program, live) = (&link.program, &link.live);
    let defined = link.resolution.symbols.iter().rev().filter_map(|&symbol| {
        program.function_of(symbol).filter(|&id| program.functions[id].symbol == symbol)
    });
    let callees = defined.filter(|&function| live.contains(function) && !program.is_kernel(function));
    let (owners, pools): (Vec<_>, Vec<_>) =
        callees.filter_map(|id| Some((id, program.functions[id].pool?))).unzip();

    for (pool, kernels) in pools.into_iter().zip(live.graph.kernels_reaching(&live.kernels, &owners)) {
        let input = &program.sections[pool];
        let banks = || kernels.iter().map(|place| Role::Pool(live.kernels[place as usize]));
        let offset =
            banks().filter_map(|bank| layout.size(bank)).max().unwrap_or(0).next_multiple_of(input.align);
        layout.section_offsets[pool] = Some(offset);
        for bank in banks() {
            let bank = layout.section(bank);
            bank.align = bank.align.max(input.align);
            bank.size = (offset + input.size).next_multiple_of(bank.align);
            bank.parts.push(pool);
        }
    }
}

/// Every kernel that reaches any texture or surface gets a slot for each one in the program, after
/// the longest of these kernels' parameters.
pub fn place_image_slots<'a>(link: &Link<'a>, layout: &mut Layout<'a>) {
    let (program, live) = (&link.program, &link.live);
    let of_type = |kind| {
        link.resolution
            .symbols
            .iter()
            .rev()
            .copied()
            .filter(move |&id| program.symbols[id].kind == SymbolKind::Image(kind))
    };
    let images: Vec<_> = [SymbolType::TEXTURE, SymbolType::SURFACE, SymbolType::SAMPLER]
        .into_iter()
        .flat_map(of_type)
        .collect();
    if images.is_empty() {
        return;
    }
    let uses_image = |&function: &FunctionId| {
        let mut relocations = program.sections[program.functions[function].code].relocations.iter();
        relocations.any(|relocation| matches!(program.symbols[relocation.symbol].kind, SymbolKind::Image(_)))
    };
    let users: Vec<_> = live.functions.iter().copied().filter(uses_image).collect();
    let mut kernels = roaring::RoaringBitmap::new();
    live.graph.kernels_reaching(&live.kernels, &users).iter().for_each(|set| kernels |= &**set);
    let banks = || kernels.iter().map(|place| Role::Parameters(live.kernels[place as usize]));

    let start = banks().filter_map(|bank| layout.size(bank)).max().unwrap_or(0).next_multiple_of(SLOT_SIZE);
    layout.images = dealt_sort(&images, Tie::Even, &|_, _| Ordering::Equal);
    layout.allocated.extend(layout.images.iter().copied().zip((start..).step_by(SLOT_SIZE as usize)));
    for bank in banks() {
        let bank = layout.section(bank);
        bank.size = start;
        bank.reserve(SLOT_SIZE * images.len() as u64, SLOT_SIZE);
        bank.has_slots = true;
    }
}

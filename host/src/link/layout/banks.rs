//! What callees add to a kernel's constant banks. A function has one copy of its code, so whatever
//! it reads from a bank must be at the same offset in every kernel that reaches it.

use std::cmp::Ordering;

use cubin::elf::{Binding, SymbolType};
use foldhash::HashSet;

use super::Layout;
use super::order::{Tie, dealt_sort};
use crate::link::Pruned;
use crate::link::resolve::Standing;
use crate::model::{FunctionId, Role, SectionId, SymbolKind};

/// The size of an image's handle.
const SLOT_SIZE: u64 = 4;
/// Where there is a capsule, the first slot must be where a driver that regenerates the code puts it.
const FINALIZER_SLOT_ALIGN: u64 = 16;

/// A function's pool, followed by the unused pools of the copies that lost to it.
fn pools(link: &Pruned<'_, '_>, function: FunctionId) -> impl Iterator<Item = SectionId> {
    let copies = link.resolution.copies(function).skip_while(move |&copy| copy != function);
    copies.filter_map(|copy| link.program.functions[copy].pool)
}

/// Starts a kernel's banks with its own parameters and pool.
pub fn place_own<'a>(link: &Pruned<'_, 'a>, layout: &mut Layout<'a>, kernel: FunctionId) {
    let program = &link.program;
    for pool in pools(link, kernel) {
        layout.append(program, Role::Pool(kernel), pool);
    }
    if link.format.has_capsule {
        // The finalizer makes the bank anew, from the copy that stays.
        if let Some(bank) = program.functions[kernel].parameters {
            layout.append(program, Role::Parameters(kernel), bank);
        }
        return;
    }
    // Weak copies share one parameter bank. Once there is a strong copy, nvlink adds each one's.
    let has_bank = |&copy: &FunctionId| {
        link.resolution.standing(program.functions[copy].symbol) == Standing::LostToStrong
    };
    let is_strong = program.function_symbol(kernel).binding != Binding::WEAK;
    let first = link.resolution.copies(kernel).next().filter(|&first| is_strong && first != kernel);
    let banks = [kernel].into_iter().chain(first).chain(link.resolution.copies(kernel).filter(has_bank));
    for bank in banks.filter_map(|copy| program.functions[copy].parameters) {
        layout.append(program, Role::Parameters(kernel), bank);
    }
}

/// The live functions that are not kernels and have pools, in the order of the pools' first symbols.
fn pool_owners(link: &Pruned<'_, '_>) -> Vec<FunctionId> {
    let program = &link.program;
    let mut seen = HashSet::default();
    let owner = |symbol| match program.role_of(symbol)? {
        Role::Pool(copy) => link.resolution.function(program, program.functions[copy].symbol),
        _ => None,
    };
    let owners = program.symbols.indices().filter_map(owner);
    owners
        .filter(|&owner| link.live.contains(owner) && !program.is_kernel(owner) && seen.insert(owner))
        .collect()
}

/// Copies each callee's pool into the banks of its kernels, past whatever any of them holds already.
pub fn place_pools<'a>(link: &Pruned<'_, 'a>, layout: &mut Layout<'a>) {
    place_pools_of(link, layout, &pool_owners(link));
}

pub fn place_pools_of<'a>(link: &Pruned<'_, 'a>, layout: &mut Layout<'a>, owners: &[FunctionId]) {
    let (program, live) = (&link.program, &link.live);
    for (&owner, kernels) in owners.iter().zip(live.graph.kernels_reaching(&live.kernels, owners)).rev() {
        let parts: Vec<_> = pools(link, owner).collect();
        if program.functions[owner].pool.is_none() {
            // Only copies that lost have pools. nvlink leaves these in a section that no kernel reads.
            for part in parts {
                layout.append(program, Role::Pool(owner), part);
            }
            continue;
        }
        let own_align = parts.iter().map(|&part| program.sections[part].align).max().unwrap_or(1);
        let roles = || kernels.iter().map(|place| Role::Pool(live.kernels[place as usize]));
        let banks = roles().filter_map(|role| layout.find(role)).map(|bank| &layout.sections[bank]);
        let (used, align) =
            banks.fold((0, own_align), |(used, align), bank| (bank.size.max(used), bank.align.max(align)));

        let mut end = used.next_multiple_of(align);
        for &part in &parts {
            let offset = end.next_multiple_of(program.sections[part].align);
            layout.section_offsets[part] = Some(offset);
            end = offset + program.sections[part].size;
        }
        for role in roles() {
            let bank = layout.section(role);
            (bank.size, bank.align) = (end.next_multiple_of(align), align);
            bank.parts.extend(&parts);
        }
    }
}

/// Every kernel that reaches any texture or surface gets a slot for each one in the program, after
/// the longest parameter list of any kernel.
pub fn place_image_slots<'a>(link: &Pruned<'_, 'a>, layout: &mut Layout<'a>) {
    let (program, live) = (&link.program, &link.live);
    let of_type = |kind| {
        link.resolution
            .symbols
            .iter()
            .rev()
            .copied()
            .filter(move |&id| program.symbols[id].kind == SymbolKind::Image(kind))
    };
    let images: Vec<_> = [SymbolType::TEXTURE, SymbolType::SAMPLER, SymbolType::SURFACE]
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
    let users: Vec<_> = link.resolution.functions.iter().copied().filter(uses_image).collect();
    let mut kernels = roaring::RoaringBitmap::new();
    for set in live.graph.kernels_reaching(&live.kernels, &users) {
        kernels |= &*set;
    }
    // A lone kernel answers for every function, even a removed one.
    if live.kernels.len() == 1 && !users.is_empty() {
        kernels.insert(0);
    }
    let banks = || kernels.iter().map(|place| Role::Parameters(live.kernels[place as usize]));

    let start = live
        .kernels
        .iter()
        .filter_map(|&kernel| layout.size(Role::Parameters(kernel)))
        .max()
        .unwrap_or(0)
        .next_multiple_of(if link.format.has_capsule { FINALIZER_SLOT_ALIGN } else { SLOT_SIZE });
    layout.slots_start = start;
    layout.images = dealt_sort(&images, Tie::Even, &|_, _| Ordering::Equal);
    layout.allocated.extend(layout.images.iter().copied().zip((0..).step_by(SLOT_SIZE as usize)));
    for bank in banks() {
        let bank = layout.section(bank);
        bank.size = start;
        bank.reserve(SLOT_SIZE * images.len() as u64, SLOT_SIZE);
        bank.has_slots = true;
    }
}

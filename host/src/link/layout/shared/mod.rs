//! Shared memory, laid out as nvlink does it.
//!
//! A variable has one offset for the whole program, since the code that uses it has one copy.
//! Variables may overlap only if no kernel reaches both.

mod dynamic;
mod overlay;
mod uses;

use std::cmp::Reverse;
use std::sync::Arc;

use cubin::elf::Space;
use foldhash::HashMap;
use roaring::RoaringBitmap;

use dynamic::{declared_alignment, place_dynamic};
use overlay::overlay;
use uses::{Uses, find_uses};

use super::order::{Tie, dealt_sort};
use super::{Decision, Layout, fixed};
use crate::link::Pruned;
use crate::link::graph::KernelSet;
use crate::model::{Role, SymbolId};

/// `extern __shared__` memory gets at least this alignment.
const DYNAMIC_ALIGN: u64 = 16;
const RESERVED_START: &[u8] = b".nv.reservedSmem.offset0";

#[derive(Clone, Copy)]
pub struct Variable {
    pub symbol: SymbolId,
    pub size: u64,
    pub align: u64,
}

/// A variable with its offset, and the kernels in whose memory it is.
pub struct Placed {
    pub variable: Variable,
    pub offset: u64,
    pub kernels: KernelSet,
}

/// One kernel's shared memory as it is being laid out.
#[derive(Clone, Default)]
struct Block {
    /// Its own variables, then those that no other kernel reaches.
    private: Vec<Variable>,
    end: u64,
    /// Zero until the kernel turns out to need a section.
    align: u64,
    /// Whether `extern __shared__` memory starts at its end.
    has_dynamic: bool,
}

/// Where the variables would go, given what passes have asked for so far.
pub fn preview(link: &Pruned<'_, '_>, decision: &Decision) -> Vec<Placed> {
    if link.finished.is_some() {
        return super::finished::shared_variables(link);
    }
    place(link, Demand::new(link), decision, &mut Layout::empty(&link.program))
}

/// Requires each variable to be aligned, and no two of one kernel to overlap.
pub fn check(link: &Pruned<'_, '_>, placed: &[Placed]) -> Result<(), String> {
    let name = |placed: &Placed| link.program.symbols[placed.variable.symbol].text();
    let mut by_offset: Vec<_> = placed.iter().filter(|placed| placed.variable.size != 0).collect();
    by_offset.sort_by_key(|placed| placed.offset);
    let mut last: Vec<Option<&Placed>> = vec![None; link.live.kernels.len()];
    for next in by_offset {
        if !next.offset.is_multiple_of(next.variable.align) {
            return Err(format!(
                "'{}' at offset {:#x} is not aligned to {}",
                name(next),
                next.offset,
                next.variable.align
            ));
        }
        for place in next.kernels.iter() {
            if let Some(previous) =
                last[place as usize].replace(next).filter(|previous| previous.end() > next.offset)
            {
                let kernel = link.program.function_symbol(link.live.kernels[place as usize]).text();
                return Err(format!(
                    "'{}' and '{}' overlap in the shared memory of '{kernel}'",
                    name(previous),
                    name(next)
                ));
            }
        }
    }
    Ok(())
}

impl Placed {
    fn end(&self) -> u64 {
        self.offset + self.variable.size
    }
}

/// Moves the variables for which passes chose offsets.
fn honour_decision(
    decision: &Decision,
    placed: &mut [Placed],
    blocks: &mut [Block],
    layout: &mut Layout<'_>,
) {
    for block in &mut *blocks {
        block.end = 0;
    }
    for placed in placed {
        placed.offset = decision.offsets.get(&placed.variable.symbol).copied().unwrap_or(placed.offset);
        layout.allocated.insert(placed.variable.symbol, placed.offset);
        for place in placed.kernels.iter() {
            let block = &mut blocks[place as usize];
            block.end = block.end.max(placed.end());
        }
    }
}

/// The variables, sorted by who uses them.
pub struct Demand {
    blocks: Vec<Block>,
    outside_kernels: Vec<Variable>,
    /// Those that several kernels reach, or none.
    contested: Vec<(Variable, KernelSet)>,
    uses: Uses,
}

impl Demand {
    pub fn new(link: &Pruned<'_, '_>) -> Self {
        let (program, kernels) = (&link.program, &link.live.kernels);
        let places: HashMap<_, _> =
            kernels.iter().enumerate().map(|(place, &kernel)| (kernel, place)).collect();
        let mut blocks = vec![Block::default(); kernels.len()];

        let mut outside_kernels = Vec::new();
        for &id in &link.resolution.definitions {
            let symbol = &program.symbols[id];
            let variable = Variable { symbol: id, size: symbol.size, align: symbol.value };
            match program.role_of(id) {
                Some(_) if program.modules[symbol.module].has_fixed_offsets => {}
                Some(Role::OtherShared) if link.live.discarded.contains(&id) => {}
                Some(Role::OtherShared) => outside_kernels.push(variable),
                // The variables of a kernel's losing copies are not used, but nvlink makes room for them.
                Some(Role::KernelShared(copy)) => {
                    let kernel = link.resolution.function(program, program.functions[copy].symbol);
                    if let Some(&place) = kernel.and_then(|kernel| places.get(&kernel)) {
                        blocks[place].private.push(variable);
                    }
                }
                // Dynamic memory is not placed in this way, but it changes the order of equals.
                _ if is_dynamic(link, id) => {
                    outside_kernels.push(Variable { align: declared_alignment(link, id), ..variable })
                }
                _ => {}
            }
        }

        let uses = if outside_kernels.is_empty() { Uses::default() } else { find_uses(link) };
        let mut contested = Vec::new();
        for variable in dealt_sort(&outside_kernels, Tie::Odd, &|left, right| right.size.cmp(&left.size)) {
            let Some(users) = uses.kernels_of.get(&variable.symbol).cloned() else { continue };
            match users.min().filter(|_| users.len() == 1) {
                Some(only) => blocks[only as usize].private.push(variable),
                None => contested.push((variable, users)),
            }
        }
        Self { blocks, outside_kernels, contested, uses }
    }
}

pub fn place<'a>(
    link: &Pruned<'_, 'a>,
    demand: Demand,
    decision: &Decision,
    layout: &mut Layout<'a>,
) -> Vec<Placed> {
    let (Demand { mut blocks, outside_kernels, contested, uses }, kernels) = (demand, &link.live.kernels);
    let declares_dynamic = outside_kernels.iter().any(|variable| is_dynamic(link, variable.symbol));
    let widest =
        outside_kernels.iter().map(|variable| variable.align).max().filter(|_| !contested.is_empty());

    overlay(&contested, &mut blocks, layout);
    let overlaid = contested.iter().map(|(variable, kernels)| Placed {
        variable: *variable,
        offset: layout.allocated[&variable.symbol],
        kernels: kernels.clone(),
    });
    let mut placed: Vec<_> = overlaid.collect();
    for ((place, block), &kernel) in
        (0..).zip(&mut blocks).zip(kernels).filter(|((_, block), _)| !block.private.is_empty())
    {
        let only = Arc::new(RoaringBitmap::from([place]));
        for variable in packing_order(&block.private) {
            let offset = block.end.next_multiple_of(variable.align);
            (block.end, block.align) = (offset + variable.size, block.align.max(variable.align));
            layout.allocated.insert(variable.symbol, offset);
            layout.shared_homes.insert(variable.symbol, Role::KernelShared(kernel));
            placed.push(Placed { variable, offset, kernels: only.clone() });
        }
    }
    if !decision.offsets.is_empty() {
        honour_decision(decision, &mut placed, &mut blocks, layout);
    }
    let overlay_size = placed[..contested.len()].iter().map(Placed::end).max().unwrap_or(0);
    for (block, &kernel) in blocks.iter_mut().zip(kernels) {
        block.end = block.end.max(fixed::shared_size(link, kernel));
    }
    place_dynamic(link, &uses.dynamic, &mut blocks, layout);

    // nvlink tells dynamic memory by a section's alignment, and keeps an empty section only for that.
    let is_kept = |end: u64, reserved: u64, align: u64| {
        end != 0 || declares_dynamic && (align == DYNAMIC_ALIGN || align > DYNAMIC_ALIGN && reserved != 0)
    };
    let reserved = link.options.arch.reserved_shared();
    for (block, &kernel) in blocks.iter().zip(kernels) {
        let align = block.align.max(widest.unwrap_or(0));
        if is_kept(block.end, if link.format.has_capsule { 0 } else { reserved }, align) {
            let section = layout.section(Role::KernelShared(kernel));
            let is_padded = block.has_dynamic && link.format.conventions().aligns_dynamic_shared;
            let size = if is_padded { block.end.next_multiple_of(align) } else { block.end };
            (section.size, section.align) = (size + reserved, align);
        }
    }
    let align = widest.unwrap_or(1).max(if declares_dynamic { DYNAMIC_ALIGN } else { 1 });
    if link.options.is_inspectable() && (declares_dynamic || !contested.is_empty()) {
        // A debugger finds the variables that belong to no one kernel in a section of their own.
        let section = layout.section(Role::OtherShared);
        (section.size, section.align) = (overlay_size + reserved, align);
        let dynamic = outside_kernels.iter().filter(|variable| is_dynamic(link, variable.symbol));
        let homeless = contested.iter().map(|(variable, _)| variable).chain(dynamic);
        layout.shared_homes.extend(homeless.map(|variable| (variable.symbol, Role::OtherShared)));
    } else if is_kept(0, 0, align) {
        let section = layout.section(Role::OtherShared);
        (section.size, section.align) = (if link.format.has_capsule { reserved } else { 0 }, align);
    }
    placed
}

fn packing_order(variables: &[Variable]) -> Vec<Variable> {
    let key = |variable: &Variable| (Reverse(variable.align), variable.size);
    dealt_sort(variables, Tie::Even, &|left, right| key(left).cmp(&key(right)))
}

/// The compiler's own variables lie in the reserved bytes, from an offset that the inputs name.
pub fn place_reserved<'a>(link: &Pruned<'_, 'a>, layout: &mut Layout<'a>) {
    let program = &link.program;
    let reserved = link
        .resolution
        .definitions
        .iter()
        .filter(|&&id| program.symbols[id].flags.space() == Space::RESERVED_SHARED);
    let variables: Vec<_> = reserved
        .map(|&id| Variable { symbol: id, size: program.symbols[id].size, align: program.symbols[id].value })
        .collect();
    if variables.is_empty() {
        return;
    }
    for variable in packing_order(&variables) {
        let offset = layout.section(Role::ReservedShared).reserve(variable.size, variable.align);
        layout.allocated.insert(variable.symbol, offset);
    }
    let mut symbols = link.resolution.symbols.iter().map(|&id| &program.symbols[id]);
    layout.reserved_start = symbols
        .find(|symbol| symbol.name == RESERVED_START)
        .map_or(0, |symbol| symbol.value.min(cubin::limits::SIZE));
    layout.section(Role::ReservedShared).size += layout.reserved_start;
}

fn is_dynamic(link: &Pruned<'_, '_>, id: SymbolId) -> bool {
    link.program.symbols[id].is_dynamic_shared()
}

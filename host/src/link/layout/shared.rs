//! Shared memory, laid out as nvlink does it.
//!
//! A variable has one offset for the whole program, since the code that uses it has one copy.
//! Variables may overlap only if no kernel reaches both.

use std::cmp::Reverse;
use std::rc::Rc;

use foldhash::HashMap;
use roaring::RoaringBitmap;

use super::Layout;
use super::order::{Tie, dealt_sort};
use crate::link::Link;
use crate::link::graph::{KernelSet, add_kernels};
use crate::model::{FunctionId, Provider, Role, SymbolId, SymbolKind};

/// `extern __shared__` memory gets this alignment, whatever its declaration says.
const DYNAMIC_ALIGN: u64 = 16;

#[derive(Clone, Copy)]
struct Variable {
    symbol: SymbolId,
    size: u64,
    align: u64,
}

/// One kernel's shared memory as it is being laid out.
#[derive(Clone, Default)]
struct Block {
    /// Its own variables, then those that no other kernel reaches.
    private: Vec<Variable>,
    end: u64,
    /// Zero until the kernel turns out to need a section.
    align: u64,
}

/// Who uses which shared memory.
#[derive(Default)]
struct Uses {
    kernels_of: HashMap<SymbolId, KernelSet>,
    /// The functions that use `extern __shared__` memory, and the kernels that reach each.
    dynamic: Vec<(FunctionId, KernelSet)>,
}

pub fn place<'a>(link: &Link<'a>, layout: &mut Layout<'a>) {
    let (program, kernels) = (&link.program, &link.live.kernels);
    let places: HashMap<_, _> = kernels.iter().enumerate().map(|(place, &kernel)| (kernel, place)).collect();
    let mut blocks = vec![Block::default(); kernels.len()];
    for (block, &kernel) in blocks.iter_mut().zip(kernels) {
        block.align = program.functions[kernel].shared.map_or(0, |section| program.sections[section].align);
    }

    let (mut outside_kernels, mut declares_dynamic) = (Vec::new(), false);
    for &id in &link.resolution.symbols {
        let symbol = &program.symbols[id];
        let variable = Variable { symbol: id, size: symbol.size, align: symbol.value };
        match program.role_of(id) {
            Some(Role::OtherShared) => outside_kernels.push(variable),
            Some(Role::KernelShared(kernel)) => {
                places.get(&kernel).into_iter().for_each(|&place| blocks[place].private.push(variable))
            }
            _ => declares_dynamic |= is_dynamic(link, id),
        }
    }

    let uses =
        if outside_kernels.is_empty() && !declares_dynamic { Uses::default() } else { find_uses(link) };
    let mut contested = Vec::new();
    for variable in dealt_sort(&outside_kernels, Tie::Odd, &|left, right| right.size.cmp(&left.size)) {
        let users = uses.kernels_of.get(&variable.symbol).cloned().unwrap_or_default();
        match users.min().filter(|_| users.len() == 1) {
            Some(only) => blocks[only as usize].private.push(variable),
            None => contested.push((variable, users)),
        }
    }
    let widest =
        outside_kernels.iter().map(|variable| variable.align).max().filter(|_| !contested.is_empty());

    overlay(&contested, &mut blocks, layout);
    for (variable, users) in &contested {
        layout.shared_homes.extend(users.max().map(|place| (variable.symbol, kernels[place as usize])));
    }
    for (block, &kernel) in blocks.iter_mut().zip(kernels) {
        let key = |variable: &Variable| (Reverse(variable.align), variable.size);
        for variable in dealt_sort(&block.private, Tie::Even, &|left, right| key(left).cmp(&key(right))) {
            let offset = block.end.next_multiple_of(variable.align);
            (block.end, block.align) = (offset + variable.size, block.align.max(variable.align));
            layout.allocated.insert(variable.symbol, offset);
            layout.shared_homes.insert(variable.symbol, kernel);
        }
    }
    place_dynamic(&uses.dynamic, &mut blocks, layout);

    let everyone_gets_a_section = declares_dynamic && widest == Some(DYNAMIC_ALIGN);
    for (block, &kernel) in
        blocks.iter().zip(kernels).filter(|(block, _)| block.align != 0 || everyone_gets_a_section)
    {
        let section = layout.section(Role::KernelShared(kernel));
        section.size = block.end + link.options.arch.reserved_shared();
        section.align = block.align.max(widest.unwrap_or(1));
    }
    if declares_dynamic {
        layout.section(Role::OtherShared).align = DYNAMIC_ALIGN;
    }
}

fn is_dynamic(link: &Link<'_>, id: SymbolId) -> bool {
    let symbol = &link.program.symbols[id];
    symbol.kind == SymbolKind::Variable
        && !symbol.is_defined()
        && symbol.provider() == Provider::DynamicShared
}

fn find_uses(link: &Link<'_>) -> Uses {
    let (program, live) = (&link.program, &link.live);
    let used_by = |&function: &FunctionId| {
        let relocations = &program.sections[program.functions[function].code].relocations;
        let variables = relocations
            .iter()
            .filter(|relocation| program.symbols[relocation.symbol].kind == SymbolKind::Variable);
        let mut used: Vec<_> = variables
            .map(|relocation| link.resolution.of(relocation.symbol))
            .filter(|&id| program.role_of(id) == Some(Role::OtherShared) || is_dynamic(link, id))
            .collect();
        used.sort_unstable();
        used.dedup();
        used
    };
    let used = link.workers.map(&live.functions, 2048, used_by);
    let (users, used): (Vec<_>, Vec<_>) =
        live.functions.iter().copied().zip(used).filter(|(_, used)| !used.is_empty()).unzip();

    let mut uses = Uses::default();
    for ((&function, used), kernels) in
        users.iter().zip(used).zip(live.graph.kernels_reaching(&live.kernels, &users))
    {
        let (dynamic, fixed): (Vec<_>, Vec<_>) = used.into_iter().partition(|&id| is_dynamic(link, id));
        for variable in fixed {
            add_kernels(uses.kernels_of.entry(variable).or_insert_with(|| kernels.clone()), &kernels);
        }
        if !dynamic.is_empty() {
            uses.dynamic.push((function, kernels));
        }
    }
    uses
}

/// Puts each variable in the first group with which it shares no kernel, and lays the groups end to
/// end. The members of a group lie on top of each other.
fn overlay(variables: &[(Variable, KernelSet)], blocks: &mut [Block], layout: &mut Layout<'_>) {
    #[derive(Default)]
    struct Group {
        kernels: RoaringBitmap,
        members: Vec<usize>,
    }
    let mut groups: Vec<Group> = Vec::new();
    // Groups only grow, so a set of kernels never fits one that has turned it down before.
    let mut first_untried: HashMap<*const RoaringBitmap, usize> = HashMap::default();
    for (index, (_, kernels)) in variables.iter().enumerate() {
        let number = first_untried.entry(Rc::as_ptr(kernels)).or_default();
        *number += groups[*number..].iter().take_while(|group| !group.kernels.is_disjoint(kernels)).count();
        if *number == groups.len() {
            groups.push(Group::default());
        }
        groups[*number].kernels |= &**kernels;
        groups[*number].members.push(index);
    }

    let mut end = 0_u64;
    let mut ends: HashMap<*const RoaringBitmap, (&KernelSet, u64)> = HashMap::default();
    for group in &groups {
        let members = || group.members.iter().map(|&index| &variables[index]);
        let offset = end.next_multiple_of(members().map(|(variable, _)| variable.align).max().unwrap_or(1));
        for (variable, kernels) in members() {
            end = end.max(offset + variable.size);
            layout.allocated.insert(variable.symbol, offset);
            ends.insert(Rc::as_ptr(kernels), (kernels, offset + variable.size));
        }
    }
    for (kernels, end) in ends.into_values() {
        for place in kernels.iter() {
            let block = &mut blocks[place as usize];
            (block.end, block.align) = (block.end.max(end), block.align.max(1));
        }
    }
}

/// A function's dynamic memory starts after the static memory of all its kernels, and they grow to there.
fn place_dynamic(users: &[(FunctionId, KernelSet)], blocks: &mut [Block], layout: &mut Layout<'_>) {
    for (function, kernels) in users {
        let start = kernels
            .iter()
            .map(|place| blocks[place as usize].end)
            .max()
            .unwrap_or(0)
            .next_multiple_of(DYNAMIC_ALIGN);
        layout.dynamic_shared.insert(*function, start);
        for place in kernels.iter() {
            let block = &mut blocks[place as usize];
            (block.end, block.align) = (start, block.align.max(DYNAMIC_ALIGN));
        }
    }
}

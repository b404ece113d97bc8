//! The variables that several kernels reach, or none.

use std::sync::Arc;

use foldhash::HashMap;
use roaring::RoaringBitmap;

use super::{Block, Variable};
use crate::link::graph::KernelSet;
use crate::link::layout::Layout;

/// Puts each variable in the first group with which it shares no kernel, and lays the groups end to
/// end. The members of a group lie on top of each other.
pub(super) fn overlay(variables: &[(Variable, KernelSet)], blocks: &mut [Block], layout: &mut Layout<'_>) {
    let groups = first_fit(variables, blocks.len());
    let mut end = 0_u64;
    let mut ends: HashMap<*const RoaringBitmap, (&KernelSet, u64)> = HashMap::default();
    for group in &groups {
        let members = || group.members.iter().map(|&index| &variables[index]);
        let offset = end.next_multiple_of(members().map(|(variable, _)| variable.align).max().unwrap_or(1));
        for (variable, kernels) in members() {
            end = end.max(offset + variable.size);
            layout.allocated.insert(variable.symbol, offset);
            ends.insert(Arc::as_ptr(kernels), (kernels, offset + variable.size));
        }
    }
    for (kernels, end) in ends.into_values() {
        for place in kernels.iter() {
            let block = &mut blocks[place as usize];
            (block.end, block.align) = (block.end.max(end), block.align.max(1));
        }
    }
}

/// Up to this many groups are quicker to try one by one than to rule out kernel by kernel.
const FEW_GROUPS: usize = 8;

#[derive(Default)]
struct Group {
    kernels: RoaringBitmap,
    members: Vec<usize>,
}

/// Groups only grow, so a search never has to go back to one that it has passed over.
fn first_fit(variables: &[(Variable, KernelSet)], kernel_count: usize) -> Vec<Group> {
    let mut groups: Vec<Group> = Vec::new();
    // For each kernel, a number of leading groups that all hold it.
    let mut leading_groups = vec![0; kernel_count];
    let mut first_untried: HashMap<*const RoaringBitmap, usize> = HashMap::default();
    for (index, (_, kernels)) in variables.iter().enumerate() {
        let number = first_untried.entry(Arc::as_ptr(kernels)).or_default();
        if *number + FEW_GROUPS < groups.len() {
            for kernel in kernels.iter() {
                let count = &mut leading_groups[kernel as usize];
                while groups.get(*count).is_some_and(|group| group.kernels.contains(kernel)) {
                    *count += 1;
                }
                *number = (*number).max(*count);
            }
        }
        while groups.get(*number).is_some_and(|group| !group.kernels.is_disjoint(kernels)) {
            *number += 1;
        }
        if *number == groups.len() {
            groups.push(Group::default());
        }
        groups[*number].kernels |= &**kernels;
        groups[*number].members.push(index);
    }
    groups
}

//! Where `extern __shared__` memory starts.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::uses::DynamicUser;
use super::{Block, DYNAMIC_ALIGN};
use crate::link::Pruned;
use crate::link::layout::Layout;
use crate::model::SymbolId;

/// All `extern __shared__` names are one array, so a kernel and its callees must agree on where it
/// starts. Kernels that are tied together by such callees all grow to the largest of them, and get
/// the strictest alignment.
pub(super) fn place_dynamic(
    link: &Pruned<'_, '_>,
    users: &[DynamicUser],
    blocks: &mut [Block],
    layout: &mut Layout<'_>,
) {
    let mut ties = UnionFind::new(blocks.len());
    let mut seen = HashSet::default();
    let mut kernel_of_name: HashMap<SymbolId, usize> = HashMap::default();
    for user in users {
        let first = first_kernel(user);
        if seen.insert(Arc::as_ptr(&user.kernels)) {
            for place in user.kernels.iter() {
                ties.union(first, place as usize);
                blocks[place as usize].has_dynamic = true;
            }
        }
        // A debugger is told one address for each name.
        if link.options.debug {
            for &name in &user.names {
                ties.union(first, *kernel_of_name.entry(name).or_insert(first));
            }
        }
    }

    let mut aligns = vec![DYNAMIC_ALIGN; blocks.len()];
    for user in users {
        let align = &mut aligns[ties.find(first_kernel(user))];
        for &name in &user.names {
            *align = declared_alignment(link, name).max(*align);
        }
    }
    let mut starts = vec![0; blocks.len()];
    for (place, block) in blocks.iter().enumerate() {
        let tie = ties.find(place);
        starts[tie] = block.end.next_multiple_of(aligns[tie]).max(starts[tie]);
    }
    for (place, block) in blocks.iter_mut().enumerate() {
        if block.has_dynamic {
            let tie = ties.find(place);
            (block.end, block.align) = (starts[tie], block.align.max(aligns[tie]));
        }
    }
    for user in users {
        let start = blocks[first_kernel(user)].end;
        layout.dynamic_shared.insert(user.function, start);
        for &name in &user.names {
            let latest = layout.allocated.entry(name).or_default();
            *latest = start.max(*latest);
        }
    }
}

fn first_kernel(user: &DynamicUser) -> usize {
    user.kernels.min().unwrap_or(0) as usize
}

pub(super) fn declared_alignment(link: &Pruned<'_, '_>, name: SymbolId) -> u64 {
    if link.format.conventions().aligns_dynamic_shared { link.program.symbols[name].value.max(1) } else { 1 }
}

/// Disjoint sets of indices.
struct UnionFind(Vec<usize>);

impl UnionFind {
    fn new(count: usize) -> Self {
        Self((0..count).collect())
    }

    fn find(&mut self, mut index: usize) -> usize {
        while self.0[index] != index {
            self.0[index] = self.0[self.0[index]];
            index = self.0[index];
        }
        index
    }

    fn union(&mut self, left: usize, right: usize) {
        let (left, right) = (self.find(left), self.find(right));
        self.0[right] = left;
    }
}

//! Where `extern __shared__` memory starts.

use std::sync::Arc;

use foldhash::HashSet;

use super::{Block, DYNAMIC_ALIGN};
use crate::link::graph::KernelSet;
use crate::link::layout::Layout;
use crate::model::FunctionId;

/// All `extern __shared__` names are one array, so a kernel and its callees must agree on where it
/// starts. Kernels that are tied together by such callees all grow to the largest of them.
pub(super) fn place_dynamic(
    users: &[(FunctionId, KernelSet)],
    blocks: &mut [Block],
    layout: &mut Layout<'_>,
) {
    let mut ties = UnionFind::new(blocks.len());
    let mut seen = HashSet::default();
    let distinct: Vec<_> = users
        .iter()
        .map(|(_, kernels)| kernels)
        .filter(|&kernels| seen.insert(Arc::as_ptr(kernels)))
        .collect();
    let first = |kernels: &KernelSet| kernels.min().unwrap_or(0) as usize;
    let members =
        || distinct.iter().flat_map(|kernels| kernels.iter().map(|place| (first(kernels), place as usize)));
    members().for_each(|(first, place)| ties.union(first, place));

    let mut starts = vec![0; blocks.len()];
    for (place, block) in blocks.iter().enumerate() {
        let start = &mut starts[ties.find(place)];
        *start = block.end.next_multiple_of(DYNAMIC_ALIGN).max(*start);
    }
    for (_, place) in members() {
        let block = &mut blocks[place];
        (block.end, block.align) = (starts[ties.find(place)], block.align.max(DYNAMIC_ALIGN));
    }
    layout
        .dynamic_shared
        .extend(users.iter().map(|(function, kernels)| (*function, blocks[first(kernels)].end)));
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

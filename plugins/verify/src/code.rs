//! One function, as the checks walk through it.

use std::collections::HashSet;

use warpld_plugin::abi::{self, Access, Control};
use warpld_plugin::{BasicBlock, Link, Timings};

/// This stall lasts until all that is in flight is done. Debug code relies on that instead of scoreboards.
pub const DRAIN: u8 = 0;
/// A branch with a known target leads there, or to the next instruction.
const MOST_BRANCH_SUCCESSORS: usize = 2;

pub struct Code<'a> {
    pub model: Timings<'a>,
    pub controls: Vec<Control>,
    edges: Edges,
    /// The `FLOW_` code of each call and return.
    pub flows: Vec<u32>,
    return_sites: HashSet<usize>,
    /// The scoreboards that a `DEPBAR` names.
    pub named: u8,
}

/// Accesses of two instructions to the same register, where at least one of them writes.
#[derive(Clone, Copy)]
pub struct Conflict<'a> {
    /// The place of `first` among the accesses of the earlier instruction.
    pub place: usize,
    pub first: &'a Access,
    pub second: &'a Access,
}

impl Conflict<'_> {
    /// What the later instruction does, such as `reads R0`.
    pub fn action(&self) -> String {
        let verb = if self.second.writes() { "writes" } else { "reads" };
        format!("{verb} {}", self.second.name())
    }

    /// For `Hazard::what`, if the first access may not have happened yet.
    pub fn still_in_use(&self) -> String {
        let state = if self.first.writes() { "written" } else { "read" };
        format!("{}, which may still be being {state} by", self.action())
    }
}

impl<'a> Code<'a> {
    pub fn new(link: &Link<'a>) -> Self {
        let function = link.function();
        let model = link.timings(function);
        let edges = Edges::new(&model, &link.blocks(function));
        let mut flows = vec![abi::FLOW_NEXT; model.instructions.len()];
        let mut return_sites = HashSet::new();
        let mut named = 0;
        for (index, (timing, &word)) in model.instructions.iter().zip(link.words(function).iter()).enumerate()
        {
            // Each call and return is a boundary, so the others need no decoding.
            if timing.has(abi::TIMING_IS_BOUNDARY) {
                flows[index] = link.decode(&[word])[0].flow;
            }
            if flows[index] == abi::FLOW_RETURN {
                return_sites.extend(edges.after(index));
            }
            named |= Control::bit(timing.limited_scoreboard);
        }
        Self { model, controls: link.controls(function), edges, flows, return_sites, named }
    }

    /// The instructions that are known to be able to follow this one.
    pub fn after(&self, index: usize) -> &[usize] {
        self.edges.after(index)
    }

    /// The first instruction after which no path can be followed, though some go on.
    pub fn first_dead_end(&self) -> Option<usize> {
        self.edges.first_dead_end
    }

    /// Whether some return leads there. ptxas also uses calls as jumps.
    pub fn is_return_site(&self, index: usize) -> bool {
        self.return_sites.contains(&index)
    }

    /// Whether the model covers an instruction, and its stall is a number of cycles.
    pub fn is_timed_by_stall(&self, index: usize) -> bool {
        self.model.instructions[index].has(abi::TIMING_IS_COVERED) && self.controls[index].stall != DRAIN
    }

    pub fn writes(&self, index: usize, register: u16) -> bool {
        self.model.accesses(index).iter().any(|access| access.writes() && access.reg == register)
    }

    /// Whether instruction `index` changes the predicate that guards `guarded`.
    pub fn changes_guard(&self, index: usize, guarded: usize) -> bool {
        let guard = self.model.instructions[guarded].guard;
        guard != abi::NO_REGISTER && self.writes(index, guard)
    }

    pub fn conflicts(&self, earlier: usize, later: usize) -> impl Iterator<Item = Conflict<'_>> {
        let seconds = self.model.accesses(later);
        self.model.accesses(earlier).iter().enumerate().flat_map(move |(place, first)| {
            seconds
                .iter()
                .filter(move |second| first.reg == second.reg && (first.writes() || second.writes()))
                .map(move |second| Conflict { place, first, second })
        })
    }
}

/// The control flow from one instruction to the next, as far as it is known.
struct Edges {
    /// The instructions that can follow each, from `starts[index]` to `starts[index + 1]`.
    followers: Vec<usize>,
    starts: Vec<usize>,
    first_dead_end: Option<usize>,
}

impl Edges {
    fn new(model: &Timings<'_>, blocks: &[BasicBlock]) -> Self {
        let mut edges = Self { followers: Vec::new(), starts: vec![0], first_dead_end: None };
        for block in blocks {
            // Where the graph has had to allow every block, any path would be a guess.
            let successors = block.successors.len();
            let goes_anywhere = successors > MOST_BRANCH_SUCCESSORS && successors >= blocks.len();
            let (start, end) = (block.instructions.start as usize, block.instructions.end as usize);
            for index in start..end {
                let is_last = index + 1 == end;
                if !model.instructions[index].has(abi::TIMING_IS_COVERED) || is_last && goes_anywhere {
                    edges.first_dead_end.get_or_insert(index);
                } else if is_last {
                    for &next in &block.successors {
                        edges.followers.push(blocks[next as usize].instructions.start as usize);
                    }
                } else {
                    edges.followers.push(index + 1);
                }
                edges.starts.push(edges.followers.len());
            }
        }
        edges
    }

    fn after(&self, index: usize) -> &[usize] {
        &self.followers[self.starts[index]..self.starts[index + 1]]
    }
}

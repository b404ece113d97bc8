//! One function, as the checks walk through it.

use std::collections::HashSet;

use warpld_plugin::abi::{self, Access, Control};
use warpld_plugin::{Link, Timings};

pub struct Code<'a> {
    pub model: Timings<'a>,
    pub controls: Vec<Control>,
    /// The instructions that can follow each, from `starts[index]` to `starts[index + 1]`.
    followers: Vec<usize>,
    starts: Vec<usize>,
    /// The `FLOW_` code of each call and return.
    pub flows: Vec<u32>,
    return_sites: HashSet<usize>,
    /// The scoreboards that a `DEPBAR` names.
    pub named: u8,
    /// The first instruction after which no path can be followed, though some go on.
    pub first_dead_end: Option<usize>,
}

impl<'a> Code<'a> {
    pub fn new(link: &Link<'a>) -> Self {
        let function = link.function();
        let (model, blocks) = (link.timings(function), link.blocks(function));
        let (mut followers, mut starts, mut first_dead_end) = (Vec::new(), vec![0], None);
        for block in &blocks {
            for index in block.instructions.clone() {
                // Where the graph has had to allow every block, any path would be a guess.
                let is_known = model.instructions[index as usize].has(abi::TIMING_IS_COVERED);
                if is_known && index + 1 < block.instructions.end {
                    followers.push(index as usize + 1);
                } else if is_known && block.successors.len() < blocks.len().max(3) {
                    followers.extend(
                        block
                            .successors
                            .iter()
                            .map(|&next| blocks[next as usize].instructions.start as usize),
                    );
                } else {
                    first_dead_end.get_or_insert(index as usize);
                }
                starts.push(followers.len());
            }
        }
        let words = link.words(function);
        let flow = |(timing, &word): (&abi::Timing, _)| {
            if timing.has(abi::TIMING_IS_BOUNDARY) { link.decode(&[word])[0].flow } else { abi::FLOW_NEXT }
        };
        let flows: Vec<_> = model.instructions.iter().zip(words.iter()).map(flow).collect();
        let returns = (0..flows.len()).filter(|&index| flows[index] == abi::FLOW_RETURN);
        let return_sites =
            returns.flat_map(|index| &followers[starts[index]..starts[index + 1]]).copied().collect();
        let named = model
            .instructions
            .iter()
            .fold(0, |named, timing| named | Control::bit(timing.limited_scoreboard));
        Self {
            model,
            named,
            first_dead_end,
            controls: link.controls(function),
            followers,
            starts,
            flows,
            return_sites,
        }
    }

    pub fn after(&self, index: usize) -> &[usize] {
        &self.followers[self.starts[index]..self.starts[index + 1]]
    }

    /// Whether some return leads there. ptxas also uses calls as jumps.
    pub fn is_return_site(&self, index: usize) -> bool {
        self.return_sites.contains(&index)
    }

    /// Whether instruction `index` changes the predicate that guards `guarded`.
    pub fn changes_guard(&self, index: usize, guarded: usize) -> bool {
        let guard = self.model.instructions[guarded].guard;
        guard != abi::NO_REGISTER
            && self.model.accesses(index).iter().any(|access| access.writes() && access.reg == guard)
    }

    /// The accesses of `earlier` and `later` to the same register, where one of them writes.
    pub fn conflicts(&self, earlier: usize, later: usize) -> impl Iterator<Item = (usize, &Access, &Access)> {
        self.model.accesses(earlier).iter().enumerate().flat_map(move |(place, first)| {
            let clashes =
                move |second: &&Access| first.reg == second.reg && (first.writes() || second.writes());
            self.model.accesses(later).iter().filter(clashes).map(move |second| (place, first, second))
        })
    }
}

pub fn verb(access: &Access) -> &'static str {
    if access.writes() { "writes" } else { "reads" }
}

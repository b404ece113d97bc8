//! The function that a pass is scheduling. Instructions and blocks go by their places in it.

use std::ops::Range;

use warpld_plugin::abi::{self, Control, NO_SCOREBOARD};
use warpld_plugin::{BasicBlock, Link, Timings};

use crate::hardware::{ALL_SCOREBOARDS, DRAINING_STALL, LONGEST_STALL, SCOREBOARDS};
use crate::knobs;

/// The padding is a block with a branch to itself, and a block of `NOP`s.
const MOST_PADDING_BLOCKS: usize = 2;

pub struct Body<'a> {
    pub model: Timings<'a>,
    pub blocks: Vec<BasicBlock>,
    /// The schedule: a copy of each instruction's control field, for the pass to change.
    pub controls: Vec<Control>,
    /// The scoreboards that the program names itself, which are not for a pass to give out.
    pub named: u8,
}

impl<'a> Body<'a> {
    pub fn new(link: &Link<'a>) -> Self {
        let function = link.function();
        let model = link.timings(function);
        let mut named = 0;
        for timing in &model.instructions {
            named |= Control::bit(timing.named_scoreboard) | Control::bit(timing.limited_scoreboard);
        }
        // Without a model of the architecture there are no timings, and the host fails the link once the pass returns.
        let mut controls = link.controls(function);
        controls.truncate(model.instructions.len());
        Self { model, blocks: link.blocks(function), controls, named }
    }

    /// For a pass that declares the knob `FORCE_TCGEN05`.
    pub fn to_schedule(link: &Link<'a>) -> Self {
        let mut body = Self::new(link);
        if knobs::is_on(link, knobs::FORCE_TCGEN05) {
            body.isolate_unconfirmed();
        }
        body
    }

    /// Changes the model so that nothing is in flight before or after an instruction of tcgen05.
    fn isolate_unconfirmed(&mut self) {
        for timing in &mut self.model.instructions {
            if !timing.has(abi::TIMING_IS_UNCONFIRMED) {
                continue;
            }
            timing.flags |= abi::TIMING_IS_BOUNDARY;
            if timing.has(abi::TIMING_TAKES_WRITE_SCOREBOARD | abi::TIMING_TAKES_READ_SCOREBOARD) {
                timing.flags |= abi::TIMING_IS_AWAITED;
            }
        }
    }

    /// The first instruction that keeps the function from being scheduled: one that the model does not cover, or a
    /// `DEPBAR` in a program that leaves no scoreboard to give out.
    pub fn obstacle(&self) -> Option<usize> {
        let names_all = self.named == ALL_SCOREBOARDS;
        self.model.instructions.iter().position(|timing| {
            !timing.has(abi::TIMING_IS_COVERED) || names_all && timing.limited_scoreboard != NO_SCOREBOARD
        })
    }

    /// The instructions of a block.
    pub fn range(&self, block: usize) -> Range<usize> {
        let instructions = &self.blocks[block].instructions;
        instructions.start as usize..instructions.end as usize
    }

    /// The last instruction of a block.
    pub fn last_of(&self, block: usize) -> usize {
        self.range(block).end - 1
    }

    /// The block that holds an instruction.
    pub fn block_of(&self, index: usize) -> usize {
        self.blocks.partition_point(|block| block.instructions.end as usize <= index)
    }

    /// The instruction at which the padding starts, or the function's length if there is none.
    pub fn padding(&self) -> usize {
        let mut start = self.controls.len();
        for block in (1..self.blocks.len()).rev().take(MOST_PADDING_BLOCKS) {
            if !self.is_idle(block) {
                break;
            }
            start = self.range(block).start;
        }
        start
    }

    /// Whether no other block leads to this one, it leads to no earlier one, and it does nothing.
    fn is_idle(&self, block: usize) -> bool {
        let BasicBlock { predecessors, successors, .. } = &self.blocks[block];
        predecessors.iter().all(|&from| from as usize == block)
            && successors.iter().all(|&to| to as usize >= block)
            && self.range(block).all(|index| {
                self.model.accesses(index).is_empty()
                    && !self.model.instructions[index].has(abi::TIMING_IS_BOUNDARY)
            })
    }

    /// Forgets the schedule. What a `DEPBAR` counts keeps its scoreboard, since that is part of the program.
    pub fn reset(&mut self) {
        let padding = self.padding();
        // For these scoreboards only the old schedule tells which operations the `DEPBAR` counts.
        let mut known_from_schedule = self.named;
        for timing in &self.model.instructions {
            known_from_schedule &= !Control::bit(timing.named_scoreboard);
        }
        for (index, timing) in self.model.instructions.iter().enumerate() {
            let old_write = self.controls[index].write;
            let takes_write = timing.has(abi::TIMING_TAKES_WRITE_SCOREBOARD);
            let drains = index >= padding || timing.has(abi::TIMING_DRAINS);
            let stall = if drains { DRAINING_STALL } else { LONGEST_STALL };
            let mut control = Control { stall, ..Control::SLOW };
            if !takes_write {
                control.read = timing.named_scoreboard;
            } else if timing.named_scoreboard != NO_SCOREBOARD {
                control.write = timing.named_scoreboard;
            } else if Control::bit(old_write) & known_from_schedule != 0 {
                control.write = old_write;
            }
            self.controls[index] = control;
        }
    }

    /// Whether anything may have to wait for an instruction's write scoreboard.
    pub fn has_late_result(&self, index: usize) -> bool {
        let timing = &self.model.instructions[index];
        if !timing.has(abi::TIMING_TAKES_WRITE_SCOREBOARD) {
            return false;
        }
        if timing.has(abi::TIMING_IS_AWAITED | abi::TIMING_MAY_ACQUIRE) {
            return true;
        }
        // Without a read scoreboard, the write scoreboard has to tell that the sources are read.
        let counts_sources = !timing.has(abi::TIMING_TAKES_READ_SCOREBOARD);
        self.model
            .accesses(index)
            .iter()
            .any(|access| access.is_late() && (access.writes() || counts_sources))
    }

    /// The cycles after which an instruction's results of fixed latency are ready for any common use.
    pub fn settles(&self, index: usize) -> u8 {
        let prompt = self.model.accesses(index).iter().filter(|access| !access.is_late());
        prompt.map(|access| access.settles).max().unwrap_or(0)
    }

    /// The scoreboards that a pass may give out, by rising number.
    pub fn free_scoreboards(&self) -> impl DoubleEndedIterator<Item = u8> + Clone + use<> {
        let named = self.named;
        (0..SCOREBOARDS).filter(move |&board| Control::bit(board) & named == 0)
    }
}

//! The function that a pass is scheduling.

use std::ops::Range;

use warpld_plugin::abi::{self, Control, Descriptor, Timing};
use warpld_plugin::{BasicBlock, Link, Timings};

use crate::{knobs, offset_of};

pub const KEPT: Descriptor<'static> = Descriptor::new(
    "kept",
    abi::SEVERITY_REMARK,
    "The timing model does not cover this instruction, so its function keeps ptxas's schedule.",
);
pub const FALLBACK: Descriptor<'static> = Descriptor::new(
    "conservative-schedule",
    abi::SEVERITY_WARNING,
    "The timing model does not cover this instruction, and its function cannot keep ptxas's schedule, since a pass has \
     edited it or it was compiled for another chip. Each of its instructions now waits for the one before, which is many \
     times slower. The instruction itself has only the scoreboards that it came with.",
);
/// One bit for each scoreboard.
pub const ALL_SCOREBOARDS: u8 = 0x3f;

pub struct Body<'a> {
    pub model: Timings<'a>,
    pub blocks: Vec<BasicBlock>,
    pub controls: Vec<Control>,
    /// The scoreboards that the program names itself, which are not for a pass to give out.
    pub named: u8,
}

impl<'a> Body<'a> {
    pub fn new(link: &Link<'a>) -> Self {
        let (function, model) = (link.function(), link.timings(link.function()));
        let names =
            |timing: &Timing| Control::bit(timing.named_scoreboard) | Control::bit(timing.limited_scoreboard);
        let named = model.instructions.iter().fold(0, |named, timing| named | names(timing));
        Self { model, blocks: link.blocks(function), controls: link.controls(function), named }
    }

    /// For a pass that declares the knob `FORCE_TCGEN05`.
    pub fn to_schedule(link: &Link<'a>) -> Self {
        let mut body = Self::new(link);
        if knobs::is_on(link, knobs::FORCE_TCGEN05) {
            for timing in body.model.instructions.iter_mut().filter(|own| own.has(abi::TIMING_IS_UNCONFIRMED))
            {
                timing.flags |= abi::TIMING_IS_BOUNDARY;
                if timing.has(abi::TIMING_TAKES_WRITE_SCOREBOARD | abi::TIMING_TAKES_READ_SCOREBOARD) {
                    timing.flags |= abi::TIMING_IS_AWAITED;
                }
            }
        }
        body
    }

    /// The first instruction that keeps the function from being scheduled.
    pub fn obstacle(&self) -> Option<usize> {
        self.model.instructions.iter().position(|timing| {
            !timing.has(abi::TIMING_IS_COVERED)
                || self.named == ALL_SCOREBOARDS && timing.limited_scoreboard != abi::NO_SCOREBOARD
        })
    }

    /// Says why the function is not scheduled, and returns whether its schedule can stay.
    pub fn explain(&self, link: &Link<'_>, obstacle: usize) -> bool {
        let (function, index) = (link.function(), obstacle as u32);
        let row = link.functions()[function];
        let stays = row.flags & (abi::IS_EDITED | abi::IS_FOR_ANOTHER_CHIP) == 0;
        let (kind, outcome) =
            if stays { (KEPT, "keeps its schedule") } else { (FALLBACK, "gets a conservative schedule") };
        let text = link.print(link.words(function)[index], index);
        link.emit_at(
            kind,
            function,
            offset_of(obstacle),
            format!("'{}' {outcome}, since the model does not cover '{text}'", row.name),
        );
        stays
    }

    pub fn range(&self, block: usize) -> Range<usize> {
        let own = &self.blocks[block].instructions;
        own.start as usize..own.end as usize
    }

    /// Where the padding starts: the blocks at the end that nothing leads to, and that use no register.
    pub fn padding(&self) -> usize {
        let is_idle = |&block: &usize| {
            self.blocks[block].predecessors.iter().all(|&from| from as usize == block)
                && self.range(block).all(|index| {
                    self.model.accesses(index).is_empty()
                        && !self.model.instructions[index].has(abi::TIMING_IS_BOUNDARY)
                })
                && self.blocks[block].successors.iter().all(|&to| to as usize >= block)
        };
        let first = (1..self.blocks.len()).rev().take(2).take_while(is_idle).last();
        first.map_or(self.controls.len(), |block| self.range(block).start)
    }

    /// Forgets the schedule. What a `DEPBAR` counts keeps its scoreboard, since that is part of the program.
    pub fn reset(&mut self) {
        let padding = self.padding();
        let groups = self
            .model
            .instructions
            .iter()
            .fold(0, |groups, timing| groups | Control::bit(timing.named_scoreboard));
        for (index, (control, timing)) in self.controls.iter_mut().zip(&self.model.instructions).enumerate() {
            let is_counted = Control::bit(control.write) & self.named & !groups != 0
                && timing.has(abi::TIMING_TAKES_WRITE_SCOREBOARD);
            let write = if is_counted { control.write } else { abi::NO_SCOREBOARD };
            let stall =
                if index >= padding || timing.has(abi::TIMING_DRAINS) { 0 } else { Control::SLOW.stall };
            *control = Control { write, stall, ..Control::SLOW };
            if timing.named_scoreboard != abi::NO_SCOREBOARD {
                let field = if timing.has(abi::TIMING_TAKES_WRITE_SCOREBOARD) {
                    &mut control.write
                } else {
                    &mut control.read
                };
                *field = timing.named_scoreboard;
            }
        }
    }

    /// Whether anything may have to wait for an instruction's write scoreboard.
    pub fn has_late_result(&self, index: usize) -> bool {
        let timing = &self.model.instructions[index];
        timing.has(abi::TIMING_TAKES_WRITE_SCOREBOARD)
            && (timing.has(abi::TIMING_IS_AWAITED | abi::TIMING_MAY_ACQUIRE)
                || self.model.accesses(index).iter().any(|access| {
                    access.is_late() && (access.writes() || !timing.has(abi::TIMING_TAKES_READ_SCOREBOARD))
                }))
    }

    /// The scoreboards that a pass may give out, by rising number.
    pub fn free_scoreboards(&self) -> impl DoubleEndedIterator<Item = u8> + Clone + use<> {
        let named = self.named;
        (0..6).filter(move |&board| Control::bit(board) & named == 0)
    }
}

//! Lengthens stalls until every instruction is far enough from those before it, along every path.
//!
//! For each instruction in turn, a walk goes backwards along every path to it and adds up the stalls, until so many
//! cycles have passed that nothing earlier can matter. Where an earlier instruction is too near, the stalls between
//! the two grow, the latest first. What even the longest stalls cannot give is left to `NOP`s.
//!
//! Invariant: stalls only grow, so a distance that has once been reached stays.
//!
//! ```text
//! IADD3 R0, R1, R2, RZ    stall=1         say that a reader of R0 must come 5 cycles later
//! MOV R3, RZ              stall=1 -> 4    the latest stall takes the 3 cycles that lack
//! IMAD R4, R0, R0, RZ                     the walk starts here
//! ```

use warpld_plugin::abi::{self, Access, Control, NewInstruction};
use warpld_plugin::{Link, Result};

use crate::body::Body;
use crate::hardware::{DRAINING_STALL, LONGEST_STALL, LONGEST_STAY, REGISTERS_PER_FILE};

/// A scoreboard counts an operation only from this many cycles after it issues.
const SCOREBOARD_DELAY: u8 = 2;
/// How much longer than its common readers a rare one may wait for a result.
const SPREAD: u8 = 4;

/// Which distances are to be kept.
#[derive(Clone, Copy, PartialEq)]
pub enum Demands {
    /// From a write to a later access, and between instructions as such.
    Results { takes_slowest_reader: bool },
    /// From a read to a later write.
    Sources,
}

impl Demands {
    /// Whether a distance is counted from this access.
    fn starts_at(self, access: &Access) -> bool {
        match self {
            Self::Results { .. } => access.writes(),
            Self::Sources => !access.writes(),
        }
    }

    /// Whether a distance is counted to this access.
    fn ends_at(self, access: &Access) -> bool {
        match self {
            Self::Results { .. } => true,
            Self::Sources => access.writes(),
        }
    }
}

/// Cycles that no stall could give, and that `NOP`s must spend before an instruction.
pub struct Filler {
    before: usize,
    cycles: u8,
}

pub fn lengthen(body: &mut Body<'_>, demands: Demands) -> Vec<Filler> {
    let padding = body.padding();
    let mut walk = Walk::new(body, demands);
    let mut fillers = Vec::new();
    for later in 0..padding {
        let cycles = walk.all_paths_to(later);
        if cycles != 0 {
            fillers.push(Filler { before: later, cycles });
        }
    }
    for control in &mut body.controls {
        if control.stall > LONGEST_STAY {
            control.stays = 0;
            control.reuse = 0;
        }
    }
    fillers
}

/// Hands the new control fields and the `NOP`s to the host.
pub fn submit(link: &Link<'_>, body: &Body<'_>, fillers: &[Filler]) -> Result {
    link.set_controls(link.function(), &body.controls);
    for filler in fillers {
        let nop = NewInstruction::from(link.assemble("NOP", 0)?);
        let nops = vec![nop; filler.cycles.div_ceil(LONGEST_STALL).into()];
        link.insert(link.function(), filler.before as u32, abi::PLACE_BEFORE, &nops);
    }
    Ok(())
}

/// The backward walk from one instruction after another.
struct Walk<'b, 'a> {
    body: &'b mut Body<'a>,
    demands: Demands,
    /// No distance in this function is longer.
    horizon: u8,
    /// For each instruction, the [`filter`] of the accesses that a distance starts at.
    start_filters: Vec<u64>,
    /// For each instruction, the block that it is the first of.
    block_starts: Vec<Option<usize>>,
    /// The instructions that have been walked past, the latest first.
    path: Vec<usize>,
    forks: Vec<Fork>,
}

/// A way back into another block that has yet to be walked.
struct Fork {
    /// The last instruction of that block.
    instruction: usize,
    /// How much of the path comes before the fork.
    path_length: usize,
}

impl<'b, 'a> Walk<'b, 'a> {
    fn new(body: &'b mut Body<'a>, demands: Demands) -> Self {
        let count = body.controls.len();
        let mut start_filters = Vec::with_capacity(count);
        let mut slowest = 0;
        for index in 0..count {
            let accesses = body.model.accesses(index);
            start_filters.push(filter(accesses.iter().filter(|access| demands.starts_at(access))));
            slowest = accesses.iter().map(|access| access.settles).fold(slowest, u8::max);
        }
        let horizon = if slowest > LONGEST_STALL { slowest + SPREAD } else { LONGEST_STALL };
        let mut block_starts = vec![None; count];
        for block in 0..body.blocks.len() {
            block_starts[body.range(block).start] = Some(block);
        }
        Self { body, demands, horizon, start_filters, block_starts, path: Vec::new(), forks: Vec::new() }
    }

    /// Lengthens the stalls before instruction `later`, and returns the most cycles that any path still lacks.
    fn all_paths_to(&mut self, later: usize) -> u8 {
        let accesses = self.body.model.accesses(later);
        let end_filter = filter(accesses.iter().filter(|access| self.demands.ends_at(access)));
        self.path.clear();
        let mut missing = 0;
        if self.step_back(later).is_some() {
            missing = self.rest_of_block(later, end_filter);
        }
        while let Some(fork) = self.forks.pop() {
            self.path.truncate(fork.path_length);
            self.path.push(fork.instruction);
            missing = missing.max(self.rest_of_block(later, end_filter));
        }
        missing
    }

    /// Walks on from the path's end to the horizon or to the start of that block. Returns the cycles that lack.
    fn rest_of_block(&mut self, later: usize, end_filter: u64) -> u8 {
        let mut earlier = self.path[self.path.len() - 1];
        let mut cycles = self.path.iter().map(|&index| self.cycles_of(index)).fold(0, u8::saturating_add);
        let mut missing = 0;
        while cycles < self.horizon && self.body.controls[earlier].stall != DRAINING_STALL {
            let mut needed = self.issue_distance(earlier, later);
            if self.start_filters[earlier] & end_filter != 0 {
                needed = needed.max(self.register_distance(earlier, later));
            }
            if needed > cycles {
                let lacking = self.add_to_path(needed - cycles);
                missing = missing.max(lacking);
                cycles = needed - lacking;
            }
            if cycles >= self.horizon {
                break;
            }
            let Some(previous) = self.step_back(earlier) else { break };
            earlier = previous;
            cycles += self.cycles_of(earlier);
        }
        missing
    }

    /// Adds the instruction before `index` to the path. At the start of a block it leaves forks instead.
    fn step_back(&mut self, index: usize) -> Option<usize> {
        if let Some(block) = self.block_starts[index] {
            for &from in &self.body.blocks[block].predecessors {
                self.forks.push(Fork {
                    instruction: self.body.last_of(from as usize),
                    path_length: self.path.len(),
                });
            }
            return None;
        }
        self.path.push(index - 1);
        Some(index - 1)
    }

    /// The least that passes from this instruction to the next.
    fn cycles_of(&self, index: usize) -> u8 {
        self.body.controls[index].stall.max(1)
    }

    /// Spreads `cycles` over the stalls of the path, and returns those that did not fit.
    fn add_to_path(&mut self, mut cycles: u8) -> u8 {
        for &index in &self.path {
            let stall = &mut self.body.controls[index].stall;
            if *stall != DRAINING_STALL {
                let more = cycles.min(LONGEST_STALL - *stall);
                *stall += more;
                cycles -= more;
            }
        }
        cycles
    }

    /// The cycles that must pass from `earlier`, which ends the path, to `later`, whichever registers they use.
    fn issue_distance(&self, earlier: usize, later: usize) -> u8 {
        let Body { model, controls, .. } = &*self.body;
        let mut cycles = 0;
        let boards = Control::bit(controls[earlier].write) | Control::bit(controls[earlier].read);
        let are_neighbours = self.path.len() == 1;
        if are_neighbours && controls[later].wait & boards != 0 {
            cycles = SCOREBOARD_DELAY;
        }
        if self.demands == Demands::Sources {
            return cycles;
        }
        let (first, second) = (&model.instructions[earlier], &model.instructions[later]);
        if first.has(abi::TIMING_IS_COVERED) && second.has(abi::TIMING_IS_COVERED) {
            cycles = cycles.max(model.latency(first.kind, second.kind).safe);
        }
        // The code on the other side of a call knows nothing of what is under way here.
        if second.has(abi::TIMING_IS_BOUNDARY) && !second.has(abi::TIMING_DRAINS) {
            cycles = cycles.max(self.body.settles(earlier).saturating_sub(second.stall.safe));
        }
        cycles
    }

    /// The cycles that must pass from `earlier` to `later` for the registers that they share.
    fn register_distance(&self, earlier: usize, later: usize) -> u8 {
        let model = &self.body.model;
        let takes_slowest_reader = self.demands == Demands::Results { takes_slowest_reader: true };
        let mut cycles = 0;
        for first in model.accesses(earlier).iter().filter(|access| self.demands.starts_at(access)) {
            for second in model.accesses(later) {
                if second.reg != first.reg || !self.demands.ends_at(second) {
                    continue;
                }
                cycles = cycles.max(model.latency(first.kind, second.kind).safe);
                if takes_slowest_reader && !first.is_late() {
                    cycles = cycles.max(first.settles);
                }
            }
        }
        cycles
    }
}

/// A bit for each register. Accesses whose filters share no bit share no register, which spares most pairs a search.
fn filter<'a>(accesses: impl Iterator<Item = &'a Access>) -> u64 {
    /// Moves the files apart, so that `R0`, `UR0` and `P0` get different bits.
    const FILE_STRIDE: u16 = 13;
    let mut bits = 0;
    for access in accesses {
        let file = access.reg / REGISTERS_PER_FILE;
        bits |= 1 << (u32::from(access.reg + file * FILE_STRIDE) % u64::BITS);
    }
    bits
}

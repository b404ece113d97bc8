//! Guesses which instruction will be the first to wait for each result.
//!
//! One walk goes backwards through the code as it is laid out, and remembers the next use of each register. It
//! follows no branches, except that a loop's first block counts again after the loop's end. A wrong guess costs only
//! cycles, since it steers nothing but the choice of scoreboards.
//!
//! ```text
//! 0  loop: FADD R2, R2, R0
//! 1        LDG R0, [R4]       deadline 3: the FADD of the next turn
//! 2        @P0 BRA loop
//! ```

use warpld_plugin::abi;

use crate::body::Body;
use crate::hardware::REGISTERS_PER_FILE;

/// The model lists accesses to the files up to that of the uniform predicates.
const REGISTERS: usize = (abi::FILE_UNIFORM_PREDICATE as usize + 1) * REGISTERS_PER_FILE as usize;

/// The nearest instructions that lie ahead. Where there is none, the function's length stands in.
struct Ahead {
    /// For each register, one that reads or writes it.
    uses: Vec<usize>,
    /// One at which nothing may be in flight.
    boundary: usize,
    /// One before which a load that acquires must be done.
    end_of_acquire: usize,
}

/// For each instruction, the first later one that is likely to wait for its result.
pub fn estimate(body: &Body<'_>) -> Vec<usize> {
    let count = body.controls.len();
    let mut ahead = Ahead { uses: vec![count; REGISTERS], boundary: count, end_of_acquire: count };
    let mut deadlines = vec![count; count];
    for block in (0..body.blocks.len()).rev() {
        let range = body.range(block);
        if let Some(&loop_head) = body.blocks[block].successors.iter().find(|&&to| to as usize <= block) {
            for (place, index) in body.range(loop_head as usize).enumerate().rev() {
                ahead.record_uses(body, index, range.end + place);
            }
        }
        for index in range.rev() {
            deadlines[index] = ahead.deadline(body, index);
            ahead.record_uses(body, index, index);
            let timing = &body.model.instructions[index];
            if timing.has(abi::TIMING_IS_BOUNDARY) {
                ahead.boundary = index;
            }
            if timing.has(abi::TIMING_ENDS_ACQUIRE) {
                ahead.end_of_acquire = index;
            }
        }
    }
    deadlines
}

impl Ahead {
    /// Takes the registers of instruction `index` to be used next at `position`.
    fn record_uses(&mut self, body: &Body<'_>, index: usize, position: usize) {
        for access in body.model.accesses(index) {
            self.uses[usize::from(access.reg)] = position;
        }
    }

    fn deadline(&self, body: &Body<'_>, index: usize) -> usize {
        let timing = &body.model.instructions[index];
        let mut deadline = self.boundary;
        for result in body.model.accesses(index).iter().filter(|access| access.writes()) {
            deadline = deadline.min(self.uses[usize::from(result.reg)]);
        }
        if timing.has(abi::TIMING_IS_AWAITED) {
            deadline = deadline.min(index + 1);
        }
        if timing.has(abi::TIMING_MAY_ACQUIRE) {
            deadline = deadline.min(self.end_of_acquire);
        }
        deadline
    }
}

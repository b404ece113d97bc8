//! Follows each operation of varying latency until a wait proves it done.
//!
//! The operation is the *producer*. Each path from it carries a [`State`], which says which waits would prove its
//! results written and its sources read. A path ends when both are proved, or at its first hazard.
//!
//! Invariant: a path is dropped where paths meet only if an earlier one came by knowing no more. There are only so many
//! states, so the walk ends even in loops, and no hazard is lost.
//!
//! ```text
//! LDG R0, [R4]     write=2    the producer: a wait for 2 proves both
//! @P0 BRA skip
//! MOV R1, RZ       wait=2     this path ends here
//! skip: FADD R2, R0, R0       the other one arrives with R0 unproved: a hazard
//! ```

mod clash;
mod state;

use warpld_plugin::abi::{self, Access};

use crate::Hazard;
use crate::code::{Code, DRAIN};
use state::State;

/// The operation that is being followed.
#[derive(Clone, Copy)]
struct Producer {
    index: usize,
    /// It uses no register, and its write scoreboard tells when it has taken effect.
    is_fence: bool,
}

impl Producer {
    fn new(code: &Code<'_>, index: usize) -> Self {
        let timing = &code.model.instructions[index];
        let is_fence = timing.has(abi::TIMING_IS_AWAITED)
            && timing.has(abi::TIMING_SYNCHRONISES)
            && timing.has(abi::TIMING_TAKES_WRITE_SCOREBOARD)
            && timing.access_count == 0;
        Self { index, is_fence }
    }

    /// Whether ptxas may rely on one of the `ORDER_` relaxations, between a `SIDE_` of this and instruction `later`.
    fn allows(self, code: &Code<'_>, relaxation: u16, side: u8, later: usize) -> bool {
        code.model.order(self.index, later).possible & (relaxation << side) != 0
    }
}

/// Whether an access is known to need a scoreboard.
fn is_binding(access: &Access) -> bool {
    access.is_late() && access.flags & abi::ACCESS_IS_DOUBTFUL == 0
}

pub fn check(code: &Code<'_>, hazards: &mut Vec<Hazard>) {
    let mut walk = Walk::new(code);
    for index in 0..code.controls.len() {
        walk.follow(Producer::new(code, index), hazards);
    }
}

/// A path that has come as far as instruction `index`.
struct Path {
    index: usize,
    state: State,
}

/// The last producer that came by an instruction, and in which states.
#[derive(Clone, Default)]
struct Visits {
    producer: Option<usize>,
    states: Vec<State>,
}

/// What the walks from all producers of a function share.
struct Walk<'c, 'a> {
    code: &'c Code<'a>,
    /// For each instruction, how many others it can follow.
    ways_in: Vec<u8>,
    visits: Vec<Visits>,
    paths: Vec<Path>,
}

impl<'c, 'a> Walk<'c, 'a> {
    fn new(code: &'c Code<'a>) -> Self {
        let count = code.controls.len();
        let mut ways_in = vec![0_u8; count];
        for index in 0..count {
            for &next in code.after(index) {
                ways_in[next] = ways_in[next].saturating_add(1);
            }
        }
        Self { code, ways_in, visits: vec![Visits::default(); count], paths: Vec::new() }
    }

    fn follow(&mut self, producer: Producer, hazards: &mut Vec<Hazard>) {
        let code = self.code;
        let start = State::at_issue(code, producer);
        if start.is_done() || code.controls[producer.index].stall == DRAIN {
            return;
        }
        for &next in code.after(producer.index) {
            self.paths.push(Path { index: next, state: start });
        }
        while let Some(Path { index, mut state }) = self.paths.pop() {
            if !self.visit(producer, index, state) {
                continue;
            }
            state.apply_waits(code, index);
            if state.is_done() {
                continue;
            }
            if let Some(hazard) = clash::find(code, producer, index, &state) {
                hazards.push(hazard);
                continue;
            }
            if code.controls[index].stall == DRAIN {
                continue;
            }
            state.apply_issue(code, producer, index);
            for &next in code.after(index) {
                if let Some(state) = state.along_edge(code, index, next) {
                    self.paths.push(Path { index: next, state });
                }
            }
        }
    }

    /// Records that a path has come to instruction `index`, and says whether it can find anything new.
    fn visit(&mut self, producer: Producer, index: usize, state: State) -> bool {
        let paths_meet = self.ways_in[index] > 1 || index == producer.index;
        if !paths_meet {
            return true;
        }
        let visits = &mut self.visits[index];
        if visits.producer != Some(producer.index) {
            visits.producer = Some(producer.index);
            visits.states.clear();
        }
        if visits.states.iter().any(|earlier| earlier.subsumes(state)) {
            return false;
        }
        visits.states.push(state);
        true
    }
}

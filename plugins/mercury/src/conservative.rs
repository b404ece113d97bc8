//! `conservative`: each instruction is done before the next one starts.
//!
//! All late accesses count on one scoreboard, every instruction waits for it, and every stall is the longest.

use warpld_plugin::abi::{self, Control, Fact, NO_SCOREBOARD};
use warpld_plugin::{Info, Link, Pass, Result};

use crate::body::Body;
use crate::fallback::{self, FALLBACK, KEPT};
use crate::hardware::{DRAINING_STALL, LONGEST_STALL};
use crate::knobs;
use crate::stalls::{self, Demands};

/// ProcessO0WaitsAndSBs.
pub struct Conservative;

impl Pass for Conservative {
    const INFO: Info =
        Info::for_each_function("conservative", "Lets each instruction finish before the next starts")
            .knobs(&[knobs::FORCE_TCGEN05])
            .provides(&[Fact::SCHEDULE])
            .emits(&[KEPT, FALLBACK]);

    fn run(link: &Link<'_>) -> Result {
        let mut body = Body::to_schedule(link);
        if let Some(obstacle) = body.obstacle() {
            return fallback::keep_or_serialise(link, body, obstacle);
        }
        body.reset();
        serialise(link, body)
    }
}

/// Adds to the scoreboards and waits that the body has, and hands the result to the host.
pub fn serialise(link: &Link<'_>, mut body: Body<'_>) -> Result {
    let board = body.free_scoreboards().next_back().unwrap_or_default();
    let padding = body.padding();
    let mut in_use = 0;
    for index in 0..padding {
        give_scoreboard(&mut body, index, board);
        let (timing, control) = (&body.model.instructions[index], body.controls[index]);
        // The program itself waits for what a `DEPBAR` counts.
        if timing.named_scoreboard == NO_SCOREBOARD || timing.has(abi::TIMING_IS_AWAITED) {
            in_use |= Control::bit(control.write) | Control::bit(control.read);
        }
    }
    for (control, timing) in body.controls[..padding].iter_mut().zip(&body.model.instructions) {
        if timing.has(abi::TIMING_TAKES_WAITS) {
            control.wait |= in_use;
        }
        if control.stall != DRAINING_STALL {
            control.stall = LONGEST_STALL;
        }
        control.stays = 0;
        control.reuse = 0;
    }
    let fillers = stalls::lengthen(&mut body, Demands::Results { takes_slowest_reader: false });
    stalls::submit(link, &body, &fillers)
}

/// Puts an instruction on `board`, if it needs a scoreboard to tell that it is done and has none.
fn give_scoreboard(body: &mut Body<'_>, index: usize, board: u8) {
    let timing = &body.model.instructions[index];
    let is_late =
        timing.has(abi::TIMING_IS_AWAITED) || body.model.accesses(index).iter().any(abi::Access::is_late);
    let field = if body.has_late_result(index) {
        &mut body.controls[index].write
    } else if is_late && timing.has(abi::TIMING_TAKES_READ_SCOREBOARD) {
        &mut body.controls[index].read
    } else {
        return;
    };
    if *field == NO_SCOREBOARD {
        *field = board;
    }
}

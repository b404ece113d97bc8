//! `complete`: adds what is missing to control fields that a person has written, and takes nothing away.
//!
//! It is `scoreboard`, `wars` and `opex` without their fresh start. A new instruction comes with a stall of 1 and
//! nothing else, and gets its scoreboards when something has to wait for it.
//!
//! Invariant: stalls and waits only grow, and each scoreboard stays where it is.
//!
//! ```text
//! LDG R0, [R4]      write=2
//! LDS R1, [R6]      new             gets write=0
//! FADD R2, R0, R1   stall=8 wait=2  gets wait=0,2, and keeps its stall
//! ```

use warpld_plugin::abi::{self, Fact};
use warpld_plugin::{Info, Link, Pass, Result};

use crate::body::Body;
use crate::fallback::{self, FALLBACK, KEPT};
use crate::flight::{Flight, Side};
use crate::hardware::DRAINING_STALL;
use crate::scoreboard::ResultPolicy;
use crate::stalls::{self, Demands};
use crate::{knobs, wars};

/// See the module.
pub struct Complete;

impl Pass for Complete {
    const INFO: Info =
        Info::for_each_function("complete", "Adds the scoreboards, waits and stalls that the code lacks")
            .knobs(&[knobs::ASSUME_PORTABILITY, knobs::CROSS_BLOCK, knobs::FORCE_TCGEN05])
            .provides(&[Fact::SCHEDULE])
            .emits(&[KEPT, FALLBACK]);

    fn run(link: &Link<'_>) -> Result {
        let mut body = Body::to_schedule(link);
        if let Some(obstacle) = body.obstacle() {
            return fallback::keep_or_serialise(link, body, obstacle);
        }
        meet_own_needs(&mut body);
        let mut policy = ResultPolicy { drains: vec![false; body.controls.len()] };
        let in_flight = Flight::new(link, Side::Results).place_waits(&mut body, &mut policy);
        let mut sources = Flight::new(link, Side::Sources);
        sources.inherits = true;
        sources.place_waits(&mut body, &mut wars::LeastDelay { in_flight });
        let mut fillers = stalls::lengthen(&mut body, Demands::Results { takes_slowest_reader: false });
        fillers.extend(stalls::lengthen(&mut body, Demands::Sources));
        stalls::submit(link, &body, &fillers)
    }
}

/// Gives each instruction its least stall, and the scoreboard on which a `DEPBAR` counts it.
fn meet_own_needs(body: &mut Body<'_>) {
    for (control, timing) in body.controls.iter_mut().zip(&body.model.instructions) {
        if timing.has(abi::TIMING_DRAINS) && control.stall != DRAINING_STALL {
            (control.stall, control.stays, control.reuse) = (DRAINING_STALL, 0, 0);
        } else if control.stall != DRAINING_STALL {
            control.stall = control.stall.max(timing.stall.safe);
        }
        let has_scoreboard = control.write != abi::NO_SCOREBOARD || control.read != abi::NO_SCOREBOARD;
        if has_scoreboard {
            continue;
        }
        if timing.has(abi::TIMING_TAKES_WRITE_SCOREBOARD) {
            control.write = timing.named_scoreboard;
        } else {
            control.read = timing.named_scoreboard;
        }
    }
}

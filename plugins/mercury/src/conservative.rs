//! `conservative`: each instruction is done before the next one starts.

use warpld_plugin::abi::{self, Control, Fact, NO_SCOREBOARD};
use warpld_plugin::{Info, Link, Pass, Result};

use crate::body::{Body, FALLBACK, KEPT};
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
            return fall_back(link, body, obstacle);
        }
        body.reset();
        serialise(link, body)
    }
}

/// For a function that the model does not cover. If its schedule cannot stay as it is, it keeps all of its
/// scoreboards and waits, and gets more.
pub fn fall_back(link: &Link<'_>, body: Body<'_>, obstacle: usize) -> Result {
    if body.explain(link, obstacle) { Ok(()) } else { serialise(link, body) }
}

fn serialise(link: &Link<'_>, mut body: Body<'_>) -> Result {
    let (board, padding) = (body.free_scoreboards().next_back().unwrap_or_default(), body.padding());
    let mut in_use = 0;
    for index in 0..padding {
        let (timing, has_result) = (body.model.instructions[index], body.has_late_result(index));
        let reads_late = body.model.accesses(index).iter().any(|access| access.is_late());
        let control = &mut body.controls[index];
        if has_result && control.write == NO_SCOREBOARD {
            control.write = board;
        }
        if !has_result
            && control.read == NO_SCOREBOARD
            && timing.has(abi::TIMING_TAKES_READ_SCOREBOARD)
            && (reads_late || timing.has(abi::TIMING_IS_AWAITED))
        {
            control.read = board;
        }
        if timing.named_scoreboard == NO_SCOREBOARD || timing.has(abi::TIMING_IS_AWAITED) {
            in_use |= Control::bit(control.write) | Control::bit(control.read);
        }
        *control = Control {
            stall: if control.stall == 0 { 0 } else { stalls::LONGEST },
            stays: 0,
            reuse: 0,
            ..*control
        };
    }
    for (control, _) in body.controls[..padding]
        .iter_mut()
        .zip(&body.model.instructions)
        .filter(|(_, timing)| timing.has(abi::TIMING_TAKES_WAITS))
    {
        control.wait |= in_use;
    }
    let fillers = stalls::lengthen(&mut body, Demands::Results { takes_slowest_reader: false });
    stalls::submit(link, &body, &fillers)
}

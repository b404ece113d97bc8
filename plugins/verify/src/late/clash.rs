//! Whether an instruction may issue while a producer is still in flight.

use warpld_plugin::abi;

use super::Producer;
use super::state::{SCOREBOARD_DELAY, State};
use crate::Hazard;
use crate::code::{Code, Conflict};

/// The first reason why instruction `consumer` must not issue in this state.
pub fn find(code: &Code<'_>, producer: Producer, consumer: usize, state: &State) -> Option<Hazard> {
    let timing = &code.model.instructions[consumer];
    if state.guard_holds && code.model.instructions[producer.index].excludes(timing) {
        return None;
    }
    let allows = |relaxation: u16, side: u8| producer.allows(code, relaxation, side, consumer);
    let hazard = |what: String, boards: u8| {
        Some(Hazard { producer: producer.index, consumer, what, remedy: remedy(code, consumer, boards) })
    };

    for conflict in code.conflicts(producer.index, consumer) {
        let Conflict { first, second, .. } = conflict;
        let is_in_order = second.writes() && second.is_late() && allows(abi::ORDER_OVERWRITE, first.side());
        if !is_in_order && let Some(boards) = state.awaited(first) {
            return hazard(conflict.still_in_use(), boards);
        }
    }
    for access in code.model.accesses(producer.index) {
        let Some(boards) = state.awaited(access) else { continue };
        if timing.has(abi::TIMING_LEAVES) {
            return hazard(format!("leaves the function while {} is in use by", access.name()), boards);
        }
        if !allows(abi::ORDER_PASS, access.side()) {
            return hazard(format!("issues while {} is in use by", access.name()), boards);
        }
    }
    if producer.is_fence && !allows(abi::ORDER_PASS, abi::SIDE_RESULT) {
        return hazard("does not wait for the fence".into(), state.results.unwrap_or(0));
    }
    None
}

/// `boards` has a bit for each scoreboard that the consumer could have waited for.
fn remedy(code: &Code<'_>, consumer: usize, boards: u8) -> String {
    if boards == 0 {
        return "the earlier one needs a scoreboard, and the later one a wait for it".into();
    }
    if boards & code.controls[consumer].wait != 0 {
        return format!("it waits too soon: the earlier one needs a stall of {SCOREBOARD_DELAY}");
    }
    format!("it needs a wait for scoreboard {}", boards.trailing_zeros())
}

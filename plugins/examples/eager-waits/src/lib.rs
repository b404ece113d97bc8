//! Another policy for `scoreboard`: all results share one scoreboard, and none outlives its block.
//!
//! `docs/guides/replace-a-phase.md` goes through it.

use std::collections::HashSet;

use warpld_plugin::abi::{self, Control, Fact};
use warpld_plugin::{Info, Link, Pass, Result};

/// Programs name 0 and 5 themselves.
const SCOREBOARD: u8 = 2;

struct EagerWaits;

impl Pass for EagerWaits {
    const INFO: Info = Info::for_each_function("scoreboard", "Puts all results on one scoreboard")
        .consults(&[Fact::PADDED, Fact::EXPANDED])
        .provides(&[Fact::RESULT_WAITS])
        .invalidates(&[Fact::SOURCE_WAITS, Fact::STALLS]);

    fn run(link: &Link<'_>) -> Result {
        let function = link.this_function();
        let model = function.timings();
        // These keep the schedule that they have, which the later passes can build on.
        let is_plain = |timing: &abi::Timing| {
            timing.has(abi::TIMING_IS_COVERED)
                && timing.has(abi::TIMING_TAKES_WAITS)
                && !timing.has(abi::TIMING_IS_UNCONFIRMED)
                && timing.limited_scoreboard == abi::NO_SCOREBOARD
                && timing.named_scoreboard == abi::NO_SCOREBOARD
        };
        if !model.instructions.iter().all(is_plain) {
            return Ok(());
        }

        let mut controls = vec![Control::SLOW; model.instructions.len()];
        for block in function.blocks() {
            // What the blocks before have left in flight is not known, so the first instruction waits.
            let (mut in_flight, mut must_wait) = (HashSet::new(), true);
            for index in block.instructions.map(|index| index as usize) {
                let (timing, accesses) = (&model.instructions[index], model.accesses(index));
                must_wait |= accesses.iter().any(|access| in_flight.contains(&access.reg));
                if must_wait || timing.has(abi::TIMING_IS_BOUNDARY | abi::TIMING_ORDERS_OTHERS) {
                    controls[index].wait = Control::bit(SCOREBOARD);
                    in_flight.clear();
                }
                if timing.has(abi::TIMING_TAKES_WRITE_SCOREBOARD) {
                    controls[index].write = SCOREBOARD;
                    in_flight
                        .extend(accesses.iter().filter(|access| access.writes()).map(|access| access.reg));
                }
                must_wait = timing.has(abi::TIMING_IS_AWAITED);
            }
        }
        function.set_controls(&controls);
        Ok(())
    }
}

warpld_plugin::export!(EagerWaits);

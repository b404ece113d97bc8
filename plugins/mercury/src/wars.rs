//! `wars`: keeps a register from being overwritten while an earlier instruction has yet to read it.

use warpld_plugin::abi::{Control, Fact};
use warpld_plugin::{Info, Link, Pass, Result};

use crate::body::Body;
use crate::flight::{Flight, Pending, Policy, Side};
use crate::stalls::{self, Demands};
use crate::{assumes, knobs};

/// How many instructions before a wait are looked at when a scoreboard is chosen.
const HINDSIGHT: usize = 256;

/// MercGenerateWARs1 and 2. It adds only what is missing: before `opex` scoreboards, and after it stalls.
pub struct Wars;

impl Pass for Wars {
    const INFO: Info = Info::for_each_function("wars", "Protects sources that are still being read")
        .knobs(&[
            knobs::ASSUME_PORTABILITY,
            knobs::CONSUME_ASSUMES,
            knobs::CROSS_BLOCK,
            knobs::FORCE_TCGEN05,
            knobs::MULTI_READS,
        ])
        .consults(&[Fact::PADDED, Fact::EXPANDED, Fact::RESULT_WAITS, assumes::IN_FLIGHT])
        .provides(&[Fact::SOURCE_WAITS]);

    fn run(link: &Link<'_>) -> Result {
        let mut body = Body::to_schedule(link);
        if body.obstacle().is_some() {
            return Ok(());
        }
        let fact = if knobs::is_on(link, knobs::CONSUME_ASSUMES) {
            link.fact(assumes::IN_FLIGHT, link.function())
        } else {
            &[]
        };
        let mut policy = LeastDelay { in_flight: assumes::decode(fact, body.blocks.len()) };
        let mut flight = Flight::new(link, Side::Sources);
        flight.inherits = knobs::is_on(link, knobs::MULTI_READS);
        flight.place_waits(&mut body, &mut policy);
        let fillers = stalls::lengthen(&mut body, Demands::Sources);
        stalls::submit(link, &body, &fillers)
    }
}

struct LeastDelay {
    /// For each block, the scoreboards with results in flight when it starts.
    in_flight: Vec<u8>,
}

impl Policy for LeastDelay {
    /// The best is one that the waiter waits for anyway, and that nothing before it does.
    fn allocate(&mut self, body: &Body<'_>, reader: usize, waiter: usize, pending: &[Pending]) -> u8 {
        let block = body.blocks.partition_point(|block| block.instructions.end as usize <= waiter);
        let start = body.range(block).start;
        // The cycles that the slowest operation on each scoreboard may still take.
        let mut delays: [u16; 6] =
            std::array::from_fn(|board| if self.in_flight[block] >> board & 1 != 0 { 100 } else { 0 });
        let mut is_waited_early = 0;
        for index in start.max(waiter.saturating_sub(HINDSIGHT))..waiter {
            let control = body.controls[index];
            (0..6).filter(|board| control.wait >> board & 1 != 0).for_each(|board| delays[board] = 0);
            is_waited_early |= if index > reader { control.wait } else { 0 };
            if let Some(delay) = delays.get_mut(usize::from(control.write)) {
                *delay = body.model.instructions[index].cycles.max(*delay);
            }
        }
        let is_younger = |own: &&Pending| own.instruction as usize > reader;
        let of_younger = pending
            .iter()
            .filter(is_younger)
            .fold(0, |boards, own| boards | Control::bit(body.controls[own.instruction as usize].read));
        let cost = |&board: &u8| {
            let has = |boards: u8| boards & Control::bit(board) != 0;
            let delay = if has(body.controls[waiter].wait) { 0 } else { 2 + delays[usize::from(board)] };
            delay + u16::from(has(is_waited_early)) * 6 + u16::from(has(of_younger)) * 10
        };
        body.free_scoreboards().rev().min_by_key(cost).unwrap_or_default()
    }
}

//! `wars`: keeps a register from being overwritten while an earlier instruction has yet to read it.
//!
//! Most late reads need no scoreboard of their own, since a wait for the result comes first or nothing overwrites the
//! register. So a reader gets one only when [`Flight`] finds an instruction that has to wait for it. Reads at a fixed
//! time are protected by stalls.
//!
//! Invariant: the pass takes no scoreboard, wait or stall away, so it can run both before and after `opex`.
//!
//! ```text
//! LDG R0, [R4]     write=0
//! STG [R6], R1     read=0     given when the FADD is reached, which waits for 0 anyway
//! FADD R1, R0, R0  wait=0
//! MOV R4, RZ                  no wait: the LDG has its result, so it has read R4
//! ```

use warpld_plugin::abi::{Control, Fact};
use warpld_plugin::{Info, Link, Pass, Result};

use crate::body::Body;
use crate::flight::{Flight, Policy, Side};
use crate::hardware::SCOREBOARDS;
use crate::pending::Pending;
use crate::stalls::{self, Demands};
use crate::{assumes, knobs};

/// How many instructions before a wait are looked at when a scoreboard is chosen. It bounds the time for long blocks.
const HINDSIGHT: usize = 256;

// The costs of a scoreboard, in cycles. They steer the choice, and have no bearing on safety.

/// What a result from an earlier block is taken to need still, since the fact does not say which operation it is.
const LIVE_IN_CYCLES: u16 = 100;
/// The waiter does not wait for this scoreboard yet.
const NEW_WAIT_COST: u16 = 2;
/// An instruction between the reader and the waiter waits for it, and would then wait for the reader too.
const EARLY_WAIT_COST: u16 = 6;
/// A younger reader counts on it, and the waiter would wait for that one too.
const YOUNGER_READER_COST: u16 = 10;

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

pub struct LeastDelay {
    /// For each block, the scoreboards with results in flight when it starts.
    pub in_flight: Vec<u8>,
}

impl Policy for LeastDelay {
    /// The best is one that the waiter waits for anyway, and that nothing before it does.
    fn allocate(&mut self, body: &Body<'_>, reader: usize, waiter: usize, pending: &[Pending]) -> u8 {
        let usage = self.usage(body, reader, waiter, pending);
        // `scoreboard` starts with the lowest, so of equals the highest is taken.
        body.free_scoreboards().rev().min_by_key(|&board| usage.cost(board)).unwrap_or_default()
    }
}

impl LeastDelay {
    fn usage(&self, body: &Body<'_>, reader: usize, waiter: usize, pending: &[Pending]) -> Usage {
        let block = body.block_of(waiter);
        let mut usage = Usage { waited_anyway: body.controls[waiter].wait, ..Usage::default() };
        usage.set_remaining(self.in_flight[block], LIVE_IN_CYCLES);

        let first = body.range(block).start.max(waiter.saturating_sub(HINDSIGHT));
        for index in first..waiter {
            let control = body.controls[index];
            usage.set_remaining(control.wait, 0);
            if index > reader {
                usage.waited_early |= control.wait;
            }
            if let Some(cycles) = usage.remaining.get_mut(usize::from(control.write)) {
                *cycles = body.model.instructions[index].cycles.max(*cycles);
            }
        }
        for pending_read in pending {
            let index = pending_read.instruction as usize;
            if index > reader {
                usage.of_younger_readers |= Control::bit(body.controls[index].read);
            }
        }
        usage
    }
}

/// What else the scoreboards are used for, when a waiter needs one for a reader. Each set has a bit for a scoreboard.
#[derive(Default)]
struct Usage {
    /// The cycles that the slowest result on each scoreboard may still take.
    remaining: [u16; SCOREBOARDS as usize],
    /// By the waiter.
    waited_anyway: u8,
    /// Between the reader and the waiter.
    waited_early: u8,
    of_younger_readers: u8,
}

impl Usage {
    fn set_remaining(&mut self, boards: u8, cycles: u16) {
        for board in 0..SCOREBOARDS {
            if boards & Control::bit(board) != 0 {
                self.remaining[usize::from(board)] = cycles;
            }
        }
    }

    fn cost(&self, board: u8) -> u16 {
        let bit = Control::bit(board);
        let mut cost = 0;
        if self.waited_anyway & bit == 0 {
            cost += NEW_WAIT_COST + self.remaining[usize::from(board)];
        }
        if self.waited_early & bit != 0 {
            cost += EARLY_WAIT_COST;
        }
        if self.of_younger_readers & bit != 0 {
            cost += YOUNGER_READER_COST;
        }
        cost
    }
}

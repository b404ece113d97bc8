//! The barriers of a block. They count whole warps.

use super::warp::Warp;
use crate::lanes::{Mask, WARP_SIZE, lanes_of};

pub const BARRIERS: usize = 16;

/// What `BAR.RED` makes of the threads' predicates.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reduction {
    Count,
    All,
    Any,
}

/// How threads come to a barrier.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Arrival {
    pub barrier: usize,
    /// How many threads it expects. `None` for all that have not ended.
    pub threads: Option<u32>,
    /// Whether they wait for the others.
    pub waits: bool,
    pub reduction: Option<Reduction>,
}

#[derive(Clone, Copy, Default)]
struct Barrier {
    arrived_warps: u32,
    waiting_warps: Mask,
    threads: Option<u32>,
    reduction: Option<Reduction>,
    voters: u32,
    ayes: u32,
}

#[derive(Default)]
pub struct Barriers {
    barriers: [Barrier; BARRIERS],
    /// A bit for each barrier at which a warp has arrived.
    in_use: Mask,
}

impl Barriers {
    pub fn arrive(&mut self, warp: &Warp, arrival: Arrival) {
        let barrier = &mut self.barriers[arrival.barrier];
        barrier.arrived_warps += 1;
        barrier.waiting_warps |= Mask::from(arrival.waits) << warp.number;
        barrier.voters += warp.paths.alive.count_ones();
        barrier.ayes += (warp.barrier_votes & warp.paths.alive).count_ones();
        (barrier.threads, barrier.reduction) = (arrival.threads, arrival.reduction.or(barrier.reduction));
        self.in_use |= 1 << arrival.barrier;
    }

    /// Lets the warps go on whose barrier is complete. Returns whether there is such a barrier.
    pub fn release(&mut self, warps: &mut [Warp]) -> bool {
        let before = self.in_use;
        for number in lanes_of(before) {
            let barrier = self.barriers[number];
            let expected = match barrier.threads {
                Some(threads) => threads.div_ceil(WARP_SIZE as u32),
                None => warps.iter().filter(|warp| warp.paths.alive != 0).count() as u32,
            };
            if barrier.arrived_warps < expected {
                continue;
            }
            for waiting in lanes_of(barrier.waiting_warps) {
                let warp = &mut warps[waiting];
                match barrier.reduction {
                    Some(Reduction::Count) => warp.barrier_result = barrier.ayes,
                    Some(Reduction::All) => warp.barrier_result = (barrier.ayes == barrier.voters).into(),
                    Some(Reduction::Any) => warp.barrier_result = (barrier.ayes != 0).into(),
                    None => {}
                }
                warp.paths.leave_barrier();
            }
            self.barriers[number] = Barrier::default();
            self.in_use &= !(1 << number);
        }
        self.in_use != before
    }
}

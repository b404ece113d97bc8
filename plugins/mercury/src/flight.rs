//! Places waits, by tracking which accesses may be in flight through all of a function's blocks.

use std::collections::BTreeSet;

use warpld_plugin::Link;
use warpld_plugin::abi::{self, Control, NO_SCOREBOARD};

use crate::body::Body;
use crate::knobs;

/// In place of a register: the operation is a fence, or a load that may acquire.
const FENCE: u16 = 0xfff0;
const ACQUIRE: u16 = 0xfff1;

/// A late access that may not have happened yet.
#[derive(Clone, Copy, PartialEq)]
pub struct Pending {
    pub instruction: u32,
    register: u16,
    /// The scoreboards of which any proves it done.
    pub scoreboards: u8,
    /// How many later operations of its queue count on its write scoreboard.
    younger: u8,
    guard_holds: bool,
    is_in_order: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    /// The writing of results, which later reads and writes must wait for.
    Results,
    /// The reading of sources, which later writes must wait for.
    Sources,
}

/// What a pass decides.
pub trait Policy {
    /// A scoreboard for an instruction that has none for this side, and that `waiter` has to wait for.
    fn allocate(&mut self, body: &Body<'_>, instruction: usize, waiter: usize, pending: &[Pending]) -> u8;

    /// Whether all must be done before this instruction, though nothing demands it.
    fn drains(&self, _index: usize) -> bool {
        false
    }
}

pub struct Flight {
    side: Side,
    trusts_order: bool,
    crosses_blocks: bool,
    /// Whether a later operation's scoreboard may stand for an earlier one of its queue.
    pub inherits: bool,
}

/// A quick test for whether a register can be among those pending.
fn filter_bit(register: u16) -> u128 {
    1 << (register.wrapping_add((register >> 8) * 25) % 128)
}

impl Flight {
    pub fn new(link: &Link<'_>, side: Side) -> Self {
        let trusts_order = !knobs::is_on(link, knobs::ASSUME_PORTABILITY);
        Self { side, trusts_order, crosses_blocks: knobs::is_on(link, knobs::CROSS_BLOCK), inherits: false }
    }

    /// Adds the waits that are missing, and returns the scoreboards in flight at the start of each block.
    pub fn place_waits(&self, body: &mut Body<'_>, policy: &mut impl Policy) -> Vec<u8> {
        let mut entries = vec![Vec::new(); body.blocks.len()];
        // Waits are only added and entries only grow, so this ends.
        let mut due: BTreeSet<_> = (0..body.blocks.len()).collect();
        let mut pending = Vec::new();
        while let Some(block) = due.pop_first() {
            pending.clone_from(&entries[block]);
            let mut filter =
                pending.iter().fold(0, |filter, own: &Pending| filter | filter_bit(own.register));
            for index in body.range(block) {
                self.step(body, policy, index, &mut pending, &mut filter);
            }
            for own in pending.iter_mut().filter(|_| !self.crosses_blocks) {
                (own.guard_holds, own.is_in_order, own.younger) = (false, false, 0);
            }
            pending.sort_unstable_by_key(|own| (own.instruction, own.register));
            for &next in &body.blocks[block].successors {
                if merge(&mut entries[next as usize], &pending) {
                    due.insert(next as usize);
                }
            }
        }
        entries.iter().map(|entry| entry.iter().fold(0, |boards, own| boards | own.scoreboards)).collect()
    }

    fn queue(&self, body: &Body<'_>, index: usize) -> u8 {
        let timing = &body.model.instructions[index];
        match self.side {
            _ if !self.trusts_order => 0,
            Side::Results => timing.result_queue,
            // Barriers are in the queue only for what ptxas leaves out before them.
            Side::Sources if timing.has(abi::TIMING_SYNCHRONISES) => 0,
            Side::Sources => timing.source_queue,
        }
    }

    fn own_scoreboards(&self, control: Control) -> u8 {
        Control::bit(control.write) | if self.side == Side::Sources { Control::bit(control.read) } else { 0 }
    }

    fn step(
        &self,
        body: &mut Body<'_>,
        policy: &mut impl Policy,
        index: usize,
        pending: &mut Vec<Pending>,
        filter: &mut u128,
    ) {
        let (timing, queue) = (body.model.instructions[index], self.queue(body, index));
        if !pending.is_empty() {
            let counted = Control::bit(timing.limited_scoreboard);
            let waits = body.controls[index].wait;
            if waits | counted != 0 {
                pending.retain(|own| {
                    own.scoreboards & (waits | if own.younger >= timing.limit { counted } else { 0 }) == 0
                });
            }
            let touches = body
                .model
                .accesses(index)
                .iter()
                .fold(filter_bit(FENCE), |bits, access| bits | filter_bit(access.reg));
            let drains = timing.has(abi::TIMING_IS_BOUNDARY) || policy.drains(index);
            if timing.has(abi::TIMING_TAKES_WAITS)
                && (drains || touches & *filter != 0 || timing.has(abi::TIMING_ENDS_ACQUIRE))
            {
                self.wait(body, policy, index, pending, drains);
                *filter = pending.iter().fold(0, |filter, own| filter | filter_bit(own.register));
            }
        }

        let (control, accesses) = (body.controls[index], body.model.accesses(index));
        let scoreboards = self.own_scoreboards(control);
        let is_own =
            |access: &&abi::Access| access.is_late() && access.writes() == (self.side == Side::Results);
        let is_fence = timing.has(abi::TIMING_IS_AWAITED)
            && timing.has(abi::TIMING_TAKES_WRITE_SCOREBOARD) == (self.side == Side::Results);
        let may_acquire = timing.has(abi::TIMING_MAY_ACQUIRE) && self.side == Side::Results;
        let registers = accesses
            .iter()
            .filter(is_own)
            .map(|access| access.reg)
            .chain(is_fence.then_some(FENCE))
            .chain(may_acquire.then_some(ACQUIRE));
        if queue != 0 {
            for own in pending
                .iter_mut()
                .filter(|own| own.is_in_order && self.queue(body, own.instruction as usize) == queue)
            {
                own.younger = own
                    .younger
                    .saturating_add((own.scoreboards & scoreboards & body.named != 0).into())
                    .min(63);
                own.scoreboards |= if self.inherits { scoreboards } else { 0 };
            }
        }
        for register in registers {
            // This one's being done will imply the earlier one's.
            let is_implied = |own: &Pending| {
                own.register == register
                    && (own.instruction as usize == index
                        || self.inherits
                            && queue != 0
                            && own.is_in_order
                            && timing.guard == abi::NO_REGISTER
                            && self.queue(body, own.instruction as usize) == queue)
            };
            if filter_bit(register) & *filter != 0 {
                pending.retain(|own| !is_implied(own));
            }
            pending.push(Pending {
                instruction: index as u32,
                register,
                scoreboards,
                younger: 0,
                guard_holds: true,
                is_in_order: true,
            });
            *filter |= filter_bit(register);
        }
        for changed in
            accesses.iter().filter(|access| access.writes() && access.file() >= abi::FILE_PREDICATE)
        {
            pending.iter_mut().for_each(|own| {
                own.guard_holds &= body.model.instructions[own.instruction as usize].guard != changed.reg
            });
        }
    }

    /// Makes instruction `index` wait for all that is in its way, the youngest first.
    fn wait(
        &self,
        body: &mut Body<'_>,
        policy: &mut impl Policy,
        index: usize,
        pending: &mut Vec<Pending>,
        drains: bool,
    ) {
        while let Some(&own) = pending.iter().rfind(|own| drains || self.is_in_the_way(body, own, index)) {
            let producer = own.instruction as usize;
            let control = body.controls[producer];
            let takes_read = self.side == Side::Sources
                && body.model.instructions[producer].has(abi::TIMING_TAKES_READ_SCOREBOARD);
            let mut board = if takes_read { control.read } else { control.write };
            if board == NO_SCOREBOARD {
                board = policy.allocate(body, producer, index, pending);
                *if takes_read {
                    &mut body.controls[producer].read
                } else {
                    &mut body.controls[producer].write
                } = board;
            }
            body.controls[index].wait |= Control::bit(board);
            let (queue, block) = (
                self.queue(body, producer),
                body.blocks.partition_point(|block| block.instructions.end as usize <= producer),
            );
            // Within a block the order of issue is known, unless a loop has come round to between the two.
            let follows = |earlier: usize| {
                body.range(block).contains(&earlier)
                    && earlier < producer
                    && !(earlier < index && index <= producer)
            };
            pending.retain(|other| {
                let earlier = other.instruction as usize;
                let is_implied = self.inherits
                    && queue != 0
                    && other.is_in_order
                    && self.queue(body, earlier) == queue
                    && follows(earlier);
                earlier != producer
                    && !is_implied
                    && (other.scoreboards | self.own_scoreboards(body.controls[earlier]))
                        & Control::bit(board)
                        == 0
            });
        }
    }

    fn is_in_the_way(&self, body: &Body<'_>, own: &Pending, index: usize) -> bool {
        let (producer, timing) = (own.instruction as usize, &body.model.instructions[index]);
        let is_in_order = || {
            own.is_in_order
                && self.queue(body, index) != 0
                && self.queue(body, index) == self.queue(body, producer)
        };
        let clashes = |access: &abi::Access| {
            access.reg == own.register
                && if access.writes() {
                    !(access.is_late() && is_in_order())
                } else {
                    self.side == Side::Results
                }
        };
        match own.register {
            FENCE => true,
            ACQUIRE => timing.has(abi::TIMING_ENDS_ACQUIRE),
            _ => {
                body.model.accesses(index).iter().any(clashes)
                    && !(own.guard_holds && body.model.instructions[producer].excludes(timing))
            }
        }
    }
}

/// Weakens `entry` until it allows for `other` too, and says whether that changed it. Both are sorted.
fn merge(entry: &mut Vec<Pending>, other: &[Pending]) -> bool {
    let (known, mut is_changed) = (entry.len(), false);
    for &new in other {
        match entry[..known]
            .binary_search_by_key(&(new.instruction, new.register), |own| (own.instruction, own.register))
        {
            Ok(place) => {
                let old = entry[place];
                entry[place] = Pending {
                    scoreboards: old.scoreboards & new.scoreboards,
                    younger: old.younger.min(new.younger),
                    guard_holds: old.guard_holds && new.guard_holds,
                    is_in_order: old.is_in_order && new.is_in_order,
                    ..old
                };
                is_changed |= entry[place] != old;
            }
            Err(_) => entry.push(new),
        }
    }
    if entry.len() > known {
        entry.sort_unstable_by_key(|own| (own.instruction, own.register));
    }
    is_changed || entry.len() > known
}

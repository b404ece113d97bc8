//! Places waits, by tracking which accesses may be in flight through all of a function's blocks.
//!
//! An access stays pending until a wait for one of its scoreboards. An instruction waits for each pending access that
//! shares a register with it, and a barrier, fence or branch for all of them, unless the host's table of orders proves
//! that this pair needs no wait.
//!
//! ```text
//! STS [R0], R1               pending: R0, R1
//! STS [R0+4], R2  read=5     a wait for the second store is proven to cover the first
//! LDS R2, [R3]               no wait: LDS is proven to overwrite the source of an STS in order
//! MOV R1, RZ      wait=5
//! ```

use std::collections::BTreeSet;

use warpld_plugin::Link;
use warpld_plugin::abi::{self, Control, NO_SCOREBOARD};

use crate::body::Body;
use crate::knobs;

/// In place of a register: the operation is a fence, or a load that may acquire.
const FENCE: u16 = 0xfff0;
const ACQUIRE: u16 = 0xfff1;
/// The highest count that a `DEPBAR` can name.
const MOST_YOUNGER: u8 = 63;

/// A late access that may not have happened yet.
#[derive(Clone, Copy, PartialEq)]
pub struct Pending {
    pub instruction: u32,
    register: u16,
    /// A `SIDE_` code.
    side: u8,
    /// The scoreboards of which any proves it done.
    pub scoreboards: u8,
    /// How many later operations that cover it count on its write scoreboard.
    younger: u8,
    guard_holds: bool,
    /// Whether the table of orders still applies, which ends with its block.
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
    /// Whether a later operation's scoreboard may stand for an earlier one that it covers.
    pub inherits: bool,
}

impl Pending {
    /// Whether there is evidence for one of the `ORDER_` relaxations, between it and instruction `later`.
    fn is_proven(&self, body: &Body<'_>, relaxation: u16, later: usize) -> bool {
        body.model.order(self.instruction as usize, later).proven & relaxation << self.side != 0
    }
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
            if !self.crosses_blocks {
                for own in &mut pending {
                    (own.guard_holds, own.is_in_order, own.younger) = (false, false, 0);
                }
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

    /// Whether a wait for instruction `later` stands for `own`, if it issues after it.
    fn covers(&self, body: &Body<'_>, own: &Pending, later: usize) -> bool {
        // An instruction whose guard is false may not go through its queue.
        self.trusts_order
            && body.model.instructions[later].guard == abi::NO_REGISTER
            && own.is_proven(body, abi::ORDER_COVER, later)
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
        let timing = body.model.instructions[index];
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
                && (drains || touches & *filter != 0 || timing.has(abi::TIMING_ORDERS_OTHERS))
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
            .map(|access| (access.reg, access.side()))
            .chain(is_fence.then_some((FENCE, abi::SIDE_RESULT)))
            .chain(may_acquire.then_some((ACQUIRE, abi::SIDE_RESULT)));
        if scoreboards != 0 {
            for own in pending.iter_mut().filter(|own| own.is_in_order && self.covers(body, own, index)) {
                if own.scoreboards & scoreboards & body.named != 0 {
                    own.younger = MOST_YOUNGER.min(own.younger + 1);
                }
                if self.inherits {
                    own.scoreboards |= scoreboards;
                }
            }
        }
        for (register, side) in registers {
            // This one's being done will imply the earlier one's, and the same orders hold for both.
            let is_implied = |own: &Pending| {
                let earlier = own.instruction as usize;
                own.register == register
                    && (earlier == index
                        || self.inherits
                            && own.is_in_order
                            && body.model.instructions[earlier].operation == timing.operation
                            && self.covers(body, own, index))
            };
            if filter_bit(register) & *filter != 0 {
                pending.retain(|own| !is_implied(own));
            }
            pending.push(Pending {
                instruction: index as u32,
                register,
                side,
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
            let block = body.blocks.partition_point(|block| block.instructions.end as usize <= producer);
            // Within a block the order of issue is known, unless a loop has come round to between the two.
            let follows = |earlier: usize| {
                body.range(block).contains(&earlier)
                    && earlier < producer
                    && !(earlier < index && index <= producer)
            };
            pending.retain(|other| {
                let earlier = other.instruction as usize;
                let is_implied = self.inherits && follows(earlier) && self.covers(body, other, producer);
                earlier != producer
                    && !is_implied
                    && (other.scoreboards | self.own_scoreboards(body.controls[earlier]))
                        & Control::bit(board)
                        == 0
            });
        }
    }

    fn is_in_the_way(&self, body: &Body<'_>, own: &Pending, index: usize) -> bool {
        let timing = &body.model.instructions[index];
        if own.register == FENCE || own.register == ACQUIRE && timing.has(abi::TIMING_ENDS_ACQUIRE) {
            return true;
        }
        if timing.has(abi::TIMING_ORDERS_OTHERS) && !own.is_proven(body, abi::ORDER_PASS, index) {
            return true;
        }
        let clashes = |access: &abi::Access| {
            if access.reg != own.register {
                return false;
            }
            // Threads with opposite guards still share their uniform registers.
            let is_private = matches!(access.file(), abi::FILE_GENERAL | abi::FILE_PREDICATE);
            let is_opposite =
                own.guard_holds && body.model.instructions[own.instruction as usize].excludes(timing);
            if is_private && is_opposite && own.is_proven(body, abi::ORDER_EXCLUDE, index) {
                return false;
            }
            if !access.writes() {
                return self.side == Side::Results;
            }
            let is_queued = self.trusts_order && own.is_in_order && access.is_late();
            !(is_queued && own.is_proven(body, abi::ORDER_OVERWRITE, index))
        };
        body.model.accesses(index).iter().any(clashes)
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

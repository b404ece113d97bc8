//! Places waits, by tracking which accesses may be in flight through all of a function's blocks.
//!
//! An access is *late* if only a scoreboard tells when it happens. It stays *pending* until a wait for one of its
//! scoreboards. An instruction waits for each pending access that clashes with it in a register, and a barrier, fence
//! or branch for all of them, unless the host's table of orders proves that this pair needs no wait. A later operation
//! *covers* an earlier one if the table proves that a wait for the later stands for both.
//!
//! Invariant: the pending set before an instruction holds every access that may be in flight there on any path, or
//! a later one that covers it. A block is walked again whenever its entry gains an access, or knows less of one.
//! Waits are only added and entries only weaken, so this ends.
//!
//! ```text
//! STS [R0], R1               pending: R0, R1
//! STS [R0+4], R2  read=5     a wait for the second store is proven to cover the first
//! LDS R2, [R3]               no wait: LDS is proven to overwrite the source of an STS in order
//! MOV R1, RZ      wait=5
//! ```

use std::collections::BTreeSet;

use warpld_plugin::Link;
use warpld_plugin::abi::{self, Access, Control, NO_SCOREBOARD};

use crate::body::Body;
use crate::knobs;
use crate::pending::{self, ACQUIRE, FENCE, InFlight, Pending};

/// The highest count that a `DEPBAR` can name.
const MOST_YOUNGER: u8 = 63;

/// Which late accesses are tracked.
#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    /// The writing of results, which later reads and writes must wait for.
    Results,
    /// The reading of sources, which later writes must wait for.
    Sources,
}

/// What a pass decides. No answer can make the schedule unsafe.
pub trait Policy {
    /// A scoreboard for an instruction that has none for this side, and that `waiter` has to wait for.
    fn allocate(&mut self, body: &Body<'_>, instruction: usize, waiter: usize, pending: &[Pending]) -> u8;

    /// Whether all must be done before this instruction, though nothing demands it.
    fn drains(&self, _index: usize) -> bool {
        false
    }
}

/// The rules by which one side is tracked.
pub struct Flight {
    side: Side,
    /// Whether operations of one queue may be taken to finish in order.
    trusts_order: bool,
    /// Whether guards and the order of queues still count in the next block.
    crosses_blocks: bool,
    /// Whether a later operation's scoreboard may stand for an earlier one that it covers.
    pub inherits: bool,
}

impl Flight {
    pub fn new(link: &Link<'_>, side: Side) -> Self {
        Self {
            side,
            trusts_order: !knobs::is_on(link, knobs::ASSUME_PORTABILITY),
            crosses_blocks: knobs::is_on(link, knobs::CROSS_BLOCK),
            inherits: false,
        }
    }

    /// Adds the waits that are missing, and returns the scoreboards in flight at the start of each block.
    pub fn place_waits(&self, body: &mut Body<'_>, policy: &mut impl Policy) -> Vec<u8> {
        let mut entries = vec![Vec::new(); body.blocks.len()];
        let mut due: BTreeSet<_> = (0..body.blocks.len()).collect();
        let mut in_flight = InFlight::default();
        while let Some(block) = due.pop_first() {
            in_flight.start_block(&entries[block]);
            for index in body.range(block) {
                if !in_flight.accesses.is_empty() {
                    apply_existing_waits(body, index, &mut in_flight);
                    self.add_waits(body, policy, index, &mut in_flight);
                }
                self.issue(body, index, &mut in_flight);
            }
            self.end_block(&mut in_flight);
            for &next in &body.blocks[block].successors {
                if pending::merge(&mut entries[next as usize], &in_flight.accesses) {
                    due.insert(next as usize);
                }
            }
        }
        entries.iter().map(|entry| pending::scoreboards(entry)).collect()
    }

    /// ptxas does not rely on guards or on the order of queues from one block to the next.
    fn end_block(&self, in_flight: &mut InFlight) {
        if !self.crosses_blocks {
            for access in &mut in_flight.accesses {
                access.guard_holds = false;
                access.is_in_order = false;
                access.younger = 0;
            }
        }
        pending::sort(&mut in_flight.accesses);
    }

    /// Makes instruction `waiter` wait for all that is in its way. The youngest comes first, since a wait for it
    /// may cover the others.
    fn add_waits(
        &self,
        body: &mut Body<'_>,
        policy: &mut impl Policy,
        waiter: usize,
        in_flight: &mut InFlight,
    ) {
        let timing = &body.model.instructions[waiter];
        if !timing.has(abi::TIMING_TAKES_WAITS) {
            return;
        }
        let drains = timing.has(abi::TIMING_IS_BOUNDARY) || policy.drains(waiter);
        let may_have_to_wait = drains
            || timing.has(abi::TIMING_ORDERS_OTHERS)
            || in_flight.may_hold(FENCE)
            || body.model.accesses(waiter).iter().any(|access| in_flight.may_hold(access.reg));
        if !may_have_to_wait {
            return;
        }
        while let Some(obstacle) =
            in_flight.accesses.iter().rfind(|pending| drains || self.is_in_the_way(body, pending, waiter))
        {
            let producer = obstacle.instruction as usize;
            if *self.scoreboard_field(body, producer) == NO_SCOREBOARD {
                let board = policy.allocate(body, producer, waiter, &in_flight.accesses);
                *self.scoreboard_field(body, producer) = board;
            }
            let board = Control::bit(*self.scoreboard_field(body, producer));
            body.controls[waiter].wait |= board;
            self.retire(body, producer, waiter, board, in_flight);
        }
        in_flight.rebuild_filter();
    }

    /// Removes all that is done once `waiter` has waited for `producer`, on the scoreboard with the bit `board`.
    fn retire(&self, body: &Body<'_>, producer: usize, waiter: usize, board: u8, in_flight: &mut InFlight) {
        let block_start = body.range(body.block_of(producer)).start;
        in_flight.accesses.retain(|pending| {
            let earlier = pending.instruction as usize;
            // Its instruction may have been given a scoreboard since it became pending.
            let boards = pending.scoreboards | self.proving_scoreboards(body.controls[earlier]);
            // Within a block the order of issue is known, unless a loop has come round to between the two.
            let has_come_round = earlier < waiter && waiter <= producer;
            let issued_first = (block_start..producer).contains(&earlier) && !has_come_round;
            let is_done = earlier == producer
                || boards & board != 0
                || self.inherits && issued_first && self.covers(body, pending, producer);
            !is_done
        });
    }

    /// Whether instruction `later` must wait for `pending`.
    fn is_in_the_way(&self, body: &Body<'_>, pending: &Pending, later: usize) -> bool {
        let timing = &body.model.instructions[later];
        if pending.register == FENCE {
            return true;
        }
        if pending.register == ACQUIRE && timing.has(abi::TIMING_ENDS_ACQUIRE) {
            return true;
        }
        if timing.has(abi::TIMING_ORDERS_OTHERS) && !is_proven(body, abi::ORDER_PASS, pending, later) {
            return true;
        }
        let accesses = body.model.accesses(later);
        accesses
            .iter()
            .any(|access| access.reg == pending.register && self.clashes(body, pending, later, access))
    }

    /// Whether `access`, which instruction `later` makes to the register of `pending`, must wait for it.
    fn clashes(&self, body: &Body<'_>, pending: &Pending, later: usize, access: &Access) -> bool {
        let timings = &body.model.instructions;
        // Threads with opposite guards still share their uniform registers.
        let is_private = matches!(access.file(), abi::FILE_GENERAL | abi::FILE_PREDICATE);
        let is_opposite =
            pending.guard_holds && timings[pending.instruction as usize].excludes(&timings[later]);
        if is_private && is_opposite && is_proven(body, abi::ORDER_EXCLUDE, pending, later) {
            return false;
        }
        if !access.writes() {
            return self.side == Side::Results;
        }
        let is_queued = self.trusts_order && pending.is_in_order && access.is_late();
        !(is_queued && is_proven(body, abi::ORDER_OVERWRITE, pending, later))
    }

    /// Records what instruction `index` leaves in flight, and what its issuing tells of earlier accesses.
    fn issue(&self, body: &Body<'_>, index: usize, in_flight: &mut InFlight) {
        let timing = &body.model.instructions[index];
        let tracks_results = self.side == Side::Results;
        self.cover_earlier(body, index, in_flight);
        for access in body.model.accesses(index) {
            if access.is_late() && access.writes() == tracks_results {
                self.add_pending(body, index, access.reg, access.side(), in_flight);
            }
        }
        // A fence belongs to the side whose scoreboard it is awaited on.
        if timing.has(abi::TIMING_IS_AWAITED)
            && timing.has(abi::TIMING_TAKES_WRITE_SCOREBOARD) == tracks_results
        {
            self.add_pending(body, index, FENCE, abi::SIDE_RESULT, in_flight);
        }
        if timing.has(abi::TIMING_MAY_ACQUIRE) && tracks_results {
            self.add_pending(body, index, ACQUIRE, abi::SIDE_RESULT, in_flight);
        }
        forget_changed_guards(body, index, in_flight);
    }

    /// Lets the scoreboards of instruction `later` count for the pending accesses that it covers.
    fn cover_earlier(&self, body: &Body<'_>, later: usize, in_flight: &mut InFlight) {
        let boards = self.proving_scoreboards(body.controls[later]);
        if boards == 0 {
            return;
        }
        for pending in &mut in_flight.accesses {
            if !pending.is_in_order || !self.covers(body, pending, later) {
                continue;
            }
            if pending.scoreboards & boards & body.named != 0 {
                pending.younger = MOST_YOUNGER.min(pending.younger + 1);
            }
            if self.inherits {
                pending.scoreboards |= boards;
            }
        }
    }

    fn add_pending(&self, body: &Body<'_>, index: usize, register: u16, side: u8, in_flight: &mut InFlight) {
        if in_flight.may_hold(register) {
            in_flight
                .accesses
                .retain(|pending| pending.register != register || !self.replaces(body, pending, index));
        }
        in_flight.push(Pending {
            instruction: index as u32,
            register,
            side,
            scoreboards: self.proving_scoreboards(body.controls[index]),
            younger: 0,
            guard_holds: true,
            is_in_order: true,
        });
    }

    /// Whether an access of `later` to the same register can be tracked in place of `pending`: its being done
    /// implies the earlier one's, and the same orders hold for both.
    fn replaces(&self, body: &Body<'_>, pending: &Pending, later: usize) -> bool {
        let earlier = pending.instruction as usize;
        if earlier == later {
            return true;
        }
        let timings = &body.model.instructions;
        self.inherits
            && pending.is_in_order
            && timings[earlier].operation == timings[later].operation
            && self.covers(body, pending, later)
    }

    /// Whether a wait for instruction `later` stands for `pending`, if it issues after it.
    fn covers(&self, body: &Body<'_>, pending: &Pending, later: usize) -> bool {
        // An instruction whose guard is false may not go through its queue.
        self.trusts_order
            && body.model.instructions[later].guard == abi::NO_REGISTER
            && is_proven(body, abi::ORDER_COVER, pending, later)
    }

    /// An instruction's scoreboards that prove this side of it done. Once it has written, it has also read.
    fn proving_scoreboards(&self, control: Control) -> u8 {
        match self.side {
            Side::Results => Control::bit(control.write),
            Side::Sources => Control::bit(control.write) | Control::bit(control.read),
        }
    }

    /// The part of an instruction's control field that names the scoreboard to wait for.
    fn scoreboard_field<'b>(&self, body: &'b mut Body<'_>, index: usize) -> &'b mut u8 {
        if self.side == Side::Sources && body.model.instructions[index].has(abi::TIMING_TAKES_READ_SCOREBOARD)
        {
            &mut body.controls[index].read
        } else {
            &mut body.controls[index].write
        }
    }
}

/// Removes what instruction `index` waits for already, by its control field or as a `DEPBAR`.
fn apply_existing_waits(body: &Body<'_>, index: usize, in_flight: &mut InFlight) {
    let timing = &body.model.instructions[index];
    let waited = body.controls[index].wait;
    let limited = Control::bit(timing.limited_scoreboard);
    if waited | limited == 0 {
        return;
    }
    in_flight.accesses.retain(|pending| {
        // A `DEPBAR` lets only the youngest `limit` operations on its scoreboard remain.
        let is_beyond_limit = pending.scoreboards & limited != 0 && pending.younger >= timing.limit;
        pending.scoreboards & waited == 0 && !is_beyond_limit
    });
}

/// After a write of `P0`, a later `@!P0` no longer excludes an earlier `@P0`.
fn forget_changed_guards(body: &Body<'_>, index: usize, in_flight: &mut InFlight) {
    for access in body.model.accesses(index) {
        if !access.writes() || access.file() < abi::FILE_PREDICATE {
            continue;
        }
        for pending in &mut in_flight.accesses {
            if body.model.instructions[pending.instruction as usize].guard == access.reg {
                pending.guard_holds = false;
            }
        }
    }
}

/// Whether there is evidence for one of the `ORDER_` relaxations, between `pending` and instruction `later`.
fn is_proven(body: &Body<'_>, relaxation: u16, pending: &Pending, later: usize) -> bool {
    body.model.order(pending.instruction as usize, later).proven & (relaxation << pending.side) != 0
}

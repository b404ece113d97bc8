//! `scoreboard`: gives out write scoreboards, and places the waits for results.
//!
//! A scoreboard is a counter. An operation raises it when it issues and lowers it when its result is written, and a
//! wait lasts until it is zero. There are only six, so results must share them, and a wait for one result is then a
//! wait for the others too. This pass goes through the code once, and puts each result on the scoreboard where sharing
//! is likely to lose the fewest cycles. For that it guesses each result's *deadline*, which is the instruction that
//! will wait for it, and the cycle at which the result arrives.
//!
//! Invariant: any choice is safe, since [`Flight`] places the waits afterwards, for whichever scoreboards it finds. A
//! better allocator thus has only [`allocate`] to replace.
//!
//! ```text
//! LDG R0, [R8]     write=0    all scoreboards are idle
//! LDG R1, [R10]    write=0    it has the deadline of R0, so one wait serves both
//! LDS R2, [R12]    write=1    on 0, its reader would have to wait for the slow loads too
//! FMUL R3, R2, R2  wait=1
//! FADD R4, R0, R1  wait=0
//! ```

use warpld_plugin::abi::{self, Control, Fact};
use warpld_plugin::{Info, Link, Pass, Result};

use crate::body::Body;
use crate::fallback::{self, FALLBACK, KEPT};
use crate::flight::{Flight, Policy, Side};
use crate::hardware::SCOREBOARDS;
use crate::pending::{self, Pending};
use crate::{assumes, deadlines, drains, knobs};

/// The stalls are not known yet, so each instruction is taken to last this many cycles.
const CYCLES_PER_INSTRUCTION: usize = 2;
/// The cost, in cycles, of taking an idle scoreboard, which means one more wait. A result shares a busy scoreboard
/// if that loses less.
const NEW_WAIT_COST: usize = 4;
/// The added cost, in cycles, of a scoreboard that an earlier block has left busy.
const LIVE_IN_COST: usize = 4;

/// The pass. It does the work of NVIDIA's stages AdvancedScoreboardsAndOpexes and FixUpTexDepBarAndSync.
pub struct Scoreboard;

impl Pass for Scoreboard {
    const INFO: Info = Info::for_each_function(
        "scoreboard",
        "Starts a new schedule, and waits for results of varying latency",
    )
    .knobs(&[
        knobs::ASSUME_PORTABILITY,
        knobs::BACKEDGE_DEPBAR,
        knobs::COMPACTED_ASSUMES,
        knobs::CROSS_BLOCK,
        knobs::FORCE_TCGEN05,
        knobs::INSERT_ASSUMES,
        knobs::MERGE_PROLOGUE,
        knobs::NON_LIVE_IN,
        knobs::PRESUME_WAIT,
        knobs::TEPID_AWARE,
        knobs::XBLOCK_WAIT,
    ])
    .consults(&[Fact::PADDED, Fact::EXPANDED])
    .provides(&[Fact::RESULT_WAITS])
    .invalidates(&[Fact::SOURCE_WAITS, Fact::STALLS])
    .assumes(&[assumes::IN_FLIGHT])
    .emits(&[KEPT, FALLBACK]);

    fn run(link: &Link<'_>) -> Result {
        let mut body = Body::to_schedule(link);
        if let Some(obstacle) = body.obstacle() {
            return fallback::keep_or_serialise(link, body, obstacle);
        }
        body.reset();
        allocate(link, &mut body);
        let mut policy = ResultPolicy { drains: drains::choose(link, &body) };
        let in_flight = Flight::new(link, Side::Results).place_waits(&mut body, &mut policy);
        if knobs::is_on(link, knobs::INSERT_ASSUMES) {
            let fact = assumes::encode(&in_flight, knobs::is_on(link, knobs::COMPACTED_ASSUMES));
            link.set_fact(assumes::IN_FLIGHT, link.function(), &fact);
        }
        link.set_controls(link.function(), &body.controls);
        Ok(())
    }
}

/// Gives a write scoreboard to each instruction that needs one and has none.
fn allocate(link: &Link<'_>, body: &mut Body<'_>) {
    let costs = Costs {
        counts_cycles: knobs::is_on(link, knobs::TEPID_AWARE),
        avoids_live_in: knobs::is_on(link, knobs::NON_LIVE_IN),
    };
    let deadlines = deadlines::estimate(body);
    let mut groups = [Group::default(); SCOREBOARDS as usize];
    for block in 0..body.blocks.len() {
        let block_start = body.range(block).start;
        for index in body.range(block) {
            if !body.has_late_result(index) || body.controls[index].write != abi::NO_SCOREBOARD {
                continue;
            }
            let latency = usize::from(body.model.instructions[index].cycles);
            let result =
                Group { youngest: index, deadline: deadlines[index], arrival: issue_cycle(index) + latency };
            // Of the cheapest, the one that was used longest ago.
            let best = body.free_scoreboards().min_by_key(|&board| {
                let group = groups[usize::from(board)];
                (costs.of_adding(result, group, block_start), group.youngest)
            });
            let Some(board) = best else { return };
            groups[usize::from(board)].add(result);
            body.controls[index].write = board;
        }
    }
}

fn issue_cycle(index: usize) -> usize {
    index * CYCLES_PER_INSTRUCTION
}

/// Results that one wait is for: those that share a scoreboard, or a single one that has none yet.
#[derive(Clone, Copy, Default)]
struct Group {
    /// The last instruction that gives one of them.
    youngest: usize,
    /// The first instruction that waits for any of them.
    deadline: usize,
    /// The cycle at which all of them have arrived.
    arrival: usize,
}

impl Group {
    /// Whether they have been waited for by the time that instruction `index` issues.
    fn is_over_at(self, index: usize) -> bool {
        self.deadline <= index
    }

    /// Puts one more result on the scoreboard, which starts afresh if the others are over.
    fn add(&mut self, result: Self) {
        if self.is_over_at(result.youngest) {
            *self = result;
            return;
        }
        self.youngest = result.youngest;
        self.deadline = self.deadline.min(result.deadline);
        self.arrival = self.arrival.max(result.arrival);
    }
}

/// What the knobs let the choice depend on. With neither, the scoreboards are used in turn.
struct Costs {
    /// Whether sharing costs the cycles that it is likely to lose.
    counts_cycles: bool,
    /// Whether a scoreboard that an earlier block has left busy costs more.
    avoids_live_in: bool,
}

impl Costs {
    /// The cost, in cycles, of putting `result` on the scoreboard that counts `group`.
    fn of_adding(&self, result: Group, group: Group, block_start: usize) -> usize {
        let is_idle = group.is_over_at(result.youngest);
        let mut cost = 0;
        if self.counts_cycles {
            cost += if is_idle { NEW_WAIT_COST } else { cycles_lost_by_sharing(group, result) };
        }
        if self.avoids_live_in && !is_idle && group.youngest < block_start {
            cost += LIVE_IN_COST;
        }
        cost
    }
}

/// How much later the first of the two waits ends, if it has to be for both groups.
fn cycles_lost_by_sharing(one: Group, other: Group) -> usize {
    if one.deadline == other.deadline {
        return 0;
    }
    let needed_first = if one.deadline < other.deadline { one } else { other };
    let end_alone = needed_first.arrival.max(issue_cycle(needed_first.deadline));
    let end_shared = one.arrival.max(other.arrival);
    end_shared.saturating_sub(end_alone)
}

/// What [`Flight`] asks while it places the waits for results.
pub struct ResultPolicy {
    /// For each instruction, whether a knob wants it to wait for all results.
    pub drains: Vec<bool>,
}

impl Policy for ResultPolicy {
    /// For a result that [`allocate`] has passed over: the first idle scoreboard, if there is one.
    fn allocate(&mut self, body: &Body<'_>, _producer: usize, _waiter: usize, pending: &[Pending]) -> u8 {
        let busy = pending::scoreboards(pending);
        body.free_scoreboards().min_by_key(|&board| busy & Control::bit(board) != 0).unwrap_or_default()
    }

    fn drains(&self, index: usize) -> bool {
        self.drains[index]
    }
}

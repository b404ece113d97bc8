//! `scoreboard`: gives out write scoreboards, and places the waits for results.

use warpld_plugin::abi::{self, Control, Fact};
use warpld_plugin::{Info, Link, Pass, Result};

use crate::body::{Body, FALLBACK, KEPT};
use crate::flight::{Flight, Pending, Policy, Side};
use crate::{assumes, conservative, knobs};

/// AdvancedScoreboardsAndOpexes and FixUpTexDepBarAndSync.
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
            return conservative::fall_back(link, body, obstacle);
        }
        body.reset();
        allocate(link, &mut body);
        let mut policy = Drains::new(link, &body);
        let in_flight = Flight::new(link, Side::Results).place_waits(&mut body, &mut policy);
        if knobs::is_on(link, knobs::INSERT_ASSUMES) {
            let fact = assumes::encode(&in_flight, knobs::is_on(link, knobs::COMPACTED_ASSUMES));
            link.set_fact(assumes::IN_FLIGHT, link.function(), &fact);
        }
        link.set_controls(link.function(), &body.controls);
        Ok(())
    }
}

/// For each instruction, the first later one that is likely to wait for its result. In a loop that may be in the next
/// turn, and then lies past the loop's end.
fn deadlines(body: &Body<'_>) -> Vec<usize> {
    let count = body.controls.len();
    let (mut next_use, mut boundary, mut acquire) = (vec![count; 4 << 8], count, count);
    let mut deadlines = vec![count; count];
    for block in (0..body.blocks.len()).rev() {
        let range = body.range(block);
        if let Some(&head) = body.blocks[block].successors.iter().find(|&&to| to as usize <= block) {
            let start = body.range(head as usize);
            for index in start.clone().rev() {
                body.model
                    .accesses(index)
                    .iter()
                    .for_each(|access| next_use[usize::from(access.reg)] = range.end + index - start.start);
            }
        }
        for index in range.rev() {
            let (timing, accesses) = (&body.model.instructions[index], body.model.accesses(index));
            let uses = accesses
                .iter()
                .filter(|access| access.writes())
                .map(|access| next_use[usize::from(access.reg)]);
            let others = [
                (timing.has(abi::TIMING_IS_AWAITED), index + 1),
                (timing.has(abi::TIMING_MAY_ACQUIRE), acquire),
            ];
            deadlines[index] = uses
                .chain(others.into_iter().filter_map(|(holds, at)| holds.then_some(at)))
                .fold(boundary, usize::min);
            accesses.iter().for_each(|access| next_use[usize::from(access.reg)] = index);
            boundary = if timing.has(abi::TIMING_IS_BOUNDARY) { index } else { boundary };
            acquire = if timing.has(abi::TIMING_ENDS_ACQUIRE) { index } else { acquire };
        }
    }
    deadlines
}

/// What counts on one scoreboard.
#[derive(Clone, Copy, Default)]
struct Load {
    /// The instruction that will wait for it, and the rough time at which it will be done.
    deadline: usize,
    done: usize,
    /// The last instruction that was put on it.
    last: usize,
}

/// Any choice is safe, since a wait is for all that a scoreboard counts. A good one makes nothing wait longer.
fn allocate(link: &Link<'_>, body: &mut Body<'_>) {
    const CYCLES_EACH: usize = 2;
    /// What one more wait is worth.
    const WAIT_CYCLES: usize = 4;
    let (is_timed, avoids_live_in) =
        (knobs::is_on(link, knobs::TEPID_AWARE), knobs::is_on(link, knobs::NON_LIVE_IN));
    let (deadlines, mut loads) = (deadlines(body), [Load::default(); 6]);
    for block in 0..body.blocks.len() {
        let start = body.range(block).start;
        for index in body.range(block) {
            if !body.has_late_result(index) || body.controls[index].write != abi::NO_SCOREBOARD {
                continue;
            }
            let (deadline, done) =
                (deadlines[index], index * CYCLES_EACH + usize::from(body.model.instructions[index].cycles));
            let cost = |&board: &u8| {
                let load = loads[usize::from(board)];
                let (first, first_done) = (load.deadline, load.done).min((deadline, done));
                let delay = match load.deadline <= index {
                    _ if !is_timed => 0,
                    true => WAIT_CYCLES,
                    false if load.deadline == deadline => 0,
                    false => load.done.max(done).saturating_sub(first_done.max(first * CYCLES_EACH)),
                };
                let is_live_in = avoids_live_in && load.last < start && load.deadline > index;
                (delay + usize::from(is_live_in) * WAIT_CYCLES, load.last)
            };
            let Some(board) = body.free_scoreboards().min_by_key(cost) else { return };
            let load = &mut loads[usize::from(board)];
            *load = match load.deadline <= index {
                true => Load { deadline, done, last: index },
                false => {
                    Load { deadline: deadline.min(load.deadline), done: done.max(load.done), last: index }
                }
            };
            body.controls[index].write = board;
        }
    }
}

/// The instructions at which the knobs want all results to be in.
struct Drains(Vec<bool>);

impl Drains {
    fn new(link: &Link<'_>, body: &Body<'_>) -> Self {
        let [everywhere, at_back_edges, before_loops, merges_prologue] =
            [knobs::XBLOCK_WAIT, knobs::BACKEDGE_DEPBAR, knobs::PRESUME_WAIT, knobs::MERGE_PROLOGUE]
                .map(|knob| knobs::is_on(link, knob));
        let mut drains = vec![false; body.controls.len()];
        for (place, block) in (0..).zip(&body.blocks) {
            let enters_loop = |&to: &u32| {
                to > place && body.blocks[to as usize].predecessors.iter().any(|&from| from >= to)
            };
            drains[block.instructions.end as usize - 1] = !block.successors.is_empty()
                && (everywhere
                    || place == 0 && !merges_prologue
                    || at_back_edges && block.successors.iter().any(|&to| to <= place)
                    || before_loops && block.successors.iter().any(enters_loop));
        }
        Self(drains)
    }
}

impl Policy for Drains {
    fn allocate(&mut self, body: &Body<'_>, _: usize, _: usize, pending: &[Pending]) -> u8 {
        let is_busy = |&board: &u8| pending.iter().any(|own| own.scoreboards & Control::bit(board) != 0);
        body.free_scoreboards().min_by_key(is_busy).unwrap_or_default()
    }

    fn drains(&self, index: usize) -> bool {
        self.0[index]
    }
}

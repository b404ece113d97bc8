//! Lengthens stalls until every instruction is far enough from those before it, along every path.

use warpld_plugin::abi::{self, Access, Control, NewInstruction};
use warpld_plugin::{Link, Result};

use crate::body::Body;

pub const LONGEST: u8 = 15;
const LONGEST_STAY: u8 = 11;
/// A scoreboard counts an operation only from this many cycles after it issues.
const SCOREBOARD_DELAY: u8 = 2;
/// How much longer than its common readers a rare one may wait for a result.
const SPREAD: u8 = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum Demands {
    /// From a write to a later access, and between instructions as such.
    Results { takes_slowest_reader: bool },
    /// From a read to a later write.
    Sources,
}

/// Where stalls of 15 were not enough: the instruction before which `NOP`s must go, and their cycles.
pub type Fillers = Vec<(usize, u8)>;

fn filter(accesses: &[Access], holds: impl Fn(&Access) -> bool) -> u64 {
    accesses
        .iter()
        .filter(|access| holds(access))
        .fold(0, |bits, access| bits | 1 << ((access.reg + (access.reg >> 8) * 13) % 64))
}

pub fn lengthen(body: &mut Body<'_>, demands: Demands) -> Fillers {
    let count = body.controls.len();
    let is_results = demands != Demands::Sources;
    let earlier: Vec<_> = (0..count)
        .map(|index| filter(body.model.accesses(index), |access| access.writes() == is_results))
        .collect();
    let slowest = (0..count)
        .flat_map(|index| body.model.accesses(index))
        .map(|access| access.settles)
        .max()
        .unwrap_or(0);
    let horizon = if slowest > LONGEST { slowest + SPREAD } else { LONGEST };
    let mut heads = vec![None; count];
    (0..body.blocks.len()).for_each(|block| heads[body.range(block).start] = Some(block));

    let (mut fillers, mut path, mut forks) = (Fillers::new(), Vec::new(), Vec::new());
    for later in 0..body.padding() {
        let own = filter(body.model.accesses(later), |access| is_results || access.writes());
        let mut missing = 0;
        // Each fork is an instruction to go back from, with the length of the path from it to `later`.
        forks.push((later, None));
        while let Some((mut index, length)) = forks.pop() {
            path.truncate(length.unwrap_or(0));
            path.extend(length.map(|_| index));
            let mut cycles: u8 =
                path.iter().map(|&step| body.controls[step].stall.max(1)).fold(0, u8::saturating_add);
            loop {
                if !path.is_empty() && cycles < horizon {
                    let needed =
                        distance(body, index, later, demands, earlier[index] & own != 0, path.len() == 1);
                    let mut lacking = needed.saturating_sub(cycles);
                    for &step in path.iter().take_while(|_| needed > cycles) {
                        let control = &mut body.controls[step];
                        let more = if control.stall == 0 { 0 } else { lacking.min(LONGEST - control.stall) };
                        (control.stall, lacking) = (control.stall + more, lacking - more);
                    }
                    missing = lacking.max(missing);
                    cycles = cycles.max(needed - lacking);
                }
                // A stall of 0 lasts until all is done.
                if cycles >= horizon || !path.is_empty() && body.controls[index].stall == 0 {
                    break;
                }
                if let Some(block) = heads[index] {
                    let ends =
                        body.blocks[block].predecessors.iter().map(|&from| body.range(from as usize).end - 1);
                    forks.extend(ends.map(|end| (end, Some(path.len()))));
                    break;
                }
                index -= 1;
                path.push(index);
                cycles += body.controls[index].stall.max(1);
            }
        }
        fillers.extend((missing != 0).then_some((later, missing)));
    }
    for control in body.controls.iter_mut().filter(|control| control.stall > LONGEST_STAY) {
        (control.stays, control.reuse) = (0, 0);
    }
    fillers
}

/// The cycles that must pass from `earlier` to `later`.
fn distance(
    body: &Body<'_>,
    earlier: usize,
    later: usize,
    demands: Demands,
    may_conflict: bool,
    is_next: bool,
) -> u8 {
    let (model, control) = (&body.model, body.controls[earlier]);
    if control.stall == 0 {
        return 0;
    }
    let (first, second) = (&model.instructions[earlier], &model.instructions[later]);
    let waits = is_next
        && body.controls[later].wait & (Control::bit(control.write) | Control::bit(control.read)) != 0;
    let mut cycles = if waits { SCOREBOARD_DELAY } else { 0 };
    let is_results = demands != Demands::Sources;
    if is_results && first.has(abi::TIMING_IS_COVERED) && second.has(abi::TIMING_IS_COVERED) {
        cycles = cycles.max(model.latency(first.kind, second.kind).safe);
    }
    // The code on the other side of a call knows nothing of what is under way here.
    if is_results && second.has(abi::TIMING_IS_BOUNDARY) && !second.has(abi::TIMING_DRAINS) {
        let settles = model
            .accesses(earlier)
            .iter()
            .filter(|access| !access.is_late())
            .map(|access| access.settles)
            .max();
        cycles = cycles.max(settles.unwrap_or(0).saturating_sub(second.stall.safe));
    }
    if may_conflict {
        for one in model.accesses(earlier).iter().filter(|one| one.writes() == is_results) {
            for other in model
                .accesses(later)
                .iter()
                .filter(|other| other.reg == one.reg && (is_results || other.writes()))
            {
                let slowest =
                    if demands == (Demands::Results { takes_slowest_reader: true }) && !one.is_late() {
                        one.settles
                    } else {
                        0
                    };
                cycles = cycles.max(model.latency(one.kind, other.kind).safe).max(slowest);
            }
        }
    }
    cycles
}

/// Hands the new control fields to the host.
pub fn submit(link: &Link<'_>, body: &Body<'_>, fillers: &Fillers) -> Result {
    link.set_controls(link.function(), &body.controls);
    for &(index, cycles) in fillers {
        let nop = NewInstruction::from(link.assemble("NOP", 0)?);
        link.insert(
            link.function(),
            index as u32,
            abi::PLACE_BEFORE,
            &vec![nop; cycles.div_ceil(LONGEST).into()],
        );
    }
    Ok(())
}

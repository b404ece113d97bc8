//! Follows each instruction for as many cycles as anything can depend on it, counting stalls alone.
//!
//! Invariant: every step adds at least one cycle to a path, and a path ends at the producer's reach, so the walk ends
//! even in loops. A distance is reported only if it is below what the model knows to be needed.
//!
//! ```text
//! IADD3 R0, R1, R2, RZ    stall=1    the producer: say that a reader of R0 needs 4 cycles
//! MOV R3, RZ              stall=2    reached after 1 cycle, and shares no register
//! IMAD R4, R0, R0, RZ     stall=1    reached after 3: a hazard
//! FADD R5, R0, R0                    reached after 4, which is enough
//! ```

use warpld_plugin::abi;

use crate::Hazard;
use crate::code::{Code, Conflict, DRAIN};

/// No distance from a read or from a barrier is longer.
const SHORT_REACH: u32 = 8;

/// A path that has come as far as instruction `index`.
#[derive(Clone, Copy)]
struct Path {
    index: usize,
    /// Since the producer issued.
    cycles: u32,
    /// A bit for each of the producer's accesses whose register has not been overwritten since.
    current: u128,
    /// Whether the predicate that guards the producer is unchanged.
    guard_holds: bool,
}

pub fn check(code: &Code<'_>, hazards: &mut Vec<Hazard>) {
    let mut paths = Vec::new();
    for producer in 0..code.controls.len() {
        if code.is_timed_by_stall(producer) {
            check_least_stall(code, producer, hazards);
            follow(code, producer, &mut paths, hazards);
        }
    }
}

fn check_least_stall(code: &Code<'_>, index: usize, hazards: &mut Vec<Hazard>) {
    let timing = &code.model.instructions[index];
    let (stall, needed) = (code.controls[index].stall, timing.stall.needed);
    if stall < needed && timing.has(abi::TIMING_SYNCHRONISES) {
        hazards.push(Hazard {
            producer: index,
            consumer: index,
            what: "has too short a stall for".into(),
            remedy: format!("it has {stall}, and needs {needed}"),
        });
    }
}

/// `paths` is empty before and after, and only saves allocating.
fn follow(code: &Code<'_>, producer: usize, paths: &mut Vec<Path>, hazards: &mut Vec<Hazard>) {
    let reach = reach(code, producer);
    let start = Path { index: producer, cycles: 0, current: u128::MAX, guard_holds: true };
    advance(code, producer, start, paths);
    while let Some(mut path) = paths.pop() {
        if path.cycles >= reach || !code.model.instructions[path.index].has(abi::TIMING_IS_COVERED) {
            continue;
        }
        check_issue(code, producer, &path, hazards);
        let overwritten = check_registers(code, producer, &path, hazards);
        path.current &= !overwritten;
        // ptxas counts on the time that a call or a return takes.
        let is_call_or_return = matches!(code.flows[path.index], abi::FLOW_CALL | abi::FLOW_RETURN);
        if code.controls[path.index].stall != DRAIN && !is_call_or_return {
            advance(code, producer, path, paths);
        }
    }
}

/// The cycles after which nothing can come too soon.
fn reach(code: &Code<'_>, producer: usize) -> u32 {
    let least = if code.model.instructions[producer].has(abi::TIMING_SYNCHRONISES) { SHORT_REACH } else { 0 };
    let prompt = code.model.accesses(producer).iter().filter(|access| !access.is_late());
    prompt.map(|access| u32::from(access.settles)).fold(least, u32::max)
}

/// Adds a path for each instruction that can come next.
fn advance(code: &Code<'_>, producer: usize, path: Path, paths: &mut Vec<Path>) {
    let cycles = path.cycles + u32::from(code.controls[path.index].stall);
    let guard_holds = path.guard_holds && !code.changes_guard(path.index, producer);
    for &index in code.after(path.index) {
        paths.push(Path { index, cycles, guard_holds, ..path });
    }
}

/// An operation that goes through a queue must keep its distance from a barrier, fence or branch.
fn check_issue(code: &Code<'_>, producer: usize, path: &Path, hazards: &mut Vec<Hazard>) {
    let (earlier, later) = (&code.model.instructions[producer], &code.model.instructions[path.index]);
    if !earlier.has(abi::TIMING_SYNCHRONISES) || later.source_queue == 0 {
        return;
    }
    let needed = code.model.latency(earlier.kind, later.kind).needed.into();
    if path.cycles < SHORT_REACH.min(needed) {
        hazards.push(too_soon(producer, path, "issues", needed));
    }
}

/// Checks each register that the two share, and returns the bits of [`Path::current`] that the later one overwrites.
fn check_registers(code: &Code<'_>, producer: usize, path: &Path, hazards: &mut Vec<Hazard>) -> u128 {
    let (earlier, later) = (&code.model.instructions[producer], &code.model.instructions[path.index]);
    let is_excluded = path.guard_holds && earlier.excludes(later);
    let mut overwritten = 0;
    for conflict in code.conflicts(producer, path.index) {
        let Conflict { place, first, second } = conflict;
        let bit = 1_u128.unbounded_shl(place as u32);
        let needed = code.model.latency(first.kind, second.kind).needed.into();
        if path.current & bit != 0 && path.cycles < needed && !is_excluded {
            hazards.push(too_soon(producer, path, &conflict.action(), needed));
        }
        if second.writes() && later.guard == abi::NO_REGISTER {
            overwritten |= bit;
        }
    }
    overwritten
}

fn too_soon(producer: usize, path: &Path, action: &str, needed: u32) -> Hazard {
    Hazard {
        producer,
        consumer: path.index,
        what: format!("{action} too soon after"),
        remedy: format!("the stalls between them add up to {}, and {needed} are needed", path.cycles),
    }
}

//! Follows each instruction for as many cycles as anything can depend on it, counting stalls alone.

use warpld_plugin::abi::{self, Access};

use crate::Hazard;
use crate::code::{Code, verb};

/// No distance from a read or from a barrier is longer.
const SHORT_REACH: u32 = 8;

pub fn check(code: &Code<'_>, hazards: &mut Vec<Hazard>) {
    let mut paths = Vec::new();
    for (producer, own) in code.model.instructions.iter().enumerate() {
        let (control, accesses) = (code.controls[producer], code.model.accesses(producer));
        if !own.has(abi::TIMING_IS_COVERED) || control.stall == 0 {
            continue;
        }
        if control.stall < own.stall.needed && own.has(abi::TIMING_SYNCHRONISES) {
            let remedy = format!("it has {}, and needs {}", control.stall, own.stall.needed);
            hazards.push(Hazard {
                producer,
                consumer: producer,
                what: "has too short a stall for".into(),
                remedy,
            });
        }
        check_reuse(code, producer, hazards);
        let least = if own.has(abi::TIMING_SYNCHRONISES) { SHORT_REACH } else { 0 };
        let reach = accesses
            .iter()
            .filter(|access| !access.is_late())
            .map(|access| u32::from(access.settles))
            .fold(least, u32::max);
        // Each path has its cycles so far, the producer's accesses that are not yet replaced, and whether its guard holds.
        let guard_holds = !code.changes_guard(producer, producer);
        paths.extend(
            code.after(producer).iter().map(|&next| (next, u32::from(control.stall), u128::MAX, guard_holds)),
        );
        while let Some((index, cycles, mut current, guard_holds)) = paths.pop() {
            if cycles >= reach {
                continue;
            }
            let (timing, later) = (&code.model.instructions[index], code.controls[index]);
            let mut report = |what: String, needed: u32| {
                let remedy = format!("the stalls between them add up to {cycles}, and {needed} are needed");
                hazards.push(Hazard { producer, consumer: index, what, remedy });
            };
            if !timing.has(abi::TIMING_IS_COVERED) {
                continue;
            }
            let apart = code.model.latency(own.kind, timing.kind).needed.into();
            if own.has(abi::TIMING_SYNCHRONISES)
                && timing.source_queue != 0
                && cycles < SHORT_REACH.min(apart)
            {
                report("issues too soon after".into(), apart);
            }
            let before = current;
            for (place, first, second) in code.conflicts(producer, index) {
                let (bit, needed) = (
                    1_u128.unbounded_shl(place as u32),
                    code.model.latency(first.kind, second.kind).needed.into(),
                );
                if before & bit != 0 && cycles < needed && !(guard_holds && own.excludes(timing)) {
                    report(format!("{} {} too soon after", verb(second), second.name()), needed);
                }
                if second.writes() && timing.guard == abi::NO_REGISTER {
                    current &= !bit;
                }
            }
            // ptxas counts on the time that a call or a return takes.
            if later.stall != 0 && !matches!(code.flows[index], abi::FLOW_CALL | abi::FLOW_RETURN) {
                let (cycles, guard_holds) =
                    (cycles + u32::from(later.stall), guard_holds && !code.changes_guard(index, producer));
                paths.extend(code.after(index).iter().map(|&next| (next, cycles, current, guard_holds)));
            }
        }
    }
}

/// The reuse cache does not see a register change.
fn check_reuse(code: &Code<'_>, producer: usize, hazards: &mut Vec<Hazard>) {
    let control = code.controls[producer];
    let is_kept = |access: &&Access| control.stays != 0 && access.reuse & control.reuse != 0;
    for kept in code.model.accesses(producer).iter().filter(is_kept) {
        let (mut index, mut is_stale) = (producer, false);
        while let [next] = *code.after(index)
            && next > index
            && code.controls[index].stays != 0
        {
            is_stale |=
                code.model.accesses(index).iter().any(|access| access.writes() && access.reg == kept.reg);
            index = next;
            let mut in_slot =
                code.model.accesses(index).iter().filter(|access| access.reuse == kept.reuse).peekable();
            if in_slot.peek().is_some() {
                if is_stale && in_slot.any(|access| access.reg == kept.reg) {
                    let what = format!("may get an old value of {} from the reuse flag of", kept.name());
                    hazards.push(Hazard {
                        producer,
                        consumer: index,
                        what,
                        remedy: "the flag must be cleared".into(),
                    });
                }
                break;
            }
        }
    }
}

//! Follows each register that is kept in the reuse cache, which does not see the register change.
//!
//! Invariant: the walk goes only as far as the entry is sure to last. It stops where the warp may yield or branch, and
//! at the next instruction with an operand in that slot.
//!
//! ```text
//! FFMA R0, R0.reuse, R1, R2   stay    the cache keeps the old R0, and R0 is written
//! FFMA R3, R0, R4, R5                 the same register in the same slot: a hazard
//! ```

use warpld_plugin::abi::Access;

use crate::Hazard;
use crate::code::Code;

pub fn check(code: &Code<'_>, hazards: &mut Vec<Hazard>) {
    for (producer, control) in code.controls.iter().enumerate() {
        if control.stays == 0 || !code.is_timed_by_stall(producer) {
            continue;
        }
        for kept in code.model.accesses(producer).iter().filter(|access| access.reuse & control.reuse != 0) {
            if let Some(consumer) = stale_reader(code, producer, kept) {
                let what = format!("may get an old value of {} from the reuse flag of", kept.name());
                hazards.push(Hazard { producer, consumer, what, remedy: "the flag must be cleared".into() });
            }
        }
    }
}

/// The instruction that gets `kept` from the cache after the register has been written, if there is one.
fn stale_reader(code: &Code<'_>, producer: usize, kept: &Access) -> Option<usize> {
    let mut index = producer;
    let mut is_stale = false;
    while let [next] = *code.after(index)
        && next > index
        && code.controls[index].stays != 0
    {
        is_stale |= code.writes(index, kept.reg);
        let in_slot = || code.model.accesses(next).iter().filter(|access| access.reuse == kept.reuse);
        if in_slot().next().is_some() {
            let wants_it = in_slot().any(|access| access.reg == kept.reg);
            return (is_stale && wants_it).then_some(next);
        }
        index = next;
    }
    None
}

//! `opex`: sets the stalls, and the hints for yielding and for the reuse cache.
//!
//! Each instruction starts with the least stall that it needs for itself, and [`stalls::lengthen`] adds what its
//! results need. The hints come last, since they depend on the stalls.
//!
//! Invariant: a register is kept in the reuse cache only for the very next instruction, and only if it is not written
//! in between, so the cache never gives an old value.
//!
//! ```text
//! FFMA R4, R0.reuse, R1, R4   stall=1 stay    the next one wants R0 in the same slot
//! FFMA R5, R0, R2, R5         stall=4         say that R5 takes 4 cycles: another warp may have its turn
//! FADD R6, R5, R4             stall=1 stay
//! ```

use warpld_plugin::abi::{self, Access, Fact};
use warpld_plugin::{Info, Link, Pass, Result};

use crate::body::Body;
use crate::hardware::{DRAINING_STALL, LONGEST_STALL};
use crate::knobs;
use crate::stalls::{self, Demands};

/// After a longer stall, another warp may as well have its turn.
const LONGEST_STALL_WITHOUT_YIELD: u8 = 2;
/// The bits of `Control::reuse` for the first three slots of the reuse cache.
const REUSE_SLOTS: [u8; 3] = [0b001, 0b010, 0b100];

/// MercGenerateOpex.
pub struct Opex;

impl Pass for Opex {
    const INFO: Info =
        Info::for_each_function("opex", "Sets stalls from the latency model, and the yield and reuse flags")
            .knobs(&[knobs::FORCE_CLASS, knobs::FORCE_TCGEN05, knobs::SELF_LOOP])
            .consults(&[Fact::PADDED, Fact::EXPANDED, Fact::RESULT_WAITS, Fact::SOURCE_WAITS])
            .provides(&[Fact::STALLS])
            .invalidates(&[Fact::SOURCE_WAITS]);

    fn run(link: &Link<'_>) -> Result {
        let mut body = Body::to_schedule(link);
        if body.obstacle().is_some() {
            return Ok(());
        }
        set_least_stalls(&mut body);
        let takes_slowest_reader = knobs::is_on(link, knobs::FORCE_CLASS);
        let fillers = stalls::lengthen(&mut body, Demands::Results { takes_slowest_reader });
        if knobs::is_on(link, knobs::SELF_LOOP) {
            settle_self_loops(&mut body);
        }
        set_hints(&mut body);
        stalls::submit(link, &body, &fillers)
    }
}

fn set_least_stalls(body: &mut Body<'_>) {
    let padding = body.padding();
    for (index, timing) in body.model.instructions.iter().enumerate() {
        let drains = index >= padding || timing.has(abi::TIMING_DRAINS);
        let control = &mut body.controls[index];
        control.stall = if drains { DRAINING_STALL } else { timing.stall.safe };
        control.stays = 0;
        control.reuse = 0;
    }
}

/// Makes the branch of each loop of one block stall until the loop's results of fixed latency are written.
fn settle_self_loops(body: &mut Body<'_>) {
    for block in 0..body.blocks.len() {
        let branch = body.last_of(block);
        let is_self_loop = body.blocks[block].successors.contains(&(block as u32));
        if !is_self_loop || body.controls[branch].stall == DRAINING_STALL {
            continue;
        }
        let mut unsettled = 0;
        for index in body.range(block).start..branch {
            unsettled = body.settles(index).max(unsettled).saturating_sub(body.controls[index].stall);
        }
        let stall = &mut body.controls[branch].stall;
        *stall = unsettled.clamp(*stall, LONGEST_STALL);
    }
}

fn set_hints(body: &mut Body<'_>) {
    for control in &mut body.controls {
        control.stays = (1..=LONGEST_STALL_WITHOUT_YIELD).contains(&control.stall).into();
    }
    for block in 0..body.blocks.len() {
        for index in body.range(block).start..body.last_of(block) {
            if body.controls[index].stays != 0 {
                body.controls[index].reuse = reuse_flags(body, index);
            }
        }
    }
}

/// The slots in which the next instruction, if it is of the same kind, wants the register that this one has there.
fn reuse_flags(body: &Body<'_>, index: usize) -> u8 {
    let next = index + 1;
    let is_same_kind = body.model.instructions[index].kind == body.model.instructions[next].kind;
    if !is_same_kind || !is_plain(body, index) || !is_plain(body, next) {
        return 0;
    }
    let accesses = body.model.accesses(index);
    let mut flags = 0;
    for slot in REUSE_SLOTS {
        let Some(register) = only_register_in(slot, accesses) else { continue };
        let is_overwritten = accesses.iter().any(|access| access.writes() && access.reg == register);
        if !is_overwritten && only_register_in(slot, body.model.accesses(next)) == Some(register) {
            flags |= slot;
        }
    }
    flags
}

/// Whether an instruction has no guard and no late access.
fn is_plain(body: &Body<'_>, index: usize) -> bool {
    body.model.instructions[index].guard == abi::NO_REGISTER
        && !body.model.accesses(index).iter().any(Access::is_late)
}

/// `None` if the slot is empty, or has an operand of several registers.
fn only_register_in(slot: u8, accesses: &[Access]) -> Option<u16> {
    let mut in_slot = accesses.iter().filter(|access| access.reuse == slot);
    match (in_slot.next(), in_slot.next()) {
        (Some(access), None) => Some(access.reg),
        _ => None,
    }
}

//! `opex`: sets the stalls, and the hints for yielding and for the reuse cache.

use warpld_plugin::abi::{self, Access, Fact};
use warpld_plugin::{Info, Link, Pass, Result};

use crate::body::Body;
use crate::knobs;
use crate::stalls::{self, Demands};

/// After a longer stall, another warp may as well have its turn.
const LONGEST_STAY: u8 = 2;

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
        let padding = body.padding();
        for (index, (control, timing)) in body.controls.iter_mut().zip(&body.model.instructions).enumerate() {
            let stall =
                if index >= padding || timing.has(abi::TIMING_DRAINS) { 0 } else { timing.stall.safe };
            (control.stall, control.stays, control.reuse) = (stall, 0, 0);
        }
        let fillers = stalls::lengthen(
            &mut body,
            Demands::Results { takes_slowest_reader: knobs::is_on(link, knobs::FORCE_CLASS) },
        );
        if knobs::is_on(link, knobs::SELF_LOOP) {
            settle_self_loops(&mut body);
        }
        set_hints(&mut body);
        stalls::submit(link, &body, &fillers)
    }
}

fn settle_self_loops(body: &mut Body<'_>) {
    for block in (0..body.blocks.len())
        .filter(|&block| body.blocks[block].successors.contains(&(block as u32)))
        .collect::<Vec<_>>()
    {
        let (mut left, branch) = (0_u8, body.range(block).end - 1);
        for index in body.range(block).start..branch {
            let settles = body
                .model
                .accesses(index)
                .iter()
                .filter(|access| !access.is_late())
                .map(|access| access.settles);
            left = settles.fold(left, u8::max).saturating_sub(body.controls[index].stall);
        }
        let stall = &mut body.controls[branch].stall;
        *stall = if *stall == 0 { 0 } else { left.clamp(*stall, stalls::LONGEST) };
    }
}

/// A register is kept only for the very next instruction, if that is of the same kind and wants it in the same place.
fn set_hints(body: &mut Body<'_>) {
    for control in &mut body.controls {
        control.stays = (1..=LONGEST_STAY).contains(&control.stall).into();
    }
    for block in 0..body.blocks.len() {
        for index in body.range(block).start..body.range(block).end - 1 {
            let [own, next] =
                [index, index + 1].map(|index| (&body.model.instructions[index], body.model.accesses(index)));
            let is_plain = |(timing, accesses): (&abi::Timing, &[Access])| {
                timing.guard == abi::NO_REGISTER && !accesses.iter().any(Access::is_late)
            };
            if body.controls[index].stays == 0
                || own.0.kind != next.0.kind
                || !is_plain(own)
                || !is_plain(next)
            {
                continue;
            }
            for flag in [1, 2, 4] {
                let in_slot = |accesses: &[Access]| {
                    let mut registers =
                        accesses.iter().filter(|access| access.reuse == flag).map(|access| access.reg);
                    registers.next().filter(|_| registers.next().is_none())
                };
                let is_unchanged =
                    |&register: &u16| !own.1.iter().any(|access| access.writes() && access.reg == register);
                if in_slot(own.1)
                    .filter(is_unchanged)
                    .is_some_and(|register| in_slot(next.1) == Some(register))
                {
                    body.controls[index].reuse |= flag;
                }
            }
        }
    }
}

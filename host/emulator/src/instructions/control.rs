//! Branches, calls, convergence and barriers.

use sass::{Control, File, SIZE};

use crate::FaultKind;
use crate::decode::{Decoded, Decoder, Predicate, Role, Sign, Source, action, fallible, refuse};
use crate::fault::Stop;
use crate::lanes::{ALL, WARP_SIZE, lanes_of};
use crate::run::{Arrival, Context, Reduction, Wait};

/// Most of these instructions have a second predicate, which narrows the guard.
fn conditional(
    condition: Predicate,
    run: impl Fn(&mut Context<'_>) -> crate::fault::Step + Send + Sync + 'static,
) -> Decoded {
    fallible(move |context| {
        context.lanes &= context.test(condition);
        if context.lanes == 0 { Ok(()) } else { run(context) }
    })
}

fn condition(decoder: &mut Decoder) -> Decoded<Predicate> {
    if decoder.next_is(File::Predicate) { decoder.predicate() } else { Ok(Predicate::TRUE) }
}

pub fn nothing(_: &mut Decoder) -> Decoded {
    action(|_| {})
}

pub fn branch(decoder: &mut Decoder) -> Decoded {
    /// Which lanes take the branch. In all modes but the first, the path stays whole.
    #[derive(Clone, Copy)]
    enum Mode {
        Each,
        IfAll,
        IfAny,
        /// Whether the lanes of a mask are all there, and all meet the condition.
        IfConverged(bool),
    }
    let modes = [(".U", Mode::IfAll), (".DIV", Mode::IfConverged(false)), (".CONV", Mode::IfConverged(true))];
    let mode = decoder.choice(&modes).unwrap_or(Mode::Each);
    let mode = if decoder.flag(".ANY") { Mode::IfAny } else { mode };
    let (condition, uniform_condition) = (condition(decoder)?, decoder.predicate_or(Predicate::TRUE)?);
    let (mask, sign) = if decoder.next_is(File::Uniform) {
        decoder.integer().map(|mask| (mask.source, mask.sign))?
    } else {
        (Source::ZERO, Sign::Complement)
    };
    let target = if decoder.mnemonic == "JMP" { decoder.number()? as u64 } else { decoder.target()? };
    let is_endless = target == decoder.address;
    conditional(condition, move |context| {
        let (active, lanes) = (context.warp.paths.active, context.lanes & context.test(uniform_condition));
        let all_if = |holds| if holds { active } else { 0 };
        let taken = match mode {
            Mode::Each => lanes,
            Mode::IfAll => all_if(lanes == active),
            Mode::IfAny => all_if(lanes != 0),
            Mode::IfConverged(wanted) => {
                let missing = sign.apply(context.get_first(mask)) & context.warp.paths.alive & !active;
                all_if((missing == 0 && lanes == active) == wanted)
            }
        };
        if is_endless && taken != 0 {
            return Err(Stop::new(
                FaultKind::Deadlock,
                "branches to itself, so the kernel can never end".into(),
            ));
        }
        context.jump(taken, target)
    })
}

/// Goes to the sum of a fixed address and a pair of registers. A call leaves the return address to other instructions.
pub fn jump(decoder: &mut Decoder) -> Decoded {
    match decoder.mnemonic {
        "CALL" => decoder.required(&[(".NOINC", ())])?,
        "RET" => decoder.required(&[(".NODEC", ())])?,
        _ => {}
    }
    let is_relative =
        decoder.choice(&[(".REL", true), (".ABS", false)]).unwrap_or(decoder.mnemonic.starts_with("BRX"));
    let condition = condition(decoder)?;
    let has_register = decoder.next_is(File::General) || decoder.next_is(File::Uniform);
    let register = if has_register { decoder.sources(2)? } else { Source::ZERO };
    let base = if decoder.next_is_target() {
        decoder.target()?
    } else {
        let offset = if decoder.operands_left() == 0 { 0 } else { decoder.number()? };
        if is_relative { decoder.address + SIZE } else { 0 }.wrapping_add_signed(offset)
    };
    conditional(condition, move |context| {
        context.jump_each(context.get_wide(register).map(|offset| base.wrapping_add(offset)))
    })
}

pub fn own_address(decoder: &mut Decoder) -> Decoded {
    let destination = decoder.destinations(2)?;
    let address = if decoder.next_is_target() { decoder.target()? } else { decoder.address };
    action(move |context| context.set_wide(destination, [address; WARP_SIZE]))
}

pub fn exit(decoder: &mut Decoder) -> Decoded {
    conditional(condition(decoder)?, |context| {
        context.warp.paths.end(context.lanes);
        context.block.has_effect = true;
        if context.warp.paths.alive != 0 {
            return Ok(());
        }
        context.land_copies(u64::MAX);
        context.warp.flight.check_exit(&context.grid.module.code)
    })
}

pub fn trap(decoder: &mut Decoder) -> Decoded {
    decoder.required(&[(".TRAP", ())])?;
    decoder.number()?;
    fallible(|_| Err(Stop::new(FaultKind::Trap, "traps".into())))
}

pub fn converge(decoder: &mut Decoder) -> Decoded {
    // They only promise that no lane will yield.
    decoder.hints(&[".RELIABLE", ".RECONVERGENT"]);
    let (condition, barrier) = (condition(decoder)?, decoder.barrier()?);
    if decoder.mnemonic == "BSSY" {
        decoder.target()?;
        return conditional(condition, move |context| {
            context.warp.paths.start_meeting(barrier, context.lanes);
            Ok(())
        });
    }
    let attends = decoder.mnemonic == "BSYNC";
    conditional(condition, move |context| {
        for (lanes, meeting) in context.groups(context.warp.paths.convergence[barrier]) {
            if attends {
                context.warp.paths.attend(meeting, lanes);
            } else {
                context.warp.paths.excuse(meeting, lanes);
            }
        }
        Ok(())
    })
}

pub fn move_barrier(decoder: &mut Decoder) -> Decoded {
    /// A convergence barrier, or some other operand.
    #[derive(Clone, Copy)]
    enum Place<T> {
        Barrier(usize),
        Other(T),
    }
    decoder.required(&[(".32", ())])?;
    let clears = decoder.flag(".CLEAR");
    let to = if decoder.next_is(File::Barrier) {
        Place::Barrier(decoder.barrier()?)
    } else {
        Place::Other(decoder.destination()?)
    };
    let from = if decoder.next_is(File::Barrier) {
        Place::Barrier(decoder.barrier()?)
    } else {
        Place::Other(decoder.source()?)
    };
    if matches!(from, Place::Other(Source::Immediate(1..))) {
        return refuse("a convergence barrier that is given as a number");
    }
    action(move |context| {
        let values = match from {
            Place::Barrier(barrier) => context.warp.paths.convergence[barrier],
            Place::Other(source) => context.get(source),
        };
        for lane in lanes_of(context.lanes) {
            if let (Place::Barrier(barrier), true) = (from, clears) {
                context.warp.paths.convergence[barrier][lane] = 0;
            }
            if let Place::Barrier(barrier) = to {
                context.warp.paths.convergence[barrier][lane] = values[lane];
            }
        }
        if let Place::Other(destination) = to {
            context.set(destination, values);
        }
    })
}

pub fn synchronise_warp(decoder: &mut Decoder) -> Decoded {
    // Lanes with different masks always go on apart.
    decoder.hints(&[".EXCLUSIVE"]);
    let (is_collective, condition) = (decoder.flag(".COLLECTIVE"), condition(decoder)?);
    let mask = if decoder.flag(".ALL") { Source::Immediate(ALL.into()) } else { decoder.source()? };
    if is_collective {
        decoder.target()?;
    }
    conditional(condition, move |context| {
        for (lanes, mask) in context.groups(context.get(mask)) {
            let paths = &mut context.warp.paths;
            if lanes != context.lanes || lanes != paths.active || mask & paths.alive & !lanes != 0 {
                paths.park(lanes, paths.next, Wait::Lanes { mask, is_collective });
            }
        }
        Ok(())
    })
}

pub fn end_collective(decoder: &mut Decoder) -> Decoded {
    decoder.unused_predicate(Predicate::TRUE)?;
    decoder.role = Role::EndsCollective;
    action(|context| context.warp.paths.gathered = None)
}

pub fn give_way(decoder: &mut Decoder) -> Decoded {
    let is_for_whole_warp = decoder.flag(".WARP");
    decoder.hints(&[".RAND", ".SYNCS"]);
    let condition = condition(decoder)?;
    let time = if decoder.mnemonic == "NANOSLEEP" { decoder.source()? } else { Source::ZERO };
    conditional(condition, move |context| {
        context.poll();
        context.block.slept += u64::from(context.get_first(time));
        if !is_for_whole_warp {
            context.warp.paths.give_way();
        }
        Ok(())
    })
}

pub fn barrier(decoder: &mut Decoder) -> Decoded {
    decoder.hints(&[".DEFER_BLOCKING"]);
    let waits = decoder.required(&[(".SYNC", true), (".RED", true), (".ARV", false)])?;
    let reduction =
        decoder.choice(&[(".POPC", Reduction::Count), (".AND", Reduction::All), (".OR", Reduction::Any)]);
    let number = decoder.source()?;
    let threads = if decoder.operands_left() == 0 || decoder.next_is_predicate() {
        Source::ZERO
    } else {
        decoder.source()?
    };
    // If both are in a register, it is the same one, with the count in its high half.
    let shift = if matches!((number, threads), (Source::General(_), Source::General(_))) { 16 } else { 0 };
    let vote = decoder.predicate_or(Predicate::FALSE)?;
    fallible(move |context| {
        let (barrier, declared) = (context.get_first(number) & 0xf, context.grid.kernel.barriers);
        if barrier >= declared {
            let action = format!("uses barrier {barrier}, but the kernel declares {declared} barriers");
            return Err(Stop::new(FaultKind::Undeclared, action));
        }
        let threads = Some(context.get_first(threads) >> shift & 0xfff).filter(|&threads| threads != 0);
        let (lanes, votes) = (context.lanes, context.test(vote));
        context.warp.barrier_votes = context.warp.barrier_votes & !lanes | votes & lanes;
        let paths = &mut context.warp.paths;
        paths.park(
            lanes,
            paths.next,
            Wait::Arriving(Arrival { barrier: barrier as usize, threads, waits, reduction }),
        );
        Ok(())
    })
}

pub fn barrier_result(decoder: &mut Decoder) -> Decoded {
    decoder.required(&[(".RESULT", ())])?;
    let (destination, flag) = (decoder.destination()?, decoder.flag_destination()?);
    action(move |context| {
        let result = context.warp.barrier_result;
        context.set(destination, [result; WARP_SIZE]);
        context.set_flag(flag, |_| result != 0);
    })
}

/// `DEPBAR.LE SB0, 2, {4,3}` waits until scoreboard 0 counts at most two operations, and 3 and 4 none.
pub fn wait_for_scoreboard(decoder: &mut Decoder) -> Decoded {
    let boards_in = |name: String| -> Vec<u8> {
        let digits = name.bytes().filter(u8::is_ascii_digit).map(|digit| digit - b'0');
        digits.filter(|&board| board < Control::SCOREBOARDS).collect()
    };
    let mut waits = Vec::new();
    if decoder.flag(".LE") {
        let (boards, allowed) = (boards_in(decoder.name()?), decoder.number()? as usize);
        waits.extend(boards.into_iter().map(|board| (board, allowed)));
    }
    if decoder.next_is_named("{") {
        waits.extend(boards_in(decoder.name()?).into_iter().map(|board| (board, 0)));
    }
    action(move |context| {
        for &(board, allowed) in &waits {
            context.warp.flight.wait_for_all_but(board, allowed, &context.grid.module.code);
        }
    })
}

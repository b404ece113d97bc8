//! Barriers in shared memory, and the copies that report to them.
//!
//! A barrier has 64 bits. Its highest is the phase, and its counts are negative, so that they count up to zero. Code
//! writes the first state itself, which shows where the counts lie.

use crate::FaultKind;
use crate::decode::{Decoded, Decoder, action, fallible, refuse};
use crate::fault::{Step, Stop};
use crate::lanes::{WARP_SIZE, first, lanes_of};
use crate::run::{Context, Space};

const PHASE: u64 = 1 << 63;
const COUNT_BITS: u32 = 20;
const COUNT: u64 = (1 << COUNT_BITS) - 1;
// Where the fields start from sm_90 on.
const EXPECTED: u32 = 1;
const TRANSACTIONS: u32 = EXPECTED + COUNT_BITS;
const PENDING: u32 = 63 - COUNT_BITS;
/// Bulk copies count in units of so many bytes.
const BULK_UNIT: u32 = 16;

/// The expected count is in the low word, and the pending one in the high word, where it carries into the phase.
pub fn arrive_before_sm_90(state: u64) -> u64 {
    let state = state.wrapping_add(1 << 32);
    let is_complete = (state & !PHASE) >> 32 == 0;
    if is_complete { state | (state | !COUNT) << 32 & !PHASE } else { state }
}

/// What one thread does to a barrier from sm_90 on.
#[derive(Clone, Copy, Default)]
struct Change {
    arrivals: u32,
    /// Those that are now expected, or if negative, that are complete.
    transactions: i64,
    /// Whether later phases expect the arrivals no more.
    drops_out: bool,
}

impl Change {
    fn apply(self, state: u64) -> u64 {
        let add = |start: u32, amount: u64| (state >> start).wrapping_add(amount) & COUNT;
        let expected = add(EXPECTED, if self.drops_out { self.arrivals.into() } else { 0 });
        let (pending, transactions) =
            (add(PENDING, self.arrivals.into()), add(TRANSACTIONS, self.transactions as u64));
        let is_complete = pending == 0 && transactions == 0;
        let (phase, pending) =
            if is_complete { (!state & PHASE, expected) } else { (state & PHASE, pending) };
        phase | pending << PENDING | transactions << TRANSACTIONS | expected << EXPECTED
    }
}

fn update(
    context: &mut Context<'_>,
    lane: usize,
    address: u64,
    change: impl FnOnce(u64) -> u64,
) -> Step<u64> {
    Ok(context.update(Space::Shared, lane, address, 8, |state| change(state as u64).into())? as u64)
}

pub fn synchronise(decoder: &mut Decoder) -> Decoded {
    if decoder.flag(".EXCH") {
        decoder.required(&[(".64", ())])?;
        let (destination, address, source) =
            (decoder.destinations(2)?, decoder.address()?, decoder.sources(2)?);
        return fallible(move |context| {
            let (address, state) =
                (context.addresses(address, Space::Shared)[0], context.get_wide(source)[0]);
            let old = update(context, first(context.lanes), address, |_| state)?;
            context.set_wide(destination, [old; WARP_SIZE]);
            Ok(())
        });
    }
    if decoder.flag(".CCTL") {
        // It empties a cache of barriers, which the emulator does not have.
        if decoder.required(&[(".IVALL", false), (".IV", true)])? {
            decoder.address()?;
        }
        return action(|_| {});
    }
    decoder.required(&[(".TRANS64", ())])?;
    if decoder.flag(".PHASECHK") { check_phase(decoder) } else { arrive(decoder) }
}

fn check_phase(decoder: &mut Decoder) -> Decoded {
    let may_sleep = decoder.flag(".TRYWAIT");
    let (is_over, address, phase) = (decoder.flag_destination()?, decoder.address()?, decoder.source()?);
    fallible(move |context| {
        context.poll();
        let mut states = [[0; 8]; WARP_SIZE];
        context.load::<8>(
            Space::Shared,
            &context.addresses(address, Space::Shared),
            context.lanes,
            |lane, state| states[lane] = *state,
        )?;
        let phases = context.get(phase);
        context.set_flag(is_over, |lane| {
            (u64::from_le_bytes(states[lane]) ^ u64::from(phases[lane]) << 32) & PHASE != 0
        });
        if may_sleep && context.lanes & !context.test(is_over) != 0 {
            context.warp.paths.give_way();
        }
        Ok(())
    })
}

fn arrive(decoder: &mut Decoder) -> Decoded {
    decoder.required(&[(".ARRIVE", ())])?;
    // It only says that the old state is not wanted.
    decoder.hints(&[".RED"]);
    let drops_out = decoder.flag(".OPTOUT");
    // The arrivals and the transactions, given the register operand.
    type Amounts = fn(u32) -> (u32, i64);
    let modes: [(&str, Amounts); 5] = [
        (".A1T0", |_| (1, 0)),
        (".A0T1", |_| (0, 1)),
        (".A0TR", |count| (0, count.into())),
        (".A0TX", |count| (0, -i64::from(count))),
        (".ART0", |count| (count, 0)),
    ];
    let amounts = decoder.choice(&modes).unwrap_or(|count| (1, count.into()));
    let (destination, address, count) = (decoder.destinations(2)?, decoder.address()?, decoder.source()?);
    fallible(move |context| {
        let (addresses, counts) = (context.addresses(address, Space::Shared), context.get(count));
        let mut states = [0; WARP_SIZE];
        for lane in lanes_of(context.lanes) {
            let (arrivals, transactions) = amounts(counts[lane]);
            states[lane] = update(context, lane, addresses[lane], |state| {
                Change { arrivals, transactions, drops_out }.apply(state)
            })?;
        }
        context.set_wide(destination, states);
        Ok(())
    })
}

pub fn arrive_after_copies(decoder: &mut Decoder) -> Decoded {
    decoder.required(&[(".LDGSTSBAR", ())])?;
    decoder.required(&[(".64", ())])?;
    let changes = [
        (".ARVCNT", Change { arrivals: 1, ..Change::default() }),
        (".TRANSCNT", Change { transactions: -1, ..Change::default() }),
    ];
    let change = if decoder.arch.number < 90 { None } else { Some(decoder.required(&changes)?) };
    let address = decoder.address()?;
    fallible(move |context| {
        context.land_copies(u64::MAX);
        let addresses = context.addresses(address, Space::Shared);
        for lane in lanes_of(context.lanes) {
            update(context, lane, addresses[lane], |state| {
                change.map_or(arrive_before_sm_90(state), |change| change.apply(state))
            })?;
        }
        Ok(())
    })
}

/// `cp.async.bulk`. A shared destination is a pair of registers, and the second has the address of a barrier.
pub fn copy_in_bulk(decoder: &mut Decoder) -> Decoded {
    let spaces = [(".G", Space::Global), (".S", Space::Shared)];
    let (to_space, from_space) = (decoder.required(&spaces)?, decoder.required(&spaces)?);
    if to_space == from_space {
        return refuse("copies between the blocks of a cluster");
    }
    let (to, from, units) = (decoder.address()?, decoder.address()?, decoder.source()?);
    fallible(move |context| {
        let (lane, size) = (first(context.lanes), context.get_first(units).saturating_mul(BULK_UNIT));
        if size as usize > context.block.shared.len() {
            return Err(Stop::new(
                FaultKind::Undeclared,
                format!("copies {size} bytes, more than its shared memory has"),
            ));
        }
        let barrier = context.addresses(to, Space::Global)[lane] >> 32;
        let (to, from) = (context.addresses(to, to_space)[lane], context.addresses(from, from_space)[lane]);
        for offset in (0..u64::from(size)).step_by(BULK_UNIT as usize) {
            let mut bytes = [0; BULK_UNIT as usize];
            context.read(from_space, lane, from.wrapping_add(offset), &mut bytes)?;
            context.write(to_space, lane, to.wrapping_add(offset), &bytes)?;
        }
        if to_space == Space::Shared {
            update(context, lane, barrier, |state| {
                Change { transactions: -i64::from(size), ..Change::default() }.apply(state)
            })?;
        }
        Ok(())
    })
}

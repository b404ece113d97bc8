//! Atomic operations. The lanes of a warp take their turns from the lowest.

use super::memory::space_and_strength;
use super::real::least;
use crate::decode::{Decoded, Decoder, Destination, Source, fallible, refuse};
use crate::float::{BFLOAT, DOUBLE, Format, HALF, Rounding, SINGLE};
use crate::lanes::{Lanes, WARP_SIZE, each, has, lanes_of};
use crate::run::{Context, Space};

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Add,
    Minimum,
    Maximum,
    Increment,
    Decrement,
    And,
    Or,
    Xor,
    Exchange,
    CompareAndSwap,
    /// The same, but its result says whether it has stored.
    CompareAndStore,
    /// Each lane adds one.
    Count,
    /// At an mbarrier of sm_80.
    Arrive,
}

const KINDS: [(&str, Kind); 13] = [
    (".ADD", Kind::Add),
    (".MIN", Kind::Minimum),
    (".MAX", Kind::Maximum),
    (".INC", Kind::Increment),
    (".DEC", Kind::Decrement),
    (".AND", Kind::And),
    (".OR", Kind::Or),
    (".XOR", Kind::Xor),
    (".EXCH", Kind::Exchange),
    (".CAS", Kind::CompareAndSwap),
    (".CAST", Kind::CompareAndStore),
    (".POPC", Kind::Count),
    (".ARRIVE", Kind::Arrive),
];

#[derive(Clone, Copy)]
enum Type {
    /// With its sign bit, or zero.
    Integer(u128),
    Floats(Format),
}

/// Each with its size in bytes.
const TYPES: [(&str, (Type, usize)); 15] = [
    (".32", (Type::Integer(0), 4)),
    (".S32", (Type::Integer(1 << 31), 4)),
    (".64", (Type::Integer(0), 8)),
    (".S64", (Type::Integer(1 << 63), 8)),
    (".128", (Type::Integer(0), 16)),
    (".F32", (Type::Floats(SINGLE), 4)),
    (".F32x2", (Type::Floats(SINGLE), 8)),
    (".F32x4", (Type::Floats(SINGLE), 16)),
    (".F64", (Type::Floats(DOUBLE), 8)),
    (".F16x2", (Type::Floats(HALF), 4)),
    (".F16x4", (Type::Floats(HALF), 8)),
    (".F16x8", (Type::Floats(HALF), 16)),
    (".BF16x2", (Type::Floats(BFLOAT), 4)),
    (".BF16x4", (Type::Floats(BFLOAT), 8)),
    (".BF16x8", (Type::Floats(BFLOAT), 16)),
];

fn on_integers(kind: Kind, sign: u128, old: u128, operand: u128, replacement: u128) -> u128 {
    match kind {
        Kind::Add => old.wrapping_add(operand),
        Kind::Minimum => (old ^ sign).min(operand ^ sign) ^ sign,
        Kind::Maximum => (old ^ sign).max(operand ^ sign) ^ sign,
        Kind::Increment if old >= operand => 0,
        Kind::Increment | Kind::Count => old.wrapping_add(1),
        Kind::Decrement if old == 0 || old > operand => operand,
        Kind::Decrement => old - 1,
        Kind::And => old & operand,
        Kind::Or => old | operand,
        Kind::Xor => old ^ operand,
        Kind::Exchange => operand,
        Kind::CompareAndSwap | Kind::CompareAndStore if old == operand => replacement,
        Kind::CompareAndSwap | Kind::CompareAndStore => old,
        Kind::Arrive => super::mbarrier::arrive_before_sm_90(old as u64).into(),
    }
}

fn on_floats(kind: Kind, format: Format, size: usize, flushes: bool, old: u128, operand: u128) -> u128 {
    let flush = |bits| if flushes { format.flush(bits) } else { bits };
    let mut new = 0;
    for shift in (0..8 * size).step_by(format.bits() as usize) {
        let [a, b] = [old, operand].map(|whole| format.value(flush((whole >> shift) as u64)));
        let bits = match kind {
            Kind::Minimum => format.encode(least(a, b), Rounding::Nearest),
            Kind::Maximum => format.encode(-least(-a, -b), Rounding::Nearest),
            _ => format.fused(a, 1.0, b, Rounding::Nearest),
        };
        new |= u128::from(flush(bits)) << shift;
    }
    new
}

fn values(context: &Context<'_>, source: Source, words: u8) -> Lanes<u128> {
    let mut values = [0; WARP_SIZE];
    for index in 0..usize::from(words) {
        let word = context.get(source.plus(index));
        values = each(|lane| values[lane] | u128::from(word[lane]) << (32 * index));
    }
    values
}

pub fn update(decoder: &mut Decoder) -> Decoded {
    let ((space, is_strong), kind) = (space_and_strength(decoder)?, decoder.required(&KINDS)?);
    match kind {
        Kind::Count => decoder.hints(&[".INC"]),
        Kind::CompareAndStore => decoder.hints(&[".SPIN"]),
        _ => {}
    }
    let (of_type, size) = decoder.choice(&TYPES).unwrap_or((Type::Integer(0), 4));
    let is_float = matches!(of_type, Type::Floats(_));
    if is_float && !(decoder.flag(".RN") && matches!(kind, Kind::Add | Kind::Minimum | Kind::Maximum)) {
        return refuse("this operation on floating-point numbers");
    }
    let (flushes, words) = (is_float && decoder.flag(".FTZ"), (size / 4) as u8);
    let flag = decoder.flag_destination()?;
    let destination =
        if decoder.next_is_address() { Destination::Nowhere } else { decoder.destinations(words)? };
    decoder.footprint.may_acquire = is_strong && destination != Destination::Nowhere;
    let address = decoder.address()?;
    let mut next_source =
        || if decoder.operands_left() == 0 { Ok(Source::ZERO) } else { decoder.sources(words) };
    let (operand, replacement) = (next_source()?, next_source()?);
    fallible(move |context| {
        context.poll();
        let addresses = context.addresses(address, space);
        let (operands, replacements) = (values(context, operand, words), values(context, replacement, words));
        let (mut results, mut done) = ([0; WARP_SIZE], 0);
        for lane in lanes_of(context.lanes) {
            // Code asks whether a generic operation was done if only global memory has it, and then does it otherwise.
            if space == Space::Generic
                && !flag.is_constant()
                && space.resolve(addresses[lane]).0 != Space::Global
            {
                continue;
            }
            let old = context.update(space, lane, addresses[lane], size, |old| match of_type {
                Type::Integer(sign) => on_integers(kind, sign, old, operands[lane], replacements[lane]),
                Type::Floats(format) => on_floats(kind, format, size, flushes, old, operands[lane]),
            })?;
            let is_done = kind != Kind::CompareAndStore || old == operands[lane];
            results[lane] = if kind == Kind::CompareAndStore { is_done.into() } else { old };
            done |= u32::from(is_done) << lane;
        }
        for index in 0..usize::from(words) {
            context.set(destination.plus(index), each(|lane| (results[lane] >> (32 * index)) as u32));
        }
        context.set_flag(flag, |lane| has(done, lane));
        Ok(())
    })
}

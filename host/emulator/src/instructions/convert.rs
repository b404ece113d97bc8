//! Conversions between formats.

use super::moves::BYTES;
use super::packed::{Parts, signed, unsigned};
use super::real::{Number, rounding};
use crate::decode::{Decoded, Decoder, Source, action, refuse};
use crate::float::{BFLOAT, DOUBLE, E4M3, E5M2, Format, HALF, Rounding, SINGLE, TF32, rectified};
use crate::lanes::{each, each_distinct};

pub const FORMATS: [(&str, Format); 7] = [
    (".F64", DOUBLE),
    (".F32", SINGLE),
    (".F16", HALF),
    (".BF16", BFLOAT),
    (".TF32", TF32),
    (".E5M2", E5M2),
    (".E4M3", E4M3),
];
/// Those that arithmetic has too.
const COMMON_FORMATS: &[(&str, Format)] = FORMATS.split_at(4).0;

pub const INTEGERS: [(&str, Parts); 12] = [
    (".U2", unsigned(2)),
    (".S2", signed(2)),
    (".U4", unsigned(4)),
    (".S4", signed(4)),
    (".U8", unsigned(8)),
    (".S8", signed(8)),
    (".U16", unsigned(16)),
    (".S16", signed(16)),
    (".U32", unsigned(32)),
    (".S32", signed(32)),
    (".U64", unsigned(64)),
    (".S64", signed(64)),
];

fn words(parts: Parts) -> u8 {
    parts.width.div_ceil(32) as u8
}

fn whole_rounding(decoder: &mut Decoder) -> Rounding {
    let modes = [(".FLOOR", Rounding::Down), (".CEIL", Rounding::Up), (".TRUNC", Rounding::Zero)];
    decoder.choice(&modes).unwrap_or(Rounding::Nearest)
}

pub fn float_to_float(decoder: &mut Decoder) -> Decoded {
    let (to, from) = (decoder.required(COMMON_FORMATS)?, decoder.required(COMMON_FORMATS)?);
    let (rounding, flushes) = (rounding(decoder), decoder.flag(".FTZ"));
    let (destination, operand) = (decoder.destinations(to.words())?, Number::take(decoder, from)?);
    action(move |context| {
        let convert = |value| {
            let bits = to.encode(value, rounding);
            if flushes && to == SINGLE { to.flush(bits) } else { bits }
        };
        context.set_words(destination, to.words(), operand.values(context, flushes).map(convert));
    })
}

pub fn round(decoder: &mut Decoder) -> Decoded {
    let format = decoder.choice(COMMON_FORMATS).unwrap_or(SINGLE);
    let (rounding, flushes) = (whole_rounding(decoder), decoder.flag(".FTZ"));
    let (destination, operand) = (decoder.destinations(format.words())?, Number::take(decoder, format)?);
    action(move |context| {
        let results = operand
            .values(context, flushes)
            .map(|value| format.encode(rounding.to_whole(value), Rounding::Nearest));
        context.set_words(destination, format.words(), results);
    })
}

/// The nearest number that `to` has. NaN gives zero with `.NTZ`, and otherwise only the highest bit.
fn to_integer(value: f64, to: Parts, rounding: Rounding, nan_is_zero: bool) -> i128 {
    if value.is_nan() {
        return if nan_is_zero { 0 } else { to.value(1 << (to.width - 1)) };
    }
    to.clamp(rounding.to_whole(value) as i128)
}

pub fn float_to_integer(decoder: &mut Decoder) -> Decoded {
    let (to, from) =
        (decoder.choice(&INTEGERS).unwrap_or(signed(32)), decoder.choice(COMMON_FORMATS).unwrap_or(SINGLE));
    let (rounding, flushes, nan_is_zero) =
        (whole_rounding(decoder), decoder.flag(".FTZ"), decoder.flag(".NTZ"));
    let (destination, operand) = (decoder.destinations(words(to))?, Number::take(decoder, from)?);
    action(move |context| {
        let results =
            operand.values(context, flushes).map(|value| to_integer(value, to, rounding, nan_is_zero) as u64);
        context.set_words(destination, words(to), results);
    })
}

pub fn integer_to_float(decoder: &mut Decoder) -> Decoded {
    let (to, from) =
        (decoder.choice(COMMON_FORMATS).unwrap_or(SINGLE), decoder.choice(&INTEGERS).unwrap_or(signed(32)));
    let (rounding, destination) = (rounding(decoder), decoder.destinations(to.words())?);
    let shift = if decoder.mark(".H1") { 16 } else { decoder.mark_among(&BYTES).unwrap_or(0) };
    let source = decoder.sources(words(from))?;
    action(move |context| {
        let values = context.get_words(source, words(from));
        let convert = |bits: u64| to.encode_integer(from.value(bits >> shift), rounding);
        context.set_words(
            destination,
            to.words(),
            each_distinct(context.lanes, |lane| values[lane], convert),
        );
    })
}

/// The operand whose half fills the high half of a result.
fn merged(decoder: &mut Decoder) -> Decoded<(Source, u32)> {
    let shift = if decoder.mark(".H1") { 16 } else { 0 };
    Ok((decoder.source()?, shift))
}

/// Converts one or two numbers, and packs them with the last one lowest.
pub fn pack_floats(decoder: &mut Decoder) -> Decoded {
    #[derive(Clone, Copy, PartialEq)]
    enum Inputs {
        One,
        Two,
        /// Two in one register.
        Packed,
    }
    let (inputs, merges) = decoder.required(&[
        (".PACK_B", (Inputs::One, false)),
        (".MERGE_C", (Inputs::One, true)),
        (".PACK_AB", (Inputs::Two, false)),
        (".PACK_AB_MERGE_C", (Inputs::Two, true)),
        (".UNPACK_B", (Inputs::Packed, false)),
        (".UNPACK_B_MERGE_C", (Inputs::Packed, true)),
    ])?;
    let (to, from) = (decoder.choice(&FORMATS).unwrap_or(HALF), decoder.choice(&FORMATS).unwrap_or(SINGLE));
    let (rounding, is_rectified, stays_finite) =
        (rounding(decoder), decoder.flag(".RELU"), decoder.flag(".SATFINITE"));
    let packed_bits = to.bits() * if inputs == Inputs::One { 1 } else { 2 };
    if packed_bits > if merges { 16 } else { 32 } || (inputs == Inputs::Packed) != (from.bits() <= 16) {
        return refuse("this mix of formats");
    }
    let destination = decoder.destination()?;
    let a = if inputs == Inputs::Two { decoder.source()? } else { Source::ZERO };
    let shift = if from.bits() == 8 && decoder.mark(".H1") { 16 } else { 0 };
    let b = decoder.source()?;
    let (c, merged_shift) = if merges { merged(decoder)? } else { (Source::ZERO, 0) };
    let convert = move |bits: u32| {
        let mut value = from.value(bits.into());
        if is_rectified {
            value = rectified(value);
        }
        if stays_finite {
            value = value.clamp(-to.largest(), to.largest());
        }
        to.encode(value, rounding) as u32
    };
    action(move |context| {
        let (a, b, c) = (context.get(a), context.get(b), context.get(c));
        let packed = |lane: usize| match inputs {
            Inputs::One if to == TF32 => convert(b[lane]) << (32 - to.bits()),
            Inputs::One => convert(b[lane]),
            Inputs::Two => convert(a[lane]) << to.bits() | convert(b[lane]),
            Inputs::Packed => {
                convert(b[lane] >> shift >> from.bits()) << to.bits() | convert(b[lane] >> shift)
            }
        };
        context.set(destination, each(|lane| packed(lane) | c[lane] >> merged_shift << 16));
    })
}

/// Narrows one number with saturation, or two that it then shifts into a third operand from below.
pub fn pack_integers(decoder: &mut Decoder) -> Decoded {
    let to = decoder.required(&INTEGERS[..8])?;
    let is_from_float = decoder.required(&[(".S32", false), (".F32", true)])?;
    let (rounding, nan_is_zero) = (whole_rounding(decoder), decoder.flag(".NTZ"));
    let is_rectified = if is_from_float {
        decoder.flag(".RELU")
    } else {
        decoder.required(&[(".SAT", false), (".SATRELU", true)])?
    };
    let narrow = move |word: u32| {
        let value = if is_from_float {
            to_integer(SINGLE.value(word.into()), to, rounding, nan_is_zero)
        } else {
            to.clamp((word as i32).into())
        };
        (if is_rectified { value.max(0) } else { value }) as i64
    };
    let (destination, a) = (decoder.destination()?, decoder.source()?);
    if decoder.mnemonic == "I2I" {
        return action(move |context| {
            context.set(destination, context.get(a).map(|word| narrow(word) as u32))
        });
    }
    let b = decoder.source()?;
    // The mark says how many bits of the third operand remain.
    if decoder.mark_among(&[(".24", 24), (".28", 28)]).is_some_and(|kept| kept + 2 * to.width != 32) {
        return refuse("this mix of sizes");
    }
    let (c, shift) = merged(decoder)?;
    action(move |context| {
        let (a, b, c) = (context.get(a), context.get(b), context.get(c));
        let part = |word| to.low_bits(narrow(word));
        context.set(
            destination,
            each(|lane| ((c[lane] >> shift << to.width) | part(a[lane])) << to.width | part(b[lane])),
        );
    })
}

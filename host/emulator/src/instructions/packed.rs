//! Integer instructions that can work on the halves or bytes of a word.

use crate::decode::{Decoded, Decoder, Integer, Sign, Source, action, refuse};
use crate::lanes::{each, has};

/// How a word is divided.
#[derive(Clone, Copy, PartialEq)]
pub struct Parts {
    pub width: u32,
    pub is_signed: bool,
}

pub const fn signed(width: u32) -> Parts {
    Parts { width, is_signed: true }
}

pub const fn unsigned(width: u32) -> Parts {
    Parts { width, is_signed: false }
}

const TYPES: [(&str, Parts); 8] = [
    (".32", unsigned(32)),
    (".U32", unsigned(32)),
    (".S32", signed(32)),
    (".16x2", unsigned(16)),
    (".U16x2", unsigned(16)),
    (".S16x2", signed(16)),
    (".U8x4", unsigned(8)),
    (".S8x4", signed(8)),
];

impl Parts {
    /// The number in the low bits of `bits`.
    #[inline]
    pub fn value(self, bits: u64) -> i128 {
        let raised = bits << (64 - self.width);
        if self.is_signed {
            (raised as i64 >> (64 - self.width)).into()
        } else {
            (raised >> (64 - self.width)).into()
        }
    }

    #[inline]
    pub fn part(self, word: u32, index: u32) -> i64 {
        self.value(u64::from(word >> (index * self.width))) as i64
    }

    pub fn clamp(self, value: i128) -> i128 {
        let span = 1 << (self.width - u32::from(self.is_signed));
        value.clamp(if self.is_signed { -span } else { 0 }, span - 1)
    }

    pub fn low_bits(self, value: i64) -> u32 {
        value as u32 & u32::MAX >> (32 - self.width)
    }

    /// The word that has `compute` of each index as its parts.
    #[inline]
    fn pack(self, compute: impl Fn(u32) -> i64) -> u32 {
        if self.width == 32 {
            return compute(0) as u32;
        }
        (0..32 / self.width)
            .fold(0, |word, index| word | self.low_bits(compute(index)) << (index * self.width))
    }

    #[inline]
    fn signed_part(self, word: u32, index: u32, sign: Sign) -> i64 {
        if sign == Sign::Minus { -self.part(word, index) } else { self.part(word, index) }
    }
}

pub fn add(decoder: &mut Decoder) -> Decoded {
    let (parts, saturates) = (decoder.choice(&TYPES).unwrap_or(unsigned(32)), decoder.flag(".ISAT"));
    let (destination, a, b) = (decoder.destination()?, decoder.integer()?, decoder.integer()?);
    if parts.width == 32 && !saturates {
        return action(move |context| {
            let (left, right) = (context.get(a.source), context.get(b.source));
            context.set(
                destination,
                each(|lane| a.sign.apply(left[lane]).wrapping_add(b.sign.apply(right[lane]))),
            );
        });
    }
    action(move |context| {
        let (left, right) = (context.get(a.source), context.get(b.source));
        let part = |lane: usize, index| {
            let sum =
                parts.signed_part(left[lane], index, a.sign) + parts.signed_part(right[lane], index, b.sign);
            if saturates { parts.clamp(sum.into()) as i64 } else { sum }
        };
        context.set(destination, each(|lane| parts.pack(|index| part(lane, index))));
    })
}

/// The minimum if the predicate holds, and otherwise the maximum: of two operands, of three, or of a sum and a third.
pub fn extreme(decoder: &mut Decoder) -> Decoded {
    let (parts, is_rectified) = (decoder.choice(&TYPES).unwrap_or(signed(32)), decoder.flag(".RELU"));
    let adds = decoder.mnemonic == "VIADDMNMX";
    let destination = decoder.destination()?;
    decoder.discarded_predicates()?;
    let (a, Integer { source: b, sign }) = (decoder.source()?, decoder.integer()?);
    let c = if decoder.mnemonic == "VIMNMX" { a } else { decoder.source()? };
    let is_minimum = decoder.predicate()?;
    action(move |context| {
        let (a, b, c, is_minimum) =
            (context.get(a), context.get(b), context.get(c), context.test(is_minimum));
        let part = |lane: usize, index| {
            let choose = |x: i64, y: i64| if has(is_minimum, lane) { x.min(y) } else { x.max(y) };
            let (a, b) = (parts.part(a[lane], index), parts.signed_part(b[lane], index, sign));
            let first = if adds { parts.value((a + b) as u64) as i64 } else { choose(a, b) };
            let result = choose(first, parts.part(c[lane], index));
            if is_rectified { result.max(0) } else { result }
        };
        context.set(destination, each(|lane| parts.pack(|index| part(lane, index))));
    })
}

/// The absolute differences of the parts: packed, or summed with a third operand.
pub fn distance(decoder: &mut Decoder) -> Decoded {
    let (parts, sums) = match decoder.mnemonic {
        "VABSDIFF" => (Parts { width: 32, is_signed: !decoder.flag(".U32") }, true),
        _ => (Parts { width: 8, is_signed: !decoder.flag(".U8") }, decoder.flag(".ACC")),
    };
    let destination = decoder.destination()?;
    decoder.discarded_predicates()?;
    let (a, b, c) = (decoder.source()?, decoder.source()?, decoder.source()?);
    action(move |context| {
        let (a, b, c) = (context.get(a), context.get(b), context.get(c));
        let result = |lane: usize| {
            let part = |index| (parts.part(a[lane], index) - parts.part(b[lane], index)).abs();
            if sums {
                c[lane].wrapping_add((0..32 / parts.width).map(part).sum::<i64>() as u32)
            } else {
                parts.pack(part)
            }
        };
        context.set(destination, each(result));
    })
}

pub fn dot_product(decoder: &mut Decoder) -> Decoded {
    decoder.required(&[(".4A", ()), (".2A", ())])?;
    let first_byte = decoder.choice(&[(".LO", 0), (".HI", 2)]).unwrap_or(0);
    let types = [(".U8", unsigned(8)), (".S8", signed(8)), (".U16", unsigned(16)), (".S16", signed(16))];
    let (left, right) = (decoder.required(&types)?, decoder.required(&types[..2])?);
    let destination = decoder.destination()?;
    let (a, b, c): (Source, Source, Integer) = (decoder.source()?, decoder.source()?, decoder.integer()?);
    if c.sign != Sign::Plus {
        return refuse("a negated addend here");
    }
    action(move |context| {
        let (a, b, c) = (context.get(a), context.get(b), context.get(c.source));
        let product =
            |lane: usize, index| left.part(a[lane], index) * right.part(b[lane], first_byte + index);
        let sum = |lane| (0..32 / left.width).map(|index| product(lane, index)).sum::<i64>();
        context.set(destination, each(|lane| c[lane].wrapping_add(sum(lane) as u32)));
    })
}

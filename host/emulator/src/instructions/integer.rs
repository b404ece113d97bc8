//! Integer arithmetic.
//!
//! A negated operand is its complement plus one, and that one takes part in the carry. So `a - 0` carries, which
//! means that there is no borrow.

use crate::check::Port;
use crate::decode::{Decoded, Decoder, Integer, Predicate, Sign, Source, action};
use crate::lanes::{Lanes, WARP_SIZE, each, has};
use crate::run::Context;

impl Sign {
    /// The bits to flip, and what to add afterwards.
    #[inline]
    pub fn parts(self) -> (u64, u32) {
        (if self == Self::Plus { 0 } else { u64::MAX }, (self == Self::Minus).into())
    }

    #[inline]
    pub fn apply(self, value: u32) -> u32 {
        let (flip, one) = self.parts();
        (value ^ flip as u32).wrapping_add(one)
    }
}

/// The predicates that a `.X` instruction adds.
fn carries_in(decoder: &mut Decoder) -> Decoded<[Predicate; 2]> {
    if !decoder.flag(".X") {
        return Ok([Predicate::FALSE; 2]);
    }
    Ok([decoder.predicate()?, decoder.predicate_or(Predicate::FALSE)?])
}

/// What each lane adds to a sum for these carries and signs.
#[inline]
fn extras(context: &Context<'_>, carries: [Predicate; 2], signs: &[Sign]) -> Lanes<u32> {
    let ones = signs.iter().map(|sign| sign.parts().1).sum::<u32>();
    match carries.map(|carry| context.test(carry)) {
        [0, 0] => [ones; WARP_SIZE],
        [first, second] => each(|lane| ones + u32::from(has(first, lane)) + u32::from(has(second, lane))),
    }
}

#[inline(always)]
fn flipped(values: Lanes<u32>, sign: Sign) -> Lanes<u32> {
    let flip = sign.parts().0 as u32;
    each(|lane| values[lane] ^ flip)
}

pub fn add(decoder: &mut Decoder) -> Decoded {
    let words = 1 + u8::from(decoder.flag(".64"));
    let destination = decoder.destinations(words)?;
    let carries_out = [decoder.flag_destination()?, decoder.flag_destination()?];
    let (a, b) = (decoder.integers(words)?, decoder.integers(words)?);
    let c = if decoder.mnemonic == "IADD3" {
        decoder.integers(words)?
    } else {
        Integer { source: Source::ZERO, sign: Sign::Plus }
    };
    let (carries, signs) = (carries_in(decoder)?, [a.sign, b.sign, c.sign]);
    if words == 2 {
        return action(move |context| {
            let mut sums = extras(context, carries, &signs).map(u128::from);
            for term in [a, b, c] {
                let values = context.get_wide(term.source);
                sums = each(|lane| sums[lane] + u128::from(values[lane] ^ term.sign.parts().0));
            }
            context.set_wide(destination, sums.map(|sum| sum as u64));
            context.set_flag(carries_out[0], |lane| sums[lane] >> 64 >= 1);
            context.set_flag(carries_out[1], |lane| sums[lane] >> 64 >= 2);
        });
    }
    action(move |context| {
        let (a, b) = (flipped(context.get(a.source), a.sign), flipped(context.get(b.source), b.sign));
        let (c, extras) = (flipped(context.get(c.source), c.sign), extras(context, carries, &signs));
        context.set(
            destination,
            each(|lane| a[lane].wrapping_add(b[lane]).wrapping_add(c[lane]).wrapping_add(extras[lane])),
        );
        let carried = |lane: usize| {
            (u64::from(a[lane]) + u64::from(b[lane]) + u64::from(c[lane]) + u64::from(extras[lane])) >> 32
        };
        context.set_flag(carries_out[0], |lane| carried(lane) >= 1);
        context.set_flag(carries_out[1], |lane| carried(lane) >= 2);
    })
}

pub fn multiply_add(decoder: &mut Decoder) -> Decoded {
    let (is_signed, is_wide, is_high) = (!decoder.flag(".U32"), decoder.flag(".WIDE"), decoder.flag(".HI"));
    if is_wide || is_high {
        return multiply_wide(decoder, is_signed, is_high);
    }
    let (destination, a, b, c) =
        (decoder.destination()?, decoder.source()?, decoder.source()?, decoder.integer()?);
    let carries = carries_in(decoder)?;
    action(move |context| {
        let (a, b, extras) = (context.get(a), context.get(b), extras(context, carries, &[c.sign]));
        let c = flipped(context.get(c.source), c.sign);
        context.set(
            destination,
            each(|lane| a[lane].wrapping_mul(b[lane]).wrapping_add(c[lane]).wrapping_add(extras[lane])),
        );
    })
}

/// `.HI` adds 64 bits too, and keeps the high half of the sum.
fn multiply_wide(decoder: &mut Decoder, is_signed: bool, is_high: bool) -> Decoded {
    let is_general = decoder.port == Port::WideFirst;
    let destination = decoder.destinations(if is_high { 1 } else { 2 })?;
    decoder.set_port_of_high_half(true, Port::WideSecond);
    let (carry_out, a, b) = (decoder.flag_destination()?, decoder.source()?, decoder.source()?);
    if is_general {
        decoder.port = Port::WideSecond;
    }
    let c = decoder.integers(2)?;
    if matches!(c.source, Source::General(_)) {
        decoder.set_port_of_high_half(false, Port::WideThird);
    }
    let carries = carries_in(decoder)?;
    action(move |context| {
        let (a, b, extras) = (context.get(a), context.get(b), extras(context, carries, &[c.sign]));
        let products = if is_signed {
            each(|lane| (i64::from(a[lane] as i32) * i64::from(b[lane] as i32)) as u64)
        } else {
            each(|lane| u64::from(a[lane]) * u64::from(b[lane]))
        };
        let (addends, flip) = (context.get_wide(c.source), c.sign.parts().0);
        let sum = |lane: usize| {
            u128::from(products[lane]) + u128::from(addends[lane] ^ flip) + u128::from(extras[lane])
        };
        if is_high {
            context.set(destination, each(|lane| (sum(lane) as u64 >> 32) as u32));
        } else {
            context.set_wide(destination, each(|lane| sum(lane) as u64));
        }
        context.set_flag(carry_out, |lane| sum(lane) >> 64 != 0);
    })
}

/// `(a << shift) + b`. With `.HI` it takes the high half of a shifted pair. A sign on `a` applies after the shift.
pub fn shift_add(decoder: &mut Decoder) -> Decoded {
    let (is_high, extends_sign) = (decoder.flag(".HI"), decoder.flag(".SX32"));
    let (destination, carry_out) = (decoder.destination()?, decoder.flag_destination()?);
    let (a, b) = (decoder.integer()?, decoder.integer()?);
    let high = if is_high && !extends_sign { decoder.source()? } else { Source::ZERO };
    let (shift, carries) = (decoder.number()? as u32 % 32, carries_in(decoder)?);
    action(move |context| {
        let low = context.get(a.source);
        let shifted = if is_high {
            let high =
                if extends_sign { each(|lane| (low[lane] as i32 >> 31) as u32) } else { context.get(high) };
            each(|lane| high[lane] << shift | low[lane] >> 1 >> (31 - shift))
        } else {
            each(|lane| low[lane] << shift)
        };
        let extras = extras(context, carries, &[a.sign, b.sign]);
        let (a, b) = (flipped(shifted, a.sign), flipped(context.get(b.source), b.sign));
        context.set(destination, each(|lane| a[lane].wrapping_add(b[lane]).wrapping_add(extras[lane])));
        context.set_flag(carry_out, |lane| {
            (u64::from(a[lane]) + u64::from(b[lane]) + u64::from(extras[lane])) >> 32 != 0
        });
    })
}

pub fn absolute(decoder: &mut Decoder) -> Decoded {
    let (destination, source) = (decoder.destination()?, decoder.source()?);
    action(move |context| {
        context.set(destination, context.get(source).map(|value| (value as i32).unsigned_abs()))
    })
}

/// The size of a comparison's operands in words, and the bit to flip so that they compare as unsigned numbers.
pub fn compared_type(decoder: &mut Decoder) -> (u8, u64) {
    decoder.choice(&[(".U32", (1, 0)), (".U64", (2, 0)), (".S64", (2, 1 << 63))]).unwrap_or((1, 1 << 31))
}

/// The minimum if the predicate holds, and otherwise the maximum.
pub fn extreme(decoder: &mut Decoder) -> Decoded {
    let (words, flip) = compared_type(decoder);
    decoder.discarded_predicates()?;
    let (destination, a, b) =
        (decoder.destinations(words)?, decoder.sources(words)?, decoder.sources(words)?);
    let is_minimum = decoder.predicate()?;
    decoder.unused_predicate(Predicate::FALSE)?;
    action(move |context| {
        let (a, b, is_minimum) =
            (context.get_words(a, words), context.get_words(b, words), context.test(is_minimum));
        let takes_a = |lane: usize| (a[lane] ^ flip < b[lane] ^ flip) == has(is_minimum, lane);
        context.set_words(destination, words, each(|lane| if takes_a(lane) { a[lane] } else { b[lane] }));
    })
}

//! Arithmetic on pairs of 16-bit floating-point numbers.

use super::compare::{Junction, Relation};
use super::real::{Extreme, Formula};
use crate::decode::{Decoded, Decoder, Float, Source, action};
use crate::float::{BFLOAT, Format, HALF, Rounding, SINGLE, rectified, saturated};
use crate::lanes::{Lanes, each, each_distinct, has};
use crate::run::Context;

/// The format of an instruction's operands, and whether subnormal numbers count as zero.
#[derive(Clone, Copy)]
struct Halves {
    format: Format,
    flushes: bool,
}

#[derive(Clone, Copy)]
struct Pair {
    operand: Float,
    /// Where the value for the low result lies, and that for the high one.
    shifts: [u32; 2],
    /// Whether the register holds one single, which serves both.
    is_single: bool,
    negates_high: bool,
}

const UNUSED: Pair = Pair {
    operand: Float { source: Source::ZERO, is_absolute: false, is_negated: false },
    shifts: [0, 16],
    is_single: false,
    negates_high: false,
};

impl Pair {
    fn take(decoder: &mut Decoder) -> Decoded<Self> {
        let shifts = decoder.mark_among(&[(".H0_H0", [0, 0]), (".H1_H1", [16, 16])]).unwrap_or([0, 16]);
        let (is_single, negates_high) = (decoder.mark(".F32"), decoder.mark(".H0_NH1"));
        Ok(Self { operand: decoder.float()?, shifts, is_single, negates_high })
    }
}

impl Halves {
    fn take(decoder: &mut Decoder) -> Self {
        Self { format: if decoder.flag(".BF16_V2") { BFLOAT } else { HALF }, flushes: decoder.flag(".FTZ") }
    }

    fn flush(self, bits: u64) -> u64 {
        if self.flushes { self.format.flush(bits) } else { bits }
    }

    fn value(self, pair: Pair, word: u32, half: usize) -> f64 {
        let bits = if pair.is_single {
            self.format.encode(SINGLE.value(word.into()), Rounding::Zero)
        } else {
            u64::from((word >> pair.shifts[half]) as u16)
        };
        let value = self.format.value(self.flush(pair.operand.signed(bits, self.format.sign())));
        if pair.negates_high && half == 1 { -value } else { value }
    }

    fn values(self, context: &Context<'_>, pair: Pair, half: usize) -> Lanes<f64> {
        context.get(pair.operand.source).map(|word| self.value(pair, word, half))
    }
}

/// With `.F32` it computes only the low result, as a single.
pub fn arithmetic(decoder: &mut Decoder) -> Decoded {
    decoder.hints(&[".MMA"]);
    let (formula, halves, is_widened) = (Formula::of(decoder), Halves::take(decoder), decoder.flag(".F32"));
    type Limit = fn(f64) -> f64;
    let limits: [(&str, Limit); 2] = [(".SAT", saturated), (".RELU", rectified)];
    let (limit, destination) = (decoder.choice(&limits), decoder.destination()?);
    let operands = formula.operands(decoder, UNUSED, Pair::take)?;
    decoder.constant_predicate()?;
    let format = if is_widened { SINGLE } else { halves.format };
    action(move |context| {
        let words = operands.map(|pair| context.get(pair.operand.source));
        let compute = |words: [u32; 3]| {
            let result = |half| {
                let values = [0, 1, 2].map(|place| halves.value(operands[place], words[place], half));
                let mut bits = formula.compute(format, values, Rounding::Nearest);
                if let Some(limit) = limit {
                    bits = format.encode(limit(format.value(bits)), Rounding::Nearest);
                }
                (if halves.flushes { format.flush(bits) } else { bits }) as u32
            };
            if is_widened { result(0) } else { result(1) << 16 | result(0) }
        };
        let results =
            each_distinct(context.lanes, |lane| [words[0][lane], words[1][lane], words[2][lane]], compute);
        context.set(destination, results);
    })
}

pub fn extreme(decoder: &mut Decoder) -> Decoded {
    let (halves, extreme, destination) =
        (Halves::take(decoder), Extreme::take(decoder), decoder.destination()?);
    let (a, b) = (Pair::take(decoder)?, Pair::take(decoder)?);
    let c = if decoder.mnemonic == "VHMNMX" { Pair::take(decoder)? } else { a };
    let is_minimum = decoder.predicate()?;
    action(move |context| {
        let [x, y, z] = [a, b, c].map(|pair| context.get(pair.operand.source));
        let result = |lane: usize, half: usize| {
            let values =
                [(a, x[lane]), (b, y[lane]), (c, z[lane])].map(|(pair, word)| halves.value(pair, word, half));
            let signs_differ = (x[lane] >> a.shifts[half] ^ y[lane] >> b.shifts[half]) >> 15 & 1 != 0;
            let value = extreme.of(&values, has(context.test(is_minimum), lane), signs_differ);
            halves.format.encode(value, Rounding::Nearest) as u32
        };
        context.set(destination, each(|lane| result(lane, 1) << 16 | result(lane, 0)));
    })
}

pub fn compare(decoder: &mut Decoder) -> Decoded {
    let (halves, relation) = (Halves::take(decoder), Relation::take(decoder)?);
    let (needs_both, gives_number) = (decoder.flag(".H_AND"), decoder.flag(".BF"));
    let word = if decoder.mnemonic == "HSET2" { Some(decoder.destination()?) } else { None };
    let destinations = [decoder.flag_destination()?, decoder.flag_destination()?];
    let (a, b, junction) = (Pair::take(decoder)?, Pair::take(decoder)?, Junction::take(decoder)?);
    let truth = if gives_number { halves.format.encode(1.0, Rounding::Nearest) as u32 } else { 0xffff };
    action(move |context| {
        let [low, high] = [0, 1]
            .map(|half| relation.holds(&halves.values(context, a, half), &halves.values(context, b, half)));
        if let Some(destination) = word {
            let [low, high] = [low, high].map(|outcome| junction.apply(context, outcome));
            context.set(
                destination,
                each(|lane| truth * (u32::from(has(high, lane)) << 16 | u32::from(has(low, lane)))),
            );
        } else {
            junction.set(
                context,
                destinations,
                if needs_both { [low & high, !(low & high)] } else { [low, high] },
            );
        }
    })
}

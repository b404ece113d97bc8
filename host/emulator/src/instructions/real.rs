//! Arithmetic in single and double precision.
//!
//! The host computes what is rounded to nearest, and [`crate::float`] the rest.

use std::f64::consts::TAU;

use crate::decode::{Decoded, Decoder, Float, Source, action, refuse};
use crate::float::{BFLOAT, DOUBLE, Format, HALF, Rounding, SINGLE, saturated};
use crate::lanes::{Lanes, Mask, WARP_SIZE, each, each_distinct, has, lanes_of, with_fma};
use crate::run::Context;

/// The bit that makes a double-precision NaN a quiet one.
const QUIET: u64 = 1 << 51;

impl Float {
    /// Applies the operand's signs to a value whose sign bits are `sign`.
    #[inline(always)]
    pub fn signed(self, bits: u64, sign: u64) -> u64 {
        (bits & if self.is_absolute { !sign } else { !0 }) ^ if self.is_negated { sign } else { 0 }
    }

    #[inline(always)]
    pub fn singles(self, context: &Context<'_>) -> Lanes<f32> {
        let bits = context.get(self.source);
        let flip = self.signed(0, SINGLE.sign()) as u32;
        let keep = if self.is_absolute { u32::MAX >> 1 } else { u32::MAX };
        each(|lane| f32::from_bits(bits[lane] & keep ^ flip))
    }

    #[inline(always)]
    pub fn doubles(self, context: &Context<'_>) -> Lanes<f64> {
        let bits = context.get_wide(self.source);
        let flip = self.signed(0, DOUBLE.sign());
        let keep = if self.is_absolute { u64::MAX >> 1 } else { u64::MAX };
        each(|lane| f64::from_bits(bits[lane] & keep ^ flip))
    }
}

#[inline(always)]
pub fn flushed(values: Lanes<f32>, flushes: bool) -> Lanes<f32> {
    if !flushes {
        return values;
    }
    each(
        |lane| {
            if values[lane].abs() < f32::MIN_POSITIVE { 0_f32.copysign(values[lane]) } else { values[lane] }
        },
    )
}

pub fn rounding(decoder: &mut Decoder) -> Rounding {
    let modes = [(".RM", Rounding::Down), (".RP", Rounding::Up), (".RZ", Rounding::Zero)];
    decoder.choice(&modes).unwrap_or(Rounding::Nearest)
}

/// The lesser of two numbers. NaN loses, and -0 is less than +0.
pub fn least(a: f64, b: f64) -> f64 {
    if a.is_nan() || b < a || b == a && b.is_sign_negative() { b } else { a }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Formula {
    Sum,
    Product,
    Fused,
}

impl Formula {
    pub fn of(decoder: &Decoder) -> Self {
        if decoder.mnemonic.contains("ADD") {
            Self::Sum
        } else if decoder.mnemonic.contains("MUL") {
            Self::Product
        } else {
            Self::Fused
        }
    }

    /// Takes its two or three operands. The third of two is `unused`.
    pub fn operands<T>(
        self,
        decoder: &mut Decoder,
        unused: T,
        take: impl Fn(&mut Decoder) -> Decoded<T>,
    ) -> Decoded<[T; 3]> {
        Ok([take(decoder)?, take(decoder)?, if self == Self::Fused { take(decoder)? } else { unused }])
    }

    pub fn compute(self, format: Format, [a, b, c]: [f64; 3], rounding: Rounding) -> u64 {
        match self {
            Self::Sum => format.fused(a, 1.0, b, rounding),
            Self::Product => format.product(a, b, rounding),
            Self::Fused => format.fused(a, b, c, rounding),
        }
    }
}

/// A formula in single precision, with its modifiers.
#[derive(Clone, Copy)]
struct Arithmetic {
    formula: Formula,
    rounding: Rounding,
    flushes: bool,
    saturates: bool,
    /// A power of two by which the first operand is multiplied.
    scale: f64,
}

impl Arithmetic {
    fn take(decoder: &mut Decoder) -> Self {
        let scales = [(".D8", 0.125), (".D4", 0.25), (".D2", 0.5), (".M2", 2.0), (".M4", 4.0), (".M8", 8.0)];
        Self {
            formula: Formula::of(decoder),
            rounding: rounding(decoder),
            flushes: decoder.flag(".FTZ"),
            saturates: decoder.flag(".SAT"),
            scale: decoder.choice(&scales).unwrap_or(1.0),
        }
    }

    #[inline(always)]
    fn compute(self, lanes: Mask, mut a: Lanes<f32>, mut b: Lanes<f32>, mut c: Lanes<f32>) -> Lanes<u32> {
        if self.flushes {
            (a, b, c) = (flushed(a, true), flushed(b, true), flushed(c, true));
        }
        let mut results = match self.formula {
            _ if self.rounding != Rounding::Nearest || self.scale != 1.0 => {
                self.compute_exactly(lanes, [&a, &b, &c])
            }
            Formula::Sum => each(|lane| a[lane] + b[lane]),
            Formula::Product => each(|lane| a[lane] * b[lane]),
            Formula::Fused => with_fma(
                #[inline(always)]
                || each(|lane| a[lane].mul_add(b[lane], c[lane])),
            ),
        };
        if self.flushes {
            results = flushed(results, true);
        }
        if self.saturates {
            results = results.map(|value| saturated(value.into()) as f32);
        }
        each(|lane| if results[lane].is_nan() { SINGLE.nan() as u32 } else { results[lane].to_bits() })
    }

    fn compute_exactly(self, lanes: Mask, operands: [&Lanes<f32>; 3]) -> Lanes<f32> {
        let compute = |bits: [u32; 3]| {
            let [a, b, c] = bits.map(|bits| SINGLE.value(bits.into()));
            f32::from_bits(self.formula.compute(SINGLE, [a * self.scale, b, c], self.rounding) as u32)
        };
        each_distinct(lanes, |lane| operands.map(|values| values[lane].to_bits()), compute)
    }
}

const UNUSED: Float = Float { source: Source::ZERO, is_absolute: false, is_negated: false };

pub fn single(decoder: &mut Decoder) -> Decoded {
    let (arithmetic, destination) = (Arithmetic::take(decoder), decoder.destination()?);
    let [a, b, c] = arithmetic.formula.operands(decoder, UNUSED, Decoder::float)?;
    action(move |context| {
        let results =
            arithmetic.compute(context.lanes, a.singles(context), b.singles(context), c.singles(context));
        context.set(destination, results);
    })
}

/// The operand for the low result, and that for the high one.
fn pair(decoder: &mut Decoder) -> Decoded<[Float; 2]> {
    if !decoder.mark(".F32x2") {
        decoder.mark(".F32");
        return Ok([decoder.float()?; 2]);
    }
    let Some(order) = decoder.mark_among(&[(".HI_LO", [0, 1]), (".LO_HI", [1, 0])]) else {
        return refuse("this pair");
    };
    let operand = decoder.floats(2)?;
    Ok(order.map(|place| Float { source: operand.source.plus(place), ..operand }))
}

pub fn single_pairs(decoder: &mut Decoder) -> Decoded {
    let (arithmetic, destination) = (Arithmetic::take(decoder), decoder.destinations(2)?);
    let [a, b, c] = arithmetic.formula.operands(decoder, [UNUSED; 2], pair)?;
    action(move |context| {
        let compute = |half: usize| {
            arithmetic.compute(
                context.lanes,
                a[half].singles(context),
                b[half].singles(context),
                c[half].singles(context),
            )
        };
        let [low, high] = [0, 1].map(compute);
        context.set(destination, low);
        context.set(destination.plus(1), high);
    })
}

/// An operand in any format. One of 16 bits may be the high half of its register.
#[derive(Clone, Copy)]
pub struct Number {
    operand: Float,
    format: Format,
    shift: u32,
}

impl Number {
    pub fn take(decoder: &mut Decoder, format: Format) -> Decoded<Self> {
        let shift = if format.bits() == 16 && decoder.mark(".H1") { 16 } else { 0 };
        Ok(Self { operand: decoder.floats(format.words())?, format, shift })
    }

    /// With `flushes`, subnormal singles count as zero.
    pub fn values(self, context: &Context<'_>, flushes: bool) -> Lanes<f64> {
        let Self { operand, format, shift } = self;
        context.get_words(operand.source, format.words()).map(|bits| {
            let bits = operand.signed(bits >> shift, format.sign());
            format.value(if flushes && format == SINGLE { format.flush(bits) } else { bits })
        })
    }
}

/// The last operand is a single, and the others have 16 bits.
pub fn mixed(decoder: &mut Decoder) -> Decoded {
    let narrow = if decoder.flag(".BF16") { BFLOAT } else { HALF };
    let (arithmetic, destination) = (Arithmetic::take(decoder), decoder.destination()?);
    let a = Number::take(decoder, narrow)?;
    let b = Number::take(decoder, if arithmetic.formula == Formula::Fused { narrow } else { SINGLE })?;
    let c = if arithmetic.formula == Formula::Fused { Number::take(decoder, SINGLE)? } else { b };
    action(move |context| {
        let [a, b, c] = [a, b, c].map(|number| number.values(context, false).map(|value| value as f32));
        context.set(destination, arithmetic.compute(context.lanes, a, b, c));
    })
}

pub fn double(decoder: &mut Decoder) -> Decoded {
    let (formula, rounding, destination) =
        (Formula::of(decoder), rounding(decoder), decoder.destinations(2)?);
    let [a, b, c] = formula.operands(decoder, UNUSED, |decoder| decoder.floats(2))?;
    action(move |context| {
        let (a, b, c) = (a.doubles(context), b.doubles(context), c.doubles(context));
        let mut results = match formula {
            _ if rounding != Rounding::Nearest => {
                let compute = |bits: [u64; 3]| {
                    f64::from_bits(formula.compute(DOUBLE, bits.map(f64::from_bits), rounding))
                };
                each_distinct(context.lanes, |lane| [a[lane], b[lane], c[lane]].map(f64::to_bits), compute)
            }
            Formula::Sum => each(|lane| a[lane] + b[lane]),
            Formula::Product => each(|lane| a[lane] * b[lane]),
            Formula::Fused => with_fma(
                #[inline(always)]
                || each(|lane| a[lane].mul_add(b[lane], c[lane])),
            ),
        };
        // Hosts differ in the NaN that they make, so the choice is made here: an operand's if there is one.
        if results.iter().fold(false, |any, result| any | result.is_nan()) {
            for lane in lanes_of(context.lanes) {
                if results[lane].is_nan() {
                    let operand = [b[lane], c[lane], a[lane]].into_iter().find(|value| value.is_nan());
                    results[lane] =
                        f64::from_bits(operand.map_or(DOUBLE.nan(), |value| value.to_bits() | QUIET));
                }
            }
        }
        context.set_wide(destination, each(|lane| results[lane].to_bits()));
    })
}

/// The modifiers of a minimum or maximum.
#[derive(Clone, Copy)]
pub struct Extreme {
    keeps_nan: bool,
    multiplies_signs: bool,
}

impl Extreme {
    pub fn take(decoder: &mut Decoder) -> Self {
        Self { keeps_nan: decoder.flag(".NAN"), multiplies_signs: decoder.flag(".XORSIGN") }
    }

    /// `signs_differ` is about the operands as they were before their absolute values were taken.
    pub fn of(self, values: &[f64], is_minimum: bool, signs_differ: bool) -> f64 {
        if self.keeps_nan && values.iter().any(|value| value.is_nan()) {
            return f64::NAN;
        }
        let choose = |a: f64, b: f64| if is_minimum { least(a, b) } else { -least(-a, -b) };
        let result = values.iter().copied().fold(f64::NAN, choose);
        if self.multiplies_signs { result.copysign(if signs_differ { -1.0 } else { 1.0 }) } else { result }
    }
}

pub fn extreme(decoder: &mut Decoder) -> Decoded {
    let (extreme, flushes, destination) =
        (Extreme::take(decoder), decoder.flag(".FTZ"), decoder.destination()?);
    let (a, b) = (decoder.float()?, decoder.float()?);
    let c = if decoder.mnemonic == "FMNMX3" { decoder.float()? } else { a };
    let is_minimum = decoder.predicate()?;
    action(move |context| {
        let (raw_a, raw_b, is_minimum) =
            (context.get(a.source), context.get(b.source), context.test(is_minimum));
        let operands = [a, b, c].map(|operand| flushed(operand.singles(context), flushes));
        let result = |lane: usize| {
            let values = [0, 1, 2].map(|place| f64::from(operands[place][lane]));
            let value = extreme.of(&values, has(is_minimum, lane), (raw_a[lane] ^ raw_b[lane]) >> 31 != 0);
            if value.is_nan() { SINGLE.nan() as u32 } else { (value as f32).to_bits() }
        };
        context.set(destination, each(result));
    })
}

pub fn select(decoder: &mut Decoder) -> Decoded {
    let (flushes, destination) = (decoder.flag(".FTZ"), decoder.destination()?);
    let (a, b, condition) = (decoder.float()?, decoder.float()?, decoder.predicate()?);
    action(move |context| {
        let (a, b, condition) = (a.singles(context), b.singles(context), context.test(condition));
        let chosen = flushed(each(|lane| if has(condition, lane) { a[lane] } else { b[lane] }), flushes);
        context.set(destination, chosen.map(f32::to_bits));
    })
}

/// Whether a division must take its slow path. That is right for any operands, so this errs on its side.
pub fn check_division(decoder: &mut Decoder) -> Decoded {
    let (needs_care, a, b) = (decoder.flag_destination()?, decoder.float()?, decoder.float()?);
    action(move |context| {
        let (a, b) = (a.singles(context), b.singles(context));
        let is_moderate = |value: f32| (1e-15..1e15).contains(&value.abs());
        context.set_flag(needs_care, |lane| !is_moderate(a[lane]) || !is_moderate(b[lane]));
    })
}

/// Hardware approximates these functions. Here they are rounded to nearest, which is within its error.
pub fn function(decoder: &mut Decoder) -> Decoded {
    type Function = fn(f64) -> f64;
    let on_high_word: [(&str, Function); 2] = [(".RCP64H", f64::recip), (".RSQ64H", |x| x.sqrt().recip())];
    if let Some(function) = decoder.choice(&on_high_word) {
        let (destination, operand) = (decoder.destination()?, decoder.float()?);
        return action(move |context| {
            let result = |high: f32| {
                let value = function(DOUBLE.value(DOUBLE.flush(u64::from(high.to_bits()) << 32)));
                if value.is_nan() { u32::MAX >> 1 } else { (DOUBLE.flush(value.to_bits()) >> 32) as u32 }
            };
            context.set(destination, operand.singles(context).map(result));
        });
    }
    // The operand of a sine or cosine is in turns.
    let functions: [(&str, Function); 7] = [
        (".RCP", f64::recip),
        (".RSQ", |x| x.sqrt().recip()),
        (".SQRT", f64::sqrt),
        (".EX2", f64::exp2),
        (".LG2", f64::log2),
        (".SIN", |x| (x % 1.0 * TAU).sin()),
        (".COS", |x| (x % 1.0 * TAU).cos()),
    ];
    let is_tanh = decoder.flag(".TANH");
    let function = if is_tanh { f64::tanh } else { decoder.required(&functions)? };
    let formats =
        [(".F16", (HALF, 1)), (".BF16", (BFLOAT, 1)), (".F16x2", (HALF, 2)), (".BF16x2", (BFLOAT, 2))];
    let (format, count) = decoder.choice(&formats).unwrap_or((SINGLE, 1));
    let flushes = !is_tanh && format != HALF;
    let (destination, operand) = (decoder.destination()?, Number::take(decoder, format)?);
    action(move |context| {
        let mut results = [0; WARP_SIZE];
        for part in 0..count {
            let values = Number { shift: operand.shift + 16 * part, ..operand }.values(context, flushes);
            let compute = |bits| {
                let result = format.encode(function(f64::from_bits(bits)), Rounding::Nearest);
                (if flushes { format.flush(result) } else { result }) as u32
            };
            let parts = each_distinct(context.lanes, |lane| values[lane].to_bits(), compute);
            results = each(|lane| results[lane] | parts[lane] << (16 * part));
        }
        context.set(destination, results);
    })
}

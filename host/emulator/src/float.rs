//! Floating-point arithmetic in every format and rounding mode.
//!
//! A double holds each value of each format exactly, so operands are passed as doubles. A result is computed
//! exactly, as an integer times a power of two, and then rounded once.

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Rounding {
    Nearest,
    Down,
    Up,
    Zero,
}

impl Rounding {
    pub fn to_whole(self, value: f64) -> f64 {
        match self {
            Self::Nearest => value.round_ties_even(),
            Self::Down => value.floor(),
            Self::Up => value.ceil(),
            Self::Zero => value.trunc(),
        }
    }

    fn goes_outwards(self, is_negative: bool) -> bool {
        self == if is_negative { Self::Down } else { Self::Up }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Format {
    exponent_bits: u32,
    fraction_bits: u32,
}

pub const DOUBLE: Format = Format { exponent_bits: 11, fraction_bits: 52 };
pub const SINGLE: Format = Format { exponent_bits: 8, fraction_bits: 23 };
/// It lies in the high 19 bits of a register.
pub const TF32: Format = Format { exponent_bits: 8, fraction_bits: 10 };
pub const HALF: Format = Format { exponent_bits: 5, fraction_bits: 10 };
pub const BFLOAT: Format = Format { exponent_bits: 8, fraction_bits: 7 };
pub const E5M2: Format = Format { exponent_bits: 5, fraction_bits: 2 };
/// It has no infinity: its last exponent holds numbers, and one NaN.
pub const E4M3: Format = Format { exponent_bits: 4, fraction_bits: 3 };

/// The NaN that double-precision arithmetic makes. In other formats it has all bits but the sign.
const DOUBLE_NAN: u64 = 0xfff8 << 48;

/// `magnitude` times two to the power of `exponent`.
#[derive(Clone, Copy)]
struct Exact {
    is_negative: bool,
    magnitude: u128,
    exponent: i32,
}

impl Exact {
    fn of(value: f64) -> Self {
        let (magnitude, exponent) = DOUBLE.split(value.abs().to_bits());
        Self { is_negative: value.is_sign_negative(), magnitude: magnitude.into(), exponent }
    }

    fn times(self, other: Self) -> Self {
        Self {
            is_negative: self.is_negative != other.is_negative,
            magnitude: self.magnitude * other.magnitude,
            exponent: self.exponent + other.exponent,
        }
    }

    /// With its highest bit at 125, which leaves room for a carry above and 20 bits below a product.
    fn raised(self) -> Self {
        let shift = self.magnitude.leading_zeros() - 2;
        Self { magnitude: self.magnitude << shift, exponent: self.exponent - shift as i32, ..self }
    }

    /// The lowest bit of the sum stands for all that is shifted out, which is enough to round it.
    fn plus(self, other: Self) -> Self {
        if self.magnitude == 0 {
            return other;
        }
        if other.magnitude == 0 {
            return self;
        }
        let (mut large, mut small) = (self.raised(), other.raised());
        if (large.exponent, large.magnitude) < (small.exponent, small.magnitude) {
            std::mem::swap(&mut large, &mut small);
        }
        let shift = (large.exponent - small.exponent).min(127);
        let aligned = small.magnitude >> shift | u128::from(small.magnitude & ((1 << shift) - 1) != 0);
        if large.is_negative == small.is_negative {
            Self { magnitude: large.magnitude + aligned, ..large }
        } else {
            Self { magnitude: large.magnitude - aligned, ..large }
        }
    }
}

impl Format {
    pub fn bits(self) -> u32 {
        1 + self.exponent_bits + self.fraction_bits
    }

    /// How many registers a value takes.
    pub fn words(self) -> u8 {
        self.bits().div_ceil(32) as u8
    }

    pub fn sign(self) -> u64 {
        1 << (self.bits() - 1)
    }

    pub fn nan(self) -> u64 {
        if self == DOUBLE { DOUBLE_NAN } else { self.sign() - 1 }
    }

    /// The first magnitude that is not finite.
    fn overflow(self) -> u64 {
        if self == E4M3 { self.nan() } else { self.sign() - (1 << self.fraction_bits) }
    }

    /// The weight of the last digit of a subnormal number.
    fn least_exponent(self) -> i32 {
        2 - (1 << (self.exponent_bits - 1)) - self.fraction_bits as i32
    }

    fn split(self, magnitude: u64) -> (u64, i32) {
        let steps = (magnitude >> self.fraction_bits).saturating_sub(1);
        (magnitude - (steps << self.fraction_bits), self.least_exponent() + steps as i32)
    }

    /// The value of the low bits of `bits`.
    #[inline]
    pub fn value(self, bits: u64) -> f64 {
        match self {
            DOUBLE => return f64::from_bits(bits),
            SINGLE => return f32::from_bits(bits as u32).into(),
            _ => {}
        }
        let magnitude = bits & (self.sign() - 1);
        let value = if magnitude < self.overflow() {
            let (digits, exponent) = self.split(magnitude);
            let power_of_two = f64::from_bits(((f64::MAX_EXP - 1 + exponent) as u64) << DOUBLE.fraction_bits);
            digits as f64 * power_of_two
        } else if magnitude == self.nan() || magnitude > self.overflow() {
            f64::NAN
        } else {
            f64::INFINITY
        };
        if bits & self.sign() == 0 { value } else { -value }
    }

    /// `bits`, or a zero of the same sign if they are subnormal.
    #[inline]
    pub fn flush(self, bits: u64) -> u64 {
        if bits & (self.sign() - 1) < 1 << self.fraction_bits { bits & self.sign() } else { bits }
    }

    /// The largest finite value.
    pub fn largest(self) -> f64 {
        self.value(self.overflow() - 1)
    }

    fn round(self, exact: Exact, rounding: Rounding) -> u64 {
        let sign = if exact.is_negative { self.sign() } else { 0 };
        if exact.magnitude == 0 {
            return sign;
        }
        let highest = exact.exponent + exact.magnitude.ilog2() as i32;
        let last_digit = (highest - self.fraction_bits as i32).max(self.least_exponent());
        let dropped = last_digit - exact.exponent;
        let digits = if dropped <= 0 {
            exact.magnitude << -dropped
        } else {
            let kept = exact.magnitude.unbounded_shr(dropped as u32);
            let rest = exact.magnitude - kept.unbounded_shl(dropped as u32);
            let half = 1 << (dropped - 1).min(127);
            let goes_up = match rounding {
                Rounding::Nearest => rest > half || rest == half && kept & 1 != 0,
                _ => rest != 0 && rounding.goes_outwards(exact.is_negative),
            };
            kept + u128::from(goes_up)
        };
        // The leading digit, and a carry out of the digits, add to the exponent's field.
        let magnitude = (((last_digit - self.least_exponent()) as u128) << self.fraction_bits) + digits;
        if magnitude < self.overflow().into() {
            return sign | magnitude as u64;
        }
        let is_infinite = rounding == Rounding::Nearest || rounding.goes_outwards(exact.is_negative);
        sign | (self.overflow() - u64::from(!is_infinite))
    }

    pub fn encode(self, value: f64, rounding: Rounding) -> u64 {
        if self == DOUBLE {
            value.to_bits()
        } else if value.is_nan() {
            self.nan()
        } else if self == SINGLE && rounding == Rounding::Nearest {
            (value as f32).to_bits().into()
        } else if value.is_infinite() {
            self.overflow() | if value < 0.0 { self.sign() } else { 0 }
        } else {
            self.round(Exact::of(value), rounding)
        }
    }

    pub fn encode_integer(self, value: i128, rounding: Rounding) -> u64 {
        self.round(Exact { is_negative: value < 0, magnitude: value.unsigned_abs(), exponent: 0 }, rounding)
    }

    /// `a * b + c`.
    pub fn fused(self, a: f64, b: f64, c: f64, rounding: Rounding) -> u64 {
        if !(a.is_finite() && b.is_finite() && c.is_finite()) {
            return self.encode(a.mul_add(b, c), rounding);
        }
        let (product, addend) = (Exact::of(a).times(Exact::of(b)), Exact::of(c));
        let mut sum = product.plus(addend);
        if sum.magnitude == 0 && product.is_negative != addend.is_negative {
            sum.is_negative = rounding == Rounding::Down;
        }
        self.round(sum, rounding)
    }

    pub fn product(self, a: f64, b: f64, rounding: Rounding) -> u64 {
        // Adding this zero changes the sign of no product.
        self.fused(a, b, if rounding == Rounding::Down { 0.0 } else { -0.0 }, rounding)
    }
}

/// `.SAT`: the nearest value from zero to one. NaN gives zero.
#[inline]
pub fn saturated(value: f64) -> f64 {
    if value > 0.0 { value.min(1.0) } else { 0.0 }
}

/// `.RELU`: zero in place of a negative value.
#[inline]
pub fn rectified(value: f64) -> f64 {
    if value <= 0.0 { 0.0 } else { value }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_to_nearest_agrees_with_the_host() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200_000 {
            let singles = [(); 3].map(|()| f32::from_bits(random.u32(..) << (random.u32(..2) * 12)));
            let [a, b, c] = singles.map(f64::from);
            let wanted = singles[0].mul_add(singles[1], singles[2]);
            let wanted = if wanted.is_nan() { SINGLE.nan() } else { wanted.to_bits().into() };
            assert_eq!(SINGLE.fused(a, b, c, Rounding::Nearest), wanted, "{singles:?}");

            let [a, b] = [(); 2].map(|()| f64::from_bits(random.u64(..)));
            let c = if random.bool() { -a * b } else { f64::from_bits(random.u64(..)) };
            assert_eq!(DOUBLE.fused(a, b, c, Rounding::Nearest), a.mul_add(b, c).to_bits(), "{a} {b} {c}");
        }
    }

    #[test]
    fn each_value_of_a_narrow_format_encodes_to_its_bits() {
        for format in [HALF, BFLOAT, E5M2, E4M3] {
            for bits in (0..1 << format.bits()).filter(|&bits| !format.value(bits).is_nan()) {
                assert_eq!(format.encode(format.value(bits), Rounding::Zero), bits, "{format:?}");
            }
        }
        assert_eq!((HALF.largest(), E4M3.largest()), (65504.0, 448.0));
    }
}

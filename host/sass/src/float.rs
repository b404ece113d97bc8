//! Floating-point immediates, spelt as nvdisasm spells them.

use std::fmt::Write;

/// From here on, numbers have an exponent and all their digits.
const LARGE: f64 = 1e9;
/// Below this, numbers have an exponent too.
const SMALL: f64 = 1e-4;
const DIGITS: usize = 20;

/// The high `width` bits of a format with `exponent` bits of exponent.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Format {
    pub exponent: u32,
    pub width: u32,
}

impl Format {
    fn fraction(self) -> u32 {
        self.width - 1 - self.exponent
    }

    fn infinity(self) -> u64 {
        ((1 << self.exponent) - 1) << self.fraction()
    }

    /// The magnitude of a finite number.
    fn magnitude(self, bits: u64) -> f64 {
        let biased = (bits >> self.fraction()) as i32;
        let significand = bits & ((1 << self.fraction()) - 1) | u64::from(biased != 0) << self.fraction();
        let power = biased.max(1) - ((1 << (self.exponent - 1)) - 1);
        significand as f64 * 0.5_f64.powi(self.fraction() as i32) * 2_f64.powi(power)
    }

    /// Appends the text of `bits`. nvdisasm puts a space after the special values.
    pub fn write(self, bits: u64, out: &mut String) {
        let (is_negative, bits) = (bits >> (self.width - 1) != 0, bits & !(1 << (self.width - 1)));
        if bits >= self.infinity() {
            let is_quiet = bits >> (self.fraction() - 1) & 1 != 0;
            let name = if bits == self.infinity() {
                "INF "
            } else if is_quiet {
                "QNAN "
            } else {
                "SNAN "
            };
            return out.extend([if is_negative { "-" } else { "+" }, name]);
        }
        out.extend(is_negative.then_some('-'));
        match self.magnitude(bits) {
            0.0 => out.push_str(if is_negative { "0.0 " } else { "0" }),
            value if value >= LARGE => scientific(&format!("{value:.DIGITS$e}"), false, out),
            value if value < SMALL => scientific(&format!("{value:.0$e}", DIGITS - 1), true, out),
            value => {
                let power = format!("{value:.0$e}", DIGITS - 1)
                    .split_once('e')
                    .and_then(|(_, power)| power.parse().ok());
                let decimals = (DIGITS - 1).saturating_add_signed(-power.unwrap_or(0_isize));
                out.push_str(without_zeros(&format!("{value:.decimals$}")));
            }
        }
    }

    /// The bits of the nearest number, or `None` if the text is no number or is too large.
    pub fn parse(self, text: &str) -> Option<u64> {
        let sign = u64::from(text.starts_with('-')) << (self.width - 1);
        let magnitude = match text.trim_start_matches(['+', '-']) {
            "INF" => self.infinity(),
            "QNAN" => self.infinity() | 1 << (self.fraction() - 1),
            "SNAN" => self.infinity() | 1,
            digits => {
                let value =
                    digits.parse().ok().filter(|&value| value <= self.magnitude(self.infinity() - 1))?;
                // Magnitudes rise with their bits.
                let with_bit =
                    |low: u64, bit: u32| Some(low | 1 << bit).filter(|&bits| bits < self.infinity());
                let below = (0..self.width - 1).rev().fold(0, |low, bit| {
                    with_bit(low, bit).filter(|&bits| self.magnitude(bits) <= value).unwrap_or(low)
                });
                let (down, up) = (value - self.magnitude(below), self.magnitude(below + 1) - value);
                below + u64::from(down != 0.0 && (up < down || up == down && below & 1 != 0))
            }
        };
        Some(sign | magnitude)
    }
}

fn without_zeros(decimal: &str) -> &str {
    decimal.trim_end_matches('0').trim_end_matches('.')
}

/// Gives Rust's scientific notation C's form of exponent.
fn scientific(text: &str, trims: bool, out: &mut String) {
    let (digits, power) = text.split_once('e').unwrap_or_default();
    let _ = write!(
        out,
        "{}e{:+03}",
        if trims { without_zeros(digits) } else { digits },
        power.parse().unwrap_or(0)
    );
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_half_survives_printing_and_parsing() {
        let half = Format { exponent: 5, width: 16 };
        for bits in (0..=0xffff).filter(|bits| bits & 0x7fff <= 0x7c00) {
            let mut text = String::new();
            half.write(bits, &mut text);
            assert_eq!(half.parse(text.trim()), Some(bits), "{text}");
        }
    }

    #[test]
    fn decimals_round_to_the_nearest() {
        let single = Format { exponent: 8, width: 32 };
        assert_eq!(single.parse("0.1"), Some(0.1_f32.to_bits().into()));
        assert_eq!(single.parse("1e39"), None);
    }
}

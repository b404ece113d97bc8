//! GPU architectures, and every way in which their cubins differ.

use std::fmt;

/// A target such as `sm_90a`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
pub struct Arch {
    /// The number after `sm_`.
    pub number: u32,
    /// The letter after the number.
    pub variant: Variant,
}

/// How far code strays from the features that all later GPUs keep. More specific sorts higher.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
pub enum Variant {
    /// No suffix.
    Plain,
    /// `f`: features of one family.
    Family,
    /// `a`: features of one GPU.
    Specific,
}

const KIB: u64 = 1024;
const NUMBERS: [u32; 22] =
    [50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 88, 89, 90, 100, 101, 103, 107, 110, 120, 121];
/// These embedded GPUs share code with no other member of their generation.
const LONERS: [u32; 6] = [53, 62, 72, 87, 88, 101];
/// Mercury targets for which NVIDIA's finalizer makes the same machine code as for the other.
const SAME_CODE: [(u32, u32); 1] = [(120, 121)];

impl Arch {
    /// The architecture with this number and no suffix.
    pub const fn plain(number: u32) -> Self {
        Self { number, variant: Variant::Plain }
    }

    /// Reads what follows `sm_`, for example `90a`. Only real architectures are accepted.
    pub fn from_suffix(text: &str) -> Option<Self> {
        let (digits, variant, first) = match text.as_bytes().last()? {
            b'a' => (&text[..text.len() - 1], Variant::Specific, 90),
            b'f' => (&text[..text.len() - 1], Variant::Family, 100),
            _ => (text, Variant::Plain, 0),
        };
        let number = NUMBERS.into_iter().find(|number| number.to_string() == digits)?;
        (number >= first).then_some(Self { number, variant })
    }

    fn major(self) -> u32 {
        self.number / 10
    }

    /// Whether machine code built for `self` runs on `target`.
    pub fn code_fits(self, target: Self) -> bool {
        let portable = self.variant != Variant::Specific
            && !LONERS.contains(&self.number)
            && !LONERS.contains(&target.number);
        self.number == target.number
            || portable && self.major() == target.major() && self.number < target.number
    }

    /// Whether code that [fits](Self::code_fits) `target` has to be regenerated from its capsule first.
    pub fn needs_finalizer(self, target: Self) -> bool {
        self.is_mercury()
            && self.number != target.number
            && !SAME_CODE.contains(&(self.number, target.number))
    }

    /// Whether each instruction is one 128-bit word.
    pub fn has_wide_instructions(self) -> bool {
        self.number >= 70
    }

    /// Whether PTX written for `self` compiles for `target`.
    pub fn ptx_fits(self, target: Self) -> bool {
        match self.variant {
            Variant::Plain => self.number <= target.number,
            Variant::Family => self.major() == target.major() && self.number <= target.number,
            Variant::Specific => self.number == target.number,
        }
    }

    /// Whether cubins hold a Mercury capsule beside their machine code.
    pub fn is_mercury(self) -> bool {
        self.number >= 100
    }

    /// The bytes at the start of a kernel's shared memory that belong to the system and that its
    /// `.nv.shared` section counts. Code adds them to each offset itself.
    pub fn reserved_shared(self) -> u64 {
        if self.number >= 90 { KIB } else { 0 }
    }

    /// The most static shared memory that a kernel may use, not counting the reserved bytes.
    pub fn shared_limit(self) -> u64 {
        match (self.variant, self.major()) {
            (Variant::Plain, _) => 48 * KIB,
            (_, 12) => 99 * KIB,
            _ => 227 * KIB,
        }
    }
}

/// The size of a constant bank on every architecture.
pub const BANK_SIZE: u64 = 0x10000;

impl fmt::Display for Arch {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let suffix = match self.variant {
            Variant::Plain => "",
            Variant::Family => "f",
            Variant::Specific => "a",
        };
        write!(out, "sm_{}{suffix}", self.number)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn arch(text: &str) -> Arch {
        Arch::from_suffix(text).unwrap()
    }

    #[test]
    fn only_real_architectures_parse() {
        assert_eq!(arch("90a").to_string(), "sm_90a");
        for wrong in ["", "a", "91", "80a", "90f", "090", "+90"] {
            assert_eq!(Arch::from_suffix(wrong), None, "{wrong}");
        }
    }

    #[test]
    fn code_fits_later_members_of_its_generation() {
        for (code, target) in [("80", "86"), ("86", "89"), ("90", "90a"), ("90a", "90"), ("100f", "103")] {
            assert!(arch(code).code_fits(arch(target)), "{code} on {target}");
        }
        for (code, target) in [("86", "80"), ("80", "90"), ("80", "87"), ("88", "89"), ("100a", "103")] {
            assert!(!arch(code).code_fits(arch(target)), "{code} on {target}");
        }
    }
}

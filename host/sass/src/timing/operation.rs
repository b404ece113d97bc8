//! The terms in which the evidence about scoreboards is kept.

use std::borrow::Cow;

use super::groups::Role;
use crate::{Class, File, Instruction};

/// The latency groups whose members may finish in different orders, so that each mnemonic needs its own evidence.
const MIXED_GROUPS: [&str; 8] =
    ["double", "transcendental", "load", "store", "atomic", "texture", "surface", "warpgroup-mma"];

/// A part of an operation's work that may still be under way after it has issued.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
pub enum Side {
    /// Writing its results, or being done if it has none.
    Result,
    /// Reading its general registers.
    Source,
    /// Reading its uniform registers.
    Uniform,
    /// Reading the predicates among its operands.
    Predicate,
}

impl Side {
    /// All of them.
    pub const ALL: [Self; 4] = [Self::Result, Self::Source, Self::Uniform, Self::Predicate];

    /// Its name in the evidence.
    pub fn name(self) -> &'static str {
        ["result", "source", "uniform", "predicate"][self as usize]
    }

    /// `None` for a guard, which decides whether the instruction issues and so has been read by then.
    pub fn of(role: Role) -> Option<Self> {
        let file = role.file()?;
        if role.is_write() {
            return Some(Self::Result);
        }
        if matches!(role, Role::Guard | Role::UniformGuard) {
            return None;
        }
        match file {
            File::General => Some(Self::Source),
            File::Uniform => Some(Self::Uniform),
            _ => Some(Self::Predicate),
        }
    }
}

/// A way in which a schedule may do without a wait for one side of an earlier operation.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
pub enum Relaxation {
    /// The side is done after a fixed time, whatever comes later.
    Prompt,
    /// The later operation overwrites its register, in the same block.
    Overwrite,
    /// Likewise, in another block.
    OverwriteAcross,
    /// A wait for the later operation stands for it, in the same block.
    Cover,
    /// Likewise, in another block.
    CoverAcross,
    /// It stays in flight while the later operation issues, which [orders others](Instruction::orders_others).
    Pass,
    /// The later operation uses its register under the opposite guard, in the same block.
    Exclude,
    /// Likewise, in another block.
    ExcludeAcross,
}

impl Relaxation {
    /// All of them.
    pub const ALL: [Self; 8] = [
        Self::Prompt,
        Self::Overwrite,
        Self::OverwriteAcross,
        Self::Cover,
        Self::CoverAcross,
        Self::Pass,
        Self::Exclude,
        Self::ExcludeAcross,
    ];

    /// Its name in the evidence.
    pub fn name(self) -> &'static str {
        [
            "prompt",
            "overwrite",
            "overwrite-across",
            "cover",
            "cover-across",
            "pass",
            "exclude",
            "exclude-across",
        ][self as usize]
    }
}

impl Instruction<'_> {
    /// The name under which the evidence lists it. It divides some of the [groups](Self::group) further.
    pub fn operation(self) -> Cow<'static, str> {
        self.operation_in(self.group())
    }

    pub(super) fn operation_in(self, group: Cow<'static, str>) -> Cow<'static, str> {
        if group == "conversion-wide" {
            return format!("{}.64", self.mnemonic()).into();
        }
        if MIXED_GROUPS.contains(&&*group) { self.mnemonic().into() } else { group }
    }

    /// Whether it may depend on earlier operations that share no register with it, as a barrier or a fence does.
    pub fn orders_others(self) -> bool {
        let mnemonic = self.mnemonic();
        match self.class() {
            Class::Other | Class::Synchronisation | Class::Asynchronous | Class::Branch => {
                mnemonic != "LDGSTS"
            }
            _ => self.uses_tensor_memory() || mnemonic.starts_with("CCTL") || mnemonic == "NOP",
        }
    }

    /// Whether it is one of tcgen05.
    pub(super) fn uses_tensor_memory(self) -> bool {
        self.mnemonic().starts_with("UTC") || matches!(self.mnemonic(), "LDTM" | "STTM")
    }
}

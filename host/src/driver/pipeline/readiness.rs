//! The facts that say whether code is ready to run, and what each pass does to them.
//!
//! `schedule` stands for all five. A pass that knows only that fact is given the meaning that it has always had.

use std::ops::{BitAnd, BitOr, Sub};

use warpld_plugin::abi;

use crate::plugin::{Fact, Pass};

const PARTS: [abi::Fact<'static>; 5] = [
    abi::Fact::PADDED,
    abi::Fact::EXPANDED,
    abi::Fact::RESULT_WAITS,
    abi::Fact::SOURCE_WAITS,
    abi::Fact::STALLS,
];

/// A set of [`PARTS`], with a bit for each.
#[derive(Clone, Copy, PartialEq, Eq, Default)]
pub struct Parts(u8);

impl Parts {
    pub const NONE: Self = Self(0);
    /// Those that are about which instructions there are.
    pub const INSTRUCTIONS: Self = Self(0b00011);
    /// Those that are about the control fields.
    pub const CONTROLS: Self = Self(0b11100);
    pub const ALL: Self = Self(Self::INSTRUCTIONS.0 | Self::CONTROLS.0);

    /// Those that `facts` name one by one.
    fn named(facts: &[Fact]) -> Self {
        let mut parts = Self::NONE;
        for (bit, part) in PARTS.into_iter().enumerate() {
            if facts.contains(&part.into()) {
                parts.0 |= 1 << bit;
            }
        }
        parts
    }

    /// The same, and `whole` if `facts` have `schedule`.
    fn of(facts: &[Fact], whole: Self) -> Self {
        if facts.contains(&abi::Fact::SCHEDULE.into()) {
            Self::named(facts) | whole
        } else {
            Self::named(facts)
        }
    }

    pub fn is_empty(self) -> bool {
        self == Self::NONE
    }

    pub fn meets(self, other: Self) -> bool {
        !(self & other).is_empty()
    }
}

impl BitOr for Parts {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitAnd for Parts {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Sub for Parts {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

/// What a pass wants of the code, and what it does to it.
#[derive(Clone, Copy)]
pub struct Effects {
    pub needs: Parts,
    pub provides: Parts,
    pub invalidates: Parts,
}

impl Effects {
    pub fn of(pass: &Pass) -> Self {
        let mut effects = Self {
            needs: Parts::of(&pass.required, Parts::ALL) | Parts::of(&pass.consulted, Parts::ALL),
            provides: Parts::of(&pass.provided, Parts::CONTROLS),
            invalidates: Parts::of(&pass.invalidated, Parts::ALL),
        };
        if pass.provided.contains(&abi::Fact::SCHEDULE.into()) {
            effects.needs = effects.needs | Parts::INSTRUCTIONS;
        }
        effects
    }

    /// What is missing after the pass.
    pub fn apply(self, missing: Parts) -> Parts {
        (missing | self.invalidates) - self.provides
    }

    /// Whether the pass works on code that other passes have finished editing.
    pub fn comes_after_edits(self) -> bool {
        !(self.needs | self.provides).is_empty()
    }
}

/// Whether the host restores this fact by itself.
pub fn is_restored(fact: &Fact) -> bool {
    !Parts::of(std::slice::from_ref(fact), Parts::ALL).is_empty()
}

/// A replacement for one of the stages does that stage's job, and not the whole schedule. So unless it names the facts
/// one by one, it has those of the pass that it replaces.
pub fn inherit(replacement: &mut Pass, replaced: &Pass) {
    let lists =
        [&replacement.required, &replacement.consulted, &replacement.provided, &replacement.invalidated];
    if lists.into_iter().any(|facts| !Parts::named(facts).is_empty())
        || !Effects::of(replaced).comes_after_edits()
    {
        return;
    }
    if !Effects::of(replaced).provides.is_empty() {
        replacement.provided.retain(|fact| !is_restored(fact));
    }
    let restored =
        |facts: &[Fact]| facts.iter().filter(|fact| is_restored(fact)).cloned().collect::<Vec<_>>();
    replacement.consulted.extend(restored(&replaced.consulted));
    replacement.provided.extend(restored(&replaced.provided));
    replacement.invalidated.extend(restored(&replaced.invalidated));
}

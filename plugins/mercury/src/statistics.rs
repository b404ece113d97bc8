//! The cost of a schedule.

use std::fmt;

use warpld_plugin::abi::Fact;
use warpld_plugin::modelled_cycles;

use crate::body::Body;

/// From `decode` to `encode`: a [`Cost`].
pub const COST: Fact<'static> = Fact::new("input-cost", 1);

#[derive(Clone, Copy, Default)]
pub struct Cost {
    stalls: u64,
    waits: u64,
    /// For one warp that runs each instruction once, in the code's order.
    cycles: u64,
}

impl Cost {
    pub fn of(body: &Body<'_>) -> Self {
        let mut cost =
            Self { cycles: modelled_cycles(&body.model.instructions, &body.controls), ..Self::default() };
        for control in &body.controls {
            cost.stalls += u64::from(control.stall);
            cost.waits += u64::from(control.wait.count_ones());
        }
        cost
    }

    pub fn to_bytes(self) -> Vec<u8> {
        [self.stalls, self.waits, self.cycles].map(u64::to_le_bytes).concat()
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let [stalls, waits, cycles] = <[_; 3]>::try_from(bytes.as_chunks().0).ok()?.map(u64::from_le_bytes);
        Some(Self { stalls, waits, cycles })
    }
}

pub struct Change {
    pub before: Cost,
    pub after: Cost,
}

impl fmt::Display for Change {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { before, after } = self;
        write!(
            out,
            "stalls {} -> {}, waits {} -> {}, modelled cycles {} -> {}",
            before.stalls, after.stalls, before.waits, after.waits, before.cycles, after.cycles
        )
    }
}

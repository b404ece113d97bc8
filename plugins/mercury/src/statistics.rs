//! The cost of a schedule.

use std::fmt;

use warpld_plugin::abi::{Control, Fact, NO_SCOREBOARD};

use crate::body::Body;
use crate::hardware::SCOREBOARDS;

/// From `decode` to `encode`: a [`Cost`].
pub const COST: Fact<'static> = Fact::new("input-cost", 1);
/// The model has no time for a late read, so each is taken to last this long.
const READ_CYCLES: u64 = 12;

#[derive(Clone, Copy, Default)]
pub struct Cost {
    stalls: u64,
    waits: u64,
    /// For one warp that runs each instruction once, in the code's order.
    cycles: u64,
}

impl Cost {
    pub fn of(body: &Body<'_>) -> Self {
        let mut cost = Self::default();
        // The cycle at which each scoreboard is zero again. Nothing waits for the entry of `NO_SCOREBOARD`.
        let mut idle_at = [0; NO_SCOREBOARD as usize + 1];
        for (control, timing) in body.controls.iter().zip(&body.model.instructions) {
            for board in 0..SCOREBOARDS {
                if control.wait & Control::bit(board) != 0 {
                    cost.cycles = cost.cycles.max(idle_at[usize::from(board)]);
                }
            }
            let (write, read) = (usize::from(control.write), usize::from(control.read));
            idle_at[write] = idle_at[write].max(cost.cycles + u64::from(timing.cycles));
            idle_at[read] = idle_at[read].max(cost.cycles + READ_CYCLES);
            cost.stalls += u64::from(control.stall);
            cost.waits += u64::from(control.wait.count_ones());
            cost.cycles += u64::from(control.stall);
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

//! The cost of a schedule.

use std::fmt;

use warpld_plugin::abi::{Control, Fact};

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
        const READ_CYCLES: u64 = 12;
        let (mut cost, mut done) = (Self::default(), [0; 8]);
        for (control, timing) in body.controls.iter().zip(&body.model.instructions) {
            let waited = (0..6).filter(|&board| control.wait & Control::bit(board) != 0);
            cost.cycles = waited.map(|board| done[usize::from(board)]).fold(cost.cycles, u64::max);
            for (board, cycles) in [(control.write, timing.cycles.into()), (control.read, READ_CYCLES)] {
                done[usize::from(board)] = done[usize::from(board)].max(cost.cycles + cycles);
            }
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

/// Before and after.
pub struct Change(pub Cost, pub Cost);

impl fmt::Display for Change {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(old, new) = self;
        write!(
            out,
            "stalls {} -> {}, waits {} -> {}, modelled cycles {} -> {}",
            old.stalls, new.stalls, old.waits, new.waits, old.cycles, new.cycles
        )
    }
}

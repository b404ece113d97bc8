//! Whether instructions may change places, and making them.

use crate::abi::{self, Array, Dependence};
use crate::link::host;
use crate::{DependenceKind, Function, Rows};

impl<'l> Function<'l> {
    /// What keeps an instruction from moving so that it has the index `to`, the nearest first. It is empty if the
    /// instruction may move there.
    pub fn dependences(self, index: u32, to: u32) -> Rows<'l, Dependence<'l>> {
        let link = self.link;
        let array = host!(link.sass.dependences(self.id, index, to));
        // SAFETY: the ABI gives this type to these rows, and they last for the run.
        unsafe { Rows::new(array) }
    }

    /// Gives the instructions a new order, which has the old index of each. The host refuses one that goes against a
    /// [dependence](Self::dependences). The pass must invalidate or provide [`abi::Fact::SCHEDULE`].
    pub fn reorder(self, order: &[u32]) {
        let link = self.link;
        host!(link.edits.reorder(self.id, Array::new(order)));
    }
}

impl Dependence<'_> {
    pub fn kind(&self) -> DependenceKind {
        DependenceKind::of(self.kind)
    }
}

/// The model has no time for a late read, so each is taken to last this long.
const READ_CYCLES: u64 = 12;

/// The modelled time of one warp that runs each instruction once, in the code's order: its stalls, and its waits with
/// a typical latency for each unit. It serves to compare schedules, and does not predict the time on a GPU.
pub fn modelled_cycles(timings: &[abi::Timing], controls: &[abi::Control]) -> u64 {
    // The cycle at which each scoreboard is zero again. Nothing waits for the entry of `NO_SCOREBOARD`.
    let (mut cycles, mut idle_at) = (0, [0; abi::NO_SCOREBOARD as usize + 1]);
    for (control, timing) in controls.iter().zip(timings) {
        for (board, &idle) in (0..).zip(&idle_at) {
            if control.wait & abi::Control::bit(board) != 0 {
                cycles = idle.max(cycles);
            }
        }
        let [write, read] =
            [control.write, control.read].map(|board| usize::from(board.min(abi::NO_SCOREBOARD)));
        idle_at[write] = idle_at[write].max(cycles + u64::from(timing.cycles));
        idle_at[read] = idle_at[read].max(cycles + READ_CYCLES);
        cycles += u64::from(control.stall);
    }
    cycles
}

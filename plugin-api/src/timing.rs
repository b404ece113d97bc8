//! What a pass needs to schedule code. [`abi::Timing`] has the details.

use crate::abi::{self, Access, Array, Control, Latency, Order, Timing};
use crate::link::host;
use crate::{Link, Rows};

/// The target's model of one function.
pub struct Timings<'a> {
    /// One for each instruction.
    pub instructions: Vec<Timing>,
    accesses: Vec<Access>,
    latencies: Rows<'a, Latency>,
    kinds: u32,
    orders: Rows<'a, Order>,
    operations: u32,
}

impl<'a> Link<'a> {
    pub fn timings(&self, function: u32) -> Timings<'a> {
        let arrays = [
            host!(self.sass.timings(function)),
            host!(self.sass.accesses(function)),
            host!(self.sass.latencies()),
        ];
        // SAFETY: the ABI gives these types to the rows, and they last for the run.
        let (instructions, accesses, latencies) =
            unsafe { (Rows::new(arrays[0]), Rows::new(arrays[1]), Rows::new(arrays[2])) };
        let array = host!(self.sass.orders());
        // SAFETY: as above.
        let orders = unsafe { Rows::new(array) };
        let (kinds, operations) = (latencies.len().isqrt() as u32, orders.len().isqrt() as u32);
        Timings {
            instructions: instructions.to_vec(),
            accesses: accesses.to_vec(),
            latencies,
            kinds,
            orders,
            operations,
        }
    }

    /// The control field of each of a function's instructions.
    pub fn controls(&self, function: u32) -> Vec<Control> {
        let array = host!(self.sass.controls(function));
        // SAFETY: the ABI gives this type to these rows.
        unsafe { Rows::new(array) }.to_vec()
    }

    pub fn set_controls(&self, function: u32, controls: &[Control]) {
        host!(self.edits.set_controls(function, Array::new(controls)));
    }
}

impl Timings<'_> {
    /// The registers that an instruction uses.
    #[inline]
    pub fn accesses(&self, index: usize) -> &[Access] {
        let timing = &self.instructions[index];
        &self.accesses[timing.first_access as usize..][..timing.access_count.into()]
    }

    /// From one kind of access, or of issuing, to a later one.
    #[inline]
    pub fn latency(&self, earlier: u16, later: u16) -> Latency {
        self.latencies[u32::from(earlier) * self.kinds + u32::from(later)]
    }

    /// Which waits for one instruction a later one can do without.
    #[inline]
    pub fn order(&self, earlier: usize, later: usize) -> Order {
        let [earlier, later] = [earlier, later].map(|index| self.instructions[index].operation);
        self.orders[earlier * self.operations + later]
    }
}

impl Timing {
    /// Whether it has any of these `TIMING_` bits.
    #[inline]
    pub fn has(&self, flags: u32) -> bool {
        self.flags & flags != 0
    }

    /// Whether one runs only if the other does not, as long as their predicate stays as it is.
    #[inline]
    pub fn excludes(&self, other: &Self) -> bool {
        self.guard != abi::NO_REGISTER
            && self.guard == other.guard
            && (self.flags ^ other.flags) & abi::TIMING_GUARD_IS_NEGATED != 0
    }
}

impl Access {
    #[inline]
    pub fn writes(&self) -> bool {
        self.flags & abi::ACCESS_WRITES != 0
    }

    #[inline]
    pub fn is_late(&self) -> bool {
        self.flags & abi::ACCESS_IS_LATE != 0
    }

    /// Its `SIDE_` code.
    #[inline]
    pub fn side(&self) -> u8 {
        match self.file() {
            _ if self.writes() => abi::SIDE_RESULT,
            abi::FILE_GENERAL => abi::SIDE_SOURCE,
            abi::FILE_UNIFORM => abi::SIDE_UNIFORM,
            _ => abi::SIDE_PREDICATE,
        }
    }

    /// Its `FILE_` code.
    pub fn file(&self) -> u32 {
        (self.reg >> 8).into()
    }

    /// Such as `UR4`.
    pub fn name(&self) -> String {
        format!("{}{}", ["R", "UR", "P", "UP"].get(self.file() as usize).unwrap_or(&"?"), self.reg & 0xff)
    }
}

impl Control {
    /// The longest stall, and no scoreboard.
    pub const SLOW: Self =
        Self { stall: 15, stays: 0, write: abi::NO_SCOREBOARD, read: abi::NO_SCOREBOARD, wait: 0, reuse: 0 };

    /// The bit of a scoreboard in [`Control::wait`]. [`abi::NO_SCOREBOARD`] has none.
    #[inline]
    pub fn bit(scoreboard: u8) -> u8 {
        1_u8.unbounded_shl(scoreboard.into()) & 0x3f
    }
}

//! Holds code to its control fields.
//!
//! An instruction computes its result at once. What is checked is that hardware could not have given another: a
//! late result arrives, and a late source is read, at the last moment that the scoreboards allow, and any other result
//! after its fixed latency. Until then the register is out of bounds for the lanes concerned.
//!
//! ```text
//! LDG R0, [R2.64]   {write=1 read=0}    R0, R2 and R3 are in flight
//! MOV R2, RZ        {wait=0}            the sources have been read, so this is fine
//! FADD R4, R0, R0   {stall=2}           a hazard: nothing has waited for scoreboard 1
//! ```

mod flight;
mod latency;
mod slots;
mod units;

use sass::File;

pub use flight::Flight;
pub use latency::Latencies;
pub use slots::Slot;
pub use units::{Late, Lateness, Port, Queue, Timing};

/// A register that an instruction reads or writes, and the part of the chip that does it.
#[derive(Clone, Copy)]
pub struct Use {
    pub slot: Slot,
    pub file: File,
    pub port: Port,
}

impl Use {
    pub fn new(slot: Slot, port: Port) -> Self {
        Self { slot, file: slot.file(), port }
    }
}

/// All that the checks need to know of an instruction.
#[derive(Default)]
pub struct Footprint {
    pub guard: Option<Use>,
    pub reads: Vec<Use>,
    pub writes: Vec<Use>,
    /// Set if scoreboards track it.
    pub late: Option<Late>,
    /// The sources that it reads late.
    pub late_reads: Vec<Slot>,
    /// Whether its results have a fixed latency. Code for several chips must allow for both kinds.
    pub is_timed: bool,
    /// Whether it is a strong load, which may be the first half of an acquire.
    pub may_acquire: bool,
    /// Whether it is the second half, which empties the cache.
    pub completes_acquire: bool,
}

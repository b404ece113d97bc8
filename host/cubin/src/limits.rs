//! Bounds on what a file may ask for. Each is far above real use, and keeps a small file from taking
//! unbounded time or memory.

use crate::{Result, malformed};

/// The bytes that one fatbin entry unpacks to.
pub const UNPACKED_SIZE: u64 = 1 << 32;
/// The sections of one file, and also its symbols. The header of a code section has 24 bits for its symbol.
pub const TABLE_ENTRIES: u64 = 1 << 24;
/// The alignment of a section or variable.
pub const ALIGN: u64 = 1 << 24;
/// The sum of the alignments of one cubin's sections.
pub const PADDING: u64 = 1 << 28;
/// The size of a section or variable. No GPU has more, and sums of such sizes cannot overflow.
pub const SIZE: u64 = 1 << 40;
/// The length of the name of a section that belongs to no function.
pub const DEBUG_NAME: u64 = 4096;
/// How many times over a cubin's sections may use its bytes, and likewise its names. Both can overlap.
pub const REUSE: u64 = 16;

/// Refuses an `amount` of `what` that is above `limit`.
pub fn check(what: &str, amount: u64, limit: u64) -> Result<()> {
    if amount > limit {
        malformed!("it has {amount} {what}, and the limit is {limit}");
    }
    Ok(())
}

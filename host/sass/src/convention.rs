//! The calling convention of separately compiled functions, as ptxas's code shows it.

use std::ops::Range;

use crate::{File, RegisterSet};

/// It grows down, and is a multiple of 8.
pub const STACK_POINTER: u8 = 1;
/// Arguments and results. A 64-bit one takes an even pair, and a later 32-bit one fills the gap.
pub const ARGUMENTS: Range<u8> = 4..16;
/// The first of the pair that holds the absolute return address.
pub const RETURN_ADDRESS: u8 = 20;
/// The uniform registers that ptxas uses on every architecture.
pub const UNIFORM: Range<u8> = 4..63;
/// The convergence barriers that ptxas has been seen to use.
pub const BARRIERS: Range<u8> = 0..12;

/// A function with no higher register count than this changes only the general registers that a driver's function may.
pub const MOST_REGISTERS_AS_DRIVER: u32 = 34;

/// What a callee may leave changed.
pub fn may_change() -> RegisterSet {
    let high = (32..u8::MAX).filter(|number| number % 8 < 4);
    RegisterSet::numbered(File::General, [0, 3].into_iter().chain(ARGUMENTS).chain(high))
        .union(RegisterSet::numbered(File::Uniform, (0..36).chain(64..u8::MAX)))
        .union(RegisterSet::numbered(File::Predicate, 0..7))
        .union(RegisterSet::numbered(File::UniformPredicate, 0..7))
        .union(RegisterSet::numbered(File::Barrier, 0..6))
}

/// What a caller or a callee may read: all that a call keeps, and the first `passed` of [`ARGUMENTS`].
pub fn needed_outside(passed: u8) -> RegisterSet {
    let kept = RegisterSet::all().without(may_change());
    kept.union(RegisterSet::numbered(File::General, ARGUMENTS.take(passed.into())))
}

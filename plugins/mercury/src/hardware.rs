//! What the control field of an instruction can hold, on every target.

/// How many scoreboards a warp has. They are numbered from 0.
pub const SCOREBOARDS: u8 = 6;
/// One bit for each scoreboard.
pub const ALL_SCOREBOARDS: u8 = (1 << SCOREBOARDS) - 1;
/// The stall has four bits.
pub const LONGEST_STALL: u8 = 15;
/// The longest stall that can be encoded together with the hint to stay with this warp.
pub const LONGEST_STAY: u8 = 11;
/// This stall lasts until all that is in flight is done, so it is never lengthened.
pub const DRAINING_STALL: u8 = 0;

/// `Access::reg` is this many times the code of the register's file, plus the register's number.
pub const REGISTERS_PER_FILE: u16 = 256;

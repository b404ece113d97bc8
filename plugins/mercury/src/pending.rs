//! The late accesses that may not have happened yet, at one point of a function.

use crate::hardware::REGISTERS_PER_FILE;

/// In place of a register: the operation is a fence, which whatever follows must wait for.
pub const FENCE: u16 = 0xfff0;
/// In place of a register: the operation is a load that may acquire.
pub const ACQUIRE: u16 = 0xfff1;

/// A late access that may not have happened yet.
#[derive(Clone, Copy, PartialEq)]
pub struct Pending {
    pub instruction: u32,
    pub register: u16,
    /// A `SIDE_` code.
    pub side: u8,
    /// The scoreboards of which any proves it done.
    pub scoreboards: u8,
    /// How many later operations that cover it count on its write scoreboard.
    pub younger: u8,
    /// Whether the predicate that guards its instruction is known to be unchanged.
    pub guard_holds: bool,
    /// Whether the table of orders still applies, which ends with its block.
    pub is_in_order: bool,
}

impl Pending {
    fn key(&self) -> (u32, u16) {
        (self.instruction, self.register)
    }

    /// What is known of the access where two paths meet.
    fn meet(self, other: Self) -> Self {
        Self {
            scoreboards: self.scoreboards & other.scoreboards,
            younger: self.younger.min(other.younger),
            guard_holds: self.guard_holds && other.guard_holds,
            is_in_order: self.is_in_order && other.is_in_order,
            ..self
        }
    }
}

/// The accesses that are pending while a block is walked.
#[derive(Default)]
pub struct InFlight {
    /// Those that came from other blocks, and then those of this block from the oldest to the youngest.
    pub accesses: Vec<Pending>,
    /// Has the [`filter_bit`] of each pending register, and maybe more. It spares most instructions a search.
    filter: u128,
}

fn filter_bit(register: u16) -> u128 {
    /// Moves the files apart, so that `R0`, `UR0` and `P0` get different bits.
    const FILE_STRIDE: u16 = 25;
    let file = register / REGISTERS_PER_FILE;
    1 << (u32::from(register.wrapping_add(file * FILE_STRIDE)) % u128::BITS)
}

impl InFlight {
    pub fn start_block(&mut self, entry: &[Pending]) {
        self.accesses.clear();
        self.accesses.extend_from_slice(entry);
        self.rebuild_filter();
    }

    pub fn push(&mut self, access: Pending) {
        self.filter |= filter_bit(access.register);
        self.accesses.push(access);
    }

    /// False only if no access to this register is pending.
    pub fn may_hold(&self, register: u16) -> bool {
        self.filter & filter_bit(register) != 0
    }

    /// Makes [`Self::may_hold`] forget the accesses that have been removed.
    pub fn rebuild_filter(&mut self) {
        self.filter = self.accesses.iter().fold(0, |filter, access| filter | filter_bit(access.register));
    }
}

/// One bit for each scoreboard that proves any of these done.
pub fn scoreboards(accesses: &[Pending]) -> u8 {
    accesses.iter().fold(0, |boards, access| boards | access.scoreboards)
}

pub fn sort(accesses: &mut [Pending]) {
    accesses.sort_unstable_by_key(Pending::key);
}

/// Weakens a block's `entry` until it allows for `incoming` too, and says whether that changed it. Both are sorted.
pub fn merge(entry: &mut Vec<Pending>, incoming: &[Pending]) -> bool {
    let known = entry.len();
    let mut is_changed = false;
    for &access in incoming {
        if let Ok(place) = entry[..known].binary_search_by_key(&access.key(), Pending::key) {
            let weaker = entry[place].meet(access);
            is_changed |= weaker != entry[place];
            entry[place] = weaker;
        } else {
            entry.push(access);
        }
    }
    if entry.len() > known {
        sort(entry);
        return true;
    }
    is_changed
}

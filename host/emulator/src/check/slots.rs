//! The registers of all files, in one numbering.

use std::fmt;

use sass::File;

const UNIFORM_PREDICATES: u16 = 8;
const UNIFORM: u16 = 16;
const GENERAL: u16 = UNIFORM + Slot::UNIFORM_REGISTERS as u16;
const WORDS: usize = (GENERAL as usize + 256).div_ceil(64);

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Slot(u16);

impl Slot {
    /// No architecture has more.
    pub const UNIFORM_REGISTERS: usize = 80;

    /// `None` for a convergence barrier, which needs no check.
    pub fn new(file: File, number: u8) -> Option<Self> {
        let start = match file {
            File::Predicate => 0,
            File::UniformPredicate => UNIFORM_PREDICATES,
            File::Uniform => UNIFORM,
            File::General => GENERAL,
            File::Barrier => return None,
        };
        Some(Self(start + u16::from(number)))
    }

    pub fn general(number: u8) -> Self {
        Self(GENERAL + u16::from(number))
    }

    /// How many there are in a warp with so many general registers.
    pub fn count(registers: u32) -> usize {
        usize::from(GENERAL) + registers as usize
    }

    #[inline]
    pub fn index(self) -> usize {
        self.0.into()
    }

    #[inline]
    fn place(self) -> (File, u16) {
        match self.0 {
            ..UNIFORM_PREDICATES => (File::Predicate, self.0),
            UNIFORM_PREDICATES..UNIFORM => (File::UniformPredicate, self.0 - UNIFORM_PREDICATES),
            UNIFORM..GENERAL => (File::Uniform, self.0 - UNIFORM),
            GENERAL.. => (File::General, self.0 - GENERAL),
        }
    }

    #[inline]
    pub fn file(self) -> File {
        self.place().0
    }

    /// Whether all lanes share it.
    #[inline]
    pub fn is_uniform(self) -> bool {
        (UNIFORM_PREDICATES..GENERAL).contains(&self.0)
    }
}

impl fmt::Display for Slot {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (file, number) = self.place();
        write!(out, "{}{number}", file.letters())
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct SlotSet([u64; WORDS]);

impl SlotSet {
    pub fn insert(&mut self, slot: Slot) {
        self.0[slot.index() / 64] |= 1 << (slot.index() % 64);
    }

    pub fn remove_predicates(&mut self) {
        self.0[0] &= u64::MAX << UNIFORM;
    }

    #[inline]
    pub fn add(&mut self, other: &Self) {
        for (own, other) in self.0.iter_mut().zip(other.0) {
            *own |= other;
        }
    }

    #[inline]
    pub fn contains(&self, slot: Slot) -> bool {
        self.0[slot.index() / 64] >> (slot.index() % 64) & 1 != 0
    }

    #[inline]
    pub fn meets(&self, other: &Self) -> bool {
        self.0.iter().zip(other.0).fold(0, |common, (own, other)| common | own & other) != 0
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        !self.meets(self)
    }

    pub fn iter(&self) -> impl Iterator<Item = Slot> {
        (0..WORDS as u16 * 64).map(Slot).filter(|&slot| self.contains(slot))
    }
}

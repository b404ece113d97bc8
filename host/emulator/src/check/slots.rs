//! The registers of all files, in one numbering.

use std::fmt;

use sass::File;

const UNIFORM_PREDICATES: u16 = 8;
const UNIFORM: u16 = 16;
const GENERAL: u16 = UNIFORM + Slot::UNIFORM_REGISTERS as u16;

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

//! Registers, and sets of them.

/// A register file.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
#[allow(missing_docs)]
pub enum File {
    General,
    Uniform,
    Predicate,
    UniformPredicate,
    /// Convergence barriers.
    Barrier,
}

impl File {
    /// All of them.
    pub const ALL: [Self; 5] =
        [Self::General, Self::Uniform, Self::Predicate, Self::UniformPredicate, Self::Barrier];

    /// What its registers' names start with.
    pub fn letters(self) -> &'static str {
        ["R", "UR", "P", "UP", "B"][self as usize]
    }

    /// What stands for the number in the name of its constant register.
    pub(crate) fn constant_letter(self) -> char {
        if self.is_predicate() { 'T' } else { 'Z' }
    }

    /// Whether its registers hold one bit.
    pub fn is_predicate(self) -> bool {
        matches!(self, Self::Predicate | Self::UniformPredicate)
    }

    /// Where it starts in a [`RegisterSet`], and how many registers it has at most.
    #[inline]
    fn span(self) -> (usize, usize) {
        match self {
            Self::General => (0, 255),
            Self::Uniform => (256, 255),
            Self::Predicate => (512, 7),
            Self::UniformPredicate => (520, 7),
            Self::Barrier => (528, 16),
        }
    }
}

/// Registers in a row.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[allow(missing_docs)]
pub struct Registers {
    pub file: File,
    pub first: u8,
    pub count: u8,
}

/// Registers of all files. The constant ones, such as `RZ`, are never in it.
#[derive(Clone, Copy, PartialEq, Eq, Default, Debug)]
pub struct RegisterSet(pub [u64; 9]);

impl RegisterSet {
    /// Every register.
    pub fn all() -> Self {
        File::ALL.into_iter().map(|file| Registers { file, first: 0, count: u8::MAX }).collect()
    }

    /// The registers of one file that have these numbers.
    pub fn numbered(file: File, numbers: impl IntoIterator<Item = u8>) -> Self {
        numbers.into_iter().map(|first| Registers { file, first, count: 1 }).collect()
    }

    /// Adds those of `registers` that exist.
    #[inline]
    pub fn insert(&mut self, Registers { file, first, count }: Registers) {
        let (start, size) = file.span();
        let (mut bit, end) =
            (start + usize::from(first), start + size.min(usize::from(first) + usize::from(count)));
        while bit < end {
            let width = (end - bit).min(64 - bit % 64);
            self.0[bit / 64] |= u64::MAX >> (64 - width) << (bit % 64);
            bit += width;
        }
    }

    /// Whether it holds this register.
    pub fn contains(&self, file: File, number: u8) -> bool {
        let ((start, size), number) = (file.span(), usize::from(number));
        number < size && self.0[(start + number) / 64] >> ((start + number) % 64) & 1 != 0
    }

    /// Its registers of one file, by rising number.
    pub fn of(self, file: File) -> impl DoubleEndedIterator<Item = u8> {
        (0..file.span().1 as u8).filter(move |&number| self.contains(file, number))
    }

    /// The highest of its registers of one file.
    pub fn highest(self, file: File) -> Option<u8> {
        let (start, size) = file.span();
        let highest_in_word = |index: usize| {
            (0..64).rev().find(|bit| {
                self.0[index] >> bit & 1 != 0 && (start..start + size).contains(&(index * 64 + bit))
            })
        };
        let (index, bit) = (start / 64..=(start + size) / 64)
            .rev()
            .filter(|&index| self.0[index] != 0)
            .find_map(|index| Some((index, highest_in_word(index)?)))?;
        Some((index * 64 + bit - start) as u8)
    }

    /// The registers of either set.
    pub fn union(self, other: Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index] | other.0[index]))
    }

    /// The registers of both sets.
    pub fn intersection(self, other: Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index] & other.0[index]))
    }

    /// Those that are not in `other`.
    pub fn without(self, other: Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index] & !other.0[index]))
    }
}

impl FromIterator<Registers> for RegisterSet {
    fn from_iter<I: IntoIterator<Item = Registers>>(rows: I) -> Self {
        let mut set = Self::default();
        for registers in rows {
            set.insert(registers);
        }
        set
    }
}

/// As in `R4 R5 P0`.
impl std::fmt::Display for RegisterSet {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let names = File::ALL
            .into_iter()
            .flat_map(|file| self.of(file).map(move |number| format!("{}{number}", file.letters())));
        out.write_str(&names.collect::<Vec<_>>().join(" "))
    }
}

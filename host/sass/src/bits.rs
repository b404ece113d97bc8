//! Parts of an instruction word.

/// Some bits of a word, with their values.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Default, Debug)]
#[allow(missing_docs)]
pub struct Pattern {
    pub mask: u128,
    pub bits: u128,
}

impl Pattern {
    /// The bits of `word` under `mask`.
    pub fn of(word: u128, mask: u128) -> Self {
        Self { mask, bits: word & mask }
    }

    /// Whether `word` has these bits.
    pub fn matches(self, word: u128) -> bool {
        word & self.mask == self.bits
    }

    /// `word`, with these bits.
    pub fn apply(self, word: u128) -> u128 {
        word & !self.mask | self.bits
    }

    /// Both patterns, unless they contradict each other.
    pub fn and(self, other: Self) -> Option<Self> {
        ((self.bits ^ other.bits) & self.mask & other.mask == 0)
            .then_some(Self { mask: self.mask | other.mask, bits: self.bits | other.bits })
    }
}

/// The places of the bits that are set.
pub fn places(mask: u128) -> impl Iterator<Item = u8> + Clone {
    std::iter::successors(Some(mask), |rest| Some(rest & rest.wrapping_sub(1)))
        .take_while(|&rest| rest != 0)
        .map(|rest| rest.trailing_zeros() as u8)
}

/// A number of up to 64 bits, which may be scattered over the word.
#[derive(Clone, PartialEq, Eq, Hash, Default, Debug)]
pub struct Field {
    /// The start and width of each run of bits, the least significant first.
    pub runs: Vec<(u8, u8)>,
}

fn ones(width: u8) -> u64 {
    u64::MAX >> (64 - width)
}

impl Field {
    /// From its bits' places, the least significant first.
    pub fn new(places: impl IntoIterator<Item = u8>) -> Self {
        let mut runs: Vec<(u8, u8)> = Vec::new();
        for place in places {
            match runs.last_mut() {
                Some((start, width)) if *start + *width == place => *width += 1,
                _ => runs.push((place, 1)),
            }
        }
        Self { runs }
    }

    /// How many bits it has.
    pub fn width(&self) -> u32 {
        self.runs.iter().map(|&(_, width)| u32::from(width)).sum()
    }

    /// Its bits.
    pub fn mask(&self) -> u128 {
        self.holding(u64::MAX).mask
    }

    /// Its value in `word`.
    #[inline]
    pub fn get(&self, word: u128) -> u64 {
        let bits = |(start, width): (u8, u8)| (word >> start) as u64 & ones(width);
        match self.runs[..] {
            [run] => bits(run),
            _ => self
                .runs
                .iter()
                .rev()
                .fold(0, |value: u64, &run| value.unbounded_shl(run.1.into()) | bits(run)),
        }
    }

    /// The bits that give it the low bits of `value`.
    pub fn holding(&self, mut value: u64) -> Pattern {
        let mut pattern = Pattern::default();
        for &(start, width) in &self.runs {
            pattern.mask |= u128::from(ones(width)) << start;
            pattern.bits |= u128::from(value & ones(width)) << start;
            value = value.unbounded_shr(width.into());
        }
        pattern
    }
}

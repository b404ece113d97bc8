//! A warp's registers. A uniform value appears as the same value in each lane.

use super::block::GARBAGE;
use crate::check::Slot;
use crate::decode::{Destination, Predicate};
use crate::lanes::{ALL, Lanes, Mask, WARP_SIZE, first, has};

const GARBAGE_WORD: u32 = u32::from_ne_bytes([GARBAGE; 4]);

pub struct Registers {
    pub general: Vec<Lanes<u32>>,
    pub uniform: [u32; Slot::UNIFORM_REGISTERS],
    predicates: [Mask; Predicate::COUNT],
}

impl Registers {
    pub fn new(count: u32) -> Self {
        let mut predicates = [0; Predicate::COUNT];
        predicates[usize::from(Predicate::TRUE.index)] = ALL;
        Self {
            general: vec![[GARBAGE_WORD; WARP_SIZE]; count as usize],
            uniform: [GARBAGE_WORD; Slot::UNIFORM_REGISTERS],
            predicates,
        }
    }

    #[inline(always)]
    pub fn test(&self, predicate: Predicate) -> Mask {
        let value = self.predicates[usize::from(predicate.index) % Predicate::COUNT];
        if predicate.is_negated { !value } else { value }
    }

    #[inline(always)]
    pub fn set_predicate(&mut self, predicate: Predicate, value: Mask, lanes: Mask) {
        let own = &mut self.predicates[usize::from(predicate.index) % Predicate::COUNT];
        if predicate.is_uniform() {
            *own = if has(value, first(lanes)) { ALL } else { 0 };
        } else if !predicate.is_constant() {
            *own = *own & !lanes | value & lanes;
        }
    }

    #[inline(always)]
    pub fn set(&mut self, destination: Destination, values: &Lanes<u32>, lanes: Mask) {
        match destination {
            Destination::General(number) if lanes == ALL => self.general[usize::from(number)] = *values,
            Destination::General(number) => blend(&mut self.general[usize::from(number)], values, lanes),
            Destination::Uniform(number) => self.uniform[usize::from(number)] = values[first(lanes)],
            Destination::Nowhere => {}
        }
    }

    /// Gives all of `lanes` one value.
    #[inline]
    pub fn fill(&mut self, destination: Destination, value: u32, lanes: Mask) {
        match destination {
            Destination::Uniform(number) => self.uniform[usize::from(number)] = value,
            _ => self.set(destination, &[value; WARP_SIZE], lanes),
        }
    }

    /// All that one lane can read.
    pub fn of_lane(&self, lane: usize) -> Vec<u32> {
        let general = self.general.iter().map(|values| values[lane]);
        let predicates = self.predicates.iter().map(|&mask| has(mask, lane).into());
        general.chain(predicates).chain(self.uniform).collect()
    }
}

/// It has no branch, so that it becomes vector code.
#[inline(never)]
pub fn blend(own: &mut Lanes<u32>, values: &Lanes<u32>, lanes: Mask) {
    for lane in 0..WARP_SIZE {
        let chosen = u32::from(has(lanes, lane)).wrapping_neg();
        own[lane] ^= (own[lane] ^ values[lane]) & chosen;
    }
}

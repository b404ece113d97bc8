//! Finds what each bit does, by flipping it in a few words of the form.

use std::collections::BTreeMap;

use sass::Control;
use sass::bits::places;

use super::{Learner, Quantity, Seen};
use crate::sample::{PROBED, sparse};

/// A bit in none of these sets changes the shape, and so is fixed.
#[derive(Default)]
pub struct Roles {
    /// They change numbers.
    pub values: u128,
    /// They change other text.
    pub selectors: u128,
    pub ignored: u128,
    /// For each piece, what setting a bit adds to its number.
    pub weights: Vec<BTreeMap<u8, i128>>,
}

impl Learner<'_> {
    pub(super) fn roles(&mut self, pinned: u128) -> Roles {
        let free = PROBED & !pinned;
        let first = self.flip(&[self.base], free);
        // A flip can hit a special value, and some bits count only along with others.
        let variants = [
            first.values,
            first.values,
            first.values | first.selectors,
            first.values | first.selectors | first.ignored,
        ]
        .map(|bits| {
            [(); 12].map(|()| {
                self.base ^ (sparse(&mut self.rng) | sparse(&mut self.rng)) & bits & !Control::REUSE
            })
        });
        self.look_at(variants.concat());
        let is_usable = |word: &u128| self.reading(*word).is_some_and(|reading| reading.is_valid);
        let others = variants.into_iter().filter_map(|words| words.into_iter().find(is_usable));
        self.flip(&[self.base].into_iter().chain(others).collect::<Vec<_>>(), free)
    }

    fn flip(&mut self, bases: &[u128], free: u128) -> Roles {
        self.look_at(bases.iter().flat_map(|base| places(free).map(move |place| base ^ 1 << place)));
        let mut roles = Roles { weights: vec![BTreeMap::new(); self.shape.pieces.len()], ..Roles::default() };
        let mut breaking = 0;
        for (base, before) in bases.iter().filter_map(|&base| Some((base, self.reading(base)?))) {
            for place in places(free) {
                let bit = 1 << place;
                let after = match &self.seen[&(base ^ bit)] {
                    Seen::Illegal => continue,
                    Seen::Same(after)
                        if after.quantities == before.quantities || after.slots == before.slots =>
                    {
                        after
                    }
                    Seen::Same(after) if !after.is_valid => continue,
                    _ => {
                        breaking |= bit;
                        continue;
                    }
                };
                for (piece, pair) in before
                    .quantities
                    .iter()
                    .zip(&after.quantities)
                    .enumerate()
                    .filter(|(_, (old, new))| old != new)
                {
                    let change =
                        if let (Quantity::Whole(old), Quantity::Whole(new)) = pair { new - old } else { 0 };
                    let weight = if base & bit == 0 { change } else { -change };
                    let known = roles.weights[piece].entry(place).or_insert(weight);
                    if !known.unsigned_abs().is_power_of_two() {
                        *known = weight;
                    }
                    roles.values |= bit;
                }
                if after.slots != before.slots {
                    roles.selectors |= bit;
                }
                roles.ignored |= bit;
            }
        }
        let both = roles.values & roles.selectors;
        roles.selectors |= roles.ignored & breaking & !roles.values;
        roles.ignored &= !(roles.values | roles.selectors);
        (roles.values, roles.selectors) = (roles.values & !both, roles.selectors & !both);
        roles
    }
}

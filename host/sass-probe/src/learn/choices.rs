//! Splits the selector bits into groups that each pick a part of the text independently.
//!
//! Every bit starts alone. Groups are joined whenever nvdisasm shows that they are not independent.

use std::ops::Range;

use sass::bits::{Field, Pattern, places};
use sass::form::{Choice, Text};
use sass::syntax::marks;

use super::roles::Roles;
use super::{Learner, Seen, choice, kept};
use crate::sample::sparse;

/// Past this many bits a group is not tried out in full, and the form is split instead.
const LARGEST_GROUP: u32 = 11;
const ROUNDS: usize = 24;
const RANDOM_TESTS: usize = 60;

/// Some bits, and the text of one slot for each of their values. `None` where the word is not of this form.
struct Part {
    mask: u128,
    options: Vec<Option<String>>,
}

/// The parts of each slot, in the text's order.
type Model = Vec<Vec<Part>>;

fn field(mask: u128) -> Field {
    Field::new(places(mask))
}

impl Part {
    fn get(&self, word: u128) -> Option<&str> {
        self.options[field(self.mask).get(word) as usize].as_deref()
    }
}

impl Learner<'_> {
    /// The base with each value of a group.
    fn settings(&self, group: u128) -> impl Iterator<Item = u128> + use<> {
        let (field, base) = (field(group), self.base);
        (0..1 << field.width()).map(move |value| field.holding(value).apply(base))
    }

    /// The slots of a word that differs from the base only in these.
    fn slots(&self, word: u128) -> Option<&[String]> {
        let (reading, base) = (self.reading(word)?, self.reading(self.base)?);
        (reading.is_valid && reading.quantities == base.quantities).then_some(&reading.slots)
    }

    /// The text of each slot, and the conditions on the selectors.
    pub(super) fn choices(
        &mut self,
        roles: &mut Roles,
        witnesses: &[u128],
    ) -> (Vec<Text>, Vec<&'static Choice<bool>>) {
        let mut groups: Vec<u128> = places(roles.selectors).map(|place| 1 << place).collect();
        let mut tests: Vec<_> = witnesses
            .iter()
            .map(|&word| Pattern::of(word, roles.selectors | roles.ignored).apply(self.base))
            .collect();
        for round in 0.. {
            self.look_at(groups.iter().flat_map(|&group| self.settings(group)).collect::<Vec<_>>());
            let mut joins = self.overlaps(&groups);
            if joins.is_empty() {
                tests.extend(self.tests(&groups, roles.ignored));
                self.look_at(tests.clone());
                let model = self.model(&groups);
                tests.retain(|&word| {
                    (word ^ self.base) & !(roles.selectors | roles.ignored) == 0
                        && self.contradicts(&model, &groups, word)
                });
                if tests.is_empty() || round >= ROUNDS {
                    return self.finish(model, &groups, roles);
                }
                joins = self.culprits(&model, &groups, &mut tests);
            }
            joins.into_iter().for_each(|bits| join(&mut groups, bits, roles));
        }
        unreachable!("the loop has no end")
    }

    /// Which of the base's marks in a slot a group replaces. `None` if it has no effect there.
    fn span(&self, group: u128, slot: usize) -> Option<Range<usize>> {
        let base: Vec<_> = marks(&self.slots(self.base)?[slot]).collect();
        let change = |slots: &[String]| {
            let other: Vec<_> = marks(&slots[slot]).collect();
            let start = base.iter().zip(&other).take_while(|(old, new)| old == new).count();
            let same_end = base[start..]
                .iter()
                .rev()
                .zip(other[start..].iter().rev())
                .take_while(|(old, new)| old == new)
                .count();
            (other != base).then(|| start..base.len() - same_end)
        };
        let changes = self.settings(group).filter_map(|word| change(self.slots(word)?));
        changes.reduce(|all, one| all.start.min(one.start)..all.end.max(one.end))
    }

    fn spans(&self, groups: &[u128], slot: usize) -> Vec<(u128, Range<usize>)> {
        groups.iter().filter_map(|&group| Some((group, self.span(group, slot)?))).collect()
    }

    fn overlaps(&self, groups: &[u128]) -> Vec<u128> {
        let mut joins = Vec::new();
        for spans in (0..2 * self.shape.pieces.len()).map(|slot| self.spans(groups, slot)) {
            for (index, (group, span)) in spans.iter().enumerate() {
                let overlapping = spans[..index]
                    .iter()
                    .filter(|(_, other)| span.start < other.end && other.start < span.end);
                joins.extend(overlapping.map(|(other, _)| group | other));
            }
        }
        joins
    }

    /// The first change to a group that shows in the text.
    fn visible_change(&self, group: u128) -> Option<u128> {
        let differs =
            |&word: &u128| self.slots(word).is_some_and(|slots| Some(slots) != self.slots(self.base));
        Some(self.settings(group).find(differs)? ^ self.base)
    }

    /// Changes to each pair of groups, and to many at once.
    fn tests(&mut self, groups: &[u128], ignored: u128) -> Vec<u128> {
        let valid = |&group: &u128| {
            self.settings(group)
                .filter(|&word| self.slots(word).is_some())
                .map(|word| word ^ self.base)
                .collect()
        };
        let valid: Vec<Vec<_>> = groups.iter().map(valid).collect();
        let visible: Vec<_> =
            groups.iter().map(|&group| self.visible_change(group).unwrap_or(group)).collect();
        let mut changes = Vec::new();
        for (one, other) in (0..groups.len()).flat_map(|one| (0..one).map(move |other| (one, other))) {
            changes
                .extend([visible[one] | visible[other], self.rng.u128(..) & (groups[one] | groups[other])]);
        }
        for test in 0..RANDOM_TESTS {
            let wild = self
                .rng
                .choice(groups)
                .filter(|_| test % 2 == 0)
                .map_or(0, |group| group & self.rng.u128(..));
            let noise = if test % 3 == 0 { 0 } else { sparse(&mut self.rng) & ignored };
            changes.push(
                valid
                    .iter()
                    .fold(wild ^ noise, |change, options| change ^ self.rng.choice(options).unwrap_or(&0)),
            );
        }
        changes.into_iter().map(|change| self.base ^ change).collect()
    }

    fn model(&self, groups: &[u128]) -> Model {
        let base = self.slots(self.base).unwrap_or_default();
        let parts = |(slot, text): (usize, &String)| {
            let base: Vec<_> = marks(text).collect();
            let part = |(mask, span): (u128, Range<usize>)| {
                let own = |slots: &[String]| {
                    let all: Vec<_> = marks(&slots[slot]).collect();
                    all[span.start..all.len() - (base.len() - span.end)].concat()
                };
                (
                    Part {
                        mask,
                        options: self.settings(mask).map(|word| self.slots(word).map(own)).collect(),
                    },
                    span,
                )
            };
            let changing: Vec<_> = self.spans(groups, slot).into_iter().map(part).collect();
            // Where the base has no mark for two groups, only a word with both shows their order.
            let comes_first = |one: &Part, other: &Part| {
                let word = self.base ^ self.visible_change(one.mask)? ^ self.visible_change(other.mask)?;
                Some(self.slots(word)?[slot].contains(&[one.get(word)?, other.get(word)?].concat()))
            };
            let rank = |(part, span): &(Part, Range<usize>)| {
                let ties = changing.iter().filter(|(other, same)| same == span && other.mask != part.mask);
                (
                    span.start,
                    span.end,
                    ties.filter(|(other, _)| comes_first(other, part) == Some(true)).count(),
                )
            };
            let mut ranked: Vec<_> =
                changing.iter().map(rank).collect::<Vec<_>>().into_iter().zip(changing).collect();
            ranked.sort_by_key(|&(rank, _)| rank);
            let fixed = |marks: &[&str]| Part { mask: 0, options: vec![Some(marks.concat())] };
            let (mut parts, mut done) = (Vec::new(), 0);
            for (_, (part, span)) in ranked {
                parts.extend([fixed(&base[done..span.start]), part]);
                done = span.end;
            }
            parts.push(fixed(&base[done..]));
            parts
        };
        base.iter().enumerate().map(parts).collect()
    }

    /// What nvdisasm refuses or calls invalid contradicts nothing, since no compiler writes it.
    fn contradicts(&self, model: &Model, groups: &[u128], word: u128) -> bool {
        let is_allowed =
            groups.iter().all(|&group| self.slots(Pattern::of(word, group).apply(self.base)).is_some());
        let predicted = || {
            model
                .iter()
                .map(|parts| parts.iter().map(|part| part.get(word).unwrap_or_default()).collect::<String>())
        };
        match (&self.seen[&word], self.slots(word)) {
            (_, Some(slots)) => !is_allowed || !predicted().eq(slots.iter().map(String::as_str)),
            (Seen::Same(reading), None) => reading.is_valid && is_allowed,
            (Seen::OtherShape, None) => is_allowed,
            (Seen::Illegal, None) => false,
        }
    }

    /// Sets of bits that act together in the `failing` words. Smaller failing words are added to these.
    fn culprits(&mut self, model: &Model, groups: &[u128], failing: &mut Vec<u128>) -> Vec<u128> {
        let (base, grouped) = (self.base, groups.iter().fold(0, |all, group| all | group));
        let units = |word: u128| {
            let changed = groups.iter().copied().filter(|group| (word ^ base) & group != 0);
            changed.chain(places((word ^ base) & !grouped).map(|place| 1 << place)).collect::<Vec<_>>()
        };
        let union = |units: &[u128]| units.iter().fold(0, |all, unit| all | unit);
        failing.sort_by_key(|&word| units(word).len());
        let pairs: Vec<_> = failing
            .iter()
            .map(|&word| units(word))
            .filter(|units| units.len() <= 2)
            .map(|units| union(&units))
            .collect();
        if !pairs.is_empty() {
            return pairs;
        }
        failing.truncate(4);
        let without = |word: u128, bits: u128| Pattern::of(base, bits).apply(word);
        let mut smaller = Vec::new();
        for &word in failing.iter() {
            smaller.extend(units(word).into_iter().map(|unit| without(word, unit)));
            smaller.extend(
                [(); 16].map(|()| units(word).into_iter().filter(|_| self.rng.bool()).fold(word, without)),
            );
        }
        self.look_at(smaller.clone());
        let needed = |&word: &u128| {
            let is_needed = |&unit: &u128| {
                !matches!(self.seen[&without(word, unit)], Seen::Illegal)
                    && !self.contradicts(model, groups, without(word, unit))
            };
            units(word).into_iter().filter(is_needed).collect::<Vec<_>>()
        };
        let joins = failing
            .iter()
            .map(needed)
            .filter(|needed| needed.len() > 1)
            .min_by_key(|needed| union(needed).count_ones());
        failing.extend(smaller);
        joins.map(|needed| union(&needed)).into_iter().collect()
    }

    fn finish(
        &self,
        model: Model,
        groups: &[u128],
        roles: &mut Roles,
    ) -> (Vec<Text>, Vec<&'static Choice<bool>>) {
        let mut conditions = Vec::new();
        for &group in groups {
            let free = self
                .settings(group)
                .filter(|&word| self.slots(word).is_some())
                .fold(0, |free, word| free | word ^ self.base);
            roles.selectors &= !group | free;
            let condition =
                choice(free, self.settings(free).map(|word| Some(self.slots(word).is_some())).collect());
            conditions.extend((condition.field.width() != 0).then(|| kept(condition)));
        }
        let text = |parts: Vec<Part>| {
            let choices = parts
                .into_iter()
                .map(|part| choice(part.mask, part.options))
                .filter(|choice| choice.options != [""]);
            choices
                .map(|Choice { field, options }| {
                    kept(Choice { field, options: options.into_iter().map(|text| &*text.leak()).collect() })
                })
                .collect()
        };
        (model.into_iter().map(text).collect(), conditions)
    }
}

/// Makes one group of all that have any of `bits`. What does not fit in is fixed.
fn join(groups: &mut Vec<u128>, bits: u128, roles: &mut Roles) {
    let bits = bits & (roles.selectors | roles.ignored);
    let mut members: Vec<_> = groups.extract_if(.., |group| *group & bits != 0).collect();
    members.extend(places(bits & roles.ignored).map(|place| 1 << place));
    members.sort_by_key(|member| std::cmp::Reverse(member.count_ones()));
    let all = members.iter().fold(0, |all, member| all | member);
    let fitting = members.iter().fold(0, |joined: u128, member| {
        if (joined | member).count_ones() > LARGEST_GROUP { joined } else { joined | member }
    });
    (roles.selectors, roles.ignored) = (roles.selectors & !all | fitting, roles.ignored & !all);
    groups.extend((fitting != 0).then_some(fitting));
}

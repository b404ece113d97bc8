//! Finds the old instruction that each line of a listing stands for, since its relocations and attributes must follow it.
//!
//! Lines are compared by their text. Those that a diff finds in both are the same, and an equal pair among the rest has
//! moved. A line that is still left is a changed instruction if its address or its place says which, and otherwise new.
//!
//! Invariant: no old instruction is taken twice, and none by a line that names other symbols.
//!
//! ```text
//! old             new             stands for
//! 0 LDS R0, [R4]  MOV R1, RZ      2, moved
//! 1 FADD R2, …    LDS R0, [R4]    0
//! 2 MOV R1, RZ    FMUL R2, …      1, changed
//! ```

use std::collections::VecDeque;
use std::ops::Range;

use foldhash::HashMap;
use similar::{Algorithm, DiffOp};

use crate::model::index_at;

/// What lines are compared by.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    /// Without names and reuse flags.
    pub text: String,
    pub symbols: String,
    pub mnemonic: &'static str,
}

struct Pairs<'k> {
    old: &'k [Key],
    new: &'k [Key],
    origins: Vec<Option<usize>>,
    is_taken: Vec<bool>,
}

impl Pairs<'_> {
    fn pair(&mut self, index: usize, line: usize) {
        let is_free = self.is_taken.get(index) == Some(&false) && self.origins[line].is_none();
        if is_free && self.old[index].symbols == self.new[line].symbols {
            (self.origins[line], self.is_taken[index]) = (Some(index), true);
        }
    }

    fn pair_moved(&mut self) {
        let mut left: HashMap<&Key, VecDeque<usize>> = HashMap::default();
        for (index, key) in self.old.iter().enumerate().filter(|&(index, _)| !self.is_taken[index]) {
            left.entry(key).or_default().push_back(index);
        }
        for (line, key) in self.new.iter().enumerate() {
            if self.origins[line].is_none()
                && let Some(index) = left.get_mut(key).and_then(VecDeque::pop_front)
            {
                self.pair(index, line);
            }
        }
    }

    /// Where `lines` stand in the place of `indices`.
    fn pair_changed(&mut self, indices: Range<usize>, lines: Range<usize>) {
        let indices: Vec<_> = indices.filter(|&index| !self.is_taken[index]).collect();
        let lines: Vec<_> = lines.filter(|&line| self.origins[line].is_none()).collect();
        let is_one_for_one = indices.len() == lines.len();
        let mut rest = &indices[..];
        for line in lines {
            let fits = |&index: &usize| is_one_for_one || self.old[index].mnemonic == self.new[line].mnemonic;
            if let Some(place) = rest.iter().position(fits) {
                self.pair(rest[place], line);
                rest = &rest[place + 1..];
            }
        }
    }
}

/// For each new line, the index of its old instruction. `addresses` are those that the lines have.
pub fn origins(old: &[Key], new: &[Key], addresses: &[Option<u64>]) -> Vec<Option<usize>> {
    let mut pairs = Pairs { old, new, origins: vec![None; new.len()], is_taken: vec![false; old.len()] };
    // Where equal instructions are near each other, as in padding, a diff may shift them for no reason.
    if old.len() == new.len() {
        let differs = |line: &usize| old[*line] != new[*line];
        let changed: Vec<_> = (0..old.len()).filter(differs).collect();
        let is_elsewhere = |&line: &usize| changed.iter().any(|&index| old[index] == new[line]);
        if !changed.iter().any(is_elsewhere)
            && changed.iter().all(|&line| old[line].symbols == new[line].symbols)
        {
            return (0..old.len()).map(Some).collect();
        }
    }
    let steps = similar::capture_diff_slices(Algorithm::Myers, old, new);
    for step in steps.iter().filter(|step| matches!(step, DiffOp::Equal { .. })) {
        for (index, line) in step.old_range().zip(step.new_range()) {
            pairs.pair(index, line);
        }
    }
    pairs.pair_moved();
    for (line, address) in addresses.iter().enumerate() {
        if let Some(address) = *address {
            pairs.pair(index_at(address), line);
        }
    }
    for step in steps.iter().filter(|step| matches!(step, DiffOp::Replace { .. })) {
        pairs.pair_changed(step.old_range(), step.new_range());
    }
    pairs.origins
}

/// The most lines that have kept their order. All other old instructions count as moved.
pub fn unmoved(origins: &[Option<usize>]) -> Vec<bool> {
    // For each length, the line that ends the rising run of that length with the lowest origin.
    let mut ends: Vec<usize> = Vec::new();
    let mut previous = vec![None; origins.len()];
    for (line, origin) in origins.iter().enumerate().filter(|(_, origin)| origin.is_some()) {
        let length = ends.partition_point(|&end| origins[end] < *origin);
        previous[line] = length.checked_sub(1).map(|shorter| ends[shorter]);
        match ends.get_mut(length) {
            Some(end) => *end = line,
            None => ends.push(line),
        }
    }
    let mut is_unmoved = vec![false; origins.len()];
    for line in std::iter::successors(ends.last().copied(), |&line| previous[line]) {
        is_unmoved[line] = true;
    }
    is_unmoved
}

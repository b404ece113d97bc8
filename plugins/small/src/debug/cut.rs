//! Copies parts of a section together with their relocations.

use std::ops::Range;

use warpld_plugin::abi::Relocation;

/// A section as it was.
pub struct Contents<'l> {
    pub bytes: &'l [u8],
    /// By offset.
    relocations: Vec<Relocation>,
    /// For each of these, whether it is against a function that is not in the output.
    is_dead: Vec<bool>,
}

/// A section as it is going to be.
#[derive(Default)]
pub struct Stripped {
    pub bytes: Vec<u8>,
    pub relocations: Vec<Relocation>,
}

impl<'l> Contents<'l> {
    pub fn new(
        bytes: &'l [u8],
        mut relocations: Vec<Relocation>,
        is_dead_code: impl Fn(u32) -> bool,
    ) -> Self {
        relocations.sort_by_key(|relocation| relocation.offset);
        let is_dead = relocations.iter().map(|relocation| is_dead_code(relocation.symbol)).collect();
        Self { bytes, relocations, is_dead }
    }

    fn places_within(&self, part: &Range<usize>) -> Range<usize> {
        let first_from =
            |offset| self.relocations.partition_point(|relocation| relocation.offset < offset as u64);
        first_from(part.start)..first_from(part.end)
    }

    pub fn relocation_at(&self, offset: usize) -> Option<&Relocation> {
        self.relocations[self.places_within(&(offset..offset + 1))].first()
    }

    /// Whether the address at `offset` is one in the output. A partial link leaves that of a losing copy unrelocated.
    pub fn is_live_address(&self, offset: usize) -> bool {
        self.is_dead[self.places_within(&(offset..offset + 1))].contains(&false)
    }

    /// The little-endian number of `size` bytes at `offset`.
    pub fn number(&self, offset: usize, size: usize) -> Option<u64> {
        let bytes = self.bytes.get(offset..)?.get(..size)?;
        Some(bytes.iter().rev().fold(0, |number, &byte| number << u8::BITS | u64::from(byte)))
    }
}

impl Stripped {
    pub fn copy(&mut self, old: &Contents<'_>, part: Range<usize>) {
        for relocation in &old.relocations[old.places_within(&part)] {
            let offset = relocation.offset - part.start as u64 + self.bytes.len() as u64;
            self.relocations.push(Relocation { offset, ..*relocation });
        }
        self.bytes.extend(&old.bytes[part]);
    }
}

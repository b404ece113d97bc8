//! The output's relocation tables, which are sized first and encoded as they are written.

use cubin::Image;
use cubin::elf::{Relocation, SectionType, write};
use cubin::reloc::RelocationType;

use super::numbering::SymbolNumbers;
use crate::link::Linked;
use crate::link::layout::OutputId;
use crate::model::{SectionId, SymbolId, SymbolKind};

/// One table of one section.
#[derive(Clone, Copy)]
pub struct Table {
    pub target: OutputId,
    pub image: Image,
    /// `REL`, `RELA`, or `RESOLVED_RELA` for those that the linker applied.
    pub kind: SectionType,
}

/// Where a run of entries comes from.
#[derive(Clone, Copy)]
pub enum Run {
    Part(SectionId),
    ImageSlots,
}

impl Table {
    pub fn entry_size(self) -> u64 {
        if self.kind == SectionType::REL { write::size::REL } else { write::size::RELA }
    }

    /// Those that have entries, each with its size in bytes.
    pub fn runs(self, link: &Linked<'_, '_>, numbers: &SymbolNumbers) -> impl Iterator<Item = (Run, u64)> {
        let section = &link.layout.sections[self.target];
        let count = move |&part: &SectionId| match self.kind {
            SectionType::RESOLVED_RELA => (Run::Part(part), self.of_part(link, numbers, part).count()),
            _ => (Run::Part(part), self.listed(link, part).len()),
        };
        let slots = section.has_slots.then(|| (Run::ImageSlots, self.of_slots(link, numbers).count()));
        let runs = section.parts.iter().map(count).chain(slots).filter(|&(_, count)| count != 0);
        runs.map(move |(run, count)| (run, count as u64 * self.entry_size()))
    }

    pub fn write(self, link: &Linked<'_, '_>, numbers: &SymbolNumbers, run: Run, out: &mut Vec<u8>) {
        let write = |relocation| write::relocation(out, &relocation);
        match run {
            Run::Part(part) => self.of_part(link, numbers, part).for_each(write),
            Run::ImageSlots => self.of_slots(link, numbers).for_each(write),
        }
    }

    fn listed<'a>(self, link: &Linked<'_, 'a>, part: SectionId) -> &'a [Relocation<SymbolId>] {
        let fixups = link.fixups.of(part, self.image);
        match self.kind {
            SectionType::REL => fixups.rel,
            SectionType::RELA => fixups.rela,
            _ => fixups.applied,
        }
    }

    fn of_part(
        self,
        link: &Linked<'_, '_>,
        numbers: &SymbolNumbers,
        part: SectionId,
    ) -> impl Iterator<Item = Relocation> {
        let start = link.layout.start(part, self.image).unwrap_or(0);
        let moved = move |relocation: &Relocation<SymbolId>| Relocation {
            offset: start + relocation.offset,
            ..relocation.against(numbers.index(relocation.symbol))
        };
        let is_wanted =
            move |entry: &Relocation| entry.symbol != 0 || self.kind != SectionType::RESOLVED_RELA;
        self.listed(link, part).iter().rev().map(moved).filter(is_wanted)
    }

    fn of_slots(self, link: &Linked<'_, '_>, numbers: &SymbolNumbers) -> impl Iterator<Item = Relocation> {
        let addend = (link.format.has_capsule || link.options.force_rela).then_some(0);
        let is_here = self.kind == if addend.is_some() { SectionType::RELA } else { SectionType::REL };
        link.layout.images.iter().filter(move |_| is_here).filter_map(move |&id| {
            let SymbolKind::Image(kind) = link.program.symbols[id].kind else { return None };
            let (offset, symbol) = (link.layout.offset(&link.program, id, self.image)?, numbers.index(id));
            Some(Relocation {
                offset,
                kind: RelocationType::of_slot(kind, self.image, link.format.has_capsule),
                symbol,
                addend,
            })
        })
    }
}

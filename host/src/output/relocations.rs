//! The output's relocation tables.

use cubin::Image;
use cubin::elf::{Relocation, write};
use cubin::reloc::RelocationType;

use super::numbering::SymbolNumbers;
use crate::link::Link;
use crate::link::layout::OutputSection;
use crate::model::{SymbolId, SymbolKind};

/// The tables of one section.
#[derive(Default)]
pub struct Tables {
    pub rel: Vec<u8>,
    pub rela: Vec<u8>,
    /// Those that the linker applied.
    pub resolved: Vec<u8>,
}

pub fn build(link: &Link<'_>, numbers: &SymbolNumbers, section: &OutputSection<'_>, image: Image) -> Tables {
    let (program, layout) = (&link.program, &link.layout);
    let mut tables = Tables::default();
    let mut add = |relocation: &Relocation| {
        write::relocation(
            if relocation.addend.is_some() { &mut tables.rela } else { &mut tables.rel },
            relocation,
        );
    };
    for &part in &section.parts {
        let (start, fixups) = (layout.start(part, image).unwrap_or(0), link.fixups.of(part, image));
        let moved = |relocation: &Relocation<SymbolId>| Relocation {
            offset: start + relocation.offset,
            ..relocation.against(numbers.index(link, relocation.symbol))
        };
        fixups.for_driver.iter().rev().for_each(|relocation| add(&moved(relocation)));
        let listed = fixups.applied.iter().rev().map(moved).filter(|relocation| relocation.symbol != 0);
        listed.for_each(|relocation| write::relocation(&mut tables.resolved, &relocation));
    }
    for &id in layout.images.iter().filter(|_| section.has_slots) {
        if let (SymbolKind::Image(kind), Some(offset)) =
            (program.symbols[id].kind, layout.offset(program, id, image))
        {
            let (kind, addend) = (
                RelocationType::of_slot(kind, image),
                (link.format.has_capsule || link.options.force_rela).then_some(0),
            );
            add(&Relocation { offset, kind, symbol: numbers.index(link, id), addend });
        }
    }
    tables
}

//! The source line of an instruction, from the cubin's line table.

use cubin::debug::source::{self, SourceMap};
use cubin::elf::{Home, SectionType};

use super::{Module, Tables};

fn relocated(tables: &Tables<'_>, name: &str) -> Option<Vec<u8>> {
    let (number, section) =
        tables.sections().find(|(_, section)| tables.file.name_has_shape(section, name, 0))?;
    let mut relocations = Vec::new();
    for (_, table) in tables.sections() {
        if !matches!(table.kind, SectionType::REL | SectionType::RELA) || table.info != number {
            continue;
        }
        for relocation in tables.file.relocations(table).ok()? {
            let (_, symbol) = tables.symbol(relocation.symbol).ok()?;
            let Home::Section(home) = symbol.home else { continue };
            let is_code = tables.sections.get(home as usize)?.flags & cubin::elf::flags::EXECUTE != 0;
            let value = if is_code { source::address(home as usize, symbol.value) } else { symbol.value };
            relocations.push(relocation.against(value));
        }
    }
    Some(source::relocated(tables.file.contents(section).ok()?, relocations.into_iter()))
}

impl Module {
    /// As in `a.cu:7`, followed by the calls through which it was inlined.
    pub(crate) fn source_line(&self, index: u32) -> Option<String> {
        let section = self.code.section_at(index)?;
        let tables = Tables::read(&self.image).ok()?;
        let map = SourceMap::new(source::SECTIONS.map(|name| relocated(&tables, name).unwrap_or_default()));
        let offset = u64::from(index - section.range.start) * sass::SIZE;
        let frames = map.frames(source::address(section.number as usize, offset));
        let places: Vec<_> = frames
            .iter()
            .map(|frame| format!("{}:{}", String::from_utf8_lossy(&frame.file.path), frame.line))
            .collect();
        (!places.is_empty()).then(|| places.join(", inlined at "))
    }
}

//! The source line of an instruction, from the cubin's line table.

use std::collections::BTreeMap;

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
    fn source_map(&self) -> Option<SourceMap> {
        let tables = Tables::read(&self.image).ok()?;
        Some(SourceMap::new(source::SECTIONS.map(|name| relocated(&tables, name).unwrap_or_default())))
    }

    /// An instruction's file and line, and then those of the calls through which it was inlined.
    fn places(&self, map: &SourceMap, index: u32) -> Vec<(String, u32)> {
        let Some(section) = self.code.section_at(index) else { return Vec::new() };
        let offset = u64::from(index - section.range.start) * sass::SIZE;
        let frames = map.frames(source::address(section.number as usize, offset));
        frames.iter().map(|frame| (String::from_utf8_lossy(&frame.file.path).into(), frame.line)).collect()
    }

    /// As in `a.cu:7`, followed by the calls through which it was inlined.
    pub(crate) fn source_line(&self, index: u32) -> Option<String> {
        let places = self.places(&self.source_map()?, index);
        let places: Vec<_> = places.iter().map(|(file, line)| format!("{file}:{line}")).collect();
        (!places.is_empty()).then(|| places.join(", inlined at "))
    }

    /// For each file and line that has run since the last call, how many threads have executed its most frequent
    /// instruction. The copies of a line in different functions, or at different calls, add up.
    pub fn take_line_counts(&self) -> BTreeMap<(String, u32), u64> {
        let (mut copies, mut lines) = (BTreeMap::new(), BTreeMap::new());
        let Some(map) = self.source_map() else { return lines };
        for (index, count) in self.code.take_thread_counts() {
            let section = self.code.section_at(index).map(|section| section.number);
            let most: &mut u64 = copies.entry((section, self.places(&map, index))).or_default();
            *most = count.max(*most);
        }
        for ((_, places), count) in copies {
            if let Some(innermost) = places.into_iter().next() {
                *lines.entry(innermost).or_default() += count;
            }
        }
        lines
    }
}

//! The `write` phase for a finished cubin.
//!
//! It may hold sections that warpld does not understand. So each section and symbol keeps its index, and a section its
//! bytes too unless the model has others for it. What passes have added gets the indices after those.

mod attributes;
mod calls;
mod symbols;

use cubin::elf::replace::Editable;
use cubin::elf::write::{self, TABLE_ALIGN, size};
use cubin::elf::{self, CodeInfo, Relocation, SectionHeader, SectionType, flags, names};
use cubin::info::Records;
use cubin::{Image, Result, compat, malformed};
use foldhash::HashMap;
use index_vec::{IndexVec, index_vec};

use super::sections::kind_and_flags;
use super::{section_name, segments};
use crate::link::Linked;
use crate::link::layout::{OutputId, OutputSection};
use crate::link::resources::Needs;
use crate::model::{FunctionId, Role, SectionId, SymbolId};

struct Writer<'w, 'a> {
    link: &'w Linked<'w, 'a>,
    old: elf::File<'a>,
    new: Editable<'a>,
    /// Whether an edit can have raised what a kernel needs.
    raises_needs: bool,
    /// The index in the file of the section that holds each of the model's.
    indices: IndexVec<SectionId, Option<u32>>,
    /// The same for the sections of the layout.
    outputs: IndexVec<OutputId, u32>,
    added_symbols: HashMap<SymbolId, u32>,
    /// By the index of the section.
    section_symbols: HashMap<u32, u32>,
}

/// The cubin with its edits and without a capsule, or `None` if it is as it was.
pub fn write_finished(link: &Linked<'_, '_>, raises_needs: bool) -> Result<Option<Vec<u8>>> {
    let finished = link.finished.as_ref().expect("only a finished cubin is rewritten");
    let image = link.program.modules[0].image.data;
    let mut writer = Writer {
        link,
        old: elf::File::parse(image)?,
        new: Editable::new(image)?,
        raises_needs,
        indices: index_vec![None; link.program.sections.len()],
        outputs: IndexVec::new(),
        added_symbols: HashMap::default(),
        section_symbols: HashMap::default(),
    };
    for (index, &id) in (0..).zip(&finished.sections).take(writer.new.sections.len()) {
        if let Some(id) = id {
            writer.indices[id] = Some(index);
        }
    }
    writer.add_sections();
    writer.update_symbols()?;
    writer.fill_sections()?;
    writer.update_code_headers()?;
    writer.update_attributes()?;
    writer.update_call_graph()?;

    let Writer { old, mut new, .. } = writer;
    let loses_capsule = old.has_capsule() && !link.format.has_capsule;
    if !loses_capsule && !new.has_changed()? {
        return Ok(None);
    }
    for section in &mut new.sections {
        if section.header.kind == SectionType::RESOLVED_RELA && !section.contents.is_empty() {
            malformed!("{} would go stale; link without --preserve-relocs", old.describe(&section.header));
        }
        if section.header.kind == SectionType::COMPAT && old.has_capsule() {
            section.contents = compat::without_fast_path(Records::parse(&section.contents)?).into();
        }
    }
    let format = cubin::Format { has_capsule: false, ..link.format };
    new.finish(|headers, table| segments::plan(format, headers, table)).map(Some)
}

/// The relocation sections of the file, by the index of the section that they apply to and by their type.
type RelocationTables = HashMap<(u32, SectionType), Vec<usize>>;

impl<'w> Writer<'w, '_> {
    fn code_index(&self, function: FunctionId) -> Result<u32> {
        let Some(index) = self.indices[self.link.program.functions[function].code] else {
            malformed!("its Mercury sections are not its last");
        };
        Ok(index)
    }

    /// All of the cubin's own, and the live ones among those that passes have added.
    fn functions(&self) -> Vec<FunctionId> {
        let link = self.link;
        link.program.functions.indices().filter(|&id| !link.is_added(id) || link.live.contains(id)).collect()
    }

    /// What a kernel needs with its callees, if that may have changed. A relocatable cubin leaves it to the link.
    fn needs(&self, function: FunctionId) -> Option<&'w Needs> {
        let is_open = self.raises_needs && !self.link.format.is_relocatable || self.link.is_added(function);
        self.link.resources.of(function).filter(|_| is_open)
    }

    /// The file's section that one of the layout stands for, if it has one.
    fn own_section(&self, output: &OutputSection<'_>) -> Option<u32> {
        let (link, sections) = (self.link, &self.link.program.sections);
        let first = output.parts.first().copied().filter(|&part| link.is_fixed(sections[part].module));
        let vacated = || {
            link.program
                .sections_of(0.into())
                .find(|&id| sections[id].is_vacated && sections[id].role == output.role)
        };
        self.indices[first.or_else(|| output.role.holds_variables().then(vacated)?)?]
    }

    /// Finds each section of the layout in the file, or adds it empty.
    fn add_sections(&mut self) {
        let link = self.link;
        for output in &link.layout.sections {
            let index = self.own_section(output).unwrap_or_else(|| {
                let (kind, flags) = kind_and_flags(link, output.role, Image::Sass);
                let header = SectionHeader { kind, flags, ..SectionHeader::default() };
                self.new.add_section(&section_name(&link.program, output.role), header, Vec::new())
            });
            for &part in &output.parts {
                self.indices[part] = Some(index);
            }
            self.outputs.push(index);
        }
    }

    fn fill_sections(&mut self) -> Result<()> {
        let (link, mut tables) = (self.link, RelocationTables::default());
        for (index, section) in self.new.sections.iter().enumerate() {
            if matches!(section.header.kind, SectionType::REL | SectionType::RELA) {
                tables.entry((section.header.info, section.header.kind)).or_default().push(index);
            }
        }
        for (output, index) in link.layout.sections.iter().zip(self.outputs.clone()) {
            self.fill(index, output.role, &output.parts, output.size, &tables)?;
            let is_new = self.own_section(output).is_none();
            let owner = output.role.owner().filter(|_| is_new && !matches!(output.role, Role::Code(_)));
            let code = owner.map(|owner| self.code_index(owner)).transpose()?;
            let header = &mut self.new.sections[index as usize].header;
            if output.align > header.align.max(1) || is_new {
                header.align = output.align;
            }
            if let Some(code) = code {
                (header.flags, header.info) = (header.flags | flags::INFO_LINK, code);
            }
        }
        // The layout has one section for each role, and the file may have further ones.
        for id in link.program.sections_of(0.into()) {
            let section = &link.program.sections[id];
            let is_first = link
                .layout
                .find(section.role)
                .is_some_and(|output| link.layout.sections[output].parts.first() == Some(&id));
            if let Some(index) = self.indices[id].filter(|_| !is_first && !section.is_vacated) {
                self.fill(index, section.role, &[id], section.size, &tables)?;
            }
        }
        Ok(())
    }

    /// Gives a section the bytes and the relocations of `parts`.
    fn fill(
        &mut self,
        index: u32,
        role: Role<'_>,
        parts: &[SectionId],
        size: u64,
        tables: &RelocationTables,
    ) -> Result<()> {
        let link = self.link;
        let section = &mut self.new.sections[index as usize];
        if section.header.is_zero_filled() {
            section.header.size = size;
            return Ok(());
        }
        let (mut bytes, mut rel, mut rela) = (vec![0; size as usize], Vec::new(), Vec::new());
        for &part in parts {
            let (contents, fixups) =
                (link.program.sections[part].contents, link.fixups.of(part, Image::Sass));
            let start = link.layout.section_offsets[part].unwrap_or(0);
            bytes[start as usize..][..contents.len()].copy_from_slice(contents);
            for &(offset, patch) in fixups.patches.iter() {
                patch.apply(&mut bytes[(start + offset) as usize..]);
            }
            for (out, relocations) in [(&mut rel, fixups.rel), (&mut rela, fixups.rela)] {
                for relocation in relocations {
                    let (offset, symbol) = (start + relocation.offset, self.symbol_index(relocation.symbol)?);
                    write::relocation(out, &Relocation { offset, ..relocation.against(symbol) });
                }
            }
        }
        self.new.sections[index as usize].contents = bytes.into();
        self.set_relocations(index, role, SectionType::REL, rel, tables);
        self.set_relocations(index, role, SectionType::RELA, rela, tables);
        Ok(())
    }

    fn set_relocations(
        &mut self,
        target: u32,
        role: Role<'_>,
        kind: SectionType,
        mut bytes: Vec<u8>,
        tables: &RelocationTables,
    ) {
        let present = tables.get(&(target, kind)).map_or(&[][..], Vec::as_slice);
        if present.iter().flat_map(|&table| self.new.sections[table].contents.iter()).eq(&bytes) {
            return;
        }
        for &table in present {
            self.new.sections[table].contents = std::mem::take(&mut bytes).into();
        }
        if present.is_empty() {
            let (prefix, entry_size) =
                if kind == SectionType::REL { (names::REL, size::REL) } else { (names::RELA, size::RELA) };
            let header = SectionHeader {
                kind,
                flags: flags::INFO_LINK,
                link: self.new.symbols,
                info: target,
                align: TABLE_ALIGN,
                entry_size,
                ..SectionHeader::default()
            };
            self.new.add_section(
                &[prefix.as_bytes(), &section_name(&self.link.program, role)].concat(),
                header,
                bytes,
            );
        }
    }

    fn update_code_headers(&mut self) -> Result<()> {
        let link = self.link;
        for id in self.functions() {
            let (function, needs) = (&link.program.functions[id], self.needs(id));
            let mut registers = function.header_registers;
            if registers != 0
                && let Some(needs) = needs.filter(|needs| needs.registers > function.registers)
            {
                registers = needs.registers as u8;
            }
            let (index, symbol, symbols) =
                (self.code_index(id)?, self.symbol_index(function.symbol)?, self.new.symbols);
            let header = &mut self.new.sections[index as usize].header;
            header.info = CodeInfo { registers, symbol }.pack();
            if link.is_added(id) {
                header.link = symbols;
            }
            if self.old.legacy_note().is_some() && (self.raises_needs || link.is_added(id)) {
                header.flags &= !flags::of_barriers(u8::MAX);
                header.flags |= flags::of_barriers(link.resources.barriers(link, id));
            }
        }
        Ok(())
    }
}

//! A module's Mercury image, as twins of the sections and symbols that have been read.

use cubin::elf::{CodeInfo, SectionHeader, SectionType, SymbolType, names};
use cubin::{Image, Result, capsule, malformed, unknown};

use super::Reader;
use crate::model::{MercuryTables, Role, SectionId, SymbolId, Twin};

impl<'a> Reader<'_, 'a> {
    pub(super) fn mercury(&mut self) -> Result<MercuryTables<'a>> {
        use SectionType as Type;
        let file = self.file;
        let sections = || file.sections().enumerate().filter(|(_, header)| header.image() == Image::Mercury);
        // Pools find their function through its capsule, and tables their section through its twin.
        for (index, header) in sections().filter(|(_, header)| header.kind == Type::CAPSULE) {
            let symbol = self.symbol_id(CodeInfo::unpack(header.info).symbol)?;
            let code =
                self.program.function_named_by(symbol).map(|function| self.program.functions[function].code);
            capsule::check_size(file.contents(&header)?)?;
            self.add_twin(index, &header, code)?;
        }
        for (index, header) in sections() {
            let role = match header.kind {
                Type::CAPSULE
                | Type::MERCURY_SYMTAB
                | Type::SYMTAB_SHNDX
                | Type::MERCURY_INFO
                | Type::MERCURY_RELA => continue,
                // These repeat the machine code's tables.
                Type::MERCURY_CALLGRAPH | Type::MERCURY_PROTOTYPE => continue,
                Type::MERCURY_POOL => {
                    self.add_twin(index, &header, self.program.functions[self.owner(&header)?].pool)?;
                    continue;
                }
                Type::MERCURY_USER_CONSTANTS => Role::UserConstants,
                Type::GLOBAL_INIT => Role::GlobalInit,
                Type::RESERVED_SHARED => Role::ReservedShared,
                Type::PROGBITS => Role::Debug(
                    file.name(&header)?.strip_prefix(names::MERCURY.as_bytes()).unwrap_or_default(),
                ),
                kind => {
                    unknown!("warpld does not know how to link {} of type {kind}", file.describe(&header))
                }
            };
            self.add_twin(index, &header, self.program.sections.position(|section| section.role == role))?;
        }
        let needs_twin =
            |role| matches!(role, Role::Code(_) | Role::Pool(_) | Role::UserConstants | Role::GlobalInit);
        if self.program.sections.iter().any(|section| needs_twin(section.role) && section.twin.is_none()) {
            malformed!("some of its code or data is missing from its Mercury image");
        }

        let mut tables = MercuryTables::default();
        for (index, header) in sections() {
            match header.kind {
                Type::MERCURY_SYMTAB => tables.extents = self.extents(index as u32)?,
                Type::MERCURY_RELA => self.relocations(&header)?,
                Type::MERCURY_INFO if header.info == 0 => tables.attributes = self.attributes(&header)?,
                Type::MERCURY_INFO => {
                    let owner = self.owner(&header)?;
                    self.program.functions[owner].mercury_attributes = Some(self.attributes(&header)?);
                }
                _ => {}
            }
        }
        if tables.extents.is_empty() {
            malformed!("its Mercury image has no symbol table");
        }
        Ok(tables)
    }

    fn add_twin(&mut self, index: usize, header: &SectionHeader, of: Option<SectionId>) -> Result<()> {
        let contents = self.file.contents(header)?;
        let fits = |&id: &SectionId| {
            let section = &self.program.sections[id];
            section.twin.is_none()
                && match section.role {
                    Role::Code(_) | Role::Debug(_) => true,
                    // The output has one copy of these for both images.
                    Role::UserConstants | Role::GlobalInit => contents == section.contents,
                    _ => header.size == section.size,
                }
        };
        let Some(id) = of.filter(fits) else {
            malformed!("{} has no counterpart in the machine code's image", self.file.describe(header));
        };
        // Where the file has one copy for both images, so does the model.
        let is_shared = std::ptr::eq(contents, self.originals[id]);
        let contents = if is_shared { self.program.sections[id].contents } else { self.keep(contents) };
        self.program.sections[id].twin = Some(Box::new(Twin { contents, relocations: Vec::new() }));
        self.section_ids[index] = Some(id);
        Ok(())
    }

    /// The Mercury symbols are the machine code's, less those of parameter banks at the end.
    fn extents(&self, index: u32) -> Result<&'a [(u64, u64)]> {
        let twins = self.file.symbols(index)?;
        let extents = self.arena.alloc_slice_fill_default(twins.count() as usize);
        for (index, extent) in (0..).zip(extents.iter_mut()) {
            let (twin, symbol) = (twins.get(index)?, self.table.get(index)?);
            let has_same_name =
                twin.name == symbol.name || twins.string(twin.name) == self.table.string(symbol.name);
            if !has_same_name && (twin.kind, symbol.kind) != (SymbolType::SECTION, SymbolType::SECTION) {
                malformed!(
                    "its two symbol tables disagree about '{}'",
                    self.program.symbols[SymbolId::from_raw(index)].text()
                );
            }
            *extent = (twin.value, twin.size);
        }
        Ok(extents)
    }
}

//! A module's notes, attributes, relocations and call graph.

use cubin::callgraph::{self, Part};
use cubin::elf::{FileType, Relocation, SectionHeader, SectionType, flags, names};
use cubin::info::{Attribute, Record, Records, Value};
use cubin::note::CudaNote;
use cubin::reloc::Action;
use cubin::{Image, Release, Result, malformed, unknown};

use super::Reader;
use crate::model::{FunctionId, Module, NameId, Role, Section, SymbolId};

impl<'a> Reader<'_, 'a> {
    fn copied(&self, header: &SectionHeader) -> Result<&'a [u8]> {
        Ok(self.arena.alloc_slice_copy(self.file.contents(header)?))
    }

    pub(super) fn tables(&mut self, name: &str) -> Result<Module<'a>> {
        let (mut note, mut tool_notes, mut attributes, mut compat) =
            (None, &[][..], Records::default(), Records::default());
        for header in self.file.sections().filter(|header| header.image() == Image::Sass) {
            match header.kind {
                SectionType::REL | SectionType::RELA => self.relocations(&header)?,
                SectionType::CALLGRAPH => self.call_graph(&header)?,
                SectionType::PROTOTYPE => self.prototypes(&header)?,
                SectionType::INFO if header.info == 0 => attributes = self.module_attributes(&header)?,
                SectionType::INFO => {
                    let (owner, records) = (self.owner(&header)?, self.attributes(&header)?);
                    self.check_canaries(owner, records)?;
                    self.program.functions[owner].attributes = Some(records);
                }
                SectionType::COMPAT => compat = Records::parse(self.copied(&header)?)?,
                SectionType::NOTE if header.flags & flags::TOOL_NOTE != 0 => {
                    tool_notes = self.copied(&header)?
                }
                SectionType::NOTE if header.flags & flags::CUDA_NOTE != 0 => {
                    note = Some(self.file.contents(&header)?);
                }
                SectionType::NOTE if !self.is_finished => {
                    unknown!("warpld does not know how to link {}", self.file.describe(&header))
                }
                _ => {}
            }
        }
        let note = match (self.file.legacy_note(), note) {
            (Some(note), _) => {
                self.legacy_barriers()?;
                note
            }
            (None, Some(note)) if !self.is_finished => CudaNote::parse(note, tool_notes)?,
            (None, None) if !self.is_finished => malformed!("it has no {} section", names::CUDA_NOTE),
            (None, note) => {
                let virtual_arch = self.file.arch_number() as u16;
                let stated = note.and_then(|note| CudaNote::parse(note, tool_notes).ok());
                stated.unwrap_or(CudaNote { virtual_arch, release: Release::REFERENCE })
            }
        };
        let (symbols, arch_number) =
            (SymbolId::new(0)..self.program.symbols.next_idx(), self.file.arch_number());
        Ok(Module {
            name: name.to_owned(),
            image: self.image,
            size: self.file.size(),
            is_linked: self.is_finished && self.file.file_type() != FileType::RELOCATABLE,
            has_fixed_offsets: !self.is_finished && self.has_fixed_offsets(),
            symbols,
            arch_number,
            note,
            tool_notes,
            attributes,
            compat,
            prototypes: self.prototypes.iter().map(|&(_, id)| id).collect(),
            mercury: None,
        })
    }

    /// Turns the barrier counts in the flags of code sections into the attribute that replaced them.
    fn legacy_barriers(&mut self) -> Result<()> {
        for (header, id) in self.file.sections().zip(&self.section_ids) {
            let role = id.map(|id| self.program.sections[id].role);
            if let (Some(Role::Code(function)), count @ 1..) = (role, flags::barriers(header.flags)) {
                let (function, mut bytes) = (&mut self.program.functions[function], Vec::new());
                let barriers = Record { attribute: Attribute::NUM_BARRIERS, value: Value::Byte(count) };
                for record in function.records().chain([barriers]) {
                    record.write(&mut bytes);
                }
                function.attributes = Some(Records::parse(self.arena.alloc_slice_copy(&bytes))?);
            }
        }
        Ok(())
    }

    pub(super) fn attributes(&self, header: &SectionHeader) -> Result<Records<'a>> {
        let records = Records::parse(self.copied(header)?)?;
        for record in records {
            let externs = record.words().take_while(|_| record.attribute == Attribute::EXTERNS);
            for index in externs.chain(record.subject()) {
                self.symbol_id(index)?;
            }
        }
        Ok(records)
    }

    /// The driver tells a smashed stack from other traps by these offsets.
    fn check_canaries(&self, function: FunctionId, records: Records<'a>) -> Result<()> {
        let code = self.program.sections[self.program.functions[function].code].contents;
        for offset in
            records.get(Attribute::STACK_CANARY_TRAP_OFFSETS).into_iter().flat_map(|record| record.words())
        {
            let word = code
                .get(offset as usize..)
                .filter(|_| u64::from(offset) % sass::SIZE == 0)
                .and_then(|rest| sass::words(rest).next());
            if !word.is_some_and(sass::is_trap) {
                malformed!("it lists a stack canary's trap at offset {offset:#x}, and no trap is there");
            }
        }
        Ok(())
    }

    fn module_attributes(&mut self, header: &SectionHeader) -> Result<Records<'a>> {
        let records = self.attributes(header)?;
        for record in records {
            let Some(subject) = record.subject().map(SymbolId::from_raw) else { continue };
            // A subroutine within a function's code has records of its own.
            if self.is_finished && self.program.function_named_by(subject).is_none() {
                continue;
            }
            match (self.program.function_of(subject), record.attribute) {
                (Some(function), Attribute::REGCOUNT) => {
                    self.program.functions[function].registers = record.number()
                }
                (Some(function), Attribute::FRAME_SIZE) => {
                    self.program.functions[function].frame_size = record.number()
                }
                _ => {}
            }
        }
        Ok(records)
    }

    pub(super) fn relocations(&mut self, header: &SectionHeader) -> Result<()> {
        let image = header.image();
        let target = self.section_id(header.info).map(|id| &mut self.program.sections[id]);
        let is_data = target.as_ref().is_some_and(|section| section.role.holds_initial_values());
        let (list, size) = match (target, image) {
            (Some(section), Image::Sass) => (&mut section.relocations, section.contents.len() as u64),
            (Some(Section { twin: Some(twin), role, .. }), Image::Mercury) => {
                // A capsule's offsets are in its expanded form.
                let size = if matches!(role, Role::Code(_)) { u64::MAX } else { twin.contents.len() as u64 };
                (&mut twin.relocations, size)
            }
            _ if self.is_finished => return Ok(()),
            _ => malformed!(
                "{} applies to a section that holds neither code nor data",
                self.file.describe(header)
            ),
        };
        let (entries, symbols) = (self.file.relocations(header)?, self.table.count());
        list.reserve_exact(entries.size_hint().0);
        for entry in entries {
            let is_carried_through = self.is_finished
                && entry.kind.action().is_none()
                && entry.offset <= size
                && entry.symbol < symbols;
            if !is_carried_through && let Some(fault) = fault(&entry, image, size, symbols, is_data) {
                let place =
                    format!("the relocation at offset {:#x} in {}", entry.offset, self.file.describe(header));
                if entry.kind.action().is_none() {
                    unknown!("{place} {fault}");
                }
                malformed!("{place} {fault}");
            }
            list.push(entry.against(SymbolId::from_raw(entry.symbol)));
        }
        Ok(())
    }

    fn prototype(&mut self, string: u32) -> Result<NameId> {
        // A module has few prototypes, and repeats the recent ones.
        if let Some(&(_, id)) = self.prototypes.iter().rev().take(16).find(|&&(offset, _)| offset == string) {
            return Ok(id);
        }
        let id = self.intern(string)?;
        self.prototypes.push((string, id));
        Ok(id)
    }

    fn call_graph(&mut self, header: &SectionHeader) -> Result<()> {
        callgraph::read(self.file.contents(header)?, |part, [left, right]| {
            let subject = self.function_id(left)?;
            match (part, self.program.function_of(subject)) {
                (Part::AddressTaken, _) => {
                    self.program.symbols[subject].address_taken_as = Some(self.prototype(right)?)
                }
                (_, None) => malformed!(
                    "its call graph has calls from the undefined '{}'",
                    self.program.symbols[subject].text()
                ),
                // An alias is listed as calling the function that it names.
                (Part::Calls, Some(_)) if self.program.is_alias(subject) => {}
                (Part::Calls, Some(caller)) => {
                    let callee = self.function_id(right)?;
                    // A whole program has subroutines within a kernel's code. Calling one is no recursion.
                    let is_subroutine = self.is_finished
                        && self.program.function_of(callee) == Some(caller)
                        && self.program.function_named_by(callee).is_none();
                    if !is_subroutine {
                        self.program.functions[caller].calls.push(callee);
                    }
                }
                (Part::IndirectCalls, Some(caller)) => {
                    let prototype = self.prototype(right)?;
                    self.program.functions[caller].indirect_calls.push(prototype);
                }
                (Part::AddressUses, Some(user)) => {
                    let used = self.function_id(right)?;
                    self.program.functions[user].address_uses.push(used);
                }
            }
            Ok(())
        })
    }

    fn prototypes(&mut self, header: &SectionHeader) -> Result<()> {
        for [function, prototype] in callgraph::pairs(self.file.contents(header)?)? {
            let function = self.function_id(function)?;
            self.program.symbols[function].prototype = Some(self.prototype(prototype)?);
        }
        Ok(())
    }
}

/// What is wrong with a relocation for a section of `size` bytes, in a module of `symbols` symbols.
fn fault(entry: &Relocation, image: Image, size: u64, symbols: u32, is_data: bool) -> Option<String> {
    let least_extent = |action: Action| {
        if is_data && entry.kind.may_be_narrow() { size_of::<u32>() as u64 } else { action.extent() }
    };
    match entry.kind.action().filter(|_| entry.kind.image() == image) {
        None => Some(format!("has the unknown relocation type {}", entry.kind.0)),
        Some(action) if entry.offset.checked_add(least_extent(action)).is_none_or(|end| end > size) => {
            Some("lies outside its section".into())
        }
        _ if entry.symbol >= symbols => {
            Some(format!("names symbol {}, but there are only {symbols}", entry.symbol))
        }
        _ => None,
    }
}

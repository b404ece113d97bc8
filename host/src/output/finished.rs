//! The `write` phase for a finished cubin.
//!
//! Its layout is fixed, and it may hold sections that warpld does not understand. So each section keeps its index, and
//! its bytes too unless the model has others for it.

use std::borrow::Cow;

use cubin::elf::{self, CodeInfo, Relocation, SectionHeader, SectionType, flags, replace};
use cubin::info::{Attribute, Record, Records, Value};
use cubin::{Image, Result, compat, malformed};

use super::attributes::write_raised;
use crate::input::Finished;
use crate::link::Pruned;
use crate::link::resources::{Needs, Resources};
use crate::model::{FunctionId, Module, ModuleId, Role, SectionId};

struct Writer<'w, 'a> {
    link: &'w Pruned<'w, 'a>,
    finished: &'w Finished,
    module: &'w Module<'a>,
    file: elf::File<'a>,
    resources: Option<&'w Resources>,
}

/// The cubin with its edits and without a capsule, or `None` if it is as it was. `resources` is `None` if no edit can
/// have raised what a kernel needs.
pub fn write_finished(
    link: &Pruned<'_, '_>,
    finished: &Finished,
    resources: Option<&Resources>,
) -> Result<Option<Vec<u8>>> {
    let module = &link.program.modules[ModuleId::new(0)];
    let writer = Writer { link, finished, module, file: elf::File::parse(module.image.data)?, resources };
    let file = &writer.file;
    writer.check_attribute_sections()?;

    let (mut sections, mut has_changed) = (Vec::new(), file.has_capsule() && !link.format.has_capsule);
    for (index, mut header) in (0..).zip(file.sections()) {
        let old = if index == 0 { &[] } else { file.contents(&header)? };
        let new = writer.contents(index, &header, old)?;
        has_changed |= *new != *old;
        if let Some(function) = writer.function(index) {
            writer.update_code_header(function, &mut header);
        }
        sections.push((header, new));
    }
    if !has_changed {
        return Ok(None);
    }
    for (header, contents) in &mut sections {
        if header.kind == SectionType::COMPAT && file.has_capsule() {
            *contents = compat::without_fast_path(Records::parse(contents)?).into();
        }
    }
    replace::sections(module.image.data, sections).map(Some)
}

impl<'a> Writer<'_, 'a> {
    fn section(&self, index: u32) -> Option<SectionId> {
        *self.finished.sections.get(index as usize)?
    }

    /// The function whose code is the section with this index.
    fn function(&self, index: u32) -> Option<FunctionId> {
        match self.link.program.sections[self.section(index)?].role {
            Role::Code(function) => Some(function),
            _ => None,
        }
    }

    /// What a kernel needs with its callees. A relocatable cubin leaves that to the link.
    fn needs(&self, function: FunctionId) -> Option<&Needs> {
        self.resources?.of(function).filter(|_| !self.link.format.is_relocatable)
    }

    /// No section can be added, so an edit must not give a function its first attribute.
    fn check_attribute_sections(&self) -> Result<()> {
        let program = &self.link.program;
        let mut has_section = vec![false; program.functions.len()];
        for header in self.file.sections().filter(|header| header.kind == SectionType::INFO) {
            if let Some(function) = self.function(header.info) {
                has_section[function.index()] = true;
            }
        }
        for id in program.functions.indices().filter(|id| !has_section[id.index()]) {
            if !self.function_attributes(id)?.is_empty() {
                malformed!(
                    "'{}' needs an attribute, and has no section for that",
                    program.function_symbol(id).text()
                );
            }
        }
        Ok(())
    }

    fn update_code_header(&self, id: FunctionId, header: &mut SectionHeader) {
        let (function, needs) = (&self.link.program.functions[id], self.needs(id));
        let mut registers = function.header_registers;
        if registers != 0
            && let Some(needs) = needs.filter(|needs| needs.registers > function.registers)
        {
            registers = needs.registers as u8;
        }
        header.info = CodeInfo { registers, ..CodeInfo::unpack(header.info) }.pack();
        if self.file.legacy_note().is_some()
            && let Some(resources) = self.resources
        {
            header.flags &= !flags::of_barriers(u8::MAX);
            header.flags |= flags::of_barriers(resources.barriers(self.link, id));
        }
    }

    fn function_attributes(&self, id: FunctionId) -> Result<Vec<u8>> {
        let records = self.link.program.functions[id].records();
        let mut bytes = records.bytes().to_vec();
        if let Some(needs) = self.needs(id) {
            for attribute in needs.flags().filter(|&flag| records.get(flag).is_none()) {
                Record { attribute, value: Value::Flag }.write(&mut bytes);
            }
            if needs.barriers > records.get(Attribute::NUM_BARRIERS).map_or(0, |record| record.number()) {
                let count = Value::Byte(needs.barriers as u8);
                bytes = Records::parse(&bytes)?.replacing(Attribute::NUM_BARRIERS, Some(count));
            }
        }
        // The old format has the count in the flags of the code section.
        if self.file.legacy_note().is_some() {
            bytes = Records::parse(&bytes)?.replacing(Attribute::NUM_BARRIERS, None);
        }
        Ok(bytes)
    }

    fn module_attributes(&self) -> Vec<u8> {
        let (program, mut bytes) = (&self.link.program, Vec::new());
        for record in self.module.attributes {
            match record
                .subject()
                .and_then(|index| Some((index, program.function_named_by(self.module.symbol(index))?)))
            {
                Some((index, id)) => {
                    write_raised(&mut bytes, &record, index, &program.functions[id], self.needs(id))
                }
                None => record.write(&mut bytes),
            }
        }
        bytes
    }

    fn contents(&self, index: u32, header: &SectionHeader, old: &'a [u8]) -> Result<Cow<'a, [u8]>> {
        let program = &self.link.program;
        if let Some(id) = self.section(index) {
            return Ok(program.sections[id].contents.into());
        }
        if header.image() == Image::Mercury {
            return Ok(old.into());
        }
        Ok(match (header.kind, self.section(header.info)) {
            (SectionType::INFO, _) => match self.function(header.info) {
                Some(function) => self.function_attributes(function)?.into(),
                None => self.module_attributes().into(),
            },
            (SectionType::REL | SectionType::RELA, Some(target)) => {
                let belongs_here = |relocation: &&Relocation<_>| {
                    relocation.addend.is_some() == (header.kind == SectionType::RELA)
                };
                let mut bytes = Vec::new();
                for relocation in program.sections[target].relocations.iter().filter(belongs_here) {
                    elf::write::relocation(&mut bytes, &relocation.against(relocation.symbol.raw()));
                }
                bytes.into()
            }
            (SectionType::SYMTAB, _) => {
                let mut bytes = old.to_vec();
                for (index, symbol) in program.symbols.iter().enumerate() {
                    replace::set_extent(&mut bytes, index, symbol.value, symbol.size);
                }
                bytes.into()
            }
            (SectionType::RESOLVED_RELA, _) if !old.is_empty() => {
                malformed!("{} would go stale; link without --preserve-relocs", self.file.describe(header))
            }
            _ => old.into(),
        })
    }
}

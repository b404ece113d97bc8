//! The `.nv.info` sections of a finished cubin. Its records stay in their order, and new ones follow.

use cubin::Result;
use cubin::elf::{SectionHeader, SectionType, flags, names};
use cubin::info::{self, Attribute, Record, Records, Value, write_words};
use foldhash::HashMap;

use super::Writer;
use crate::link::resources::{self, Needs};
use crate::model::{FunctionId, Module};
use crate::output::attributes::write_raised;

const ALIGN: u64 = 4;

/// `bytes`, with this attribute at `value` or higher.
fn raised(bytes: Vec<u8>, attribute: Attribute, number: u32, value: Value<'_>) -> Result<Vec<u8>> {
    let records = Records::parse(&bytes)?;
    let is_lower = records.get(attribute).map_or(0, |record| record.number()) < number;
    Ok(if is_lower { records.replacing(attribute, Some(value)) } else { bytes })
}

impl Writer<'_, '_> {
    pub(super) fn update_attributes(&mut self) -> Result<()> {
        // By the index of the code that each is about, which is 0 for the whole cubin's.
        let mut present = HashMap::default();
        for (index, section) in self.new.sections.iter().enumerate() {
            if section.header.kind == SectionType::INFO {
                present.insert(section.header.info, index);
            }
        }
        let mut contents = vec![(0, names::INFO.as_bytes().to_vec(), self.of_cubin()?)];
        for id in self.functions() {
            let name = [names::FUNCTION_INFO.as_bytes(), self.link.program.function_symbol(id).name].concat();
            contents.push((self.code_index(id)?, name, self.of_function(id)?));
        }
        for (code, name, bytes) in contents {
            if let Some(&index) = present.get(&code) {
                self.new.sections[index].contents = bytes.into();
            } else if !bytes.is_empty() {
                let header = SectionHeader {
                    kind: SectionType::INFO,
                    flags: if code == 0 { 0 } else { flags::INFO_LINK },
                    link: self.new.symbols,
                    info: code,
                    align: ALIGN,
                    ..SectionHeader::default()
                };
                self.new.add_section(&name, header, bytes);
            }
        }
        Ok(())
    }

    fn of_function(&mut self, id: FunctionId) -> Result<Vec<u8>> {
        let (link, program) = (self.link, &self.link.program);
        let (records, mut bytes) = (program.functions[id].records(), Vec::new());
        if link.is_added(id) {
            let module = &program.modules[program.function_symbol(id).module];
            for record in records.filter(|record| record.attribute != Attribute::EXTERNS) {
                match record.subject() {
                    Some(subject) => {
                        record.write_about(&mut bytes, self.symbol_index(module.symbol(subject))?)
                    }
                    None => record.write(&mut bytes),
                }
            }
        } else {
            bytes.extend(records.bytes());
        }
        let mut externs = Vec::from_iter(resources::externs(link, id).filter(|_| link.is_added(id)));
        if let Some(needs) = self.needs(id) {
            for attribute in needs.flags().filter(|&flag| records.get(flag).is_none()) {
                Record { attribute, value: Value::Flag }.write(&mut bytes);
            }
            bytes =
                raised(bytes, Attribute::NUM_BARRIERS, needs.barriers, Value::Byte(needs.barriers as u8))?;
            if program.modules.len() > 1 {
                externs.extend(&needs.externs);
            }
        }
        let listed = Records::parse(&bytes)?.get(Attribute::EXTERNS);
        let mut indices: Vec<_> = listed.into_iter().flat_map(|record| record.words()).collect();
        let count = indices.len();
        for symbol in externs {
            let index = self.symbol_index(symbol)?;
            if !indices.contains(&index) {
                indices.push(index);
            }
        }
        if indices.len() > count {
            bytes = Records::parse(&bytes)?.replacing(Attribute::EXTERNS, None);
            write_words(&mut bytes, Attribute::EXTERNS, &indices);
        }
        // The old format has the count in the flags of the code section.
        if self.old.legacy_note().is_some() {
            bytes = Records::parse(&bytes)?.replacing(Attribute::NUM_BARRIERS, None);
        }
        Ok(bytes)
    }

    fn of_cubin(&mut self) -> Result<Vec<u8>> {
        let (link, mut bytes) = (self.link, Vec::new());
        for (id, module) in link.program.modules.iter_enumerated() {
            if link.is_fixed(id) {
                self.write_own(module, &mut bytes);
            } else {
                self.write_added(module, &mut bytes)?;
            }
        }
        for (&kernel, needs) in link.live.kernels.iter().zip(&link.resources.kernels) {
            if link.is_added(kernel) {
                let symbol = self.symbol_index(link.program.functions[kernel].symbol)?;
                write_words(&mut bytes, Attribute::MIN_STACK_SIZE, &[symbol, needs.stack]);
            }
        }
        Ok(bytes)
    }

    fn write_own(&self, module: &Module<'_>, out: &mut Vec<u8>) {
        let program = &self.link.program;
        for record in module.attributes {
            let function = record.subject().and_then(|index| program.function_named_by(module.symbol(index)));
            let Some((index, id)) = record.subject().zip(function) else {
                record.write(out);
                continue;
            };
            match self.needs(id) {
                Some(needs) if record.attribute == Attribute::MIN_STACK_SIZE => {
                    write_words(out, record.attribute, &[index, stack_size(record.number(), needs)]);
                }
                needs => write_raised(out, &record, index, &program.functions[id], needs),
            }
        }
    }

    fn write_added(&mut self, module: &Module<'_>, out: &mut Vec<u8>) -> Result<()> {
        let program = &self.link.program;
        for record in module.attributes {
            if matches!(record.attribute, Attribute::MAX_STACK_SIZE | Attribute::MIN_STACK_SIZE) {
                continue;
            }
            let Some(subject) = record.subject().map(|index| module.symbol(index)) else {
                record.write(out);
                continue;
            };
            if let Some(id) = program.function_named_by(subject).filter(|&id| self.link.live.contains(id)) {
                write_raised(
                    out,
                    &record,
                    self.symbol_index(subject)?,
                    &program.functions[id],
                    self.needs(id),
                );
            }
        }
        Ok(())
    }
}

/// The stated size counts frames that the model does not have, so it is raised by what passes have added. The sum along
/// the call graph is higher if a pass has inserted a call of one of the cubin's own functions.
fn stack_size(stated: u32, needs: &Needs) -> u32 {
    let summed = if needs.stack == info::UNKNOWN_STACK { 0 } else { needs.stack };
    stated.saturating_add(needs.reserved_stack).max(summed)
}

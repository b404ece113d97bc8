//! Edits to a function's attributes and instructions.

use cubin::info::{Attribute, Record, Records, Value};
use cubin::reloc::{CONTROL_BITS, INSTRUCTION_SIZE};
use warpld_plugin::abi::{self, Word};

use super::{Applied, function_id};
use crate::code;
use crate::link::Link;
use crate::model::FunctionId;
use crate::plugin::decoded;

pub fn set_attribute(
    link: &mut Link<'_>,
    function: u32,
    attribute: u32,
    format: u32,
    number: u32,
    payload: &[u8],
) -> Applied {
    let function = function_id(link, function)?;
    let code = u8::try_from(attribute).ok().map(Attribute).filter(|attribute| !attribute.names_symbols());
    let attribute =
        code.ok_or_else(|| format!("attribute {attribute:#x} is the linker's to set, or does not exist"))?;
    let value = match format {
        abi::FORMAT_FLAG => Some(Value::Flag),
        abi::FORMAT_BYTE => number.try_into().ok().map(Value::Byte),
        abi::FORMAT_HALF => number.try_into().ok().map(Value::Half),
        abi::FORMAT_BYTES => (payload.len() <= Record::MAX_PAYLOAD && payload.len().is_multiple_of(4))
            .then_some(Value::Bytes(payload)),
        _ => None,
    };
    let value =
        value.ok_or_else(|| format!("the value of attribute {attribute} does not fit format {format}"))?;

    let function = &mut link.program.functions[function];
    for records in [&mut function.attributes, &mut function.mercury_attributes] {
        let mut bytes = Vec::new();
        let others = records.unwrap_or_default().filter(|record| record.attribute != attribute);
        others.chain([Record { attribute, value }]).for_each(|record| record.write(&mut bytes));
        *records = Some(Records::parse(link.storage.keep(bytes).data).map_err(|error| error.to_string())?);
    }
    Ok(())
}

pub fn replace_words(link: &mut Link<'_>, mut words: Vec<(FunctionId, u32, Word)>) -> Applied {
    if !words.is_empty() && !link.options.arch.has_wide_instructions() {
        return Err(format!("code for {} is not made of 128-bit words", link.options.arch));
    }
    words.sort_by_key(|&(function, ..)| function);
    for words in words.chunk_by(|left, right| left.0 == right.0) {
        let function = &link.program.functions[words[0].0];
        let name = link.program.symbols[function.symbol].text();
        let section = &mut link.program.sections[function.code];
        let relocated: foldhash::HashSet<_> =
            section.relocations.iter().map(|relocation| relocation.offset / INSTRUCTION_SIZE).collect();
        let (mut code, mut changed) = (section.contents.to_vec(), Vec::new());
        for &(_, index, word) in words {
            let old = code
                .as_chunks_mut()
                .0
                .get_mut(index as usize)
                .ok_or_else(|| format!("'{name}' has no instruction {index}"))?;
            let new = u128::from(word);
            if relocated.contains(&index.into()) && (u128::from_le_bytes(*old) ^ new) & !CONTROL_BITS != 0 {
                return Err(format!(
                    "instruction {index} of '{name}' is relocated, so only its control bits may change"
                ));
            }
            changed.extend(((u128::from_le_bytes(*old) ^ new) & !CONTROL_BITS != 0).then_some(new));
            *old = new.to_le_bytes();
        }
        if code != section.contents {
            section.contents = link.storage.keep(code).data;
            link.ledger.functions[words[0].0].is_changed = true;
            // The driver would regenerate the old code from the capsule.
            link.drop_capsule(&format!("a pass's edit to the code of '{name}'"));
        }
        if !changed.is_empty() {
            link.ledger.note_edit(words[0].0);
        }
        if let Ok(isa) = code::isa(link.options.arch.number) {
            code::cover(link, isa, words[0].0, changed.into_iter())?;
        }
    }
    Ok(())
}

pub fn set_controls(link: &mut Link<'_>, fields: &[(FunctionId, Vec<abi::Control>)]) -> Applied {
    let program = &link.program;
    let rewritten = link.workers.map(fields, 64, |(id, controls)| {
        let old = program.sections[program.functions[*id].code].contents;
        if size_of::<Word>() * controls.len() != old.len() {
            return Err(format!(
                "'{}' does not have {} instructions",
                program.function_symbol(*id).text(),
                controls.len()
            ));
        }
        let words = sass::words(old)
            .zip(controls)
            .map(|(word, &control)| decoded::with_control(word, control).to_le_bytes());
        Ok(Some(words.collect::<Vec<_>>().into_flattened()).filter(|new| new != old))
    });
    for (&(id, _), code) in fields.iter().zip(rewritten) {
        let Some(code) = code? else { continue };
        link.program.sections[link.program.functions[id].code].contents = link.storage.keep(code).data;
        link.ledger.functions[id].is_changed = true;
        if link.format.has_capsule && !link.is_porting {
            link.drop_capsule(&format!(
                "a pass's edit to the code of '{}'",
                link.program.function_symbol(id).text()
            ));
        }
    }
    Ok(())
}

//! Turns the numbers in a pass's request into a typed [`Edit`]. Whether that edit is sound is for `edit` to say.

use cubin::elf::Relocation;
use cubin::info::{Attribute, Record, Value};
use cubin::reloc::RelocationType;
use warpld_plugin::abi;

use super::view::checked;
use super::{Pass, codes, decoded};
use crate::base::diagnostics::text;
use crate::edit::code::{
    Argument, Call, Change, ControlBits, Inserted, InsertedRelocation, Insertion, InsertionPoint, Replacement,
};
use crate::edit::{Applied, Edit, NewContents, NewVariable, Pointer};
use crate::model::{FunctionId, Program, SymbolId};

/// The payload of an attribute is made of 32-bit words.
const PAYLOAD_UNIT: usize = 4;

pub struct Requests<'p, 'a> {
    pub program: &'p Program<'a>,
    pub pass: &'p Pass,
}

impl Requests<'_, '_> {
    pub fn symbol(&self, id: u32) -> Applied<SymbolId> {
        checked(id, &self.program.symbols, "symbol").map_err(|fault| format!("it {fault}"))
    }

    fn function(&self, id: u32) -> Applied<FunctionId> {
        checked(id, &self.program.functions, "function").map_err(|fault| format!("it {fault}"))
    }

    pub fn functions(&self, ids: &[u32]) -> Applied<Vec<FunctionId>> {
        ids.iter().map(|&id| self.function(id)).collect()
    }

    pub fn add_data(&self, name: &[u8], space: u32, size: u64, align: u64, contents: &[u8]) -> Applied<Edit> {
        let space = codes::space_of(space)
            .ok_or_else(|| format!("'{}' must be in the global or the constant space", text(name)))?;
        Ok(Edit::AddData(NewVariable { name: name.into(), space, size, align, contents: contents.into() }))
    }

    pub fn redirect(&self, from: u32, to: u32, exempt: &[u32]) -> Applied<Edit> {
        Ok(Edit::Redirect { from: self.symbol(from)?, to: self.symbol(to)?, exempt: self.functions(exempt)? })
    }

    pub fn fold(&self, symbol: u32, stand_in: u32) -> Applied<Edit> {
        Ok(Edit::Fold { symbol: self.symbol(symbol)?, stand_in: self.symbol(stand_in)? })
    }

    pub fn set_data(&self, symbol: u32, contents: &[u8], rows: &[abi::Pointer]) -> Applied<Edit> {
        let mut pointers = Vec::new();
        for row in rows {
            pointers.push(Pointer { offset: row.offset, target: self.symbol(row.symbol)? });
        }
        Ok(Edit::SetData { symbol: self.symbol(symbol)?, contents: contents.into(), pointers })
    }

    pub fn set_section(
        &self,
        section: u32,
        image: u32,
        contents: &[u8],
        rows: &[abi::Relocation],
    ) -> Applied<Edit> {
        let section =
            checked(section, &self.program.sections, "section").map_err(|fault| format!("it {fault}"))?;
        let image = codes::image_of(image).ok_or_else(|| format!("{image} is not an image"))?;
        let mut relocations = Vec::new();
        for &abi::Relocation { offset, addend, kind, symbol, has_addend } in rows {
            let (kind, addend) = (RelocationType(kind), (has_addend != 0).then_some(addend));
            relocations.push(Relocation { offset, kind, symbol: self.symbol(symbol)?, addend });
        }
        Ok(Edit::SetSection(NewContents { section, image, bytes: contents.into(), relocations }))
    }

    pub fn set_attribute(&self, function: u32, row: abi::Attribute<'_>) -> Applied<Edit> {
        let (function, format, payload) = (self.function(function)?, row.format, row.payload.get());
        let Ok(attribute) = u8::try_from(row.attribute).map(Attribute) else {
            return Err(format!("attribute {:#x} is the linker's to set, or does not exist", row.attribute));
        };
        let payload_fits = payload.len() <= Record::MAX_PAYLOAD && payload.len().is_multiple_of(PAYLOAD_UNIT);
        let value = match format {
            abi::FORMAT_FLAG => Some(Value::Flag),
            abi::FORMAT_BYTE => row.number.try_into().ok().map(Value::Byte),
            abi::FORMAT_HALF => row.number.try_into().ok().map(Value::Half),
            abi::FORMAT_BYTES if payload_fits => Some(Value::Bytes(payload)),
            _ => None,
        };
        let value = value
            .ok_or_else(|| format!("the value of attribute {attribute} does not fit format {format}"))?;
        let mut record = Vec::new();
        Record { attribute, value }.write(&mut record);
        Ok(Edit::SetAttribute { function, attribute, record })
    }

    pub fn change(&self, function: u32, change: Change) -> Applied<Edit> {
        Ok(Edit::Code(self.function(function)?, change))
    }

    pub fn replace_word(&self, function: u32, index: u32, word: abi::Word) -> Applied<Edit> {
        self.change(function, Change::Replace(Replacement { index: index as usize, word: word.into() }))
    }

    pub fn set_controls(&self, function: u32, controls: &[abi::Control]) -> Applied<Edit> {
        let bits = controls.iter().map(|&control| ControlBits::of(decoded::with_control(0, control)));
        self.change(function, Change::SetControls(bits.collect()))
    }

    fn invalidates_schedule(&self) -> bool {
        let spoils = |fact: abi::Fact<'_>| self.pass.invalidated.contains(&fact.into());
        let parts = [abi::Fact::RESULT_WAITS, abi::Fact::SOURCE_WAITS, abi::Fact::STALLS];
        spoils(abi::Fact::SCHEDULE) || parts.into_iter().all(spoils)
    }

    pub fn reorder(&self, function: u32, order: &[u32]) -> Applied<Edit> {
        // The old control fields are for the old order.
        if !self.invalidates_schedule() && !self.pass.provided.contains(&abi::Fact::SCHEDULE.into()) {
            return Err("a pass that reorders code must invalidate or provide the fact 'schedule'".into());
        }
        self.change(function, Change::Reorder(order.iter().map(|&index| index as usize).collect()))
    }

    pub fn insert(
        &self,
        function: u32,
        index: u32,
        place: u32,
        rows: &[abi::NewInstruction],
    ) -> Applied<Edit> {
        let point = point(index, place)?;
        let mut instructions = Vec::with_capacity(rows.len());
        for row in rows {
            let mut relocation = None;
            if row.relocation != 0 {
                let (kind, symbol) = (RelocationType(row.relocation), self.symbol(row.symbol)?);
                relocation = Some(InsertedRelocation::Symbol(Relocation {
                    offset: 0,
                    kind,
                    symbol,
                    addend: Some(row.addend),
                }));
            }
            let target = (row.has_target != 0).then_some(row.target as usize);
            instructions.push(Inserted { word: row.word.into(), target, relocation });
        }
        self.change(
            function,
            Change::Insert(Insertion {
                index: index as usize,
                point,
                instructions: instructions.into(),
                call: None,
            }),
        )
    }

    pub fn insert_call(
        &self,
        function: u32,
        index: u32,
        place: u32,
        hook: u32,
        rows: &[abi::CallArgument],
    ) -> Applied<Edit> {
        // The host writes a call without scoreboards.
        if !self.invalidates_schedule() {
            return Err(
                "a pass that inserts calls must declare that it invalidates the fact 'schedule'".into()
            );
        }
        let call = Some(Box::new(Call {
            hook: self.symbol(hook)?,
            arguments: rows.iter().map(argument).collect::<Applied<_>>()?,
        }));
        let insertion = Insertion {
            index: index as usize,
            point: point(index, place)?,
            instructions: Default::default(),
            call,
        };
        self.change(function, Change::Insert(insertion))
    }
}

fn point(index: u32, place: u32) -> Applied<InsertionPoint> {
    match place {
        abi::PLACE_BEFORE => Ok(InsertionPoint::Before),
        abi::PLACE_AFTER => Ok(InsertionPoint::After),
        abi::PLACE_ENTRY if index == 0 => Ok(InsertionPoint::Entry),
        _ => Err(format!("{place} is not a place at instruction {index}")),
    }
}

fn argument(&abi::CallArgument { kind, file, value }: &abi::CallArgument) -> Applied<Argument> {
    let register = || codes::file_of(file).zip(u8::try_from(value).ok());
    let argument = match kind {
        abi::ARGUMENT_WORD => u32::try_from(value).ok().map(Argument::Word),
        abi::ARGUMENT_LONG => Some(Argument::Long(value)),
        abi::ARGUMENT_REGISTER => register().map(|(file, number)| Argument::Register(file, number)),
        abi::ARGUMENT_PAIR => register().map(|(file, first)| Argument::Pair(file, first)),
        abi::ARGUMENT_GUARD => Some(Argument::Guard),
        abi::ARGUMENT_ADDRESS => Some(Argument::Address(value as usize)),
        _ => None,
    };
    argument.ok_or_else(|| {
        format!("a call cannot have an argument of kind {kind} with file {file} and value {value:#x}")
    })
}

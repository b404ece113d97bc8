//! Checks the insertions and removals of instructions that a pass asks for.

use std::collections::BTreeMap;

use cubin::elf::Relocation;
use cubin::reloc::{Action, RelocationType};
use sass::form::Kind;
use sass::{Flow, Instruction, SIZE};
use warpld_plugin::abi;

use super::{Applied, function_id, symbol_id};
use crate::code::edit::{self, Inserted, Insertion, Place, Plan};
use crate::code::isa;
use crate::link::Link;
use crate::model::{FunctionId, SymbolId, SymbolKind};

#[derive(Default)]
pub struct Splices(BTreeMap<FunctionId, Plan>);

fn instruction_index(link: &Link<'_>, function: FunctionId, index: u32) -> Applied<usize> {
    if u64::from(index) < link.program.sections[link.program.functions[function].code].size / SIZE {
        Ok(index as usize)
    } else {
        Err(format!("'{}' has no instruction {index}", link.program.function_symbol(function).text()))
    }
}

impl Splices {
    pub fn insert(
        &mut self,
        link: &Link<'_>,
        function: u32,
        index: u32,
        place: u32,
        new: &[abi::NewInstruction],
    ) -> Applied {
        let function = function_id(link, function)?;
        let place = match place {
            abi::PLACE_BEFORE => Place::Before,
            abi::PLACE_AFTER => Place::After,
            abi::PLACE_ENTRY if index == 0 => Place::Entry,
            _ => return Err(format!("{place} is not a place at instruction {index}")),
        };
        let isa = isa(link.options.arch.number)?;
        let check = |(offset, own): (u64, &abi::NewInstruction)| {
            let instruction = isa.decode(own.word.into());
            inserted(link, function, own, instruction, offset, new.len())
                .map_err(|why| format!("the new instruction '{}' {why}", instruction.text(offset)))
        };
        let instructions = (0..).step_by(SIZE as usize).zip(new).map(check).collect::<Applied<_>>()?;
        let insertion = Insertion { index: instruction_index(link, function, index)?, place, instructions };
        self.0.entry(function).or_default().insertions.push(insertion);
        Ok(())
    }

    pub fn remove(&mut self, link: &Link<'_>, function: u32, index: u32) -> Applied {
        let function = function_id(link, function)?;
        self.0.entry(function).or_default().removed.push(instruction_index(link, function, index)?);
        Ok(())
    }

    pub fn apply(self, link: &mut Link<'_>) -> Applied {
        self.0.keys().for_each(|&id| link.ledger.note_edit(id));
        edit::apply(link, self.0.into_iter().collect())
    }
}

/// The instruction lies at `offset` among `count` new ones.
fn inserted(
    link: &Link<'_>,
    function: FunctionId,
    new: &abi::NewInstruction,
    instruction: Instruction<'_>,
    offset: u64,
    count: usize,
) -> Applied<Inserted> {
    let own_target = instruction.target(offset);
    match instruction.flow() {
        _ if instruction.form.is_none() => return Err("is unknown".into()),
        // The call graph and the jump tables are settled by now.
        Flow::Call | Flow::IndirectJump => {
            return Err("is a call or an indirect jump, which cannot be inserted".into());
        }
        Flow::Return if own_target.is_some() => {
            return Err("is a relative return, which cannot be inserted".into());
        }
        _ if new.has_target != 0 && own_target.is_none() => {
            return Err("has a target, but is no branch".into());
        }
        _ if new.has_target == 0
            && own_target.is_some_and(|target| !(0..=count as u64 * SIZE).contains(&(target as u64))) =>
        {
            return Err("branches out of the inserted code without naming a target".into());
        }
        _ => {}
    }
    Ok(Inserted {
        word: instruction.word,
        target: (new.has_target != 0).then(|| instruction_index(link, function, new.target)).transpose()?,
        relocation: (new.relocation != 0).then(|| relocation(link, new, instruction)).transpose()?,
    })
}

fn relocation(
    link: &Link<'_>,
    new: &abi::NewInstruction,
    instruction: Instruction<'_>,
) -> Applied<Relocation<SymbolId>> {
    let (kind, symbol) = (RelocationType(new.relocation), link.resolution.of(symbol_id(link, new.symbol)?));
    let integers = instruction
        .atoms()
        .iter()
        .filter_map(|atom| atom.number.as_ref())
        .filter(|number| number.kind == Kind::Integer);
    let immediate_bits = integers.fold(0, |bits, number| bits | number.field.mask());
    if link.is_rewrite {
        Err("has a relocation, which needs a link, and this is a rewrite".into())
    } else if !matches!(kind.action(), Some(Action::Fill(_)))
        || kind.instruction_bits() & !immediate_bits != 0
    {
        Err(format!("has no field for the relocation {kind}"))
    } else if link.program.symbols[symbol].kind != SymbolKind::Variable {
        Err(format!("refers to '{}', which is not a variable", link.program.symbols[symbol].text()))
    } else {
        Ok(Relocation { offset: 0, kind, symbol, addend: Some(new.addend) })
    }
}

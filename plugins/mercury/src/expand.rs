//! `expand`: lowers the pseudo-instructions that passes insert.

use warpld_plugin::abi::{self, Control, Fact, Instruction, NewInstruction, Word};
use warpld_plugin::{Info, Link, Pass, Result};

use crate::offset_of;

const STACK_POINTER: u32 = 1;
const SLOT_SIZE: i64 = 4;

/// MercExpandInstructions.
pub struct Expand;

impl Pass for Expand {
    const INFO: Info = Info::for_each_function("expand", "Lowers MOV64, ADDRESS, SPILL and RESTORE")
        .invalidates(&[Fact::SCHEDULE]);

    fn run(link: &Link<'_>) -> Result {
        let function = link.function();
        let row = link.functions()[function];
        if row.flags & abi::IS_EDITED == 0 {
            return Ok(());
        }
        let (code, mut slots) = (link.instructions(function), 0);
        let stack_setter =
            code.iter().position(|instruction| instruction.writes.contains(abi::FILE_GENERAL, STACK_POINTER));
        let mut lacks_stack = false;
        for (index, pseudo) in
            code.with_ids().filter(|(_, instruction)| instruction.unit == abi::CLASS_PSEUDO)
        {
            let (mut new, slot) = lower(link, pseudo)
                .map_err(|why| format!("'{}' in '{}' {why}", link.print(pseudo.word, index), row.name))?;
            let relocations = link.relocations(row.section);
            match (
                relocations.iter().find(|relocation| relocation.offset == offset_of(index as usize)),
                pseudo.mnemonic.get(),
            ) {
                (Some(own), b"ADDRESS") => {
                    new[0] = new[0].relocated(abi::RELOCATION_LOW, own.symbol, own.addend);
                    new[1] = new[1].relocated(abi::RELOCATION_HIGH, own.symbol, own.addend);
                }
                (None, b"ADDRESS") | (Some(_), _) => {
                    return Err(format!(
                        "in '{}', ADDRESS must have a relocation, and no other pseudo-instruction may",
                        row.name
                    )
                    .into());
                }
                (None, _) => {}
            }
            slots = slots.max(slot.map_or(0, |slot| slot + 1));
            lacks_stack |= slot.is_some() && stack_setter.is_none_or(|setter| index as usize <= setter);
            link.insert(function, index, abi::PLACE_BEFORE, &new);
            // Without a stall to hand on, it leaves no NOP behind.
            link.replace_word(
                function,
                index,
                link.with_control(pseudo.word, Control { stall: 0, ..Control::SLOW }),
            );
            link.remove(function, index);
        }
        if lacks_stack && row.flags & abi::IS_KERNEL != 0 {
            let setter = stack_setter
                .and_then(|index| code.get(index as u32))
                .filter(|setter| setter.reads == abi::Registers::default());
            let setter =
                setter.ok_or_else(|| format!("'{}' does not set up a stack to spill to", row.name))?;
            link.insert(
                function,
                0,
                abi::PLACE_ENTRY,
                &[link.with_control(setter.word, Control::SLOW).into()],
            );
        }
        if slots != 0 {
            link.reserve_stack(function, (slots * SLOT_SIZE) as u32);
        }
        Ok(())
    }
}

/// The real instructions, and the stack slot that they use.
fn lower(link: &Link<'_>, pseudo: &Instruction<'_>) -> Result<(Vec<NewInstruction>, Option<i64>)> {
    let operands = link.operands(pseudo.word);
    let (first, second) = (operands[0], operands[1]);
    let name = |operand: abi::Operand<'_>, half: i64| match operand.kind {
        abi::OPERAND_REGISTER if operand.flags & abi::OPERAND_IS_CONSTANT != 0 => "RZ".into(),
        abi::OPERAND_REGISTER => format!("R{}", operand.value + half),
        _ => format!("{:#x}", (operand.value >> (32 * half)) as u32),
    };
    let place = |slot: i64| format!("[R{STACK_POINTER}+-{:#x}]", (slot + 1) * SLOT_SIZE);
    let (lines, slot) = match pseudo.mnemonic.get() {
        b"SPILL" => (vec![format!("STL {}, {}", place(first.value), name(second, 0))], Some(first.value)),
        b"RESTORE" => (vec![format!("LDL {}, {}", name(first, 0), place(second.value))], Some(second.value)),
        b"MOV64" | b"ADDRESS" => {
            // The pairs may overlap.
            let halves = if second.kind == abi::OPERAND_REGISTER && first.value == second.value + 1 {
                [1, 0]
            } else {
                [0, 1]
            };
            (halves.map(|half| format!("MOV {}, {}", name(first, half), name(second, half))).into(), None)
        }
        _ => return Err("is newer than this pass".into()),
    };
    let text = link.print(pseudo.word, 0);
    let guard = text.split(' ').next().filter(|word| word.starts_with('@')).unwrap_or_default();
    let assemble = |line: &String| link.assemble(&format!("{guard} {line}"), 0).map(|word: Word| word.into());
    Ok((lines.iter().map(assemble).collect::<Result<_>>()?, slot))
}

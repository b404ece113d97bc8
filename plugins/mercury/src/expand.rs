//! `expand`: lowers the pseudo-instructions that passes insert.
//!
//! The host has already given each pass its own spill slots, and reserved the stack for them.
//!
//! ```text
//! SPILL 0x1, R4       STL [R1+-0x8], R4
//! MOV64 R2, R6        MOV R2, R6 and MOV R3, R7
//! ```

use warpld_plugin::abi::{self, Control, Fact, Instruction, NewInstruction, Operand};
use warpld_plugin::{Class, File, Function, Info, Link, Pass, Place, Result};

use crate::offset_of;

const STACK_POINTER: u32 = 1;
const SLOT_SIZE: i64 = 4;

/// MercExpandInstructions.
pub struct Expand;

impl Pass for Expand {
    const INFO: Info = Info::for_each_function("expand", "Lowers MOV64, ADDRESS, SPILL and RESTORE")
        .provides(&[Fact::EXPANDED])
        .invalidates(&[Fact::RESULT_WAITS, Fact::SOURCE_WAITS, Fact::STALLS]);

    fn run(link: &Link<'_>) -> Result {
        let function = link.this_function();
        if !function.is_edited() {
            return Ok(());
        }
        let code = function.instructions();
        let stack_setter =
            code.with_ids().find(|(_, instruction)| instruction.writes.has(File::General, STACK_POINTER));
        let mut lacks_stack = false;
        for (index, pseudo) in code.with_ids().filter(|(_, instruction)| instruction.class() == Class::Pseudo)
        {
            let mut new = lower(link, pseudo).map_err(|why| {
                format!("'{}' in '{}' {why}", link.print(pseudo.word, index), function.name())
            })?;
            carry_relocation(function, index, pseudo, &mut new)?;
            let uses_stack = matches!(pseudo.mnemonic.get(), b"SPILL" | b"RESTORE");
            lacks_stack |= uses_stack && stack_setter.is_none_or(|(setter, _)| index <= setter);

            function.insert(index, Place::Before, &new);
            // Without a stall to hand on, it leaves no NOP behind.
            function
                .replace_word(index, link.with_control(pseudo.word, Control { stall: 0, ..Control::SLOW }));
            function.remove(index);
        }
        if lacks_stack && function.is_kernel() {
            // It can run earlier too if it reads no register.
            let Some((_, setter)) =
                stack_setter.filter(|(_, setter)| setter.reads == abi::Registers::default())
            else {
                return Err(format!("'{}' does not set up a stack to spill to", function.name()).into());
            };
            function.insert(0, Place::Entry, &[link.with_control(setter.word, Control::SLOW).into()]);
        }
        Ok(())
    }
}

/// Hands the relocation of an `ADDRESS` on to the two moves that replace it.
fn carry_relocation(
    function: Function<'_>,
    index: u32,
    pseudo: &Instruction<'_>,
    new: &mut [NewInstruction],
) -> Result {
    let relocation =
        function.relocations().iter().find(|relocation| relocation.offset == offset_of(index as usize));
    if relocation.is_some() != (pseudo.mnemonic.get() == b"ADDRESS") {
        let name = function.name();
        return Err(format!(
            "in '{name}', ADDRESS must have a relocation, and no other pseudo-instruction may"
        )
        .into());
    }
    if let Some(&abi::Relocation { symbol, addend, .. }) = relocation {
        new[0] = new[0].relocated(abi::RELOCATION_LOW, symbol, addend);
        new[1] = new[1].relocated(abi::RELOCATION_HIGH, symbol, addend);
    }
    Ok(())
}

/// The text of the low (0) or high (1) half of an operand.
fn half_of(operand: Operand<'_>, half: i64) -> String {
    if operand.kind != abi::OPERAND_REGISTER {
        return format!("{:#x}", (operand.value >> (i64::from(u32::BITS) * half)) as u32);
    }
    if operand.flags & abi::OPERAND_IS_CONSTANT != 0 {
        "RZ".into()
    } else {
        format!("R{}", operand.value + half)
    }
}

fn slot_address(slot: Operand<'_>) -> String {
    format!("[R{STACK_POINTER}+-{:#x}]", (slot.value + 1) * SLOT_SIZE)
}

fn lower(link: &Link<'_>, pseudo: &Instruction<'_>) -> Result<Vec<NewInstruction>> {
    let operands = link.operands(pseudo.word);
    let (target, source) = (operands[0], operands[1]);
    let lines = match pseudo.mnemonic.get() {
        b"SPILL" => vec![format!("STL {}, {}", slot_address(target), half_of(source, 0))],
        b"RESTORE" => vec![format!("LDL {}, {}", half_of(target, 0), slot_address(source))],
        b"MOV64" | b"ADDRESS" => {
            let overwrites_source = source.kind == abi::OPERAND_REGISTER && target.value == source.value + 1;
            let halves = if overwrites_source { [1, 0] } else { [0, 1] };
            halves.map(|half| format!("MOV {}, {}", half_of(target, half), half_of(source, half))).into()
        }
        _ => return Err("is newer than this pass".into()),
    };
    let text = link.print(pseudo.word, 0);
    let guard = text.split(' ').next().filter(|word| word.starts_with('@')).unwrap_or_default();
    lines.iter().map(|line| Ok(link.assemble(&format!("{guard} {line}"), 0)?.into())).collect()
}

//! The attributes that follow from a function's instructions, by the rules that ptxas shows.
//!
//! Exits, barriers and the third block index are worked out here. An instruction whose attributes cannot be worked out is
//! refused. The lists of warp-wide instructions are left alone: they say which ones the source asked for.

use cubin::Arch;
use cubin::info::{Attribute, Record, Records, Value};
use sass::form::Kind;
use sass::{Instruction, Isa};

use super::NewInstruction;
use crate::edit::Applied;
use crate::model::{Code, offset_of};

/// A block has this many named barriers.
const BARRIERS: u32 = 16;
/// From this architecture on, ptxas does not record that code reads the third block index.
const FIRST_WITHOUT_CTAIDZ: u32 = 90;

pub fn is_exit(instruction: Instruction<'_>) -> bool {
    instruction.mnemonic() == "EXIT"
}

pub fn sets_register_budget(instruction: Instruction<'_>) -> bool {
    instruction.mnemonic() == "USETMAXREG"
}

/// An attribute lists each of these with the address of its mbarrier, and another counts the mbarriers.
fn uses_mbarrier(instruction: Instruction<'_>) -> bool {
    match instruction.mnemonic() {
        "SYNCS" | "SYNCSU" => !instruction.has(".CCTL"),
        "ARRIVES" => true,
        "ATOMS" => instruction.has(".ARRIVE"),
        _ => false,
    }
}

/// The driver prepares a kernel for tensor memory, sparse products and launch control, as its attributes say.
fn needs_preparation(instruction: Instruction<'_>) -> bool {
    let mnemonic = instruction.mnemonic();
    mnemonic.starts_with("UTC")
        || ["LDTM", "STTM", "UVIRTCOUNT", "UGETNEXTWORKID", "USETSHMSZ"].contains(&mnemonic)
        || mnemonic.ends_with("MMA") && instruction.has(".SP")
}

/// Refuses an instruction that would need an attribute which warpld cannot work out.
pub fn check_declarable(old: &Code<'_, '_>, new: Instruction<'_>) -> Applied {
    if sets_register_budget(new) {
        return Err("would change the registers that the existing code counts on".into());
    }
    if uses_mbarrier(new) {
        return Err("uses an mbarrier, and warpld cannot work out the attributes that describe those".into());
    }
    let is_alike =
        |old: &Instruction<'_>| old.mnemonic() == new.mnemonic() && old.modifiers().eq(new.modifiers());
    if needs_preparation(new) && !old.instructions.iter().any(is_alike) {
        return Err(
            "needs attributes that warpld cannot work out, and the function has no such instruction yet"
                .into(),
        );
    }
    Ok(())
}

fn parse(attributes: &[u8]) -> Applied<Records<'_>> {
    Records::parse(attributes).map_err(|error| error.to_string())
}

/// `attributes`, with a list of the exits among `words`.
pub fn exits(attributes: &[u8], isa: &'static Isa, words: &[u128]) -> Applied<Vec<u8>> {
    let mut list = Vec::new();
    for (index, &word) in words.iter().enumerate() {
        if is_exit(isa.decode(word)) {
            list.extend((offset_of(index) as u32).to_le_bytes());
        }
    }
    if list.len() > Record::MAX_PAYLOAD {
        return Err("a function would have more exits than a cubin can list".into());
    }
    let value = (!list.is_empty()).then_some(Value::Bytes(&list));
    Ok(parse(attributes)?.replacing(Attribute::EXIT_INSTR_OFFSETS, value))
}

/// How many barriers a block needs for this instruction.
fn barriers(instruction: Instruction<'_>) -> u32 {
    match instruction.mnemonic() {
        "BAR" | "R2B" => match instruction.atoms().first().and_then(|atom| atom.number.as_ref()) {
            Some(number) if number.kind == Kind::Integer => number.get(instruction.word) as u32 + 1,
            // A register can name any.
            Some(_) => BARRIERS,
            None => 0,
        },
        "UCGABAR_ARV" | "UCGABAR_WAIT" => 1,
        _ => 0,
    }
}

fn reads_third_block_index(instruction: Instruction<'_>) -> bool {
    ["S2R", "S2UR", "CS2R"].contains(&instruction.mnemonic()) && instruction.text(0).contains("SR_CTAID.Z")
}

/// `attributes`, raised to cover the new instructions. The `resources` phase takes them up the call graph.
pub fn resources(mut attributes: Vec<u8>, arch: Arch, new: &[NewInstruction]) -> Applied<Vec<u8>> {
    let records = parse(&attributes)?;
    let needed = new.iter().map(|new| barriers(new.instruction)).max().unwrap_or(0);
    let lacks_flag = arch.number < FIRST_WITHOUT_CTAIDZ && records.get(Attribute::CTAIDZ_USED).is_none();
    if needed > records.get(Attribute::NUM_BARRIERS).map_or(0, |record| record.number()) {
        attributes = records.replacing(Attribute::NUM_BARRIERS, Some(Value::Byte(needed as u8)));
    }
    if lacks_flag && new.iter().any(|new| reads_third_block_index(new.instruction)) {
        Record { attribute: Attribute::CTAIDZ_USED, value: Value::Flag }.write(&mut attributes);
    }
    Ok(attributes)
}

//! The stack that passes reserve, and the slots of `SPILL` and `RESTORE` in it.
//!
//! Each pass numbers its slots from 0. They are renumbered to lie past all that the function has reserved so far, so
//! that one pass's spill may stand between another's spill and restore.
//!
//! ```text
//! first pass    SPILL 0x0, R4                      RESTORE R4, 0x0     reserves 8 bytes
//! second pass        SPILL 0x0, R5   RESTORE R5, 0x0                   become slot 0x2, and reserve 8 more
//! ```

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use sass::form::{Kind, Number};
use sass::{Class, Instruction, Isa};

use super::{Edited, Plan};
use crate::edit::Applied;
use crate::model::Code;

const STACK_ALIGN: u32 = 8;
/// The most local memory that a thread can have.
const MOST_STACK: u32 = 512 << 10;
const SLOT_SIZE: u32 = 4;

/// For each number that passes have used, the slot that it last stood for.
pub type Slots = BTreeMap<u32, u32>;

/// `reserved` and each of `sizes`, aligned.
pub fn reserve(mut reserved: u32, sizes: &[u32]) -> Applied<u32> {
    for size in sizes {
        let total = size.checked_next_multiple_of(STACK_ALIGN).and_then(|size| size.checked_add(reserved));
        reserved = total
            .filter(|&total| total <= MOST_STACK)
            .ok_or("it asks for more stack than a thread can have")?;
    }
    Ok(reserved)
}

/// The field that names a slot, and the number in it.
fn slot_of(instruction: Instruction<'static>) -> Option<(&'static Number, u32)> {
    if instruction.class() != Class::Pseudo {
        return None;
    }
    let field = instruction
        .number(Kind::Integer)
        .filter(|_| ["SPILL", "RESTORE"].contains(&instruction.mnemonic()))?;
    Some((field, field.get(instruction.word) as u32))
}

/// Renumbers the slots in the new words, and reserves them. `slots` are those of earlier passes.
pub fn assign_slots(
    old: &Code<'_, '_>,
    isa: &'static Isa,
    plan: &mut Plan,
    replaced: &[usize],
    edited: &mut Edited,
    mut slots: Slots,
) -> Applied<Slots> {
    // A pass that moves or changes an earlier pass's spill names its slot as the code has it.
    let taken_over =
        plan.removed.iter().chain(replaced).filter_map(|&index| slot_of(old.instructions[index]));
    let taken_over: BTreeSet<_> = taken_over.map(|(_, number)| number).collect();

    let mut new_words: Vec<&mut u128> = Vec::new();
    for (index, word) in edited.words.iter_mut().enumerate() {
        if replaced.binary_search(&index).is_ok() {
            new_words.push(word);
        }
    }
    for insertion in &mut plan.insertions {
        if insertion.instructions.iter().any(|inserted| slot_of(isa.decode(inserted.word)).is_some()) {
            new_words.extend(
                Arc::make_mut(&mut insertion.instructions).iter_mut().map(|inserted| &mut inserted.word),
            );
        }
    }
    new_words
        .retain(|word| slot_of(isa.decode(**word)).is_some_and(|(_, number)| !taken_over.contains(&number)));

    let first_free = edited.reserved_stack / SLOT_SIZE;
    let mut count = 0;
    for instruction in new_words.iter().map(|word| isa.decode(**word)) {
        // A pass may restore what an earlier one has spilled.
        if let Some((_, number)) = slot_of(instruction)
            && (instruction.mnemonic() == "SPILL" || !slots.contains_key(&number))
        {
            slots.insert(number, first_free + number);
            count = count.max(number + 1);
        }
    }
    for word in new_words {
        let Some((field, number)) = slot_of(isa.decode(*word)) else { continue };
        let name = old.program.function_symbol(old.id).text();
        let pattern = field.holding(slots[&number].into());
        *word = pattern
            .ok_or_else(|| format!("'{name}' would have more spill slots than can be numbered"))?
            .apply(*word);
    }
    edited.reserved_stack = reserve(edited.reserved_stack, &[count * SLOT_SIZE])?;
    Ok(slots)
}

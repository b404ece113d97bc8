//! Where a function's attributes hold offsets in its code. The layouts are those that nvdisasm labels.

use crate::info::{Attribute, Record, Records, Value};

/// What an offset stands for.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Meaning {
    /// The instruction there.
    Instruction,
    /// A place that execution can go to.
    Label,
}

/// Attributes with a payload that is known to hold no offset in the code.
const WITHOUT_OFFSETS: [u8; 39] = [
    0x02, 0x05, 0x06, 0x07, 0x08, 0x09, 0x0a, 0x0b, 0x0c, 0x0e, 0x0f, 0x10, 0x11, 0x12, 0x13, 0x14, 0x17,
    0x1e, 0x23, 0x26, 0x29, 0x2f, 0x32, 0x33, 0x36, 0x37, 0x3b, 0x3c, 0x3d, 0x3f, 0x42, 0x45, 0x4e, 0x4f,
    0x5c, 0x5d, 0x5e, 0x64, 0x66,
];
/// Attributes that are plain lists of instructions, such as all exits or all traps of a stack canary.
const LISTS: [u8; 12] = [0x1c, 0x1d, 0x25, 0x27, 0x28, 0x2d, 0x31, 0x46, 0x47, 0x57, 0x59, 0x65];
/// Attributes whose entries have this many words, of which the first is an instruction.
const TABLES: [(u8, usize); 3] = [(0x2e, 2), (0x39, 4), (0x44, 2)];
/// The kind of annotation that marks a spill or refill of a register.
const SPILL: u32 = 1;

/// The places among a record's words that hold offsets. `None` if that is not known.
pub fn places(record: Record<'_>) -> Option<Vec<(usize, Meaning)>> {
    let (code, words): (_, Vec<_>) = (record.attribute.0, record.words().collect());
    let every = |first: usize, step: usize| {
        Some((first..words.len()).step_by(step).map(|place| (place, Meaning::Instruction)).collect())
    };
    if !matches!(record.value, Value::Bytes(_)) || WITHOUT_OFFSETS.contains(&code) {
        return Some(Vec::new());
    }
    if LISTS.contains(&code) {
        return every(0, 1);
    }
    match record.attribute {
        Attribute::INSTR_OFFSETS => every(1, 1),
        Attribute::ANNOTATIONS if words.iter().step_by(2).all(|&kind| kind == SPILL) => every(1, 2),
        Attribute::INDIRECT_BRANCH_TARGETS => {
            let entry = |(branch, targets): (usize, std::ops::Range<usize>)| {
                [(branch, Meaning::Instruction)]
                    .into_iter()
                    .chain(targets.map(|place| (place, Meaning::Label)))
            };
            Some(branch_entries(&words)?.into_iter().flat_map(entry).collect())
        }
        _ => TABLES.iter().find(|&&(other, _)| other == code).and_then(|&(_, step)| every(0, step)),
    }
}

/// Each entry is the branch, a word of flags, a count, and the targets.
fn branch_entries(words: &[u32]) -> Option<Vec<(usize, std::ops::Range<usize>)>> {
    let (mut entries, mut start) = (Vec::new(), 0);
    while start < words.len() {
        let targets = start + 3..start + 3 + *words.get(start + 2)? as usize;
        words.get(targets.clone())?;
        entries.push((std::mem::replace(&mut start, targets.end), targets));
    }
    Some(entries)
}

/// The offset of each indirect branch, with those of its targets in its table's order.
pub fn jump_tables(records: Records<'_>) -> Vec<(u32, Vec<u32>)> {
    let tables = |record: Record<'_>| {
        let words: Vec<_> = record.words().collect();
        let entries = branch_entries(&words).unwrap_or_default();
        entries
            .into_iter()
            .map(|(branch, targets)| (words[branch], words[targets].to_vec()))
            .collect::<Vec<_>>()
    };
    records.filter(|record| record.attribute == Attribute::INDIRECT_BRANCH_TARGETS).flat_map(tables).collect()
}

/// The instructions that spill or refill registers.
pub fn spills(records: Records<'_>) -> impl Iterator<Item = u32> {
    let known =
        records.filter(|&record| record.attribute == Attribute::ANNOTATIONS && places(record).is_some());
    known.flat_map(|record| record.words().skip(1).step_by(2))
}

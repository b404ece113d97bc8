//! `.nv.capmerc.text.*`: a function's Mercury instructions, as a delta over its machine code.
//!
//! After a header comes a bitmap with a bit for each entry. A set bit stands for one machine
//! instruction, from which the Mercury one follows. A clear bit stands for a record, whose first
//! byte has a kind in bits 4 to 6 and a count in the low four:
//!
//! | Kind | Size | Meaning |
//! |---|---|---|
//! | 0 | 16 times the count | A whole Mercury instruction, for one machine instruction |
//! | 4 | 4 | A hint, from which and one machine instruction the Mercury one follows |
//! | 5 | 2 | The next `count` whole instructions are for as many machine instructions as bits 7 to 15 say |
//!
//! Relocations give offsets in the expanded instructions, whose sizes only NVIDIA's tools know. So
//! a field is found through the machine instruction that has the same relocation.

use std::ops::Range;

use crate::reloc::INSTRUCTION_SIZE;
use crate::{Error, Result, bytes_at, malformed};

/// The alignment of a capsule section.
pub const ALIGN: u64 = 16;

const SIGNATURE: u32 = 0xc000_0001;
const HEADER: usize = 12;
const UNIT: usize = 16;
const WHOLE: u16 = 0;
const HINT: u16 = 4;
const GROUP: u16 = 5;
const HINT_SIZE: usize = 4;
const GROUP_SIZE: usize = 2;

/// The first two bytes of a record. The table above gives their fields.
#[derive(Clone, Copy)]
struct Head(u16);

impl Head {
    fn count(self) -> u16 {
        self.0 & 0xf
    }

    fn kind(self) -> u16 {
        self.0 >> 4 & 7
    }

    fn machine_instructions(self) -> u64 {
        (self.0 >> 7).into()
    }
}

fn damaged() -> Error {
    Error::Malformed("its capsule is damaged or of an unknown form".into())
}

fn word(capsule: &[u8], index: usize) -> Result<u32> {
    bytes_at(capsule, 4 * index).map(u32::from_le_bytes).ok_or_else(damaged)
}

/// Checks that there is room for the header, without reading it.
pub fn check_size(capsule: &[u8]) -> Result<()> {
    if capsule.len() < HEADER { Err(damaged()) } else { Ok(()) }
}

/// Records which section holds the capsule's machine code.
pub fn set_code_section(capsule: &mut [u8], index: u32) {
    capsule[..4].copy_from_slice(&index.to_le_bytes());
}

/// Which Mercury instructions a capsule spells out, by the machine instructions that they are for.
pub struct Map(Vec<Spelled>);

struct Spelled {
    machine: Range<u64>,
    bytes: Range<usize>,
    count: u16,
}

impl Map {
    /// Reads the capsule of a function that has `code_size` bytes of machine code.
    pub fn new(capsule: &[u8], code_size: u64) -> Result<Self> {
        let entries = word(capsule, 2)? as usize;
        let mut at = HEADER + 4 * entries.div_ceil(32);
        let bitmap =
            capsule.get(HEADER..at).filter(|_| word(capsule, 1) == Ok(SIGNATURE)).ok_or_else(damaged)?;
        let head_at = |at| bytes_at(capsule, at).map(u16::from_le_bytes).map(Head).ok_or_else(damaged);
        let (mut spelled, mut instruction) = (Vec::new(), 0);
        for entry in 0..entries {
            let first = instruction;
            instruction += 1;
            if bitmap[entry / 8] >> (entry % 8) & 1 != 0 {
                continue;
            }
            let head = head_at(at)?;
            let count = match head.kind() {
                WHOLE => 1,
                HINT => {
                    at += HINT_SIZE;
                    continue;
                }
                GROUP => {
                    at += GROUP_SIZE;
                    instruction = first + head.machine_instructions();
                    head.count()
                }
                _ => return Err(damaged()),
            };
            let start = at;
            for _ in 0..count {
                let head = head_at(at)?;
                if head.kind() != WHOLE || head.count() == 0 {
                    return Err(damaged());
                }
                at += UNIT * usize::from(head.count());
            }
            spelled.push(Spelled { machine: first..instruction, bytes: start..at, count });
        }
        if at != capsule.len() || instruction * INSTRUCTION_SIZE != code_size {
            return Err(damaged());
        }
        Ok(Self(spelled))
    }

    /// Where the capsule keeps the field that is relocated at `code_offset` in the machine code and at
    /// `mercury_offset` in the expanded instructions. `None` if it follows from the machine code.
    pub fn field(&self, code_offset: u64, mercury_offset: u64) -> Result<Option<u64>> {
        let instruction = code_offset / INSTRUCTION_SIZE;
        let next = self.0.get(self.0.partition_point(|spelled| spelled.machine.end <= instruction));
        match next.filter(|spelled| spelled.machine.contains(&instruction)) {
            None => Ok(None),
            // An immediate operand ends its instruction.
            Some(Spelled { bytes, count: 1, .. }) => {
                Ok(Some((bytes.end - UNIT) as u64 + mercury_offset % UNIT as u64))
            }
            Some(_) => malformed!("its capsule has no one instruction for the one at {code_offset:#x}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An implied instruction, a whole one, a hint, a group of two, and padding of three.
    fn example() -> Vec<u8> {
        let mut capsule = [7, SIGNATURE, 5, 0b1].map(u32::to_le_bytes).concat();
        capsule.extend([2].into_iter().chain([0; 31]));
        capsule.extend([0x42, 0, 0, 0, 0x51, 0x01]);
        capsule.extend([1].into_iter().chain([0; 15]));
        capsule.extend([0xd0, 0x01]);
        capsule
    }

    #[test]
    fn fields_are_found_through_the_machine_instruction() {
        let map = Map::new(&example(), 8 * INSTRUCTION_SIZE).unwrap();
        let fields = [0, 1, 2, 3, 4].map(|index| map.field(index * INSTRUCTION_SIZE, 0x7c).unwrap());
        assert_eq!(fields, [None, Some(44), None, Some(66), Some(66)]);
        assert!(map.field(5 * INSTRUCTION_SIZE, 0x7c).is_err());
    }

    #[test]
    fn a_capsule_must_account_for_all_bytes_and_instructions() {
        let capsule = example();
        assert!(Map::new(&capsule, 9 * INSTRUCTION_SIZE).is_err());
        for size in 0..capsule.len() {
            assert!(Map::new(&capsule[..size], 8 * INSTRUCTION_SIZE).is_err(), "{size}");
        }
    }
}

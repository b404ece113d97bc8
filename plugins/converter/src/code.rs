//! One function, with what the passes need to know of it.

use std::collections::HashSet;
use std::ops::Range;

use warpld_plugin::abi::{self, Access, Instruction, Registers, Word};
use warpld_plugin::{BasicBlock, Link, Rows, Timings};

/// They read or write more than their operands say, or their place in the code matters.
const IMPURE: [&str; 14] = [
    "CREDUX", "FSWZADD", "LEPC", "NOP", "P2R", "R2P", "R2UR", "ULDC", "ULEPC", "UP2UR", "UR2UP", "VOTE",
    "VOTEU", "UCLEA",
];
/// `P0` to `P6`. The eighth is the constant `PT`.
const ALL_PREDICATES: u8 = 0x7f;
/// What code outside the function is taken to need.
const EVERY_REGISTER: Registers = Registers {
    general: [u64::MAX; 4],
    uniform: [u64::MAX; 4],
    predicates: ALL_PREDICATES,
    uniform_predicates: ALL_PREDICATES,
    barriers: u16::MAX,
};
/// Registers are numbered as in an `Access`: this many times the code of the file, plus the number in it.
pub const REGISTERS_PER_FILE: u16 = 256;
/// Debuggers and spills count on it, whether or not the code reads it.
pub const STACK_POINTER: u16 = 1;

pub struct Code<'a> {
    pub instructions: Rows<'a, Instruction<'a>>,
    pub model: Timings<'a>,
    pub blocks: Vec<BasicBlock>,
    live: Rows<'a, Registers>,
    /// Whether each instruction only computes registers from registers, and nothing refers to it.
    pub is_pure: Vec<bool>,
}

impl<'a> Code<'a> {
    /// `None` if the function is not wholly understood.
    pub fn new(link: &Link<'a>) -> Option<Self> {
        let function = link.function();
        let (instructions, model) = (link.instructions(function), link.timings(function));
        if !model.instructions.iter().all(|timing| timing.has(abi::TIMING_IS_COVERED))
            || link.why_immovable(function).is_some()
        {
            return None;
        }
        let referenced = referenced_offsets(link);
        let mut is_pure = Vec::with_capacity(instructions.len());
        for (index, instruction) in instructions.iter().enumerate() {
            is_pure.push(
                is_plain_arithmetic(instruction, model.accesses(index))
                    && !referenced.contains(&offset_of(index)),
            );
        }
        let live = link.liveness(function, EVERY_REGISTER);
        Some(Self { instructions, model, blocks: link.blocks(function), live, is_pure })
    }

    pub fn range(block: &BasicBlock) -> Range<usize> {
        block.instructions.start as usize..block.instructions.end as usize
    }

    pub fn word(&self, index: usize) -> Word {
        self.instructions[index as u32].word
    }

    /// Whether a register's value may be needed after a block.
    pub fn is_live_after(&self, block: &BasicBlock, register: u16) -> bool {
        if self.model.instructions[Self::range(block).end - 1].has(abi::TIMING_IS_BOUNDARY) {
            return true;
        }
        let (file, number) = (register / REGISTERS_PER_FILE, register % REGISTERS_PER_FILE);
        block.successors.iter().any(|&next| {
            let start = self.blocks[next as usize].instructions.start;
            self.live[start].contains(file.into(), number.into())
        })
    }
}

pub fn offset_of(index: usize) -> u64 {
    (index * size_of::<Word>()) as u64
}

/// The offsets in the function's code that a relocation or an attribute may refer to.
fn referenced_offsets(link: &Link<'_>) -> HashSet<u64> {
    let function = link.function();
    let relocations = link.relocations(link.functions()[function].section);
    let mut offsets: HashSet<u64> = relocations.iter().map(|relocation| relocation.offset).collect();
    // Any word of an attribute may be the offset of an instruction that it describes.
    for record in link.attributes(function).iter() {
        for &word in record.payload.get().as_chunks().0 {
            offsets.insert(u32::from_le_bytes(word).into());
        }
    }
    offsets
}

fn is_plain_arithmetic(instruction: &Instruction<'_>, accesses: &[Access]) -> bool {
    matches!(
        instruction.unit,
        abi::CLASS_INTEGER | abi::CLASS_MULTIPLY | abi::CLASS_HALF | abi::CLASS_UNIFORM
    ) && !IMPURE.iter().any(|name| name.as_bytes() == instruction.mnemonic.get())
        && accesses.iter().any(Access::writes)
        && !accesses.iter().any(Access::is_late)
        && !accesses.iter().any(|access| access.writes() && access.reg == STACK_POINTER)
}

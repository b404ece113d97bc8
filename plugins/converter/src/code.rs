//! One function, with what the passes need to know of it.

use std::collections::HashSet;
use std::ops::Range;

use warpld_plugin::abi::{self, Instruction, Registers};
use warpld_plugin::{BasicBlock, Link, Rows, Timings};

/// They read or write more than their operands say, or their place in the code matters.
const IMPURE: [&str; 14] = [
    "CREDUX", "FSWZADD", "LEPC", "NOP", "P2R", "R2P", "R2UR", "ULDC", "ULEPC", "UP2UR", "UR2UP", "VOTE",
    "VOTEU", "UCLEA",
];
const EVERY: Registers = Registers {
    general: [u64::MAX; 4],
    uniform: [u64::MAX; 4],
    predicates: 0x7f,
    uniform_predicates: 0x7f,
    barriers: u16::MAX,
};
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
        let relocated =
            link.relocations(link.functions()[function].section).iter().map(|relocation| relocation.offset);
        // Any word of an attribute may be the offset of an instruction that it describes.
        let listed = link
            .attributes(function)
            .iter()
            .flat_map(|record| record.payload.get().as_chunks().0)
            .map(|&word| u32::from_le_bytes(word).into());
        let fixed: HashSet<u64> = relocated.chain(listed).collect();
        let is_pure = |(index, instruction): (u32, &Instruction<'_>)| {
            let accesses = model.accesses(index as usize);
            matches!(
                instruction.unit,
                abi::CLASS_INTEGER | abi::CLASS_MULTIPLY | abi::CLASS_HALF | abi::CLASS_UNIFORM
            ) && !IMPURE.iter().any(|name| name.as_bytes() == instruction.mnemonic.get())
                && accesses.iter().any(abi::Access::writes)
                && !accesses
                    .iter()
                    .any(|access| access.is_late() || access.writes() && access.reg == STACK_POINTER)
                && !fixed.contains(&(u64::from(index) * size_of::<abi::Word>() as u64))
        };
        let is_pure = instructions.with_ids().map(is_pure).collect();
        Some(Self {
            instructions,
            model,
            blocks: link.blocks(function),
            live: link.liveness(function, EVERY),
            is_pure,
        })
    }

    pub fn range(block: &BasicBlock) -> Range<usize> {
        block.instructions.start as usize..block.instructions.end as usize
    }

    /// Whether a register's value may be needed after a block.
    pub fn is_live_after(&self, block: &BasicBlock, register: u16) -> bool {
        let mut starts = block.successors.iter().map(|&next| self.blocks[next as usize].instructions.start);
        self.model.instructions[block.instructions.end as usize - 1].has(abi::TIMING_IS_BOUNDARY)
            || starts.any(|start| self.live[start].contains((register >> 8).into(), (register & 0xff).into()))
    }
}

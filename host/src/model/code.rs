//! The machine code of the model's functions, decoded.

use sass::{Instruction, Isa, SIZE};

use super::{FunctionId, Program};

/// The instruction set of `sm_NUMBER`. An error says that warpld has none.
pub fn isa(number: u32) -> Result<&'static Isa, String> {
    Isa::of(number).ok_or_else(|| format!("warpld does not know the instructions of sm_{number}"))
}

/// The offset of the instruction with this index.
pub fn offset_of(index: usize) -> u64 {
    index as u64 * SIZE
}

/// The index of the instruction in which this offset lies.
pub fn index_at(offset: impl Into<u64>) -> usize {
    (offset.into() / SIZE) as usize
}

/// A function, decoded.
pub struct Code<'p, 'a> {
    pub program: &'p Program<'a>,
    pub id: FunctionId,
    pub instructions: Vec<Instruction<'static>>,
}

impl<'p, 'a> Code<'p, 'a> {
    pub fn new(program: &'p Program<'a>, id: FunctionId, isa: &'static Isa) -> Self {
        let words = sass::words(program.code_of(id).contents);
        Self { program, id, instructions: words.map(|word| isa.decode(word)).collect() }
    }
}

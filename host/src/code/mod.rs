//! The machine code of the model's functions: reading it, printing it, and editing it.

mod addresses;
pub mod edit;
pub mod listing;
mod references;
mod registers;
mod splice;

use cubin::offsets;
use sass::{Graph, Instruction, Isa, SIZE};

pub use registers::cover;

use crate::model::{FunctionId, Program};

/// The instruction set of `sm_NUMBER`. An error says that warpld has none.
pub fn isa(number: u32) -> Result<&'static Isa, String> {
    Isa::of(number).ok_or_else(|| format!("warpld does not know the instructions of sm_{number}"))
}

/// A function, decoded.
pub struct Code<'p, 'a> {
    program: &'p Program<'a>,
    pub id: FunctionId,
    pub instructions: Vec<Instruction<'static>>,
}

impl<'p, 'a> Code<'p, 'a> {
    pub fn new(program: &'p Program<'a>, id: FunctionId, isa: &'static Isa) -> Self {
        let words = sass::words(program.sections[program.functions[id].code].contents);
        Self { program, id, instructions: words.map(|word| isa.decode(word)).collect() }
    }

    pub fn graph(&self) -> Graph {
        let tables = offsets::jump_tables(self.program.functions[self.id].records());
        let index = |offset: u32| (u64::from(offset) / SIZE) as usize;
        let targets = |branch| {
            Some(tables.iter().find(|(at, _)| index(*at) == branch)?.1.iter().copied().map(index).collect())
        };
        Graph::new(&self.instructions, targets)
    }
}

fn offset_of(index: usize) -> u64 {
    index as u64 * SIZE
}

//! The machine code of the model's functions: reading it, printing it, and editing it.

mod addresses;
pub mod edit;
pub mod family;
pub mod listing;
mod needs;
mod references;
mod splice;

use cubin::offsets;
use sass::{Class, Graph, Instruction, Isa, SIZE};

pub use needs::{cover, reserve_stack};

use crate::diagnostics::{Diagnostic, catalogue};
use crate::link::Link;
use crate::model::{FunctionId, Program};

/// The instruction set of `sm_NUMBER`. An error says that warpld has none.
pub fn isa(number: u32) -> Result<&'static Isa, String> {
    Isa::of(number).ok_or_else(|| format!("warpld does not know the instructions of sm_{number}"))
}

/// At the end of the code stage, none may be left.
pub fn refuse_pseudo_instructions(link: &Link<'_>) -> Result<(), Diagnostic> {
    let Ok(isa) = isa(link.options.arch.number) else { return Ok(()) };
    for &id in link.live.functions.iter().filter(|&&id| link.ledger.is_edited(id)) {
        let code = Code::new(&link.program, id, isa);
        if let Some(pseudo) =
            code.instructions.iter().find(|instruction| instruction.class() == Class::Pseudo)
        {
            let text = format!(
                "A pass has left the pseudo-instruction '{}' in '{}'",
                pseudo.text(0),
                link.program.function_symbol(id).text()
            );
            return Err(catalogue::PASS_FAULT
                .with(text)
                .cure("put the pass 'expand' after it, or use --pipeline reschedule"));
        }
    }
    Ok(())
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
        Graph::new(&self.instructions, targets, |call| self.is_jump(call))
    }
}

fn offset_of(index: usize) -> u64 {
    index as u64 * SIZE
}

//! Compares a new schedule with ptxas's, which it takes as the specification.
//!
//! Each clash that ptxas guards in a function must be guarded in the new schedule too, unless a row of evidence shows
//! that ptxas elsewhere relies on doing without. This shares the decoder, and the names in the rows, with the model.
//! It reads the rows itself, and knows no queue, latency or rule of the passes.

mod distances;
mod rows;
mod waits;

use std::collections::BTreeMap;
use std::fmt;

use sass::{Control, Graph, Instruction, Isa, RegisterSet, SIZE};

use crate::schedule::functions;
use rows::Rows;

/// One instruction, with both of its control fields.
struct Line {
    instruction: Instruction<'static>,
    operation: String,
    reads: RegisterSet,
    writes: RegisterSet,
    theirs: Control,
    ours: Control,
    /// The cycles of the `NOP`s that our schedule has put before it.
    filler: u32,
    successors: Vec<usize>,
    ends_block: bool,
}

/// A guard of ptxas's that the new schedule lacks.
struct Loss {
    earlier: usize,
    later: usize,
    what: &'static str,
}

/// The losses of each kind, such as "STG, LDG: overwrites a source", with their number and the first of them.
#[derive(Default)]
pub struct Losses(pub BTreeMap<String, (usize, String)>);

impl fmt::Display for Losses {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} lost guards", self.0.values().map(|(count, _)| count).sum::<usize>())?;
        for (kind, (count, example)) in &self.0 {
            write!(out, "\n    {count} of {kind}, as in {example}")?;
        }
        Ok(())
    }
}

impl Losses {
    /// Adds those between two cubins of the same code. `file` names the one from ptxas.
    pub fn add(&mut self, file: &str, theirs: &[u8], ours: &[u8]) {
        let arch = cubin::elf::File::parse(theirs).unwrap().arch_number();
        for ((name, before), (_, after)) in functions(theirs).into_iter().zip(functions(ours)) {
            self.add_function(arch, &format!("{name} of {file}"), &theirs[before], &ours[after]);
        }
    }

    fn add_function(&mut self, arch: u32, place: &str, theirs: &[u8], ours: &[u8]) {
        let (lines, rows) = (lines(Isa::of(arch).unwrap(), theirs, ours), Rows::of(arch));
        let mut losses = Vec::new();
        for earlier in 0..lines.len() {
            waits::follow(&lines, rows, earlier, &mut losses);
        }
        distances::check(&lines, rows, &mut losses);
        for Loss { earlier, later, what } in losses {
            let kind = format!("{}, {}: {what}", lines[earlier].operation, lines[later].operation);
            let [earlier, later] = [earlier, later].map(|index| index as u64 * SIZE);
            self.0.entry(kind).or_insert_with(|| (0, format!("{place} at {earlier:#x} and {later:#x}"))).0 +=
                1;
        }
    }
}

fn meet(one: RegisterSet, other: RegisterSet) -> bool {
    one.without(other) != one
}

fn lines(isa: &'static Isa, theirs: &[u8], ours: &[u8]) -> Vec<Line> {
    let code: Vec<_> = sass::words(theirs).map(|word| isa.decode(word)).collect();
    let mut ours = sass::words(ours).map(|word| isa.decode(word)).peekable();
    let mut lines = Vec::new();
    for (index, &instruction) in code.iter().enumerate() {
        let mut filler = 0;
        while let Some(nop) = ours.next_if(|own| own.mnemonic() == "NOP" && instruction.mnemonic() != "NOP") {
            filler += u32::from(nop.control().stall);
        }
        // New `NOP`s may take the place of some padding.
        let own = ours.next().unwrap_or(instruction);
        assert_eq!(own.mnemonic(), instruction.mnemonic(), "the two schedules are of different code");
        let (mut reads, mut writes) = (RegisterSet::default(), RegisterSet::default());
        instruction.roles(|role, first, _| {
            let set = if role.is_write() { &mut writes } else { &mut reads };
            set.insert(sass::Registers { file: role.file().unwrap(), first, count: 1 });
        });
        lines.push(Line {
            instruction,
            operation: instruction.operation().into(),
            reads,
            writes,
            theirs: instruction.control(),
            ours: own.control(),
            filler,
            successors: vec![index + 1],
            ends_block: false,
        });
    }
    // Jump tables are not read, so no path goes on from an indirect jump.
    let blocks = Graph::new(&code, |_| Some(Vec::new()), |_| false).blocks;
    for block in &blocks {
        let last = &mut lines[block.instructions.end - 1];
        last.successors = block.successors.iter().map(|&next| blocks[next].instructions.start).collect();
        last.ends_block = true;
    }
    lines
}

//! What can be asked about the code, as plain data.

use sass::dependence::Dependence as Kind;
use sass::memory::Space;
use sass::{Control, File, RegisterSet, SIZE};

use super::{Done, Refusal, Workbench};
use crate::base::diagnostics::qualified;
use crate::edit::code::free_registers;
use crate::model::{Code, FunctionId, index_at, offset_of};

/// One of the functions.
#[allow(missing_docs)]
pub struct Function {
    pub id: u32,
    /// Mangled.
    pub name: String,
    /// As the source has it, without parameters.
    pub source_name: String,
    pub is_kernel: bool,
    /// Whether a pass has brought it into the link, as it does with hooks.
    pub is_added: bool,
}

/// One read or write of memory.
#[allow(missing_docs)]
pub struct Access {
    pub space: &'static str,
    pub reads: bool,
    pub writes: bool,
    /// In bytes for each thread, if the instruction says.
    pub size: Option<u32>,
}

/// An instruction as it is now.
#[allow(missing_docs)]
pub struct Instruction {
    pub word: u128,
    /// With labels and symbols.
    pub text: String,
    pub mnemonic: &'static str,
    pub modifiers: Vec<&'static str>,
    /// Such as `@!P0`.
    pub guard: Option<String>,
    pub control: Control,
    pub reads: Vec<String>,
    pub writes: Vec<String>,
    pub accesses: Vec<Access>,
    /// The index of the instruction that it refers to.
    pub target: Option<usize>,
}

/// Instructions that run one after another.
#[allow(missing_docs)]
pub struct Block {
    pub instructions: std::ops::Range<usize>,
    pub successors: Vec<usize>,
    pub predecessors: Vec<usize>,
}

/// Why an instruction may not pass another.
#[allow(missing_docs)]
pub struct Dependence {
    pub kind: &'static str,
    pub instruction: usize,
    pub register: Option<String>,
    pub text: String,
}

fn names(registers: RegisterSet) -> Vec<String> {
    let of_file = |file: File| registers.of(file).map(move |number| format!("{}{number}", file.letters()));
    File::ALL.into_iter().flat_map(of_file).collect()
}

fn access(access: sass::memory::Access) -> Access {
    let space = match access.space {
        Space::Global => "global",
        Space::Shared => "shared",
        Space::Local => "local",
        Space::Generic => "generic",
        Space::Constant => "constant",
    };
    Access { space, reads: access.reads, writes: access.writes, size: access.size }
}

impl<'a> Workbench<'_, 'a> {
    fn code(&self, function: u32) -> Done<Code<'_, 'a>> {
        Ok(Code::new(&self.editor.loaded.program, self.id(function)?, self.isa()?))
    }

    /// The number of the architecture.
    pub fn arch(&self) -> u32 {
        self.editor.loaded.options.arch.number
    }

    /// In the order of a listing.
    pub(super) fn live_functions(&self) -> Vec<FunctionId> {
        let mut functions = self.editor.results.live.map(|live| live.functions.clone()).unwrap_or_default();
        functions.sort_unstable();
        functions
    }

    /// Those that are in the output.
    pub fn functions(&self) -> Vec<Function> {
        let loaded = &*self.editor.loaded;
        let describe = |id: FunctionId| {
            let symbol = loaded.program.function_symbol(id);
            Function {
                id: id.raw(),
                name: symbol.text().into_owned(),
                source_name: qualified(symbol.name),
                is_kernel: loaded.program.is_kernel(id),
                is_added: loaded.is_added(id),
            }
        };
        self.live_functions().into_iter().map(describe).collect()
    }

    /// How many instructions a function has.
    pub fn length(&self, function: u32) -> Done<usize> {
        Ok(sass::words(self.editor.loaded.program.code_of(self.id(function)?).contents).len())
    }

    /// The count that a function declares.
    pub fn registers(&self, function: u32) -> Done<u32> {
        Ok(self.editor.loaded.program.functions[self.id(function)?].registers)
    }

    /// With the control fields that they have now, which an edit may have outdated.
    pub fn instructions(&self, function: u32) -> Done<Vec<Instruction>> {
        let code = self.code(function)?;
        let mut instructions = Vec::with_capacity(code.instructions.len());
        for (&instruction, statement) in code.instructions.iter().zip(self.present_text(code.id)?.statements)
        {
            let (reads, writes) = instruction.registers();
            let target = instruction
                .target(offset_of(instructions.len()))
                .and_then(|offset| u64::try_from(offset).ok());
            let first_word = statement.text.split(' ').next().unwrap_or_default();
            instructions.push(Instruction {
                word: instruction.word,
                mnemonic: instruction.mnemonic(),
                modifiers: instruction.modifiers().collect(),
                guard: first_word.starts_with('@').then(|| first_word.into()),
                text: statement.text,
                control: instruction.control(),
                reads: names(reads),
                writes: names(writes),
                accesses: instruction.memory_accesses().into_iter().map(access).collect(),
                target: target
                    .filter(|&offset| offset % SIZE == 0 && index_at(offset) < code.instructions.len())
                    .map(index_at),
            });
        }
        Ok(instructions)
    }

    /// A function's control-flow graph.
    pub fn blocks(&mut self, function: u32) -> Done<Vec<Block>> {
        let view = self.memory.view(&self.editor);
        let copy = |block: &sass::Block| Block {
            instructions: block.instructions.clone(),
            successors: block.successors.clone(),
            predecessors: block.predecessors.clone(),
        };
        Ok(view.blocks(function).map_err(Refusal::because)?.iter().map(copy).collect())
    }

    /// What keeps an instruction from getting the index `to`, the nearest first.
    pub fn dependences(&mut self, function: u32, index: usize, to: usize) -> Done<Vec<Dependence>> {
        self.check_index(function, index.max(to))?;
        let obstacles = self
            .memory
            .view(&self.editor)
            .obstacles(function, index as u32, to as u32)
            .map_err(Refusal::because)?;
        let mut dependences = Vec::new();
        for (obstacle, text) in obstacles {
            let (kind, register) = match obstacle.dependence {
                Kind::Register(file, number) => ("register", Some(format!("{}{number}", file.letters()))),
                Kind::Memory => ("memory", None),
                Kind::Barrier => ("barrier", None),
                Kind::ControlFlow => ("control-flow", None),
                Kind::Unknown => ("unknown", None),
            };
            dependences.push(Dependence { kind, instruction: obstacle.instruction, register, text });
        }
        Ok(dependences)
    }

    /// The indices that an instruction may move to, its own among them.
    pub fn places(&mut self, function: u32, index: usize) -> Done<std::ops::Range<usize>> {
        self.check_index(function, index)?;
        self.memory.view(&self.editor).places(function, index as u32).map_err(Refusal::because)
    }

    /// For each instruction, the registers that code inserted just before it may overwrite.
    pub fn free_registers(&self, function: u32) -> Done<Vec<Vec<String>>> {
        let link = self.editor.results.pruned(self.editor.loaded).expect("a workbench is at the code stage");
        Ok(free_registers(&link, &self.code(function)?).into_iter().map(names).collect())
    }
}

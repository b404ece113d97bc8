//! Reading and editing instructions. [`abi::Sass`] and [`abi::Edits`] have the details.

use crate::abi::{self, Array, Block, Control, Instruction, NewInstruction, Operand, Registers, Word};
use crate::link::{host, text};
use crate::{Class, File, Flow, Link, Result, Rows, Symbol};

impl<'a> Link<'a> {
    /// A function's code, decoded.
    pub fn instructions(&self, function: u32) -> Rows<'a, Instruction<'a>> {
        self.decode_array(self.words(function).array())
    }

    pub fn decode(&self, words: &[Word]) -> Rows<'a, Instruction<'a>> {
        self.decode_array(Array::new(words))
    }

    fn decode_array(&self, words: Array) -> Rows<'a, Instruction<'a>> {
        let array = host!(self.sass.decode(words));
        // SAFETY: the ABI gives this type to these rows, and they last for the run.
        unsafe { Rows::new(array) }
    }

    pub fn operands(&self, word: Word) -> Rows<'a, Operand<'a>> {
        // SAFETY: the row comes straight from the host.
        unsafe {
            Rows::new(self.decode(&[word]).get(0).map_or(Array::EMPTY, |instruction| instruction.operands))
        }
    }

    /// The text of a word that is instruction `index`.
    pub fn print(&self, word: Word, index: u32) -> String {
        host!(self.sass.print(word, index, 0)).to_string()
    }

    /// A text from which [`Link::assemble`] gives every bit back, if there is one.
    pub fn print_exactly(&self, word: Word, index: u32) -> Option<String> {
        Some(host!(self.sass.print(word, index, 1)).to_string()).filter(|text| !text.is_empty())
    }

    /// One instruction, which is to be at `index`.
    pub fn assemble(&self, line: &str, index: u32) -> Result<Word> {
        let mut word = Word { low: 0, high: 0 };
        let problem = host!(self.sass.assemble(text(line), index, &raw mut word));
        if problem.get().is_empty() { Ok(word) } else { Err(problem.to_string().into()) }
    }

    /// An instruction from each line that is not blank. Addresses count from the first.
    pub fn assemble_lines(&self, lines: &str) -> Result<Vec<NewInstruction>> {
        let lines = lines.lines().filter(|line| !line.trim().is_empty());
        lines.zip(0..).map(|(line, index)| self.assemble(line, index).map(NewInstruction::from)).collect()
    }

    /// `word` with another number for one of its [operands](Link::operands), if that can have it.
    pub fn with_operand(&self, mut word: Word, operand: u32, value: i64) -> Option<Word> {
        (host!(self.sass.set_operand(&raw mut word, operand, value)) != 0).then_some(word)
    }

    pub fn with_control(&self, word: Word, control: Control) -> Word {
        // SAFETY: it takes and gives plain data.
        unsafe { (self.services.sass.with_control)(word, control) }
    }

    /// A function's control-flow graph.
    pub fn blocks(&self, function: u32) -> Vec<BasicBlock> {
        let array = host!(self.sass.blocks(function));
        // SAFETY: the ABI gives these types to the rows, and to the arrays in them.
        let (blocks, places) =
            unsafe { (Rows::<Block>::new(array), |array| Rows::<u32>::new(array).iter().copied().collect()) };
        let copy = |block: &Block| BasicBlock {
            instructions: block.first..block.first + block.count,
            successors: places(block.successors),
            predecessors: places(block.predecessors),
        };
        blocks.iter().map(copy).collect()
    }

    /// For each instruction, the registers whose values may still be needed when it starts.
    pub fn liveness(&self, function: u32, outside: Registers) -> Rows<'a, Registers> {
        let array = host!(self.sass.liveness(function, outside));
        // SAFETY: the ABI gives this type to these rows, and they last for the run.
        unsafe { Rows::new(array) }
    }

    /// Why the host would refuse to insert or remove instructions in a function.
    pub fn why_immovable(&self, function: u32) -> Option<String> {
        Some(host!(self.sass.why_immovable(function)).to_string()).filter(|why| !why.is_empty())
    }

    /// Inserts code at a `PLACE_` of an instruction.
    pub fn insert(&self, function: u32, index: u32, place: u32, instructions: &[NewInstruction]) {
        host!(self.edits.insert(function, index, place, Array::new(instructions)));
    }

    pub fn remove(&self, function: u32, index: u32) {
        host!(self.edits.remove(function, index));
    }

    /// Lets a function use `size` more bytes of stack, below its frame.
    pub fn reserve_stack(&self, function: u32, size: u32) {
        host!(self.edits.reserve_stack(function, size));
    }
}

/// Instructions that run one after another.
pub struct BasicBlock {
    pub instructions: std::ops::Range<u32>,
    /// Places in the function's blocks.
    pub successors: Vec<u32>,
    pub predecessors: Vec<u32>,
}

impl From<Word> for NewInstruction {
    fn from(word: Word) -> Self {
        Self { word, has_target: 0, target: 0, relocation: 0, symbol: 0, addend: 0 }
    }
}

impl NewInstruction {
    /// Makes it branch to one of the function's instructions.
    pub fn to(self, target: u32) -> Self {
        Self { has_target: 1, target, ..self }
    }

    /// Has the linker fill its 32-bit immediate with the low half of an address in a variable.
    pub fn with_low_address(self, variable: Symbol<'_>, offset: i64) -> Self {
        self.relocated(abi::RELOCATION_LOW, variable.id().0, offset)
    }

    /// The same for the high half.
    pub fn with_high_address(self, variable: Symbol<'_>, offset: i64) -> Self {
        self.relocated(abi::RELOCATION_HIGH, variable.id().0, offset)
    }

    /// Has a relocation, such as [`abi::RELOCATION_LOW`], fill in an address in a variable.
    pub fn relocated(self, relocation: u32, symbol: u32, addend: i64) -> Self {
        Self { relocation, symbol, addend, ..self }
    }
}

impl From<Word> for u128 {
    fn from(word: Word) -> Self {
        Self::from(word.high) << 64 | Self::from(word.low)
    }
}

impl From<u128> for Word {
    fn from(bits: u128) -> Self {
        Self { low: bits as u64, high: (bits >> 64) as u64 }
    }
}

impl Instruction<'_> {
    pub fn class(&self) -> Class {
        Class::of(self.unit)
    }

    pub fn flow(&self) -> Flow {
        Flow::of(self.flow)
    }
}

impl Registers {
    pub fn has(&self, file: File, number: u32) -> bool {
        self.contains(file.code(), number)
    }

    /// The same with a `FILE_` code.
    pub fn contains(&self, file: u32, number: u32) -> bool {
        let word = |words: &[u64; 4]| words.get(number as usize / 64).map_or(0, |word| word >> (number % 64));
        let bits = match file {
            abi::FILE_GENERAL => word(&self.general),
            abi::FILE_UNIFORM => word(&self.uniform),
            abi::FILE_PREDICATE => u64::from(self.predicates).unbounded_shr(number),
            abi::FILE_UNIFORM_PREDICATE => u64::from(self.uniform_predicates).unbounded_shr(number),
            abi::FILE_BARRIER => u64::from(self.barriers).unbounded_shr(number),
            _ => 0,
        };
        bits & 1 != 0
    }
}

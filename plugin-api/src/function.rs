//! Functions and kernels, with types in place of the ABI's bare numbers.

use std::fmt::{self, Display};

use crate::abi::{self, Bytes, Control, Descriptor, Fact, Instruction, NewInstruction, Word};
use crate::{BasicBlock, CallKind, Link, Place, Rows, Symbol, Timings};

/// A function's id. It is the same at every stage, so it can be kept in a fact.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
pub struct FunctionId(pub u32);

/// One definition of a function or kernel. It is shown as its name. Instructions are counted from 0.
#[derive(Clone, Copy)]
pub struct Function<'l> {
    pub(crate) link: &'l Link<'l>,
    pub(crate) id: u32,
    row: &'l abi::Function<'l>,
}

/// What a live kernel needs, with all that it can call.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Kernel<'l> {
    pub function: Function<'l>,
    pub registers: u32,
    pub barriers: u32,
    /// `None` if recursion makes it unknown.
    pub stack: Option<u32>,
    /// From the laid-out stage on, its static shared memory without the system's reserved bytes.
    pub shared: Option<u64>,
}

impl Link<'_> {
    /// `None` if there is no function with this id.
    pub fn function_with(&self, FunctionId(id): FunctionId) -> Option<Function<'_>> {
        Some(Function { link: self, id, row: self.functions().get(id)? })
    }

    /// The function that a pass made with [`Info::for_each_function`](crate::Info::for_each_function) is to work on.
    ///
    /// # Panics
    ///
    /// In any other pass.
    pub fn this_function(&self) -> Function<'_> {
        self.function_with(FunctionId(self.function())).expect("the pass runs for each function")
    }

    /// Those of all modules, in link order.
    pub fn all_functions(&self) -> impl Iterator<Item = Function<'_>> {
        self.functions().with_ids().map(|(id, row)| Function { link: self, id, row })
    }

    /// From the pruned stage on, those that stay, in link order.
    pub fn live_functions(&self) -> impl Iterator<Item = Function<'_>> {
        self.all_functions().filter(|function| function.is_live())
    }

    /// From the resources stage on.
    pub fn live_kernels(&self) -> impl Iterator<Item = Kernel<'_>> {
        self.kernels().iter().map(|row| Kernel {
            function: self.known_function(row.function),
            registers: row.registers,
            barriers: row.barriers,
            stack: Some(row.stack).filter(|&stack| stack != abi::NONE),
            shared: Some(row.shared).filter(|&shared| shared != abi::NO_OFFSET),
        })
    }

    /// A function that the host has named.
    pub(crate) fn known_function(&self, id: u32) -> Function<'_> {
        self.function_with(FunctionId(id)).expect("the host names functions that exist")
    }
}

impl<'l> Function<'l> {
    pub fn id(self) -> FunctionId {
        FunctionId(self.id)
    }

    /// All that the ABI says about it.
    pub fn row(self) -> &'l abi::Function<'l> {
        self.row
    }

    pub fn name(self) -> Bytes<'l> {
        self.row.name
    }

    pub fn symbol(self) -> Symbol<'l> {
        self.link.known_symbol(self.row.symbol)
    }

    pub fn is_kernel(self) -> bool {
        self.row.flags & abi::IS_KERNEL != 0
    }

    /// From the pruned stage on, whether it is in the output.
    pub fn is_live(self) -> bool {
        self.row.flags & abi::IS_LIVE != 0
    }

    /// Whether a pass has changed more than its control fields.
    pub fn is_edited(self) -> bool {
        self.row.flags & abi::IS_EDITED != 0
    }

    /// Without those of its callees.
    pub fn registers(self) -> u32 {
        self.row.registers
    }

    /// Its own stack, in bytes.
    pub fn frame_size(self) -> u32 {
        self.row.frame_size
    }

    /// The bytes below the stack pointer that earlier passes have reserved.
    pub fn reserved_stack(self) -> u32 {
        self.row.reserved_stack
    }

    /// What it calls, may call, or takes the address of.
    pub fn calls(self) -> impl Iterator<Item = (CallKind, Symbol<'l>)> {
        self.link
            .calls(self.id)
            .iter()
            .map(|call| (CallKind::of(call.kind), self.link.known_symbol(call.symbol)))
    }

    /// Those of its code.
    pub fn relocations(self) -> Rows<'l, abi::Relocation> {
        self.link.relocations(self.row.section)
    }

    /// Each relocated instruction, with the symbol that it refers to.
    pub fn references(self) -> impl Iterator<Item = (u32, Symbol<'l>)> {
        let index = |offset: u64| (offset / size_of::<Word>() as u64) as u32;
        self.relocations().iter().map(move |row| (index(row.offset), self.link.known_symbol(row.symbol)))
    }

    pub fn attributes(self) -> Rows<'l, abi::Attribute<'l>> {
        self.link.attributes(self.id)
    }

    pub fn set_attribute(self, record: abi::Attribute<'_>) {
        self.link.set_attribute(self.id, record);
    }

    pub fn words(self) -> Rows<'l, Word> {
        self.link.words(self.id)
    }

    pub fn instructions(self) -> Rows<'l, Instruction<'l>> {
        self.link.instructions(self.id)
    }

    /// Its control-flow graph.
    pub fn blocks(self) -> Vec<BasicBlock> {
        self.link.blocks(self.id)
    }

    /// For each instruction, the registers whose values may still be needed when it starts.
    pub fn liveness(self, outside: abi::Registers) -> Rows<'l, abi::Registers> {
        self.link.liveness(self.id, outside)
    }

    pub fn timings(self) -> Timings<'l> {
        self.link.timings(self.id)
    }

    /// The control field of each instruction.
    pub fn controls(self) -> Vec<Control> {
        self.link.controls(self.id)
    }

    pub fn set_controls(self, controls: &[Control]) {
        self.link.set_controls(self.id, controls);
    }

    /// Why the host would refuse to insert or remove instructions.
    pub fn why_immovable(self) -> Option<String> {
        self.link.why_immovable(self.id)
    }

    pub fn insert(self, index: u32, place: Place, instructions: &[NewInstruction]) {
        self.link.insert(self.id, index, place.code(), instructions);
    }

    pub fn replace_word(self, index: u32, word: Word) {
        self.link.replace_word(self.id, index, word);
    }

    pub fn remove(self, index: u32) {
        self.link.remove(self.id, index);
    }

    /// Lets it use `size` more bytes, below [those that are reserved already](Self::reserved_stack).
    pub fn reserve_stack(self, size: u32) {
        self.link.reserve_stack(self.id, size);
    }

    /// Its value of a required or consulted fact.
    pub fn fact(self, fact: Fact<'_>) -> &'l [u8] {
        self.link.fact(fact, self.id)
    }

    pub fn set_fact(self, fact: Fact<'_>, value: &[u8]) {
        self.link.set_fact(fact, self.id, value);
    }

    /// A message about one of its instructions. The host adds the source line.
    pub fn emit_at(self, index: u32, kind: Descriptor<'_>, message: impl Display) {
        self.link.emit_at(kind, self.id, offset_of(index), message);
    }

    /// Where an instruction comes from, as `file:line`.
    pub fn locate(self, index: u32) -> Option<String> {
        self.link.locate(self.id, offset_of(index))
    }
}

pub(crate) fn offset_of(index: u32) -> u64 {
    u64::from(index) * size_of::<Word>() as u64
}

impl PartialEq for Function<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Eq for Function<'_> {}

impl Display for Function<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name().fmt(out)
    }
}

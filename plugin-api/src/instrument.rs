//! What a tool needs: inserted calls, memory accesses, free registers, source lines, and code for the host.

use crate::abi::{self, Array, Bytes, CallArgument, MemoryAccess, Registers, SourceFrame, Word};
use crate::link::{host, text};
use crate::{File, Function, Link, Place, Rows, Space, Symbol};

/// What an inserted call passes. The hook takes 64 bits for those that say so, and otherwise 32.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[non_exhaustive]
pub enum Argument {
    /// A constant, such as a number for the site.
    Word(u32),
    /// A constant of 64 bits.
    Long(u64),
    /// A predicate gives 0 or 1.
    Register(File, u8),
    /// That register and the next, as 64 bits.
    Pair(File, u8),
    /// 1 if the instruction runs, and 0 if its guard is false.
    Guard,
    /// The address of one of the instruction's [memory accesses](Link::memory_accesses), as 64 bits.
    Address(u32),
}

impl From<Argument> for CallArgument {
    fn from(argument: Argument) -> Self {
        let (kind, file, value) = match argument {
            Argument::Word(value) => (abi::ARGUMENT_WORD, 0, value.into()),
            Argument::Long(value) => (abi::ARGUMENT_LONG, 0, value),
            Argument::Register(file, number) => (abi::ARGUMENT_REGISTER, file.code(), number.into()),
            Argument::Pair(file, first) => (abi::ARGUMENT_PAIR, file.code(), first.into()),
            Argument::Guard => (abi::ARGUMENT_GUARD, 0, 0),
            Argument::Address(access) => (abi::ARGUMENT_ADDRESS, 0, access.into()),
        };
        Self { kind, file, value }
    }
}

impl MemoryAccess {
    pub fn space(&self) -> Space {
        Space::of(self.space)
    }

    /// Whether it has any of these `MEMORY_` bits.
    pub fn has(&self, flags: u32) -> bool {
        self.flags & flags != 0
    }
}

impl Registers {
    /// The first of `count` registers in a row that it holds. It is a multiple of `count`, as groups must be.
    pub fn find_group(&self, file: File, count: u32) -> Option<u32> {
        let mut starts = (0..u32::from(u8::MAX)).step_by(count.max(1) as usize);
        starts.find(|&first| (first..first + count).all(|number| self.has(file, number)))
    }
}

impl<'a> Link<'a> {
    /// The memory that an instruction reads and writes, in the order of its operands. A copy has two accesses.
    pub fn memory_accesses(&self, word: Word) -> Rows<'a, MemoryAccess> {
        let array = host!(self.sass.memory_accesses(word));
        // SAFETY: the ABI gives this type to these rows, and they last for the run.
        unsafe { Rows::new(array) }
    }

    /// The registers that a call may leave changed.
    pub fn changed_by_calls(&self) -> Registers {
        // SAFETY: it takes nothing, and gives plain data.
        unsafe { (self.services.sass.changed_by_calls)() }
    }

    /// What another function may read at a call or a return. This is the usual argument of [`Function::liveness`].
    pub fn needed_by_calls(&self) -> Registers {
        // SAFETY: it takes nothing, and gives plain data.
        unsafe { (self.services.sass.needed_by_calls)() }
    }

    /// Uniform registers that no live function uses and that every call keeps.
    pub fn spare_registers(&self) -> Registers {
        host!(self.sass.spare_registers())
    }

    /// Like [`Link::add_input`], for a file that the pass holds. PTX needs a name that ends in `.ptx`, and is
    /// compiled to use at most `registers`.
    pub fn add_input_bytes(&self, name: &str, contents: &[u8], registers: Option<u32>) {
        host!(self.edits.add_input_bytes(text(name), Bytes::new(contents), registers.unwrap_or(0)));
    }

    /// Has nvcc compile this C++ into the host program, after `warpld_tool.h`. `name` is for its messages.
    pub fn add_host_code(&self, name: &str, code: &[u8]) {
        host!(self.edits.add_host_code(text(name), Bytes::new(code)));
    }
}

impl<'l> Function<'l> {
    /// Calls a live device function at an instruction. The pass must invalidate [`abi::Fact::SCHEDULE`].
    ///
    /// All active threads make the call, whatever the instruction's guard. The host saves and restores what is needed.
    pub fn insert_call(self, index: u32, place: Place, hook: Symbol<'_>, arguments: &[Argument]) {
        let (link, rows): (_, Vec<CallArgument>) =
            (self.link, arguments.iter().map(|&argument| argument.into()).collect());
        host!(link.edits.insert_call(self.id, index, place.code(), hook.id, Array::new(&rows)));
    }

    /// For each instruction, the index that it had as compiled, or `None` if it has been inserted.
    pub fn origins(self) -> Vec<Option<u32>> {
        let link = self.link;
        let array = host!(link.sass.origins(self.id));
        // SAFETY: the ABI gives this type to these rows, and they last for the run.
        unsafe { Rows::<u32>::new(array) }
            .iter()
            .map(|&origin| (origin != abi::NONE).then_some(origin))
            .collect()
    }

    /// For each instruction, the general registers and predicates that code inserted just before it may overwrite.
    pub fn free_registers(self) -> Rows<'l, Registers> {
        let link = self.link;
        let array = host!(link.sass.free_registers(self.id));
        // SAFETY: the ABI gives this type to these rows, and they last for the run.
        unsafe { Rows::new(array) }
    }

    /// An instruction's source line, and then that of each call through which it was inlined.
    pub fn frames(self, index: u32) -> Rows<'l, SourceFrame<'l>> {
        let link = self.link;
        let array = host!(link.diagnostics.frames(self.id, crate::function::offset_of(index)));
        // SAFETY: the ABI gives this type to these rows, and they last for the run.
        unsafe { Rows::new(array) }
    }
}

impl Symbol<'_> {
    /// Whether a pass has brought it into the link, as part of a tool's runtime for instance.
    pub fn is_added(self) -> bool {
        self.row().flags & abi::IS_ADDED != 0
    }

    /// Whether it is part of a finished cubin, so that it cannot be discarded, and only a global variable can be moved.
    pub fn is_fixed(self) -> bool {
        self.row().flags & abi::IS_FIXED != 0
    }

    /// Whether it is a function that the user has left out of a rewrite, so that edits to its code have no effect.
    pub fn is_left_out(self) -> bool {
        self.row().flags & abi::IS_LEFT_OUT != 0
    }

    /// Up to the laid-out stage: changes bytes of a variable that [`Link::add_variable`] made with contents.
    pub fn write_data(self, offset: u64, bytes: &[u8]) {
        let link = self.link;
        host!(link.edits.write_data(self.id, offset, Bytes::new(bytes)));
    }

    /// From the pruned stage on: lets a tool's host code reach this global variable by its name.
    pub fn export(self) {
        let link = self.link;
        host!(link.edits.export_variable(self.id));
    }
}

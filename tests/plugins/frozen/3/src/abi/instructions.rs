//! The rows that describe instructions and their timing.

use abi_stable::StableAbi;

use super::{Array, Bytes, Word};

/// One bit for each register. Those that are constant, such as `RZ`, are never among them.
#[repr(C)]
#[derive(Clone, Copy, PartialEq, Eq, Default, Debug, StableAbi)]
pub struct Registers {
    pub general: [u64; 4],
    pub uniform: [u64; 4],
    pub predicates: u8,
    pub uniform_predicates: u8,
    pub barriers: u16,
}

/// The bits that schedule an instruction.
#[repr(C)]
#[derive(Clone, Copy, PartialEq, Eq, Debug, StableAbi)]
pub struct Control {
    /// The cycles before the next instruction issues, up to 15.
    pub stall: u8,
    /// 1 if the scheduler should stay with this warp. Only with a stall of 1 to 11.
    pub stays: u8,
    /// The scoreboards that are released when the results are written and the sources read, or `NO_SCOREBOARD`.
    pub write: u8,
    pub read: u8,
    /// One bit for each scoreboard that must be zero first.
    pub wait: u8,
    /// One bit for each operand that is kept in the reuse cache. Only with `stays`.
    pub reuse: u8,
}

/// How an instruction is to be scheduled. It does not depend on the control field.
#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
#[sabi(kind(Prefix))]
pub struct Timing {
    /// `TIMING_` bits.
    #[sabi(last_prefix_field)]
    pub flags: u32,
    /// Its rows among the function's `Access`es.
    pub first_access: u32,
    pub access_count: u16,
    /// The place of its issuing in the table of latencies.
    pub kind: u16,
    /// The predicate that guards it, numbered as in an `Access`.
    pub guard: u16,
    /// A rough time for its late results.
    pub cycles: u16,
    /// Its own least stall.
    pub stall: Latency,
    /// Operations with the same number, unless that is 0, appear to write their results in order. `Order` says
    /// for which pairs there is evidence.
    pub result_queue: u8,
    /// Likewise for reading their sources.
    pub source_queue: u8,
    /// The scoreboard on which a `DEPBAR` counts it, or `NO_SCOREBOARD`.
    pub named_scoreboard: u8,
    /// A `DEPBAR` waits until at most `limit` operations remain on this scoreboard.
    pub limited_scoreboard: u8,
    pub limit: u8,
    /// Its place in the table of orders.
    pub operation: u32,
    /// A `DEPBAR` also waits for these scoreboards, which have a bit each.
    pub listed_scoreboards: u8,
}

/// Which waits for an earlier operation a later one can do without, as `ORDER_` bits.
#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
#[sabi(kind(Prefix))]
pub struct Order {
    /// ptxas relies on these, so a scheduler may.
    #[sabi(last_prefix_field)]
    pub proven: u16,
    /// ptxas may rely on these, so a checker has to accept them.
    pub possible: u16,
}

/// An instruction's use of one register. Convergence barriers need no care, and are left out.
#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
#[sabi(kind(Prefix))]
pub struct Access {
    /// 256 times its `FILE_` code, plus its number.
    #[sabi(last_prefix_field)]
    pub reg: u16,
    /// Its place in the table of latencies.
    pub kind: u16,
    /// `ACCESS_` bits.
    pub flags: u8,
    /// The bit of `Control::reuse` that keeps it in the cache, or 0.
    pub reuse: u8,
    /// The cycles after which its result is ready for any common use.
    pub settles: u8,
}

/// Cycles from the issuing of one instruction to that of a later one.
#[repr(C)]
#[derive(Clone, Copy, Default, StableAbi)]
pub struct Latency {
    /// So many are enough.
    pub safe: u8,
    /// Fewer are known to be too few.
    pub needed: u8,
}

/// A decoded word.
#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
#[sabi(kind(Prefix))]
pub struct Instruction<'a> {
    #[sabi(last_prefix_field)]
    pub word: Word,
    pub mnemonic: Bytes<'a>,
    /// Such as `.E.64`. Aliases such as the `.MOV` of `IMAD.MOV` are left out.
    pub modifiers: Bytes<'a>,
    /// Of `Operand`, with those that the text does not show. A guard comes last.
    pub operands: Array,
    pub reads: Registers,
    /// Those that it may write.
    pub writes: Registers,
    /// `INSTRUCTION_` bits.
    pub flags: u32,
    /// A `CLASS_` code.
    pub unit: u32,
    /// A `FLOW_` code.
    pub flow: u32,
    /// The index of the word that its target operand refers to, if that is among those decoded.
    pub target: u32,
    pub control: Control,
}

/// One number or name in an instruction. `c[0x3][R2+0x8]` is four.
#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
#[sabi(kind(Prefix))]
pub struct Operand<'a> {
    /// An `OPERAND_` code.
    #[sabi(last_prefix_field)]
    pub kind: u32,
    /// `OPERAND_IS_` bits.
    pub flags: u32,
    /// The number, or that of the first register.
    pub value: i64,
    /// The name, or what follows the number, such as `.H0_H0`.
    pub text: Bytes<'a>,
    /// Of a register: its `FILE_` code, and how many are read and written.
    pub file: u32,
    pub reads: u32,
    pub writes: u32,
    /// The bit of the word that keeps it in the reuse cache, or `NONE`.
    pub reuse_bit: u32,
}

/// Instructions that run one after another.
#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
#[sabi(kind(Prefix))]
pub struct Block {
    #[sabi(last_prefix_field)]
    pub first: u32,
    pub count: u32,
    /// Of `uint32_t`: places in the function's blocks.
    pub successors: Array,
    pub predecessors: Array,
}

/// An instruction to insert. Fields that it does not need are zero.
#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
#[sabi(kind(Prefix))]
pub struct NewInstruction {
    #[sabi(last_prefix_field)]
    pub word: Word,
    /// 1 if it branches to the function's instruction `target`. Any other branch must stay within the
    /// inserted code, or go to its end.
    pub has_target: u32,
    pub target: u32,
    /// A relocation type, such as `RELOCATION_LOW`, that fills in the address of the variable `symbol`.
    pub relocation: u32,
    pub symbol: u32,
    pub addend: i64,
}

/// One read or write of memory.
#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
#[sabi(kind(Prefix))]
pub struct MemoryAccess {
    /// A `SPACE_` code.
    #[sabi(last_prefix_field)]
    pub space: u32,
    /// `MEMORY_` bits.
    pub flags: u32,
    /// The bytes for each thread, or 0 if a register or a tensor's descriptor gives that.
    pub size: u32,
    /// Only the first so many lanes of the warp give an address. It is 32 except for matrices.
    pub lanes: u32,
}

/// What an inserted call passes.
#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
#[sabi(kind(Prefix))]
pub struct CallArgument {
    /// An `ARGUMENT_` code.
    #[sabi(last_prefix_field)]
    pub kind: u32,
    /// Of a register, its `FILE_` code.
    pub file: u32,
    pub value: u64,
}

/// A line that an instruction comes from.
#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
#[sabi(kind(Prefix))]
pub struct SourceFrame<'a> {
    #[sabi(last_prefix_field)]
    pub file: Bytes<'a>,
    /// The symbol's name of the inlined function that the line is in. Empty for the function whose code this is.
    pub inlined: Bytes<'a>,
    pub line: u32,
    /// 1 if the file is one of the CUDA toolkit's headers.
    pub is_in_toolkit: u32,
}

/// Why an instruction may not pass another.
#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
#[sabi(kind(Prefix))]
pub struct Dependence<'a> {
    /// A `DEPENDENCE_` code.
    #[sabi(last_prefix_field)]
    pub kind: u32,
    /// The index of the other one.
    pub instruction: u32,
    /// Of `DEPENDENCE_REGISTER`: the `FILE_` code and the number of one such register.
    pub file: u32,
    pub number: u32,
    /// One sentence that names both instructions.
    pub text: Bytes<'a>,
}

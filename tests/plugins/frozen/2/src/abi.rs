//! The C ABI between warpld and its plugins. `include/warpld.h` is generated from this file.
//!
//! Structs only grow at the end. Tables start with their size and arrays carry their stride, so
//! either side can be older than the other's idea of a struct.

#![allow(clippy::unnecessary_cast, reason = "in what `StableAbi` derives for `u8` fields")]

use std::ffi::c_void;
use std::marker::PhantomData;

use abi_stable::StableAbi;

/// Rises whenever the ABI grows. A host loads the plugins of its own and all earlier versions.
pub const ABI_VERSION: u32 = 2;

/// In place of an id: there is none, or it is not known yet.
pub const NONE: u32 = 0xffff_ffff;
/// In place of an offset: there is none, or it is not known yet.
pub const NO_OFFSET: u64 = 0xffff_ffff_ffff_ffff;

/// The inputs are read.
pub const STAGE_LOADED: u32 = 0;
/// Each symbol has its definition.
pub const STAGE_RESOLVED: u32 = 1;
/// Dead code is known.
pub const STAGE_PRUNED: u32 = 2;
/// Instructions may be edited.
pub const STAGE_CODE: u32 = 3;
/// Each kernel's registers, barriers and stack are known.
pub const STAGE_RESOURCES: u32 = 4;
/// Everything has its offset.
pub const STAGE_LAID_OUT: u32 = 5;
/// Every relocated value is known to fit.
pub const STAGE_RELOCATED: u32 = 6;
/// The cubin is complete, but has not replaced the output file.
pub const STAGE_FINAL: u32 = 7;

/// The pass runs once.
pub const SCOPE_LINK: u32 = 0;
/// The pass runs once for each live function, on several threads. Only at the code stage.
pub const SCOPE_FUNCTION: u32 = 1;

/// A setting that has no value.
pub const TYPE_UNSET: u32 = 0;
pub const TYPE_BOOL: u32 = 1;
pub const TYPE_INTEGER: u32 = 2;
pub const TYPE_STRING: u32 = 3;
/// A string that, in a pipeline file, is relative to that file.
pub const TYPE_PATH: u32 = 4;
/// Several paths: an array in a pipeline file, and joined by colons on the command line. A NUL ends each.
pub const TYPE_PATHS: u32 = 5;

pub const SEVERITY_INFO: u32 = 0;
pub const SEVERITY_WARNING: u32 = 1;
/// Fails the link once the pass returns.
pub const SEVERITY_ERROR: u32 = 2;
/// Shown only with `--notes`. This and the following are for a `Descriptor` only.
pub const SEVERITY_NOTE: u32 = 3;
/// A finding that depends on optimisation. Shown only with `--remarks`, and never promoted.
pub const SEVERITY_REMARK: u32 = 4;
/// `error*`: no output is written, but the pass's edits apply and all later steps run.
pub const SEVERITY_DEFERRED_ERROR: u32 = 5;
/// Ends the link once the pass returns, with the exit status of a fatal error.
pub const SEVERITY_FATAL: u32 = 6;

pub const LOG_ERROR: u32 = 1;
pub const LOG_WARN: u32 = 2;
pub const LOG_INFO: u32 = 3;
pub const LOG_DEBUG: u32 = 4;
pub const LOG_TRACE: u32 = 5;

pub const SYMBOL_OTHER: u32 = 0;
pub const SYMBOL_FUNCTION: u32 = 1;
pub const SYMBOL_VARIABLE: u32 = 2;
/// A texture, surface or sampler reference.
pub const SYMBOL_IMAGE: u32 = 3;
pub const SYMBOL_SECTION: u32 = 4;

pub const SPACE_NONE: u32 = 0;
pub const SPACE_GLOBAL: u32 = 1;
pub const SPACE_SHARED: u32 = 2;
pub const SPACE_CONSTANT: u32 = 3;

pub const IS_DEFINED: u32 = 1;
pub const IS_LOCAL: u32 = 2;
pub const IS_WEAK: u32 = 4;
pub const IS_KERNEL: u32 = 8;
pub const IS_MANAGED: u32 = 16;
pub const IS_ADDRESS_TAKEN: u32 = 32;
/// Of a function, from the pruned stage on: it is in the output.
pub const IS_LIVE: u32 = 64;
/// Of a function: a pass has changed more than its control fields.
pub const IS_EDITED: u32 = 128;

pub const SECTION_CODE: u32 = 0;
/// A kernel's constant bank 0.
pub const SECTION_PARAMETERS: u32 = 1;
/// A function's literals and jump tables, in constant bank 2.
pub const SECTION_POOL: u32 = 2;
pub const SECTION_SHARED: u32 = 3;
pub const SECTION_CONSTANT: u32 = 4;
pub const SECTION_GLOBAL: u32 = 5;
/// Debug information, or other bytes that are not loaded onto the GPU.
pub const SECTION_UNLOADED: u32 = 6;

pub const CALL_DIRECT: u32 = 0;
/// A call through a pointer may go there.
pub const CALL_INDIRECT: u32 = 1;
/// No call: the function uses that address.
pub const CALL_ADDRESS_USE: u32 = 2;

pub const FORMAT_FLAG: u32 = 1;
pub const FORMAT_BYTE: u32 = 2;
pub const FORMAT_HALF: u32 = 3;
pub const FORMAT_BYTES: u32 = 4;

pub const FILE_GENERAL: u32 = 0;
pub const FILE_UNIFORM: u32 = 1;
pub const FILE_PREDICATE: u32 = 2;
pub const FILE_UNIFORM_PREDICATE: u32 = 3;
/// Convergence barriers.
pub const FILE_BARRIER: u32 = 4;

/// Of an unknown instruction, or of none of the kinds below.
pub const CLASS_OTHER: u32 = 0;
/// Integer and logic operations, comparisons and moves.
pub const CLASS_INTEGER: u32 = 1;
/// Multiplication and addition of 32-bit numbers.
pub const CLASS_MULTIPLY: u32 = 2;
pub const CLASS_HALF: u32 = 3;
pub const CLASS_DOUBLE: u32 = 4;
/// Special functions, conversions and bit counts.
pub const CLASS_TRANSCENDENTAL: u32 = 5;
pub const CLASS_TENSOR: u32 = 6;
pub const CLASS_UNIFORM: u32 = 7;
/// Shared memory, and exchanges within a warp.
pub const CLASS_SHARED: u32 = 8;
/// Global, local and generic memory.
pub const CLASS_MEMORY: u32 = 9;
pub const CLASS_CONSTANT: u32 = 10;
pub const CLASS_TEXTURE: u32 = 11;
pub const CLASS_ASYNCHRONOUS: u32 = 12;
/// Special registers.
pub const CLASS_SPECIAL: u32 = 13;
pub const CLASS_SYNCHRONISATION: u32 = 14;
pub const CLASS_BRANCH: u32 = 15;
/// It stands for others, which the pass `expand` puts in its place.
pub const CLASS_PSEUDO: u32 = 16;

/// In place of a scoreboard: there is none. The hardware has those from 0 to 5.
pub const NO_SCOREBOARD: u8 = 7;

/// Without this the model does not cover the instruction, and only `TIMING_TAKES_WAITS` means anything.
pub const TIMING_IS_COVERED: u32 = 1;
/// The model has seen too little of it to be trusted, as of tcgen05.
pub const TIMING_IS_UNCONFIRMED: u32 = 2;
/// Which parts of the control field it may use.
pub const TIMING_TAKES_WRITE_SCOREBOARD: u32 = 4;
pub const TIMING_TAKES_READ_SCOREBOARD: u32 = 8;
pub const TIMING_TAKES_WAITS: u32 = 16;
/// Its stall must be 0.
pub const TIMING_DRAINS: u32 = 32;
/// It is a fence: what follows must wait for its write scoreboard, or else its read scoreboard.
pub const TIMING_IS_AWAITED: u32 = 64;
/// A scheduler should leave nothing in flight when it issues.
pub const TIMING_IS_BOUNDARY: u32 = 128;
/// It calls another function or returns to one, so anything in flight is a hazard.
pub const TIMING_LEAVES: u32 = 256;
/// It may be a load that acquires, so it must be done before the next instruction with `TIMING_ENDS_ACQUIRE`.
pub const TIMING_MAY_ACQUIRE: u32 = 512;
pub const TIMING_ENDS_ACQUIRE: u32 = 1024;
/// It is a branch, a barrier or a fence. The distances from its issuing are kept for more than speed.
pub const TIMING_SYNCHRONISES: u32 = 2048;
/// Its guard is negated.
pub const TIMING_GUARD_IS_NEGATED: u32 = 4096;
/// After it, the earlier operations of its source queue have read their sources.
pub const TIMING_ENDS_READS: u32 = 8192;

pub const ACCESS_WRITES: u8 = 1;
/// It happens at a time that only a scoreboard tells.
pub const ACCESS_IS_LATE: u8 = 2;
/// ptxas guards it only at times, so a scheduler should guard it, and a checker cannot insist.
pub const ACCESS_IS_DOUBTFUL: u8 = 4;
/// In place of a register in a `Timing`: there is none.
pub const NO_REGISTER: u16 = 0xffff;

pub const FLOW_NEXT: u32 = 0;
pub const FLOW_JUMP: u32 = 1;
/// An unknown instruction counts as this.
pub const FLOW_INDIRECT_JUMP: u32 = 2;
pub const FLOW_CALL: u32 = 3;
pub const FLOW_RETURN: u32 = 4;
pub const FLOW_EXIT: u32 = 5;

/// Without this an instruction has no mnemonic, and reads and writes every register.
pub const INSTRUCTION_IS_KNOWN: u32 = 1;
/// The next instruction can run after it.
pub const INSTRUCTION_FALLS_THROUGH: u32 = 2;

pub const OPERAND_REGISTER: u32 = 0;
pub const OPERAND_INTEGER: u32 = 1;
/// A distance in bytes from the instruction.
pub const OPERAND_TARGET: u32 = 2;
/// The bits of a floating-point number.
pub const OPERAND_FLOAT: u32 = 3;
/// A word, such as `SR_TID.X`, or the `c` and `desc` before a bracket.
pub const OPERAND_NAME: u32 = 4;

/// It has `-`, `~` or `!`.
pub const OPERAND_IS_NEGATED: u32 = 1;
pub const OPERAND_IS_ABSOLUTE: u32 = 2;
/// It is `RZ`, `URZ`, `PT` or `UPT`.
pub const OPERAND_IS_CONSTANT: u32 = 4;
/// It stands in square brackets.
pub const OPERAND_IS_IN_ADDRESS: u32 = 8;
/// It is the predicate before the mnemonic.
pub const OPERAND_IS_GUARD: u32 = 16;

/// Inserted code runs whenever the instruction is about to: branches to it land there.
pub const PLACE_BEFORE: u32 = 0;
/// It runs when execution goes on from the instruction to the next, and when a call returns.
pub const PLACE_AFTER: u32 = 1;
/// It runs once when the function is called. The index must be 0.
pub const PLACE_ENTRY: u32 = 2;

/// The relocations for the halves of an address, in an instruction with a 32-bit immediate.
pub const RELOCATION_LOW: u32 = 56;
pub const RELOCATION_HIGH: u32 = 57;

/// Borrowed bytes, with no NUL at the end. What the host hands out is valid until the pass returns.
#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
pub struct Bytes<'a> {
    pub(crate) data: *const u8,
    pub(crate) size: usize,
    pub(crate) lifetime: PhantomData<&'a u8>,
}

/// `count` rows, `stride` bytes apart. Rows grow, so never step by the size of the struct.
#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
pub struct Array {
    pub data: *const c_void,
    pub count: usize,
    pub stride: usize,
}

/// One instruction. Bit 0 is the lowest of `low`.
#[repr(C)]
#[derive(Clone, Copy, PartialEq, Eq, Debug, StableAbi)]
pub struct Word {
    pub low: u64,
    pub high: u64,
}

/// Names data that passes hand on. Two passes mean the same fact only if both fields agree.
#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
pub struct Fact<'a> {
    pub name: Bytes<'a>,
    pub version: u32,
}

/// The value of a setting: `integer` for a bool or an integer, `text` for a string or a path.
#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
pub struct Value<'a> {
    /// A `TYPE_` code.
    pub kind: u32,
    pub integer: i64,
    pub text: Bytes<'a>,
}

/// Returns the host's table for a service, or null if it has none of that name and version.
pub type GetInterface = unsafe extern "C" fn(name: Bytes<'_>, version: u32) -> *const c_void;

/// What a plugin's one exported function returns. It must stay valid while the plugin is loaded.
#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
#[sabi(kind(Prefix))]
pub struct Plugin {
    /// The size of this struct.
    pub size: u32,
    /// The `ABI_VERSION` that the plugin was built with.
    #[sabi(last_prefix_field)]
    pub abi_version: u32,
    /// Of `Pass`.
    pub passes: Array,
    /// The Rust SDK's description of these structs. Null in other languages.
    pub layout: *const c_void,
}

/// Describes a pass. Fields that it does not need are zero.
#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
#[sabi(kind(Prefix))]
pub struct Pass<'a> {
    /// Letters, digits, `-` and `_`.
    #[sabi(last_prefix_field)]
    pub name: Bytes<'a>,
    pub summary: Bytes<'a>,
    /// Returns 0 on success. It must not unwind.
    pub run: Option<unsafe extern "C" fn(context: *const Context) -> i32>,
    /// Where it runs unless the pipeline puts it elsewhere.
    pub stage: u32,
    /// Bit N allows stage N as well.
    pub other_stages: u32,
    pub scope: u32,
    /// Of `Setting`.
    pub options: Array,
    /// Of `Setting`. Knobs are shared by all passes that name them.
    pub knobs: Array,
    /// Of `Fact`: those that an earlier pass must provide.
    pub required: Array,
    pub provided: Array,
    /// Of `Fact`: those that no longer hold after this pass.
    pub invalidated: Array,
    /// Of `Descriptor`: the kinds of message that it can emit.
    pub descriptors: Array,
    /// Of `Fact`: those that it reads if an earlier pass has provided them.
    pub consulted: Array,
    /// Of `Fact`: it provides these too, but a function's value is dropped when an edit changes more than its
    /// control fields.
    pub assumed: Array,
    /// Bit N makes it run again at stage N, before the other passes there, if that is later than its place.
    pub repeats: u32,
}

/// Describes a kind of message. Users name it `PASS.CODE`.
#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
#[sabi(kind(Prefix))]
pub struct Descriptor<'a> {
    /// Letters, digits, `-` and `_`.
    #[sabi(last_prefix_field)]
    pub code: Bytes<'a>,
    /// A `SEVERITY_` code.
    pub severity: u32,
    /// What `warpld explain` prints.
    pub explanation: Bytes<'a>,
}

/// Describes an option or a knob.
#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
#[sabi(kind(Prefix))]
pub struct Setting<'a> {
    #[sabi(last_prefix_field)]
    pub name: Bytes<'a>,
    pub help: Bytes<'a>,
    /// A `TYPE_` code.
    pub kind: u32,
    /// As it would be typed on the command line. If empty, the setting may be unset.
    pub fallback: Bytes<'a>,
}

/// One run of a pass. Every service takes the very pointer that the pass was given. This struct
/// does not grow: new facts about a run come from the services.
#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
pub struct Context {
    pub stage: u32,
    /// The function that a function-scope pass is to work on.
    pub function: u32,
}

/// One relocatable cubin.
#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
#[sabi(kind(Prefix))]
pub struct Module<'a> {
    /// As messages name it: `a.o` or `libx.a:a.o`.
    #[sabi(last_prefix_field)]
    pub name: Bytes<'a>,
    /// The number of its PTX target.
    pub virtual_arch: u32,
    /// 130 for CUDA 13.0.
    pub toolkit: u32,
    /// Its functions have the ids from `first_function` on.
    pub first_function: u32,
    pub function_count: u32,
}

/// One module's definition or declaration of a name.
#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
#[sabi(kind(Prefix))]
pub struct Symbol<'a> {
    #[sabi(last_prefix_field)]
    pub name: Bytes<'a>,
    /// Of a function, where known: its result and parameters, such as `#ili`.
    pub prototype: Bytes<'a>,
    pub module: u32,
    /// A `SYMBOL_` code.
    pub kind: u32,
    /// A `SPACE_` code.
    pub space: u32,
    /// `IS_` bits.
    pub flags: u32,
    pub section: u32,
    pub function: u32,
    /// From the resolved stage on, the symbol that stands for this name.
    pub definition: u32,
    /// Its offset in its section. For a shared or common variable, its alignment.
    pub value: u64,
    pub size: u64,
    /// From the laid-out stage on, its offset in its output section or in shared memory.
    pub offset: u64,
}

/// An input section.
#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
#[sabi(kind(Prefix))]
pub struct Section<'a> {
    /// Only an unloaded section has one.
    #[sabi(last_prefix_field)]
    pub name: Bytes<'a>,
    /// Before relocation. Empty if the section is zero-filled.
    pub contents: Bytes<'a>,
    pub module: u32,
    /// A `SECTION_` code.
    pub kind: u32,
    /// The function that it belongs to.
    pub function: u32,
    pub size: u64,
    pub align: u64,
    /// From the laid-out stage on, its offset in its output section.
    pub offset: u64,
}

/// One definition of a function or kernel.
#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
#[sabi(kind(Prefix))]
pub struct Function<'a> {
    #[sabi(last_prefix_field)]
    pub name: Bytes<'a>,
    pub symbol: u32,
    /// The section of its code.
    pub section: u32,
    /// `IS_` bits.
    pub flags: u32,
    /// Its own needs, without those of its callees.
    pub registers: u32,
    pub frame_size: u32,
}

#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
#[sabi(kind(Prefix))]
pub struct Relocation {
    #[sabi(last_prefix_field)]
    pub offset: u64,
    /// Zero if the field itself holds the addend.
    pub addend: i64,
    /// An `R_CUDA_` number.
    pub kind: u32,
    pub symbol: u32,
}

/// A record of a function's `.nv.info` section.
#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
#[sabi(kind(Prefix))]
pub struct Attribute<'a> {
    /// An `EIATTR_` number.
    #[sabi(last_prefix_field)]
    pub attribute: u32,
    /// A `FORMAT_` code.
    pub format: u32,
    /// The value, in the byte and half formats.
    pub number: u32,
    /// The value, in the bytes format.
    pub payload: Bytes<'a>,
}

/// An edge of the call graph.
#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
#[sabi(kind(Prefix))]
pub struct Call {
    /// A `CALL_` code.
    #[sabi(last_prefix_field)]
    pub kind: u32,
    /// From the resolved stage on, the definition.
    pub symbol: u32,
}

/// What a live kernel needs, with all that it can call.
#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
#[sabi(kind(Prefix))]
pub struct Kernel {
    #[sabi(last_prefix_field)]
    pub function: u32,
    pub registers: u32,
    pub barriers: u32,
    /// `NONE` if recursion makes it unknown.
    pub stack: u32,
    /// From the laid-out stage on, its static shared memory without the system's reserved bytes.
    pub shared: u64,
}

/// A shared variable that gets an offset.
#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
#[sabi(kind(Prefix))]
pub struct SharedVariable {
    #[sabi(last_prefix_field)]
    pub symbol: u32,
    pub size: u64,
    pub align: u64,
    /// Where it goes unless this or a later pass moves it.
    pub offset: u64,
}

/// A section of code, data or debug information in the output.
#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
#[sabi(kind(Prefix))]
pub struct OutputSection<'a> {
    #[sabi(last_prefix_field)]
    pub name: Bytes<'a>,
    /// A `SECTION_` code.
    pub kind: u32,
    pub function: u32,
    pub size: u64,
    pub align: u64,
}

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
    /// Operations with the same number, unless that is 0, write their results in order.
    pub result_queue: u8,
    /// Likewise for reading their sources.
    pub source_queue: u8,
    /// The scoreboard on which a `DEPBAR` counts it, or `NO_SCOREBOARD`.
    pub named_scoreboard: u8,
    /// A `DEPBAR` waits until at most `limit` operations remain on this scoreboard.
    pub limited_scoreboard: u8,
    pub limit: u8,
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

/// Eight bytes of data that the driver fills with the address of a global variable.
#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
#[sabi(kind(Prefix))]
pub struct Pointer {
    #[sabi(last_prefix_field)]
    pub offset: u64,
    pub symbol: u32,
}

/// The service "sass", version 1: the target's instructions.
#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
#[sabi(kind(Prefix))]
pub struct Sass {
    #[sabi(last_prefix_field)]
    pub size: u32,
    /// From an array of `Word` to one of `Instruction`.
    pub decode: unsafe extern "C" fn(context: *const Context, words: Array) -> Array,
    /// The text of a word that is instruction `index`. If `is_exact` is 1, its control field and any bits that the
    /// text does not show follow, so that `assemble` gives the word back; empty if no text can.
    pub print: unsafe extern "C" fn(
        context: *const Context,
        word: Word,
        index: u32,
        is_exact: u32,
    ) -> Bytes<'static>,
    /// Sets `word` from nvdisasm's text, which may go on as in `; {stall=2 write=0 wait=1,3}`. Returns what is wrong
    /// with the text, or nothing.
    pub assemble: unsafe extern "C" fn(
        context: *const Context,
        text: Bytes<'_>,
        index: u32,
        word: *mut Word,
    ) -> Bytes<'static>,
    /// Changes the number of one of a word's operands. Returns 0 and leaves the word if it cannot have that value.
    pub set_operand:
        unsafe extern "C" fn(context: *const Context, word: *mut Word, operand: u32, value: i64) -> u32,
    /// The word with another control field.
    pub with_control: unsafe extern "C" fn(word: Word, control: Control) -> Word,
    /// Of `Block`, in the code's order. A call of a subroutine within the function leads to it, and its returns lead back.
    pub blocks: unsafe extern "C" fn(context: *const Context, function: u32) -> Array,
    /// Of `Registers`: for each instruction, those whose values may still be needed when it starts. At a call of
    /// another function and at a return to one, `outside` are needed.
    pub liveness: unsafe extern "C" fn(context: *const Context, function: u32, outside: Registers) -> Array,
    /// Why instructions cannot be inserted into a function or removed from it, or nothing if they can.
    pub why_immovable: unsafe extern "C" fn(context: *const Context, function: u32) -> Bytes<'static>,
    /// Of `Control`, one for each instruction.
    pub controls: unsafe extern "C" fn(context: *const Context, function: u32) -> Array,
    /// Of `Timing`, one for each instruction.
    pub timings: unsafe extern "C" fn(context: *const Context, function: u32) -> Array,
    /// Of `Access`.
    pub accesses: unsafe extern "C" fn(context: *const Context, function: u32) -> Array,
    /// Of `Latency`: a square table, with a row for each earlier kind and a column for each later one. It has
    /// figures for two accesses to one register of which one writes, and for the issuing of any two instructions.
    pub latencies: unsafe extern "C" fn(context: *const Context) -> Array,
}

/// The service "model", version 1. An id is a row's place in its array, and is the same at every
/// stage. Asking with a bad id, or too early, gives nothing and fails the pass.
#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
#[sabi(kind(Prefix))]
pub struct Model {
    #[sabi(last_prefix_field)]
    pub size: u32,
    /// The target, such as `sm_90a`.
    pub arch: unsafe extern "C" fn(context: *const Context) -> Bytes<'static>,
    /// Of `Module`.
    pub modules: unsafe extern "C" fn(context: *const Context) -> Array,
    /// Of `Symbol`.
    pub symbols: unsafe extern "C" fn(context: *const Context) -> Array,
    /// Of `Section`.
    pub sections: unsafe extern "C" fn(context: *const Context) -> Array,
    /// Of `Function`.
    pub functions: unsafe extern "C" fn(context: *const Context) -> Array,
    /// The definition of a global name, else its first mention, else `NONE`.
    pub find_symbol: unsafe extern "C" fn(context: *const Context, name: Bytes<'_>) -> u32,
    /// Of `Relocation`.
    pub relocations: unsafe extern "C" fn(context: *const Context, section: u32) -> Array,
    /// Of `Attribute`.
    pub attributes: unsafe extern "C" fn(context: *const Context, function: u32) -> Array,
    /// Of `Call`. Indirect calls are listed from the resolved stage on.
    pub calls: unsafe extern "C" fn(context: *const Context, function: u32) -> Array,
    /// Of `Word`.
    pub words: unsafe extern "C" fn(context: *const Context, function: u32) -> Array,
    /// Of `Kernel`, from the resources stage on.
    pub kernels: unsafe extern "C" fn(context: *const Context) -> Array,
    /// Of `SharedVariable`, from the resources stage on.
    pub shared_variables: unsafe extern "C" fn(context: *const Context) -> Array,
    /// Of `uint32_t`: the places in `kernels` of those that reach a row of `shared_variables`.
    pub shared_users: unsafe extern "C" fn(context: *const Context, row: u32) -> Array,
    /// Of `OutputSection`, from the laid-out stage on.
    pub output_sections: unsafe extern "C" fn(context: *const Context) -> Array,
    /// The cubin, at the final stage.
    pub image: unsafe extern "C" fn(context: *const Context) -> Bytes<'static>,
}

/// The service "edits", version 1. The host copies each edit. When the pass returns, it checks the
/// whole batch and applies it, or fails the link. Until then the model does not change.
#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
#[sabi(kind(Prefix))]
pub struct Edits {
    #[sabi(last_prefix_field)]
    pub size: u32,
    /// At the loaded stage: links one more file. It is not registered with the host program.
    pub add_input: unsafe extern "C" fn(context: *const Context, path: Bytes<'_>),
    /// At the loaded stage: defines a global or constant variable. Zeros follow `contents`.
    pub add_data: unsafe extern "C" fn(
        context: *const Context,
        name: Bytes<'_>,
        space: u32,
        size: u64,
        align: u64,
        contents: Bytes<'_>,
    ),
    /// Up to the resources stage: adds a section that is not loaded, or extends one.
    pub add_section: unsafe extern "C" fn(context: *const Context, name: Bytes<'_>, contents: Bytes<'_>),
    /// Up to the resolved stage: keeps a function and all that it reaches.
    pub add_root: unsafe extern "C" fn(context: *const Context, symbol: u32),
    /// At the resolved stage: sends the uses of `from` to `to`, except in `from` itself and in the
    /// functions `exempt`, an array of `uint32_t`. A wrapper exempts itself to call the original.
    pub redirect: unsafe extern "C" fn(context: *const Context, from: u32, to: u32, exempt: Array),
    /// Up to the code stage: sets a function's attribute, which must be one that names no symbol.
    pub set_attribute: unsafe extern "C" fn(
        context: *const Context,
        function: u32,
        attribute: u32,
        format: u32,
        number: u32,
        payload: Bytes<'_>,
    ),
    /// From the pruned to the resources stage: puts these live functions first in the output.
    pub order_functions: unsafe extern "C" fn(context: *const Context, functions: Array),
    /// At the resources stage: moves a shared variable. No two that one kernel reaches may overlap.
    pub set_shared_offset: unsafe extern "C" fn(context: *const Context, symbol: u32, offset: u64),
    /// At the code stage: replaces an instruction. Of a relocated one, only the control bits may change.
    pub replace_word: unsafe extern "C" fn(context: *const Context, function: u32, index: u32, word: Word),
    /// At the code stage: inserts an array of `NewInstruction` at a `PLACE_` of an instruction. All indices in a
    /// pass are those from before it.
    pub insert: unsafe extern "C" fn(
        context: *const Context,
        function: u32,
        index: u32,
        place: u32,
        instructions: Array,
    ),
    /// At the code stage: removes an instruction. Its neighbours or a `NOP` take over its stall and its waits.
    pub remove: unsafe extern "C" fn(context: *const Context, function: u32, index: u32),
    /// At the code stage: gives a function new control fields, as an array of `Control` with one for each instruction.
    pub set_controls: unsafe extern "C" fn(context: *const Context, function: u32, controls: Array),
    /// At the code stage: lets a function use so many more bytes of stack, below its frame.
    pub reserve_stack: unsafe extern "C" fn(context: *const Context, function: u32, size: u32),
    /// From the resolved to the resources stage: gives new contents, of any size, to a global variable that `add_data`
    /// made with contents. `pointers` is an array of `Pointer`.
    pub set_data:
        unsafe extern "C" fn(context: *const Context, symbol: u32, contents: Bytes<'_>, pointers: Array),
}

/// The service "settings", version 1. A pass may ask only for those that it declares.
#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
#[sabi(kind(Prefix))]
pub struct Settings {
    #[sabi(last_prefix_field)]
    pub size: u32,
    pub option: unsafe extern "C" fn(context: *const Context, name: Bytes<'_>) -> Value<'static>,
    pub knob: unsafe extern "C" fn(context: *const Context, name: Bytes<'_>) -> Value<'static>,
}

/// The service "facts", version 1: bytes that the host keeps for later passes. A fact has a value
/// for each function, and one for the whole link under the function `NONE`.
#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
#[sabi(kind(Prefix))]
pub struct Facts {
    #[sabi(last_prefix_field)]
    pub size: u32,
    /// Of a required or consulted fact. Empty if no value was set.
    pub get: unsafe extern "C" fn(context: *const Context, fact: Fact<'_>, function: u32) -> Bytes<'static>,
    /// Of a provided or assumed fact. Passes after this one see the value.
    pub set: unsafe extern "C" fn(context: *const Context, fact: Fact<'_>, function: u32, value: Bytes<'_>),
}

/// The service "diagnostics", version 1.
#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
#[sabi(kind(Prefix))]
pub struct Diagnostics {
    #[sabi(last_prefix_field)]
    pub size: u32,
    /// Tells the user something, after the pass's name. Further lines of `text` become notes.
    pub report: unsafe extern "C" fn(context: *const Context, severity: u32, text: Bytes<'_>),
    /// The highest `LOG_` level that anyone is listening to, or 0.
    pub log_level: unsafe extern "C" fn() -> u32,
    /// Sends an event to the host's log.
    pub log: unsafe extern "C" fn(level: u32, text: Bytes<'_>),
    /// Like `report`, under one of the pass's codes. Unless `function` is `NONE`, the host adds where the
    /// byte at `offset` of its code comes from in the source.
    pub emit: unsafe extern "C" fn(
        context: *const Context,
        code: Bytes<'_>,
        text: Bytes<'_>,
        function: u32,
        offset: u64,
    ),
    /// 1 if the user would see messages of this code, and 0 if looking for them can be skipped.
    pub is_shown: unsafe extern "C" fn(context: *const Context, code: Bytes<'_>) -> u32,
    /// Where the byte at `offset` of a function's code comes from, as `file:line`. Empty without line tables.
    pub locate: unsafe extern "C" fn(context: *const Context, function: u32, offset: u64) -> Bytes<'static>,
    /// A symbol's name as messages show it.
    pub demangle: unsafe extern "C" fn(context: *const Context, name: Bytes<'_>) -> Bytes<'static>,
}

/// Refers to every struct above, so that one comparison checks a Rust plugin's idea of them all.
/// cbindgen:ignore
#[repr(C)]
#[derive(StableAbi)]
#[sabi(kind(Prefix))]
pub struct Everything {
    #[sabi(last_prefix_field)]
    pub plugin: Plugin_Ref,
    pub pass: Pass_Ref<'static>,
    pub setting: Setting_Ref<'static>,
    pub module: Module_Ref<'static>,
    pub symbol: Symbol_Ref<'static>,
    pub section: Section_Ref<'static>,
    pub function: Function_Ref<'static>,
    pub relocation: Relocation_Ref,
    pub attribute: Attribute_Ref<'static>,
    pub call: Call_Ref,
    pub kernel: Kernel_Ref,
    pub shared_variable: SharedVariable_Ref,
    pub output_section: OutputSection_Ref<'static>,
    pub model: Model_Ref,
    pub edits: Edits_Ref,
    pub settings: Settings_Ref,
    pub facts: Facts_Ref,
    pub diagnostics: Diagnostics_Ref,
    pub descriptor: Descriptor_Ref<'static>,
    pub sass: Sass_Ref,
    pub instruction: Instruction_Ref<'static>,
    pub operand: Operand_Ref<'static>,
    pub block: Block_Ref,
    pub new_instruction: NewInstruction_Ref,
    pub timing: Timing_Ref,
    pub access: Access_Ref,
    pub latency: Latency,
    pub pointer: Pointer_Ref,
}

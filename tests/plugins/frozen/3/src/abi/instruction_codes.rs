//! The codes and bits that describe instructions and their timing.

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
/// It is one of tcgen05. The flags alone do not say enough about it: a scheduler must also follow `Order`.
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
/// It may depend on operations that share no register with it. Only those that `ORDER_PASS` allows stay in flight.
pub const TIMING_ORDERS_OTHERS: u32 = 16384;
/// It is a product of a warpgroup, which uses its general registers until its batch has been waited for.
pub const TIMING_IS_BATCHED: u32 = 32768;
/// It is the last product of its batch.
pub const TIMING_ENDS_BATCH: u32 = 65536;
/// It waits until at most `Timing::limit` batches remain.
pub const TIMING_AWAITS_BATCHES: u32 = 131072;

/// The ways to do without a wait for an earlier operation. In an `Order` each is shifted left by a `SIDE_` code.
/// The later operation overwrites the register, in the same block.
pub const ORDER_OVERWRITE: u16 = 1;
/// A wait for the later operation, which is in the same block, stands for the earlier one.
pub const ORDER_COVER: u16 = 16;
/// The earlier operation stays in flight while the later one issues.
pub const ORDER_PASS: u16 = 256;
/// The later operation uses the register under the opposite guard, in the same block.
pub const ORDER_EXCLUDE: u16 = 4096;

/// What the earlier operation still does: it writes its results, or reads one kind of source.
pub const SIDE_RESULT: u8 = 0;
pub const SIDE_SOURCE: u8 = 1;
pub const SIDE_UNIFORM: u8 = 2;
pub const SIDE_PREDICATE: u8 = 3;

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

/// An atomic access has all three.
pub const MEMORY_READS: u32 = 1;
pub const MEMORY_WRITES: u32 = 2;
pub const MEMORY_IS_ATOMIC: u32 = 4;
/// Further operands can make it smaller, or leave it out.
pub const MEMORY_MAY_BE_LESS: u32 = 8;
/// `ARGUMENT_ADDRESS` can pass its address. That of a constant or of a tensor cannot be passed.
pub const MEMORY_HAS_ADDRESS: u32 = 16;

/// A 32-bit constant, such as a number for the site.
pub const ARGUMENT_WORD: u32 = 0;
/// A 64-bit constant.
pub const ARGUMENT_LONG: u32 = 1;
/// The register `value` of `file`. A predicate gives 0 or 1.
pub const ARGUMENT_REGISTER: u32 = 2;
/// That register and the next, as 64 bits.
pub const ARGUMENT_PAIR: u32 = 3;
/// 1 if the instruction runs, and 0 if its guard is false.
pub const ARGUMENT_GUARD: u32 = 4;
/// The address of the instruction's memory access `value`, as 64 bits. A shared or local one is that of its own space.
pub const ARGUMENT_ADDRESS: u32 = 5;

/// One instruction writes a register that the other reads or writes.
pub const DEPENDENCE_REGISTER: u32 = 0;
/// They may touch the same memory, or one is atomic or volatile.
pub const DEPENDENCE_MEMORY: u32 = 1;
/// One is a barrier, a fence or a wait.
pub const DEPENDENCE_BARRIER: u32 = 2;
/// One is a branch or has to do with convergence, or they are in different blocks.
pub const DEPENDENCE_CONTROL_FLOW: u32 = 3;
/// The host does not know all effects of one of them, or all that describes the function.
pub const DEPENDENCE_UNKNOWN: u32 = 4;

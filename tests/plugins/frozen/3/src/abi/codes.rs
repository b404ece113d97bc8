//! The codes and bits that describe passes and the program.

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
/// This and the next are spaces of memory accesses, and not of variables.
pub const SPACE_LOCAL: u32 = 4;
/// The address tells whether it is global, shared or local.
pub const SPACE_GENERIC: u32 = 5;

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
/// Of a function: ptxas scheduled it for another chip of the family, so its control fields may be wrong for the target.
pub const IS_FOR_ANOTHER_CHIP: u32 = 256;
/// It comes from an input or a variable that a pass has added, such as a tool's runtime.
pub const IS_ADDED: u32 = 512;
/// It is part of a finished cubin, so it cannot be discarded, and only a global variable can be moved.
pub const IS_FIXED: u32 = 1024;
/// Of a function: the user has chosen others to rewrite, so edits to its code have no effect.
pub const IS_LEFT_OUT: u32 = 2048;

/// A flag of a pass: it has no meaning for a finished cubin, so the host does not run it on one.
pub const PASS_NEEDS_LINK: u32 = 1;

/// Of a symbol: a pass has discarded or folded it, so it is not in the output.
pub const IS_DISCARDED: u32 = 4096;

/// A flag of the link: its output is to be linked again.
pub const LINK_IS_PARTIAL: u32 = 1;
/// Unused code stays, as under `-g`.
pub const LINK_KEEPS_ALL_CODE: u32 = 2;

/// From sm_100 a cubin describes its program twice. This is the machine code, with its tables.
pub const IMAGE_MACHINE_CODE: u32 = 0;
/// What a driver makes the machine code anew from, for another GPU of the family.
pub const IMAGE_MERCURY: u32 = 1;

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

/// What is going to become of a symbol. It has no fate of its own, like a kernel's parameters or a section.
pub const FATE_NONE: u32 = 0;
pub const FATE_GOES: u32 = 1;
pub const FATE_STAYS: u32 = 2;
/// It stays because a pass has said so.
pub const FATE_KEPT: u32 = 3;

/// The stretches of memory in which variables have offsets. This is that of global variables with initial values.
pub const AREA_DATA: u32 = 0;
/// Global variables that start as zeros.
pub const AREA_ZEROS: u32 = 1;
pub const AREA_CONSTANT: u32 = 2;
/// Two shared variables may overlap if no kernel reaches both.
pub const AREA_SHARED: u32 = 3;

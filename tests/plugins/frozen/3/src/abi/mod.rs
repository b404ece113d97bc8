//! The C ABI between warpld and its plugins. `include/warpld.h` is generated from this module.
//!
//! Structs only grow at the end. Tables start with their size and arrays carry their stride, so
//! either side can be older than the other's idea of a struct.

#![allow(clippy::unnecessary_cast, reason = "in what `StableAbi` derives for `u8` fields")]

mod codes;
mod elf;
mod instruction_codes;
mod instructions;
mod model;
mod plugin;
mod services;

use abi_stable::StableAbi;

pub use codes::*;
pub use elf::*;
pub use instruction_codes::*;
pub use instructions::*;
pub use model::*;
pub use plugin::*;
pub use services::*;

/// Rises whenever the ABI grows. A host loads the plugins of its own and all earlier versions.
pub const ABI_VERSION: u32 = 3;

/// Refers to every struct of the ABI, so that one comparison checks a Rust plugin's idea of them all.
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
    pub order: Order_Ref,
    pub placement: Placement_Ref,
    pub decisions: Decisions_Ref,
    pub memory_access: MemoryAccess_Ref,
    pub call_argument: CallArgument_Ref,
    pub source_frame: SourceFrame_Ref<'static>,
    pub dependence: Dependence_Ref<'static>,
}

//! The rows that describe the program.

use abi_stable::StableAbi;

use super::Bytes;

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
    /// The part of `frame_size` that passes have reserved. It lies below the stack pointer, and the next reservation
    /// starts below it.
    pub reserved_stack: u32,
}

#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
#[sabi(kind(Prefix))]
pub struct Relocation {
    #[sabi(last_prefix_field)]
    pub offset: u64,
    /// Zero if the field itself holds the addend.
    pub addend: i64,
    /// A `RELOCATION_` number.
    pub kind: u32,
    pub symbol: u32,
    /// 1 if `addend` counts, and 0 if the field holds the addend.
    pub has_addend: u32,
}

/// A record of a function's `.nv.info` section.
#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
#[sabi(kind(Prefix))]
pub struct Attribute<'a> {
    /// An `ATTRIBUTE_` number.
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

/// Eight bytes of data that the driver fills with the address of a global variable.
#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
#[sabi(kind(Prefix))]
pub struct Pointer {
    #[sabi(last_prefix_field)]
    pub offset: u64,
    pub symbol: u32,
}

/// Where a variable goes.
#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
#[sabi(kind(Prefix))]
pub struct Placement {
    #[sabi(last_prefix_field)]
    pub symbol: u32,
    /// An `AREA_` code.
    pub area: u32,
    pub size: u64,
    pub align: u64,
    /// Within its area, unless this or a later pass moves it.
    pub offset: u64,
}

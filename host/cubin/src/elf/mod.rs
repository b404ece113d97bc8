//! The ELF container, with NVIDIA's section types and symbol conventions.

mod read;
pub mod write;

pub use read::{File, Symbols};

use crate::named_numbers;
use crate::reloc::RelocationType;

/// The first bytes of every ELF file.
pub const MAGIC: &[u8] = b"\x7fELF";
/// The ELF ABI version of CUDA 13.
pub const ABI_VERSION: u8 = 8;

named_numbers! {
    /// `e_type`.
    FileType(u16) {
        RELOCATABLE = 1,
        EXECUTABLE = 2,
        SHARED_OBJECT = 3,
    }
}

named_numbers! {
    /// `sh_type`.
    SectionType(u32) {
        NULL = 0,
        PROGBITS = 1,
        SYMTAB = 2,
        STRTAB = 3,
        RELA = 4,
        NOTE = 7,
        NOBITS = 8,
        REL = 9,
        SYMTAB_SHNDX = 18,
        INFO = 0x7000_0000,
        CALLGRAPH = 0x7000_0001,
        PROTOTYPE = 0x7000_0002,
        GLOBAL = 0x7000_0007,
        GLOBAL_INIT = 0x7000_0008,
        LOCAL = 0x7000_0009,
        SHARED = 0x7000_000a,
        RELOCATION_ACTIONS = 0x7000_000b,
        CONSTANT0 = 0x7000_0064,
        COMPAT = 0x7000_0086,
    }
}

impl SectionType {
    const BANKS: u32 = 18;

    /// The constant bank that a section of this type fills.
    pub fn bank(self) -> Option<Bank> {
        let number = self.0.checked_sub(Self::CONSTANT0.0)?;
        (number < Self::BANKS).then_some(Bank(number as u8))
    }

    /// Whether a section of this type takes no room in the file.
    pub fn is_zero_filled(self) -> bool {
        matches!(self, Self::NULL | Self::NOBITS | Self::GLOBAL | Self::LOCAL | Self::SHARED)
    }
}

named_numbers! {
    /// A constant bank: the first index of `c[bank][offset]`.
    Bank(u8) {
        /// A kernel's parameters and texture slots.
        PARAMETERS = 0,
        /// Literals and jump tables that the compiler made.
        POOL = 2,
        /// `__constant__` variables.
        USER = 3,
    }
}

/// The bits of `sh_flags`.
#[allow(missing_docs)]
pub mod flags {
    pub const WRITE: u64 = 0x1;
    pub const ALLOC: u64 = 0x2;
    pub const EXECUTE: u64 = 0x4;
    /// `sh_info` is a section index.
    pub const INFO_LINK: u64 = 0x40;
    pub const CUDA_NOTE: u64 = 0x100_0000;
    pub const TOOL_NOTE: u64 = 0x200_0000;
}

/// Section names. Those that end in a dot are followed by a function's name.
#[allow(missing_docs)]
pub mod names {
    pub const SECTION_NAMES: &str = ".shstrtab";
    pub const STRINGS: &str = ".strtab";
    pub const SYMBOLS: &str = ".symtab";
    pub const SYMBOL_SECTIONS: &str = ".symtab_shndx";
    pub const TOOL_NOTE: &str = ".note.nv.tkinfo";
    pub const CUDA_NOTE: &str = ".note.nv.cuinfo";
    pub const INFO: &str = ".nv.info";
    pub const FUNCTION_INFO: &str = ".nv.info.";
    pub const COMPAT: &str = ".nv.compat";
    pub const CALLGRAPH: &str = ".nv.callgraph";
    pub const PROTOTYPE: &str = ".nv.prototype";
    pub const RELOCATION_ACTIONS: &str = ".nv.rel.action";
    pub const REL: &str = ".rel";
    pub const RELA: &str = ".rela";
    pub const CODE: &str = ".text.";
    pub const PARAMETERS: &str = ".nv.constant0.";
    pub const POOL: &str = ".nv.constant2.";
    pub const USER_CONSTANTS: &str = ".nv.constant3";
    pub const GLOBAL: &str = ".nv.global";
    pub const GLOBAL_INIT: &str = ".nv.global.init";
    pub const KERNEL_SHARED: &str = ".nv.shared.";
    pub const OTHER_SHARED: &str = ".nv_debug.shared";
    pub const DEBUG_FRAME: &str = ".debug_frame";
    pub const DEBUG_LINE: &str = ".debug_line";

    pub const SASS_LINE: &str = ".nv_debug_line_sass";
    /// How the names start that the driver and ELF readers interpret.
    pub const RESERVED: [&str; 8] =
        [".nv.", ".note.nv.", ".text", REL, SYMBOLS, STRINGS, SECTION_NAMES, OTHER_SHARED];
    /// The debug sections in which each function has a self-contained entry.
    pub const BY_FUNCTION: [&str; 3] = [DEBUG_FRAME, DEBUG_LINE, SASS_LINE];
}

/// A section header.
#[derive(Clone, Copy, Debug, Default)]
#[allow(missing_docs)]
pub struct SectionHeader {
    pub name: u32,
    pub kind: SectionType,
    pub flags: u64,
    pub offset: u64,
    pub size: u64,
    pub link: u32,
    pub info: u32,
    pub align: u64,
    pub entry_size: u64,
}

/// The `sh_info` of a code section.
#[derive(Clone, Copy, Debug)]
pub struct CodeInfo {
    /// The index of the function's symbol.
    pub symbol: u32,
    /// The function's own register count before sm_90, and zero from then on.
    pub registers: u8,
}

impl CodeInfo {
    /// The largest symbol index that the field holds.
    pub const MAX_SYMBOL: u32 = 0xff_ffff;

    /// Splits the field.
    pub fn unpack(info: u32) -> Self {
        Self { symbol: info & Self::MAX_SYMBOL, registers: (info >> 24) as u8 }
    }

    /// Joins the field.
    pub fn pack(self) -> u32 {
        self.symbol | u32::from(self.registers) << 24
    }
}

named_numbers! {
    /// The low half of `st_info`.
    SymbolType(u8) {
        NONE = 0,
        OBJECT = 1,
        FUNCTION = 2,
        SECTION = 3,
        TEXTURE = 10,
        SAMPLER = 11,
        SURFACE = 12,
        /// A variable whose memory space is in `st_other`.
        CUDA_OBJECT = 13,
    }
}

named_numbers! {
    /// The high half of `st_info`.
    Binding(u8) {
        LOCAL = 0,
        GLOBAL = 1,
        WEAK = 2,
    }
}

named_numbers! {
    /// Where a variable lives.
    Space(u8) {
        NONE = 0,
        GLOBAL = 0x20,
        SHARED = 0x40,
        LOCAL = 0x60,
        CONSTANT = 0x80,
    }
}

/// `st_other`.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Default)]
pub struct SymbolFlags(pub u8);

impl SymbolFlags {
    const VISIBILITY: u8 = 0x03;
    const INTERNAL: u8 = 0x01;
    const MANAGED: u8 = 0x04;
    const KERNEL: u8 = 0x10;
    const SPACE: u8 = 0xe0;

    /// Whether the symbol only serves the link, as the compiler's literals and `_param` do.
    pub fn is_internal(self) -> bool {
        self.0 & Self::VISIBILITY == Self::INTERNAL
    }

    /// `__managed__`.
    pub fn is_managed(self) -> bool {
        self.0 & Self::MANAGED != 0
    }

    /// `__global__`.
    pub fn is_kernel(self) -> bool {
        self.0 & Self::KERNEL != 0
    }

    /// A variable's memory space.
    pub fn space(self) -> Space {
        Space(self.0 & Self::SPACE)
    }

    /// The flags as a linked cubin has them.
    pub fn without_space(self) -> Self {
        Self(self.0 & !Self::SPACE)
    }
}

/// Where a symbol is defined.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Default)]
pub enum Home<S = u32> {
    /// In another file, or by the driver.
    #[default]
    Undefined,
    /// The linker allocates it; its value is its alignment.
    Common,
    /// In this section.
    Section(S),
}

/// A symbol table entry.
#[derive(Clone, Copy, Debug, Default)]
#[allow(missing_docs)]
pub struct Symbol {
    pub name: u32,
    pub kind: SymbolType,
    pub binding: Binding,
    pub flags: SymbolFlags,
    pub home: Home,
    pub value: u64,
    pub size: u64,
}

/// A relocation against a symbol, which is named by its index unless `S` says otherwise.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Relocation<S = u32> {
    /// The offset of the instruction or datum in its section.
    pub offset: u64,
    /// How the value is written.
    pub kind: RelocationType,
    /// Whose address is written.
    pub symbol: S,
    /// `None` in a REL section, where the field itself holds the addend.
    pub addend: Option<i64>,
}

impl<S> Relocation<S> {
    /// The same relocation against `symbol`.
    pub fn against<T>(self, symbol: T) -> Relocation<T> {
        Relocation { offset: self.offset, kind: self.kind, symbol, addend: self.addend }
    }
}

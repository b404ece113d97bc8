//! The ELF container, with NVIDIA's section types and symbol conventions.

mod read;
pub mod replace;
pub mod write;

pub use read::{File, Symbols, Tables};

use crate::reloc::RelocationType;
use crate::{Image, named_numbers};

/// The first bytes of every ELF file.
pub const MAGIC: &[u8] = b"\x7fELF";
/// The ELF ABI version of CUDA 13.
pub const ABI_VERSION: u8 = 8;
/// The one that earlier releases use before sm_100.
pub const LEGACY_ABI_VERSION: u8 = 7;

/// The bits of `e_flags`.
mod file_flags {
    /// Where the byte with the architecture's number lies. ELF ABI 7 has it lowest.
    pub const ARCH_SHIFT: u32 = 8;
    /// Where ELF ABI 7 has the byte with the virtual architecture.
    pub const LEGACY_VIRTUAL_ARCH_SHIFT: u32 = 16;
    /// Where the byte with the index of the CUDA note's section lies.
    pub const CUDA_NOTE_SHIFT: u32 = 24;

    pub const CAPSULE: u32 = 0x02;
    pub const MACHINE_CODE_ONLY: u32 = 0x04;
    /// An `a` target, where `.nv.compat` does not say so.
    pub const ARCH_SPECIFIC: u32 = 0x08;
    /// Unified texture mode and 64-bit addresses.
    pub const LEGACY_DEFAULTS: u32 = 0x500;
    pub const LEGACY_ARCH_SPECIFIC: u32 = 0x800;
}

named_numbers! {
    /// `e_type`.
    FileType(u16) {
        RELOCATABLE = 1,
        EXECUTABLE = 2,
        SHARED_OBJECT = 3,
        /// A whole program that may still call the device runtime, from `nvcc -ewp`.
        EXTENSIBLE = 0xff00,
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
        RESOLVED_RELA = 0x7000_0003,
        GLOBAL = 0x7000_0007,
        GLOBAL_INIT = 0x7000_0008,
        LOCAL = 0x7000_0009,
        SHARED = 0x7000_000a,
        RELOCATION_ACTIONS = 0x7000_000b,
        RESERVED_SHARED = 0x7000_0015,
        CAPSULE = 0x7000_0016,
        CONSTANT0 = 0x7000_0064,
        MERCURY_IMAGE_SLOTS = 0x7000_0079,
        MERCURY_USER_CONSTANTS = 0x7000_007c,
        MERCURY_RELA = 0x7000_0082,
        MERCURY_INFO = 0x7000_0083,
        MERCURY_POOL = 0x7000_0084,
        MERCURY_SYMTAB = 0x7000_0085,
        COMPAT = 0x7000_0086,
        MERCURY_CALLGRAPH = 0x7000_008a,
        MERCURY_PROTOTYPE = 0x7000_008b,
    }
}

impl SectionType {
    const BANKS: u32 = 18;

    /// The constant bank that a section of this type fills.
    pub fn bank(self) -> Option<Bank> {
        let number = self.0.checked_sub(Self::CONSTANT0.0)?;
        (number < Self::BANKS).then_some(Bank(number as u8))
    }

    /// The type of a relocatable section that fills `bank`.
    pub fn of_bank(bank: Bank) -> Self {
        Self(Self::CONSTANT0.0 + u32::from(bank.0))
    }

    /// The type that a table of this type has in `image`.
    pub fn within(self, image: Image) -> Self {
        match (image, self) {
            (Image::Mercury, Self::SYMTAB) => Self::MERCURY_SYMTAB,
            (Image::Mercury, Self::RELA) => Self::MERCURY_RELA,
            (Image::Mercury, Self::INFO) => Self::MERCURY_INFO,
            (Image::Mercury, Self::CALLGRAPH) => Self::MERCURY_CALLGRAPH,
            (Image::Mercury, Self::PROTOTYPE) => Self::MERCURY_PROTOTYPE,
            _ => self,
        }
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
    /// The section is part of the Mercury image.
    pub const MERCURY: u64 = 0x1000_0000;

    const BARRIERS_SHIFT: u32 = 20;
    const BARRIERS_MASK: u8 = 0x7f;

    /// The barrier count that ELF ABI 7 keeps in a code section's flags.
    pub fn barriers(flags: u64) -> u8 {
        (flags >> BARRIERS_SHIFT) as u8 & BARRIERS_MASK
    }

    /// The flags that stand for such a count.
    pub fn of_barriers(count: u8) -> u64 {
        u64::from(count & BARRIERS_MASK) << BARRIERS_SHIFT
    }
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
    pub const LEGACY_CUDA_NOTE: &str = ".note.nv.cuver";
    pub const INFO: &str = ".nv.info";
    pub const FUNCTION_INFO: &str = ".nv.info.";
    pub const COMPAT: &str = ".nv.compat";
    pub const CALLGRAPH: &str = ".nv.callgraph";
    pub const PROTOTYPE: &str = ".nv.prototype";
    pub const RELOCATION_ACTIONS: &str = ".nv.rel.action";
    pub const REL: &str = ".rel";
    pub const RELA: &str = ".rela";
    pub const RESOLVED_RELA: &str = ".nv.resolvedrela";
    pub const CODE: &str = ".text.";
    pub const PARAMETERS: &str = ".nv.constant0.";
    pub const POOL: &str = ".nv.constant2.";
    pub const USER_CONSTANTS: &str = ".nv.constant3";
    pub const GLOBAL: &str = ".nv.global";
    pub const GLOBAL_INIT: &str = ".nv.global.init";
    pub const KERNEL_SHARED: &str = ".nv.shared.";
    pub const OTHER_SHARED: &str = ".nv_debug.shared";
    pub const DEBUG_FRAME: &str = ".debug_frame";
    pub const DEBUG_ABBREVIATIONS: &str = ".debug_abbrev";
    pub const DEBUG_INFO: &str = ".debug_info";
    pub const DEBUG_LINE: &str = ".debug_line";
    pub const DEBUG_STRINGS: &str = ".debug_str";
    pub const SASS_LINE: &str = ".nv_debug_line_sass";
    pub const REGISTER_PLACES: &str = ".nv_debug_info_reg_sass";
    pub const RESERVED_SHARED: &str = ".nv.shared.reserved.0";

    /// What the names of the Mercury image's sections start with, and those of its code.
    pub const MERCURY: &str = ".nv.merc";
    pub const CAPSULE: &str = ".nv.capmerc";
    pub const MERCURY_RELA: &str = ".nv.merc.rela";
    pub const MERCURY_IMAGE_SLOTS: &str = ".nv.constant.entry_image_header_indices.";
    pub const MERCURY_POOL: &str = ".nv.constant.optimizer.";
    pub const MERCURY_USER_CONSTANTS: &str = ".nv.constant.user";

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

impl SectionHeader {
    /// The image that the section is part of.
    pub fn image(&self) -> Image {
        if self.flags & flags::MERCURY == 0 { Image::Sass } else { Image::Mercury }
    }

    /// Whether the section takes no room in the file.
    pub fn is_zero_filled(&self) -> bool {
        use SectionType as Type;
        matches!(self.kind, Type::NULL | Type::NOBITS | Type::GLOBAL | Type::LOCAL | Type::SHARED)
            || self.kind == Type::RESERVED_SHARED && self.image() == Image::Sass
    }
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
    /// The register count has the bits above the symbol.
    const REGISTERS_SHIFT: u32 = Self::MAX_SYMBOL.count_ones();

    /// Splits the field.
    pub fn unpack(info: u32) -> Self {
        Self { symbol: info & Self::MAX_SYMBOL, registers: (info >> Self::REGISTERS_SHIFT) as u8 }
    }

    /// Joins the field.
    pub fn pack(self) -> u32 {
        self.symbol | u32::from(self.registers) << Self::REGISTERS_SHIFT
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
        /// The start of shared memory, which belongs to the system.
        RESERVED_SHARED = 0xa0,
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

    /// The flags of a symbol that only serves the link.
    pub fn internal(self) -> Self {
        Self(self.0 & !Self::VISIBILITY | Self::INTERNAL)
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

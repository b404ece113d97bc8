//! Encodes the fixed-size records of a cubin. Callers decide where each one goes.

use object::LittleEndian as LE;
use object::elf;
use object::write::elf::{self as raw, Encoder};

use super::{ABI_VERSION, FileType, Home, LEGACY_ABI_VERSION, Relocation, SectionHeader, Symbol, file_flags};
use crate::Format;
use crate::arch::Variant;

#[allow(missing_docs)]
pub mod size {
    pub const FILE_HEADER: u64 = 64;
    pub const SECTION_HEADER: u64 = 64;
    pub const SEGMENT: u64 = 56;
    pub const SYMBOL: u64 = 24;
    pub const SECTION_INDEX: u64 = 4;
    pub const REL: u64 = 16;
    pub const RELA: u64 = 24;
}

/// With this many sections, symbols need a table of extended section indices.
pub const EXTENDED_SECTION_COUNT: u32 = elf::SHN_LORESERVE as u32;
/// The alignment of the header tables and of every segment.
pub const TABLE_ALIGN: u64 = 8;

const OS_ABI: elf::OsAbi = elf::OsAbi(0x41);
const LEGACY_OS_ABI: elf::OsAbi = elf::OsAbi(0x33);

fn encoder() -> Encoder<LE> {
    Encoder::new(LE, true, elf::EM_CUDA)
}

/// What the file header says.
#[allow(missing_docs)]
pub struct FileHeader {
    pub format: Format,
    /// The lowest PTX target of the inputs.
    pub virtual_arch: u16,
    /// The index of `.note.nv.cuinfo`. The header has one byte for it, and all ones stands for any higher.
    pub cuda_note: u32,
    /// The index of `.shstrtab`.
    pub section_names: u32,
    pub section_table: u64,
    pub section_count: u32,
    pub segment_table: u64,
    pub segment_count: u32,
}

impl FileHeader {
    fn layout(&self) -> raw::FileHeaderLayout {
        raw::FileHeaderLayout {
            e_phoff: self.segment_table,
            segment_num: self.segment_count,
            e_shoff: self.section_table,
            section_num: self.section_count,
            shstrtab_index: self.section_names,
        }
    }

    fn flags(&self) -> u32 {
        let Format { arch, has_capsule, .. } = self.format;
        let only_if = |condition: bool, bits: u32| if condition { bits } else { 0 };
        let is_specific = arch.variant == Variant::Specific;
        if self.format.is_legacy() {
            let features =
                file_flags::LEGACY_DEFAULTS | only_if(is_specific, file_flags::LEGACY_ARCH_SPECIFIC);
            return u32::from(self.virtual_arch) << file_flags::LEGACY_VIRTUAL_ARCH_SHIFT
                | features
                | arch.number;
        }
        let kind = if has_capsule { file_flags::CAPSULE } else { file_flags::MACHINE_CODE_ONLY };
        let variant =
            only_if(is_specific && !self.format.conventions().has_cuda_note, file_flags::ARCH_SPECIFIC);
        let note = self.cuda_note.min(u8::MAX.into());
        note << file_flags::CUDA_NOTE_SHIFT | arch.number << file_flags::ARCH_SHIFT | kind | variant
    }

    /// Appends the file header.
    pub fn write(&self, out: &mut Vec<u8>) {
        let (is_legacy, start) = (self.format.is_legacy(), out.len());
        let file_type = if self.format.is_relocatable { FileType::RELOCATABLE } else { FileType::EXECUTABLE };
        let header = raw::FileHeader {
            os_abi: if is_legacy { LEGACY_OS_ABI } else { OS_ABI },
            abi_version: if is_legacy { LEGACY_ABI_VERSION } else { ABI_VERSION },
            e_type: elf::FileType(file_type.0),
            e_machine: elf::EM_CUDA,
            e_entry: 0,
            e_flags: elf::FileFlags(self.flags()),
        };
        encoder().file_header(out, &header, &self.layout()).expect("a cubin with segments also has sections");
        if is_legacy {
            let version = start + std::mem::offset_of!(elf::FileHeader64<LE>, e_version);
            out[version..version + 4].copy_from_slice(&self.format.release.0.to_le_bytes());
        }
    }

    /// Appends section header 0, which holds the counts that are too large for the file header.
    pub fn write_null_section(&self, out: &mut Vec<u8>) {
        encoder().null_section_header(out, &self.layout());
    }
}

/// Appends a section header.
pub fn section_header(out: &mut Vec<u8>, header: &SectionHeader) {
    let header = raw::SectionHeader {
        sh_name: header.name,
        sh_type: elf::SectionType(header.kind.0),
        sh_flags: elf::SectionFlags(header.flags),
        sh_addr: 0,
        sh_offset: header.offset,
        sh_size: header.size,
        sh_link: header.link,
        sh_info: header.info,
        sh_addralign: header.align,
        sh_entsize: header.entry_size,
    };
    encoder().section_header(out, &header);
}

/// Appends a symbol. Returns its entry for the table of extended section indices.
pub fn symbol(out: &mut Vec<u8>, symbol: &Symbol) -> u32 {
    let (section, st_shndx) = match symbol.home {
        Home::Undefined => (None, elf::SHN_UNDEF),
        Home::Common => (None, elf::SHN_COMMON),
        Home::Section(index) => (Some(index), elf::SHN_UNDEF),
    };
    let symbol = raw::Sym {
        section,
        st_name: symbol.name,
        st_info: elf::SymbolInfo(symbol.binding.0 << 4 | symbol.kind.0),
        st_other: elf::SymbolOther(symbol.flags.0),
        st_shndx,
        st_value: symbol.value,
        st_size: symbol.size,
    };
    encoder().symbol(out, &symbol).unwrap_or(0)
}

/// Appends a RELA entry if the relocation has an addend, and otherwise a REL entry.
pub fn relocation(out: &mut Vec<u8>, relocation: &Relocation) {
    let entry = raw::Rel {
        r_offset: relocation.offset,
        r_sym: relocation.symbol,
        r_type: elf::RelocationType(relocation.kind.0),
        r_addend: relocation.addend.unwrap_or(0),
    };
    encoder().relocation(out, relocation.addend.is_some(), &entry);
}

/// How a segment may be used.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[allow(missing_docs)]
pub enum Access {
    Read,
    Execute,
    Write,
}

/// A program header. All addresses in a cubin are zero.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Segment {
    /// Whether this is the entry that says where the program headers are, and loads nothing.
    pub is_table: bool,
    pub access: Access,
    pub offset: u64,
    pub file_size: u64,
    pub memory_size: u64,
}

impl Segment {
    /// Appends the program header.
    pub fn write(&self, out: &mut Vec<u8>) {
        let p_type = if self.is_table { elf::PT_PHDR } else { elf::PT_LOAD };
        let p_flags = match self.access {
            Access::Read => elf::PF_R,
            Access::Execute => elf::PF_R | elf::PF_X,
            Access::Write => elf::PF_R | elf::PF_W,
        };
        let header = raw::ProgramHeader {
            p_type,
            p_flags,
            p_offset: self.offset,
            p_vaddr: 0,
            p_paddr: 0,
            p_filesz: self.file_size,
            p_memsz: self.memory_size,
            p_align: TABLE_ALIGN,
        };
        encoder().program_header(out, &header);
    }
}

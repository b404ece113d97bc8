//! Encodes the fixed-size records of a cubin. Callers decide where each one goes.

use object::LittleEndian as LE;
use object::elf;
use object::write::elf::{self as raw, Encoder};

use super::{ABI_VERSION, FileType, Home, Relocation, SectionHeader, Symbol};
use crate::Arch;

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
const MACHINE_CODE_ONLY: u32 = 0x04;

fn encoder() -> Encoder<LE> {
    Encoder::new(LE, true, elf::EM_CUDA)
}

/// What the file header says.
#[allow(missing_docs)]
pub struct FileHeader {
    pub file_type: FileType,
    pub arch: Arch,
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

    /// Appends the file header.
    pub fn write(&self, out: &mut Vec<u8>) {
        let header = raw::FileHeader {
            os_abi: OS_ABI,
            abi_version: ABI_VERSION,
            e_type: elf::FileType(self.file_type.0),
            e_machine: elf::EM_CUDA,
            e_entry: 0,
            e_flags: elf::FileFlags(
                self.cuda_note.min(u8::MAX.into()) << 24 | self.arch.number << 8 | MACHINE_CODE_ONLY,
            ),
        };
        encoder().file_header(out, &header, &self.layout()).expect("a cubin with segments also has sections");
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

/// What a program header describes.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum SegmentKind {
    /// The table of program headers.
    Table,
    /// Loaded, readable and executable.
    Code,
    /// Loaded, readable and writable.
    Data,
}

/// A program header. All addresses in a cubin are zero.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Segment {
    pub kind: SegmentKind,
    pub offset: u64,
    pub file_size: u64,
    pub memory_size: u64,
}

impl Segment {
    /// Appends the program header.
    pub fn write(&self, out: &mut Vec<u8>) {
        let (p_type, p_flags) = match self.kind {
            SegmentKind::Table => (elf::PT_PHDR, elf::PF_R | elf::PF_X),
            SegmentKind::Code => (elf::PT_LOAD, elf::PF_R | elf::PF_X),
            SegmentKind::Data => (elf::PT_LOAD, elf::PF_R | elf::PF_W),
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

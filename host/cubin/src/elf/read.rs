//! Reads 64-bit little-endian ELF files: cubins and host objects.

use std::cell::Cell;

use object::elf::{self, FileHeader64, Rel64, Rela64, SectionHeader64, Sym64};
use object::read::elf::FileHeader as _;
use object::{LittleEndian as LE, Pod, pod};

use super::{
    ABI_VERSION, Binding, FileType, Home, LEGACY_ABI_VERSION, Relocation, SectionHeader, SectionType, Symbol,
    SymbolFlags, SymbolType, file_flags,
};
use crate::arch::{Arch, Variant};
use crate::compat;
use crate::info::Records;
use crate::note::CudaNote;
use crate::reloc::RelocationType;
use crate::{Error, Release, Result, bytes_at, c_string, limits, malformed};

/// An ELF file whose section table has been found.
pub struct File<'a> {
    data: &'a [u8],
    header: &'a FileHeader64<LE>,
    sections: &'a [SectionHeader64<LE>],
    section_names: &'a [u8],
}

/// Offsets in the file.
#[allow(missing_docs)]
pub struct Tables {
    pub sections: u64,
    pub segments: std::ops::Range<u64>,
    pub section_names: u64,
}

impl<'a> File<'a> {
    /// Whether `data` starts like an ELF file of a word size or byte order that CUDA does not use.
    pub fn is_foreign(data: &[u8]) -> bool {
        // The class is 1 for 32 bits and 2 for 64. The byte order after it is 1 for little-endian and 2 for big.
        matches!(data.get(4..6), Some([1, 1 | 2] | [2, 2]))
    }

    /// Checks the file header and the section table.
    pub fn parse(data: &'a [u8]) -> Result<Self> {
        if data.len() < size_of::<FileHeader64<LE>>() {
            malformed!("it is truncated: {} bytes are too few for an ELF header", data.len());
        }
        let header = FileHeader64::<LE>::parse(data)
            .ok()
            .filter(|header| header.endian().is_ok())
            .ok_or_else(|| Error::Malformed("it is not a 64-bit little-endian ELF file".into()))?;
        let sections = header.section_headers(LE, data).map_err(|_| {
            let (start, size) = (header.e_shoff(LE), data.len());
            Error::Malformed(format!(
                "it is truncated or damaged: the section table at byte {start} does not fit in {size} bytes"
            ))
        })?;
        limits::check("sections", sections.len() as u64, limits::TABLE_ENTRIES)?;
        let mut file = Self { data, header, sections, section_names: &[] };
        if !sections.is_empty() {
            let names = header.shstrndx(LE, data).ok().and_then(|index| file.section(index).ok());
            let Some(names) = names.filter(|names| names.kind == SectionType::STRTAB) else {
                malformed!("its header names no table of section names");
            };
            file.section_names = file.contents(&names)?;
        }
        Ok(file)
    }

    /// Refuses sections that stand for far more bytes than the file has, by overlapping or by alignment.
    pub fn check_extent(&self) -> Result<()> {
        let (mut size, mut padding) = (0_u64, 0_u64);
        for section in self.sections() {
            // One that is too large by itself gets a message of its own.
            size += self.contents(&section).map_or(0, |contents| contents.len() as u64);
            padding += if section.align > limits::ALIGN { 0 } else { section.align };
        }
        limits::check("bytes in overlapping sections", size, self.data.len() as u64 * limits::REUSE)?;
        limits::check("bytes of alignment in all", padding, limits::PADDING)
    }

    /// Whether `data` starts like a 32-bit cubin.
    pub fn is_narrow_cubin(data: &[u8]) -> bool {
        let machine = bytes_at(data, std::mem::offset_of!(FileHeader64<LE>, e_machine));
        data.starts_with(super::MAGIC)
            && Self::is_foreign(data)
            && machine.map(u16::from_le_bytes) == Some(elf::EM_CUDA.0)
    }

    /// Whether this is a cubin, and not a host file.
    pub fn is_cuda(&self) -> bool {
        self.header.e_machine(LE) == elf::EM_CUDA
    }

    /// The length of the file.
    pub fn size(&self) -> usize {
        self.data.len()
    }

    /// Relocatable, linked or shared.
    pub fn file_type(&self) -> FileType {
        FileType(self.header.e_type(LE).0)
    }

    /// The version of NVIDIA's ELF conventions.
    pub fn abi_version(&self) -> u8 {
        self.header.e_ident.abi_version
    }

    /// The number of the architecture that a cubin's code is for.
    pub fn arch_number(&self) -> u32 {
        let shift = if self.abi_version() < ABI_VERSION { 0 } else { file_flags::ARCH_SHIFT };
        self.header.e_flags(LE).0 >> shift & 0xff
    }

    /// The same, with the suffix `a` if the code is for that one GPU.
    pub fn arch(&self) -> Result<Arch> {
        let mask = if self.abi_version() < ABI_VERSION {
            file_flags::LEGACY_ARCH_SPECIFIC
        } else {
            file_flags::ARCH_SPECIFIC
        };
        let mut is_specific = self.header.e_flags(LE).0 & mask != 0;
        if let Some(section) = self.sections().find(|section| section.kind == SectionType::COMPAT) {
            is_specific |= compat::is_for_one_gpu(Records::parse(self.contents(&section)?)?);
        }
        Ok(Arch {
            number: self.arch_number(),
            variant: if is_specific { Variant::Specific } else { Variant::Plain },
        })
    }

    /// Whether a cubin holds a Mercury image.
    pub fn has_capsule(&self) -> bool {
        self.abi_version() >= ABI_VERSION && self.header.e_flags(LE).0 & file_flags::CAPSULE != 0
    }

    /// What a cubin of ELF ABI 7 says in its header, and later ones in a note.
    pub fn legacy_note(&self) -> Option<CudaNote> {
        (self.abi_version() == LEGACY_ABI_VERSION).then(|| CudaNote {
            virtual_arch: (self.header.e_flags(LE).0 >> file_flags::LEGACY_VIRTUAL_ARCH_SHIFT & 0xff) as u16,
            release: Release(self.header.e_version(LE)),
        })
    }

    /// Where the tables lie that the file's header names.
    pub fn tables(&self) -> Tables {
        let start = self.header.e_phoff(LE);
        let size = u64::from(self.header.e_phnum(LE)) * u64::from(self.header.e_phentsize(LE));
        let section_names = self.section_names.first().and_then(|first| self.data.element_offset(first));
        Tables {
            sections: self.header.e_shoff(LE),
            segments: start..start.saturating_add(size),
            section_names: section_names.unwrap_or(0) as u64,
        }
    }

    /// All section headers, the null one included.
    pub fn sections(&self) -> impl ExactSizeIterator<Item = SectionHeader> + use<'a> {
        self.sections.iter().map(section_header)
    }

    /// The section header with this index.
    pub fn section(&self, index: u32) -> Result<SectionHeader> {
        match self.sections.get(index as usize) {
            Some(raw) => Ok(section_header(raw)),
            None => malformed!("it refers to section {index}, but has only {}", self.sections.len()),
        }
    }

    /// A section's name.
    pub fn name(&self, section: &SectionHeader) -> Result<&'a [u8]> {
        c_string(self.section_names, section.name as usize)
            .ok_or_else(|| Error::Malformed("a section's name lies outside the table of names".into()))
    }

    /// Whether a section's name is `prefix` and then `length` more bytes. Unlike [`File::name`],
    /// this takes no longer for a long name.
    pub fn name_has_shape(&self, section: &SectionHeader, prefix: &str, length: usize) -> bool {
        let name = self.section_names.get(section.name as usize..).unwrap_or_default();
        name.starts_with(prefix.as_bytes()) && name.get(prefix.len() + length) == Some(&0)
    }

    /// Like [`File::name_has_shape`], for a name of any length.
    pub fn name_starts_with(&self, section: &SectionHeader, prefix: &[u8]) -> bool {
        self.section_names.get(section.name as usize..).is_some_and(|name| name.starts_with(prefix))
    }

    /// A section's name for use in a message.
    pub fn describe(&self, section: &SectionHeader) -> String {
        format!("section '{}'", String::from_utf8_lossy(self.name(section).unwrap_or(b"?")))
    }

    /// A section's bytes; none if it is zero-filled.
    pub fn contents(&self, section: &SectionHeader) -> Result<&'a [u8]> {
        if section.is_zero_filled() {
            return Ok(&[]);
        }
        let rest = self.data.get(section.offset as usize..);
        match rest.and_then(|rest| rest.get(..section.size as usize)) {
            Some(contents) => Ok(contents),
            None => {
                malformed!("it is truncated or damaged: {} lies outside the file", self.describe(section))
            }
        }
    }

    fn table<T: Pod>(&self, section: &SectionHeader) -> Result<&'a [T]> {
        pod::slice_from_all_bytes(self.contents(section)?).map_err(|()| {
            Error::Malformed(format!("{} ends in the middle of an entry", self.describe(section)))
        })
    }

    /// The symbol table in section `index`.
    pub fn symbols(&self, index: u32) -> Result<Symbols<'a>> {
        let table = self.section(index)?;
        let extension =
            self.sections().find(|other| other.kind == SectionType::SYMTAB_SHNDX && other.link == index);
        let entries = self.table(&table)?;
        limits::check("symbols", entries.len() as u64, limits::TABLE_ENTRIES)?;
        Ok(Symbols {
            entries,
            unread: Cell::new(u64::MAX),
            strings: self.contents(&self.section(table.link)?)?,
            section_indices: extension.map_or(Ok(&[][..]), |extension| self.contents(&extension))?,
        })
    }

    /// The same for a reader that copies each name once, and so fails if very many share one long name.
    pub fn symbols_to_copy(&self, index: u32) -> Result<Symbols<'a>> {
        Ok(Symbols { unread: Cell::new(self.data.len() as u64 * limits::REUSE), ..self.symbols(index)? })
    }

    /// The entries of a REL or RELA section.
    pub fn relocations(&self, section: &SectionHeader) -> Result<impl Iterator<Item = Relocation> + use<'a>> {
        let (rel, rela): (&[Rel64<LE>], &[Rela64<LE>]) = match section.kind {
            SectionType::REL => (self.table(section)?, &[]),
            _ => (&[], self.table(section)?),
        };
        let entry = |offset: u64, info: u64, addend| Relocation {
            offset,
            kind: RelocationType(info as u32),
            symbol: (info >> 32) as u32,
            addend,
        };
        let rel = rel.iter().map(move |raw| entry(raw.r_offset.get(LE), raw.r_info.get(LE), None));
        let rela = rela
            .iter()
            .map(move |raw| entry(raw.r_offset.get(LE), raw.r_info.get(LE), Some(raw.r_addend.get(LE))));
        Ok(rel.chain(rela))
    }
}

fn section_header(raw: &SectionHeader64<LE>) -> SectionHeader {
    SectionHeader {
        name: raw.sh_name.get(LE),
        kind: SectionType(raw.sh_type.get(LE).0),
        flags: raw.sh_flags.get(LE).0,
        offset: raw.sh_offset.get(LE),
        size: raw.sh_size.get(LE),
        link: raw.sh_link.get(LE),
        info: raw.sh_info.get(LE),
        align: raw.sh_addralign.get(LE),
        entry_size: raw.sh_entsize.get(LE),
    }
}

/// A symbol table with its strings.
pub struct Symbols<'a> {
    entries: &'a [Sym64<LE>],
    strings: &'a [u8],
    section_indices: &'a [u8],
    /// How many more bytes of names may be read.
    unread: Cell<u64>,
}

impl<'a> Symbols<'a> {
    /// The number of symbols, the null one included.
    pub fn count(&self) -> u32 {
        self.entries.len() as u32
    }

    /// The symbol with this index.
    pub fn get(&self, index: u32) -> Result<Symbol> {
        let Some(raw) = self.entries.get(index as usize) else {
            malformed!("it refers to symbol {index}, but has only {}", self.count());
        };
        let home = match raw.st_shndx.get(LE) {
            elf::SHN_UNDEF => Home::Undefined,
            elf::SHN_COMMON => Home::Common,
            elf::SHN_XINDEX => match bytes_at(self.section_indices, 4 * index as usize) {
                Some(section) => Home::Section(u32::from_le_bytes(section)),
                None => malformed!("symbol {index} has no entry in the table of extended section indices"),
            },
            section if section.0 < elf::SHN_LORESERVE => Home::Section(section.0.into()),
            section => malformed!("symbol {index} has the unknown section index {:#x}", section.0),
        };
        Ok(Symbol {
            name: raw.st_name.get(LE),
            kind: SymbolType(raw.st_info.0 & 0xf),
            binding: Binding(raw.st_info.0 >> 4),
            flags: SymbolFlags(raw.st_other.0),
            home,
            value: raw.st_value.get(LE),
            size: raw.st_size.get(LE),
        })
    }

    /// A symbol's name or a prototype, by its offset.
    pub fn string(&self, offset: u32) -> Result<&'a [u8]> {
        let Some(name) = c_string(self.strings, offset as usize) else {
            malformed!("a name lies outside the string table");
        };
        let Some(unread) = self.unread.get().checked_sub(name.len() as u64) else {
            malformed!("its names add up to more than the limit of {} times its size", limits::REUSE);
        };
        self.unread.set(unread);
        Ok(name)
    }
}

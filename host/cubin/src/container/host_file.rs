//! What objects, shared libraries and programs have in common.

use std::ops::Range;

use object::LittleEndian as LE;
use object::elf::{self as raw, FileHeader64, SectionHeader64, Sym64};
use object::pod::{self, Pod};
use object::read::elf::{FileHeader as _, SectionHeader as _, SectionTable};

use super::patchwork::{Piece, Splices, size_of_all};
use super::{Replacement, Site, assemble, program, sites_in};
use crate::host::{BYTECODE_SYMBOLS, LINKED_CODE, RELOCATABLE_CODE};
use crate::{Error, Result, elf, malformed, unknown};

/// Holds what is left of the fatbins that an earlier rewrite has moved.
pub const VACATED: &str = ".warpld.vacated";

pub struct HostFile<'a> {
    pub data: &'a [u8],
    /// Where it starts in the whole file. It may be a member of an archive.
    pub base: u64,
    pub header: &'a FileHeader64<LE>,
    pub sections: SectionTable<'a, FileHeader64<LE>>,
    pub fatbin_sections: Vec<FatbinSection>,
}

pub struct FatbinSection {
    pub index: usize,
    pub is_relocatable: bool,
    /// Its places among the container's sites.
    pub sites: Range<usize>,
}

/// A symbol, between its offset in the file and the index of its section.
type PlacedSymbol<'a> = (u64, &'a Sym64<LE>, Option<usize>);

pub fn damaged(error: object::Error) -> Error {
    Error::Malformed(format!("it is truncated or damaged ({error})"))
}

impl<'a> HostFile<'a> {
    /// Reads `range` of `whole`, and adds its fatbins to `sites`.
    pub fn parse(
        whole: &'a [u8],
        range: Range<u64>,
        member: Option<&'a [u8]>,
        sites: &mut Vec<Site<'a>>,
    ) -> Result<Self> {
        let data = &whole[range.start as usize..range.end as usize];
        if elf::File::is_foreign(data) {
            unknown!("it is not a 64-bit little-endian ELF file");
        }
        let header = FileHeader64::<LE>::parse(data).map_err(damaged)?;
        if ![raw::EM_X86_64, raw::EM_AARCH64].contains(&header.e_machine(LE)) {
            unknown!("it is for neither x86-64 nor AArch64");
        }
        if ![raw::ET_REL, raw::ET_EXEC, raw::ET_DYN].contains(&header.e_type(LE)) {
            unknown!("it is not an object, a shared library or a program");
        }
        let sections = header.sections(LE, data).map_err(damaged)?;
        if sections.is_empty() {
            unknown!("it has no section headers, by which its device code would be found");
        }
        let mut file = Self { data, base: range.start, header, sections, fatbin_sections: Vec::new() };
        for (index, section) in sections.iter().enumerate().skip(1) {
            let (name, contents) = (file.name(section)?, section.data(LE, data).map_err(damaged)?);
            // Reading an empty section does not check where it is.
            if section.sh_type(LE) == raw::SHT_PROGBITS && section.sh_offset(LE) > data.len() as u64 {
                malformed!("it is truncated or damaged (a section starts beyond its end)");
            }
            if name.starts_with(BYTECODE_SYMBOLS)
                && memchr::memmem::find(contents, b"__cudaRegister").is_some()
            {
                unknown!("it was compiled with -flto, so the host's link would make its device code anew");
            }
            let is_relocatable = name == RELOCATABLE_CODE.as_bytes();
            if is_relocatable || name == LINKED_CODE.as_bytes() {
                if section.sh_type(LE) != raw::SHT_PROGBITS {
                    malformed!(
                        "its section of device code has no contents, as in a file of debug information"
                    );
                }
                let (start, first) = (file.base + section.sh_offset(LE), sites.len());
                sites.extend(sites_in(whole, start..start + contents.len() as u64, member)?);
                file.fatbin_sections.push(FatbinSection { index, is_relocatable, sites: first..sites.len() });
            }
        }
        if !file.is_object() {
            program::find_uses(&file, sites)?;
        }
        Ok(file)
    }

    pub fn is_object(&self) -> bool {
        self.header.e_type(LE) == raw::ET_REL
    }

    pub fn name(&self, section: &SectionHeader64<LE>) -> Result<&'a [u8]> {
        self.sections.section_name(LE, section).map_err(damaged)
    }

    pub fn section(&self, index: usize) -> Result<&'a SectionHeader64<LE>> {
        self.sections.section(object::SectionIndex(index)).map_err(damaged)
    }

    pub fn splices(&self) -> Splices {
        Splices::new(self.base..self.base + self.data.len() as u64)
    }

    /// The rows of a table, each with its offset in the file.
    pub fn rows<T: Pod>(
        &self,
        section: &SectionHeader64<LE>,
    ) -> Result<impl Iterator<Item = (u64, &'a T)> + use<'a, T>> {
        let bytes = section.data(LE, self.data).map_err(damaged)?;
        let Ok(rows) = pod::slice_from_all_bytes::<T>(bytes) else {
            malformed!("one of its tables is cut short")
        };
        let start = section.sh_offset(LE);
        Ok(rows.iter().enumerate().map(move |(place, row)| (start + (place * size_of::<T>()) as u64, row)))
    }

    /// The symbols of the table with this index.
    pub fn symbols(&self, table: usize) -> Result<Vec<PlacedSymbol<'a>>> {
        let index = object::SectionIndex(table);
        let symbols = self.sections.symbol_table_by_index(LE, self.data, index).map_err(damaged)?;
        let mut all = Vec::new();
        for (place, (offset, symbol)) in self.rows::<Sym64<LE>>(self.section(table)?)?.enumerate() {
            let section = symbols.symbol_section(LE, symbol, object::SymbolIndex(place)).map_err(damaged)?;
            all.push((offset, symbol, section.map(|index| index.0)));
        }
        Ok(all)
    }

    /// Has the symbols in the section with this index follow its fatbins. Their values count from these two starts.
    pub fn move_symbols(
        &self,
        index: usize,
        moves: &Moves,
        [old_start, new_start]: [u64; 2],
        splices: &mut Splices,
    ) -> Result<()> {
        for (table, section) in self.sections.iter().enumerate() {
            if ![raw::SHT_SYMTAB, raw::SHT_DYNSYM].contains(&section.sh_type(LE)) {
                continue;
            }
            for (offset, old, _) in
                self.symbols(table)?.into_iter().filter(|&(_, _, home)| home == Some(index))
            {
                let (mut symbol, start) = (*old, old.st_value.get(LE).wrapping_sub(old_start));
                let new = moves.follow(start)?;
                symbol.st_value.set(LE, new_start.wrapping_add(new));
                if old.st_size.get(LE) != 0 {
                    symbol
                        .st_size
                        .set(LE, moves.follow(start.wrapping_add(old.st_size.get(LE)))?.wrapping_sub(new));
                }
                splices.put(offset, &symbol);
            }
        }
        Ok(())
    }

    pub fn plain_data(&self) -> Vec<Range<u64>> {
        let mut ranges = Vec::new();
        for (index, section) in self.sections.iter().enumerate().skip(1) {
            let is_data = section.sh_type(LE) == raw::SHT_PROGBITS
                && section.sh_flags(LE).0 & (elf::flags::ALLOC | elf::flags::EXECUTE) == elf::flags::ALLOC;
            let is_known = self.fatbin_sections.iter().any(|known| known.index == index)
                || self.name(section).is_ok_and(|name| name == VACATED.as_bytes());
            if is_data && !is_known {
                let start = self.base + section.sh_offset(LE);
                ranges.push(start..start + section.sh_size(LE));
            }
        }
        ranges
    }
}

/// The new contents of a section of fatbins, and where each has gone.
pub struct Moves {
    pub pieces: Vec<Piece>,
    /// The ranges of those that have changed, before and after, within the section.
    changed: Vec<(Range<u64>, Range<u64>)>,
}

impl Moves {
    pub fn new(
        file: &HostFile<'_>,
        section: &FatbinSection,
        sites: &[Site<'_>],
        replacements: &[Replacement],
    ) -> Result<Self> {
        let header = file.section(section.index)?;
        let start = file.base + header.sh_offset(LE);
        let mut splices = Splices::new(start..start + header.sh_size(LE));
        let mut changed: Vec<(Range<u64>, Range<u64>)> = Vec::new();
        for place in section.sites.clone() {
            let Some(entries) = &replacements[place] else { continue };
            let old = sites[place].range.start - start..sites[place].range.end - start;
            let pieces = assemble(entries, 0)?;
            let new_start =
                changed.last().map_or(old.start, |(before, after)| after.end + (old.start - before.end));
            changed.push((old.clone(), new_start..new_start + size_of_all(&pieces)));
            splices.replace(old, pieces);
        }
        Ok(Self { pieces: splices.finish()?, changed })
    }

    pub fn is_empty(&self) -> bool {
        self.changed.is_empty()
    }

    /// Whether no fatbin has grown.
    pub fn all_fit(&self) -> bool {
        self.changed.iter().all(|(old, new)| new.end - new.start <= old.end - old.start)
    }

    /// The new offset of what was at `offset` in the section.
    pub fn follow(&self, offset: u64) -> Result<u64> {
        let started = &self.changed[..self.changed.partition_point(|(old, _)| old.start < offset)];
        match started.last() {
            None => Ok(offset),
            Some((old, new)) if offset >= old.end => Ok(new.end.wrapping_add(offset - old.end)),
            Some(_) => unknown!("it refers to the middle of a fatbin that would change"),
        }
    }
}

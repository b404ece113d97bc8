//! Describes a cubin without its indices, table orders and file offsets.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use object::LittleEndian as LE;
use object::elf::FileHeader64;
use object::read::elf::FileHeader as _;

use crate::callgraph;
use crate::elf::{self, Binding, CodeInfo, Home, SectionHeader, SectionType, SymbolType, flags, names};
use crate::info::{Attribute, Records};
use crate::note::ToolNote;
use crate::reloc::CONTROL_BITS;
use crate::{Error, Image, Result, debug, offsets};

const ROW_SIZE: usize = 16;

/// What a description leaves out, because NVIDIA's finalizer decides it.
#[derive(Default)]
pub struct Leeway {
    /// Control bits, and the rows of frames and line tables.
    pub ignores_schedule: bool,
    /// All that depends on the machine code of these functions.
    pub regenerated: BTreeSet<String>,
}

/// A section, or the file's header and segments.
#[derive(PartialEq, Default)]
pub struct Part<'a> {
    /// Sorted.
    pub statements: Vec<String>,
    /// Contents in which each byte's place matters.
    bytes: Cow<'a, [u8]>,
}

impl Part<'_> {
    pub fn row_count(&self) -> usize {
        self.bytes.len().div_ceil(ROW_SIZE)
    }

    pub fn row(&self, row: usize) -> &[u8] {
        self.bytes.chunks(ROW_SIZE).nth(row).unwrap_or_default()
    }

    pub fn describe_row(&self, row: usize) -> String {
        format!("{:06x} {}", row * ROW_SIZE, hex(self.row(row)))
    }
}

/// The function that a section of this name belongs to.
pub fn owner(section: &str) -> Option<&str> {
    use names::{CODE, FUNCTION_INFO, KERNEL_SHARED, MERCURY_IMAGE_SLOTS, MERCURY_POOL, PARAMETERS, POOL};
    if section.ends_with(names::RESERVED_SHARED) {
        return None;
    }
    let prefixes = [CODE, FUNCTION_INFO, PARAMETERS, POOL, KERNEL_SHARED, MERCURY_POOL, MERCURY_IMAGE_SLOTS];
    let (_, name) = prefixes.into_iter().find_map(|prefix| section.split_once(prefix))?;
    name.split('#').next()
}

pub struct Cubin<'a> {
    image: &'a [u8],
    file: elf::File<'a>,
    leeway: &'a Leeway,
    /// The table that the section at hand refers to, and the index of each image's.
    symbols: elf::Symbols<'a>,
    selected: u32,
    tables: [u32; 2],
    /// Made unique: a second `.text.f` is `.text.f#2`.
    section_names: Vec<String>,
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

impl<'a> Cubin<'a> {
    pub fn new(image: &'a [u8], leeway: &'a Leeway) -> Result<Self> {
        let file = elf::File::parse(image)?;
        file.check_extent()?;
        let tables = [SectionType::SYMTAB, SectionType::MERCURY_SYMTAB]
            .map(|kind| file.sections().position(|section| section.kind == kind).unwrap_or(0) as u32);
        let mut seen: HashMap<&[u8], u32> = HashMap::new();
        let mut section_names = Vec::new();
        for section in file.sections() {
            let name = file.name(&section)?;
            let count = seen.entry(name).and_modify(|count| *count += 1).or_insert(1);
            let name = String::from_utf8_lossy(name);
            section_names.push(if *count == 1 { name.into_owned() } else { format!("{name}#{count}") });
        }
        Ok(Self {
            image,
            leeway,
            symbols: file.symbols(tables[0])?,
            selected: tables[0],
            tables,
            file,
            section_names,
        })
    }

    /// Each part under its name.
    pub fn parts(mut self) -> Result<BTreeMap<String, Part<'a>>> {
        let file = Part { statements: self.file_statements()?, ..Part::default() };
        let mut parts = BTreeMap::from([("file".to_owned(), file)]);
        for (header, name) in self.file.sections().zip(self.section_names.clone()).skip(1) {
            let is_empty_table = header.size == 0
                && matches!(header.kind, SectionType::REL | SectionType::RELA | SectionType::MERCURY_RELA);
            if is_empty_table || header.kind == SectionType::STRTAB || name.ends_with(names::SYMBOL_SECTIONS)
            {
                continue;
            }
            self.select_symbols(&header)?;
            let mut part = self.contents(&header, &name)?;
            part.statements.push(self.header(&header)?);
            part.statements.sort();
            parts.insert(name, part);
        }
        Ok(parts)
    }

    fn select_symbols(&mut self, header: &SectionHeader) -> Result<()> {
        let wanted = self.tables[header.image() as usize];
        if wanted != self.selected {
            (self.symbols, self.selected) = (self.file.symbols(wanted)?, wanted);
        }
        Ok(())
    }

    /// Whether this is a debug section that the finalizer writes anew.
    fn is_rebuilt(&self, section: &str) -> bool {
        self.leeway.ignores_schedule && names::BY_FUNCTION.contains(&section)
    }

    fn is_of_regenerated_function(&self, section: &str) -> bool {
        owner(section).is_some_and(|function| self.leeway.regenerated.contains(function))
    }

    fn section(&self, index: u32) -> &str {
        self.section_names.get(index as usize).map_or("<no such section>", String::as_str)
    }

    fn string(&self, offset: u32) -> Result<String> {
        Ok(String::from_utf8_lossy(self.symbols.string(offset)?).into_owned())
    }

    /// Names a symbol. A local one needs its place too, since names can repeat.
    fn symbol(&self, index: u32) -> Result<String> {
        let symbol = self.symbols.get(index)?;
        let name = self.string(symbol.name)?;
        Ok(match symbol.home {
            Home::Section(section) if symbol.binding == Binding::LOCAL => {
                format!("{name} in {}+{}", self.section(section), symbol.value)
            }
            _ => name,
        })
    }

    fn file_statements(&self) -> Result<Vec<String>> {
        let unreadable = |error: object::Error| Error::Malformed(error.to_string());
        let header = FileHeader64::<LE>::parse(self.image).map_err(unreadable)?;
        let [low, middle, high, note] = header.e_flags(LE).0.to_le_bytes();
        let identity = hex(&self.image[..std::mem::offset_of!(FileHeader64<LE>, e_phoff)]);
        let mut statements = vec![format!(
            "{identity} flags {} note {}",
            hex(&[low, middle, high]),
            if self.file.legacy_note().is_some() { "" } else { self.section(note.into()) }
        )];
        let zero_filled: u64 = self
            .file
            .sections()
            .filter(|section| section.kind == SectionType::NOBITS)
            .fold(0, |sum, section| section.size.saturating_add(sum));
        for (number, segment) in
            header.program_headers(LE, self.image).map_err(unreadable)?.iter().enumerate()
        {
            let (start, size, memory) =
                (segment.p_offset.get(LE), segment.p_filesz.get(LE), segment.p_memsz.get(LE));
            let has_room = zero_filled != 0 && memory.saturating_sub(size) >= zero_filled;
            let kind = (
                segment.p_type.get(LE).0,
                segment.p_flags.get(LE).0,
                segment.p_align.get(LE),
                segment.p_vaddr.get(LE),
            );
            statements.push(format!(
                "segment {number} is {kind:?}, table {}, room {has_room}",
                start == header.e_phoff(LE)
            ));
            for (section, name) in self.file.sections().zip(&self.section_names) {
                if !self.file.contents(&section)?.is_empty()
                    && (start..start.saturating_add(size)).contains(&section.offset)
                {
                    statements.push(format!(
                        "segment {number} holds {name}, whole {}",
                        section.offset + section.size <= start.saturating_add(size)
                    ));
                }
            }
        }
        statements.sort();
        Ok(statements)
    }

    fn header(&self, header: &SectionHeader) -> Result<String> {
        let info = if matches!(header.kind, SectionType::SYMTAB | SectionType::MERCURY_SYMTAB) {
            let is_local =
                |index: &u32| self.symbols.get(*index).is_ok_and(|symbol| symbol.binding == Binding::LOCAL);
            format!(
                "follows the locals: {}",
                (0..self.symbols.count()).rfind(is_local) == header.info.checked_sub(1)
            )
        } else if header.flags & flags::EXECUTE != 0 || header.kind == SectionType::CAPSULE {
            let info = CodeInfo::unpack(header.info);
            format!("{} with {} registers", self.symbol(info.symbol)?, info.registers)
        } else {
            self.section(header.info).to_owned()
        };
        let SectionHeader { kind, flags, align, entry_size, .. } = *header;
        let is_aligned = self.file.contents(header)?.is_empty() || header.offset.is_multiple_of(align.max(1));
        Ok(format!(
            "{kind} flags {flags:#x} align {align} ({is_aligned}) entries {entry_size} link {} info {info}",
            self.section(header.link)
        ))
    }

    fn contents(&self, header: &SectionHeader, name: &str) -> Result<Part<'a>> {
        let bytes = self.file.contents(header)?;
        if header.is_zero_filled() {
            return Ok(Part { statements: vec![format!("size {:#x}", header.size)], ..Part::default() });
        }
        let statements = match header.kind {
            // nvlink can leave a stray value in the null symbol.
            SectionType::SYMTAB | SectionType::MERCURY_SYMTAB => {
                let indices = (1..self.symbols.count()).filter(|&index| !self.is_copy_of_null(index));
                indices.map(|index| self.symbol_entry(index)).collect::<Result<_>>()?
            }
            SectionType::REL | SectionType::RELA | SectionType::MERCURY_RELA | SectionType::RESOLVED_RELA => {
                self.relocations(header)?
            }
            SectionType::INFO => self.attributes(bytes, self.is_of_regenerated_function(name))?,
            SectionType::MERCURY_INFO => self.attributes(bytes, false)?,
            SectionType::COMPAT => Records::parse(bytes)?
                .map(|record| format!("{:#x} {:?}", record.attribute.0, record.value))
                .collect(),
            SectionType::CALLGRAPH | SectionType::MERCURY_CALLGRAPH => self.call_graph(bytes)?,
            SectionType::PROTOTYPE | SectionType::MERCURY_PROTOTYPE => self.prototypes(bytes)?,
            // Each tool describes itself, so only the number of tools can be compared.
            _ if name == names::TOOL_NOTE => vec![format!("{} notes", ToolNote::count(bytes))],
            _ => return Ok(self.plain_contents(header, name, bytes)),
        };
        Ok(Part { statements, ..Part::default() })
    }

    /// Those of a section that is not a table.
    fn plain_contents(&self, header: &SectionHeader, name: &str, bytes: &'a [u8]) -> Part<'a> {
        let is_code = header.flags & flags::EXECUTE != 0;
        let is_capsule = header.kind == SectionType::CAPSULE;
        if self.is_rebuilt(name) || (is_code || is_capsule) && self.is_of_regenerated_function(name) {
            return Part::default();
        }
        let mut part = Part { statements: Vec::new(), bytes: bytes.into() };
        if is_capsule && let Some((code, rest)) = bytes.split_first_chunk() {
            part.statements.push(format!("for {}", self.section(u32::from_le_bytes(*code))));
            part.bytes = rest.into();
        } else if is_code && self.leeway.ignores_schedule {
            for word in part.bytes.to_mut().as_chunks_mut().0 {
                *word = (u128::from_le_bytes(*word) & !CONTROL_BITS).to_le_bytes();
            }
        } else if name == names::DEBUG_LINE {
            // nvlink leaves out the start of each input's names in `.debug_str`.
            for at in debug::lines::programs(bytes).filter_map(|program| program.string_base_field) {
                part.bytes.to_mut()[at..at + size_of::<u32>()].fill(0);
            }
        }
        part
    }

    fn relocations(&self, header: &SectionHeader) -> Result<Vec<String>> {
        let target = self.section(header.info);
        let is_moved = header.image() == Image::Sass
            && (self.is_rebuilt(target)
                || target.starts_with(names::CODE) && self.is_of_regenerated_function(target));
        let mut statements = Vec::new();
        for entry in self.file.relocations(header)? {
            let symbol = self.symbol(entry.symbol)?;
            if is_moved {
                statements.push(symbol);
            } else if header.image() == Image::Sass && self.is_in_regenerated_code(entry.symbol)? {
                statements.push(format!("{:#x} {} {symbol}", entry.offset, entry.kind));
            } else {
                statements.push(format!("{:#x} {} {symbol} {:?}", entry.offset, entry.kind, entry.addend));
            }
        }
        if is_moved {
            statements.sort();
            statements.dedup();
        }
        Ok(statements)
    }

    fn is_in_regenerated_code(&self, symbol: u32) -> Result<bool> {
        let Home::Section(section) = self.symbols.get(symbol)?.home else { return Ok(false) };
        let section = self.section(section);
        Ok(section.starts_with(names::CODE) && self.is_of_regenerated_function(section))
    }

    fn prototypes(&self, bytes: &[u8]) -> Result<Vec<String>> {
        let mut statements = Vec::new();
        for [function, prototype] in callgraph::pairs(bytes)? {
            statements.push(format!("{} is {}", self.symbol(function)?, self.string(prototype)?));
        }
        Ok(statements)
    }

    /// Under `-g` nvlink 12.9 turns an input's null symbol into a function without name, size or home. The
    /// records of kernel parameters then name that in place of the null symbol.
    fn is_copy_of_null(&self, index: u32) -> bool {
        self.symbols.get(index).is_ok_and(|symbol| {
            (symbol.kind, symbol.binding, symbol.home)
                == (SymbolType::FUNCTION, Binding::LOCAL, Home::Undefined)
                && self.symbols.string(symbol.name).is_ok_and(<[u8]>::is_empty)
        })
    }

    fn symbol_entry(&self, index: u32) -> Result<String> {
        let elf::Symbol { name, kind, binding, flags, home, value, size } = self.symbols.get(index)?;
        let home = if let Home::Section(section) = home {
            self.section(section).to_owned()
        } else {
            format!("{home:?}")
        };
        let extent = if self.is_in_regenerated_code(index)? {
            String::new()
        } else {
            format!("+{value:#x} size {size:#x}")
        };
        Ok(format!("{} {binding} {kind} flags {:#x} at {home}{extent}", self.string(name)?, flags.0))
    }

    fn attributes(&self, bytes: &[u8], has_moved_code: bool) -> Result<Vec<String>> {
        let mut statements = Vec::new();
        for record in Records::parse(bytes)? {
            let value = if has_moved_code && offsets::places(record).is_some_and(|places| !places.is_empty())
            {
                "with offsets in the code".to_owned()
            } else if record.attribute == Attribute::EXTERNS {
                let mut names = record.words().map(|index| self.symbol(index)).collect::<Result<Vec<_>>>()?;
                names.sort();
                names.join(", ")
            } else if record.attribute == Attribute::KPARAM_INFO {
                let mut words: Vec<_> = record.words().collect();
                if let Some(symbol) = words.first_mut().filter(|index| self.is_copy_of_null(**index)) {
                    *symbol = 0;
                }
                format!("{words:x?}")
            } else if let Some(subject) = record.subject() {
                format!("{} {:?}", self.symbol(subject)?, record.words().skip(1).collect::<Vec<_>>())
            } else {
                format!("{:?}", record.value)
            };
            statements.push(format!("{} {value}", record.attribute));
        }
        Ok(statements)
    }

    fn call_graph(&self, bytes: &[u8]) -> Result<Vec<String>> {
        let mut statements: Vec<_> = callgraph::pairs(bytes)?
            .filter(|pair| pair[0] == 0)
            .map(|heading| format!("{heading:?}"))
            .collect();
        callgraph::read(bytes, |part, [left, right]| {
            let right = if matches!(part, callgraph::Part::Calls | callgraph::Part::AddressUses) {
                self.symbol(right)
            } else {
                self.string(right)
            };
            statements.push(format!("{part:?} {} {}", self.symbol(left)?, right?));
            Ok(())
        })?;
        Ok(statements)
    }
}

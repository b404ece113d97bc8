//! Decides whether two linked cubins are the same to a driver, debugger or profiler.
//!
//! Each cubin is described without its indices, table orders and file offsets, and the descriptions
//! are compared. Code, data and debug sections are compared byte for byte.
//!
//! Where there is a capsule, nvlink regenerates the schedule, the frames and the line tables of the
//! machine code. Then control bits are left out, and so is all of those tables but whom they describe.
//! The Mercury image is compared in full.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use cubin::callgraph::{self, Part};
use cubin::elf::{self, Binding, CodeInfo, Home, SectionHeader, SectionType, flags, names};
use cubin::info::{Attribute, Records};
use cubin::reloc::CONTROL_BITS;
use object::LittleEndian as LE;
use object::elf::FileHeader64;
use object::read::elf::FileHeader as _;

/// Statements about a cubin, sorted, under the name of the part that they are about.
pub type Description = BTreeMap<String, Vec<String>>;

/// One line for each part in which the cubins differ.
pub fn differences(expected: &[u8], found: &[u8]) -> Vec<String> {
    let (expected, found) = match (describe(expected), describe(found)) {
        (Ok(expected), Ok(found)) => (expected, found),
        (expected, found) => {
            return vec![format!("unreadable: expected {:?}, found {:?}", expected.err(), found.err())];
        }
    };
    let parts: BTreeSet<_> = expected.keys().chain(found.keys()).collect();
    let compare = |part: &String| match (expected.get(part), found.get(part)) {
        (Some(expected), Some(found)) if expected == found => None,
        (Some(expected), Some(found)) => {
            Some(format!("{part}: lacks {:?}, has {:?}", surplus(expected, found), surplus(found, expected)))
        }
        (Some(_), None) => Some(format!("{part}: missing")),
        (None, _) => Some(format!("{part}: unexpected")),
    };
    parts.into_iter().filter_map(compare).collect()
}

/// The first few statements that `all` has more often than `others`.
fn surplus<'s>(all: &'s [String], others: &[String]) -> Vec<&'s String> {
    let mut counts: HashMap<_, i64> = HashMap::new();
    others.iter().for_each(|statement| *counts.entry(statement).or_default() += 1);
    let unmatched = |statement: &&'s String| {
        let count = counts.entry(*statement).or_default();
        *count -= 1;
        *count < 0
    };
    all.iter().filter(unmatched).take(4).collect()
}

pub fn describe(image: &[u8]) -> cubin::Result<Description> {
    let mut cubin = Cubin::new(image)?;
    let mut description = Description::from([("file".to_owned(), cubin.file_statements()?)]);
    for (header, name) in cubin.file.sections().zip(cubin.section_names.clone()).skip(1) {
        let is_empty_table =
            matches!(header.kind, SectionType::REL | SectionType::RELA | SectionType::MERCURY_RELA)
                && header.size == 0;
        if !is_empty_table && header.kind != SectionType::STRTAB && !name.ends_with(names::SYMBOL_SECTIONS) {
            cubin.select_symbols(&header)?;
            let mut statements = cubin.contents(&header)?;
            statements.push(cubin.header(&header)?);
            statements.sort();
            description.insert(name, statements);
        }
    }
    Ok(description)
}

struct Cubin<'a> {
    image: &'a [u8],
    file: elf::File<'a>,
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

fn rows(bytes: &[u8]) -> impl Iterator<Item = String> {
    bytes.chunks(16).enumerate().map(|(row, bytes)| format!("{:06x} {}", row * 16, hex(bytes)))
}

impl<'a> Cubin<'a> {
    fn new(image: &'a [u8]) -> cubin::Result<Self> {
        let file = elf::File::parse(image)?;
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
            symbols: file.symbols(tables[0])?,
            selected: tables[0],
            tables,
            file,
            section_names,
        })
    }

    fn select_symbols(&mut self, header: &SectionHeader) -> cubin::Result<()> {
        let wanted = self.tables[header.image() as usize];
        if wanted != self.selected {
            (self.symbols, self.selected) = (self.file.symbols(wanted)?, wanted);
        }
        Ok(())
    }

    fn is_regenerated(&self, name: &str) -> bool {
        self.file.has_capsule() && names::BY_FUNCTION.contains(&name)
    }

    fn section(&self, index: u32) -> &str {
        self.section_names.get(index as usize).map_or("<no such section>", String::as_str)
    }

    fn string(&self, offset: u32) -> cubin::Result<String> {
        Ok(String::from_utf8_lossy(self.symbols.string(offset)?).into_owned())
    }

    /// Names a symbol. A local one needs its place too, since names can repeat.
    fn symbol(&self, index: u32) -> cubin::Result<String> {
        let symbol = self.symbols.get(index)?;
        let name = self.string(symbol.name)?;
        Ok(match symbol.home {
            Home::Section(section) if symbol.binding == Binding::LOCAL => {
                format!("{name} in {}+{}", self.section(section), symbol.value)
            }
            _ => name,
        })
    }

    fn file_statements(&self) -> cubin::Result<Vec<String>> {
        let unreadable = |error: object::Error| cubin::Error(error.to_string());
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
            .map(|section| section.size)
            .sum();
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
                    && (start..start + size).contains(&section.offset)
                {
                    statements.push(format!(
                        "segment {number} holds {name}, whole {}",
                        section.offset + section.size <= start + size
                    ));
                }
            }
        }
        statements.sort();
        Ok(statements)
    }

    fn header(&self, header: &SectionHeader) -> cubin::Result<String> {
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

    fn contents(&self, header: &SectionHeader) -> cubin::Result<Vec<String>> {
        let bytes = self.file.contents(header)?;
        match header.kind {
            _ if header.is_zero_filled() => Ok(vec![format!("size {:#x}", header.size)]),
            // nvlink can leave a stray value in the null symbol.
            SectionType::SYMTAB | SectionType::MERCURY_SYMTAB => {
                (1..self.symbols.count()).map(|index| self.symbol_entry(index)).collect()
            }
            SectionType::RELA if self.is_regenerated(self.section(header.info)) => {
                let described = self.file.relocations(header)?.map(|entry| self.symbol(entry.symbol));
                Ok(described.collect::<cubin::Result<BTreeSet<_>>>()?.into_iter().collect())
            }
            SectionType::REL | SectionType::RELA | SectionType::MERCURY_RELA | SectionType::RESOLVED_RELA => {
                let entry = |entry: elf::Relocation| {
                    Ok(format!(
                        "{:#x} {} {} {:?}",
                        entry.offset,
                        entry.kind,
                        self.symbol(entry.symbol)?,
                        entry.addend
                    ))
                };
                self.file.relocations(header)?.map(entry).collect()
            }
            SectionType::INFO | SectionType::MERCURY_INFO => self.attributes(bytes),
            SectionType::COMPAT => Ok(Records::parse(bytes)?
                .map(|record| format!("{:#x} {:?}", record.attribute.0, record.value))
                .collect()),
            SectionType::CALLGRAPH | SectionType::MERCURY_CALLGRAPH => self.call_graph(bytes),
            SectionType::PROTOTYPE | SectionType::MERCURY_PROTOTYPE => callgraph::pairs(bytes)?
                .map(|[function, prototype]| {
                    Ok(format!("{} is {}", self.symbol(function)?, self.string(prototype)?))
                })
                .collect(),
            // Each tool describes itself, so only the number of tools can be compared.
            _ if self.file.name(header)? == names::TOOL_NOTE.as_bytes() => Ok(vec![format!(
                "{} notes",
                bytes.windows(11).filter(|owner| owner == b"NVIDIA Corp").count()
            )]),
            // nvlink leaves out the start of each input's names in `.debug_str`.
            _ if self.file.name(header)? == names::DEBUG_LINE.as_bytes() && !self.file.has_capsule() => {
                let mut bytes = bytes.to_vec();
                cubin::debug::lines::programs(&bytes.clone())
                    .filter_map(|program| program.string_base_field)
                    .for_each(|at| bytes[at..at + 4].fill(0));
                Ok(rows(&bytes).collect())
            }
            _ if self.is_regenerated(&String::from_utf8_lossy(self.file.name(header)?)) => Ok(Vec::new()),
            SectionType::CAPSULE => {
                let (code, rest) = bytes.split_first_chunk().unwrap_or((&[0; 4], bytes));
                Ok(rows(rest).chain([format!("for {}", self.section(u32::from_le_bytes(*code)))]).collect())
            }
            _ if header.flags & flags::EXECUTE != 0 && self.file.has_capsule() => {
                let operation = |&word| (u128::from_le_bytes(word) & !CONTROL_BITS).to_le_bytes();
                Ok(rows(&bytes.as_chunks().0.iter().flat_map(operation).collect::<Vec<_>>()).collect())
            }
            _ => Ok(rows(bytes).collect()),
        }
    }

    fn symbol_entry(&self, index: u32) -> cubin::Result<String> {
        let elf::Symbol { name, kind, binding, flags, home, value, size } = self.symbols.get(index)?;
        let home = if let Home::Section(section) = home {
            self.section(section).to_owned()
        } else {
            format!("{home:?}")
        };
        Ok(format!(
            "{} {binding} {kind} flags {:#x} at {home}+{value:#x} size {size:#x}",
            self.string(name)?,
            flags.0
        ))
    }

    fn attributes(&self, bytes: &[u8]) -> cubin::Result<Vec<String>> {
        let mut statements = Vec::new();
        for record in Records::parse(bytes)? {
            let value = if record.attribute == Attribute::EXTERNS {
                let mut names =
                    record.words().map(|index| self.symbol(index)).collect::<cubin::Result<Vec<_>>>()?;
                names.sort();
                names.join(", ")
            } else if let Some(subject) = record.subject() {
                format!("{} {:?}", self.symbol(subject)?, record.words().skip(1).collect::<Vec<_>>())
            } else {
                format!("{:?}", record.value)
            };
            statements.push(format!("{} {value}", record.attribute));
        }
        Ok(statements)
    }

    fn call_graph(&self, bytes: &[u8]) -> cubin::Result<Vec<String>> {
        let mut statements: Vec<_> = callgraph::pairs(bytes)?
            .filter(|pair| pair[0] == 0)
            .map(|heading| format!("{heading:?}"))
            .collect();
        callgraph::read(bytes, |part, [left, right]| {
            let right = if matches!(part, Part::Calls | Part::AddressUses) {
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

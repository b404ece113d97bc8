//! Changes and adds to the sections of a finished cubin, and moves all else to make room.

use std::borrow::Cow;
use std::ops::Range;

use object::elf::{FileHeader64, ProgramHeader64, Sym64};
use object::read::elf::FileHeader as _;
use object::{LittleEndian as LE, pod};

use super::write::{self, Segment, TABLE_ALIGN, size};
use super::{Binding, CodeInfo, File, SectionHeader, SectionType, Symbol, file_flags, flags};
use crate::{Error, Image, Result, malformed};

/// Far above any real alignment, and low enough that padding cannot exhaust memory.
const MAX_ALIGN: u64 = 1 << 16;

/// A section of the new file.
pub struct Section<'a> {
    /// Its offset is still the old one, and so is its size unless it is zero-filled.
    pub header: SectionHeader,
    #[allow(missing_docs)]
    pub contents: Cow<'a, [u8]>,
}

/// A cubin without its Mercury image, which any change would make stale. Sections and symbols keep their indices.
pub struct Editable<'a> {
    image: &'a [u8],
    /// New ones come last.
    pub sections: Vec<Section<'a>>,
    old_count: usize,
    names: usize,
    /// The index of the symbol table.
    pub symbols: u32,
}

/// The kinds of section, in the order that they have in a file.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Group {
    Unloaded,
    Constants,
    Code,
    Data,
    Zeros,
}

fn group(header: &SectionHeader) -> Group {
    if header.flags & flags::ALLOC == 0 {
        Group::Unloaded
    } else if header.flags & flags::EXECUTE != 0 {
        Group::Code
    } else if header.flags & flags::WRITE == 0 {
        Group::Constants
    } else if header.is_zero_filled() {
        Group::Zeros
    } else {
        Group::Data
    }
}

fn damaged(_: object::Error) -> Error {
    Error::Malformed("its headers are damaged".into())
}

/// Returns the string's offset.
fn add_to_table(table: &mut Section<'_>, text: &[u8]) -> u32 {
    let (start, bytes) = (table.contents.len(), table.contents.to_mut());
    bytes.extend(text);
    bytes.push(0);
    start as u32
}

impl<'a> Editable<'a> {
    #[allow(missing_docs)]
    pub fn new(image: &'a [u8]) -> Result<Self> {
        let (file, mut sections) = (File::parse(image)?, Vec::new());
        for (index, header) in file.sections().enumerate().take_while(|(_, one)| one.image() == Image::Sass) {
            let contents = if index == 0 { &[] } else { file.contents(&header)? };
            sections.push(Section { header, contents: contents.into() });
        }
        let names = FileHeader64::<LE>::parse(image)
            .and_then(|header| header.shstrndx(LE, image))
            .map_err(damaged)?;
        let symbols = sections.iter().position(|section| section.header.kind == SectionType::SYMTAB);
        let has_strings = |&table: &usize| (sections[table].header.link as usize) < sections.len();
        let Some(symbols) = symbols.filter(has_strings).filter(|_| (names as usize) < sections.len()) else {
            malformed!("it lacks a table of symbols or of names");
        };
        Ok(Self {
            image,
            old_count: sections.len(),
            sections,
            names: names as usize,
            symbols: symbols as u32,
        })
    }

    /// Returns its index.
    pub fn add_section(&mut self, name: &[u8], header: SectionHeader, contents: Vec<u8>) -> u32 {
        let name = add_to_table(&mut self.sections[self.names], name);
        self.sections.push(Section { header: SectionHeader { name, ..header }, contents: contents.into() });
        self.sections.len() as u32 - 1
    }

    /// Adds a text to the strings of the symbol table, and returns its offset.
    pub fn add_string(&mut self, text: &[u8]) -> u32 {
        let strings = self.sections[self.symbols as usize].header.link;
        add_to_table(&mut self.sections[strings as usize], text)
    }

    /// Returns its index.
    pub fn add_symbol(&mut self, name: &[u8], symbol: Symbol) -> Result<u32> {
        let name = self.add_string(name);
        let table = &mut self.sections[self.symbols as usize];
        let index = (table.contents.len() as u64 / size::SYMBOL) as u32;
        let extended_index = write::symbol(table.contents.to_mut(), &Symbol { name, ..symbol });
        // As in ptxas's own tables, local symbols may follow others, and this counts up to the last.
        if symbol.binding == Binding::LOCAL {
            table.header.info = index + 1;
        }
        match self.sections.iter_mut().find(|section| section.header.kind == SectionType::SYMTAB_SHNDX) {
            Some(indices) => indices.contents.to_mut().extend(extended_index.to_le_bytes()),
            None if extended_index != 0 => {
                malformed!("it would have more sections than its symbols can name")
            }
            None => {}
        }
        if index > CodeInfo::MAX_SYMBOL {
            malformed!("it would have more symbols than a cubin can hold");
        }
        Ok(index)
    }

    /// Sets the value and size of a symbol.
    pub fn set_extent(&mut self, index: usize, value: u64, size: u64) {
        let table = self.sections[self.symbols as usize].contents.to_mut();
        let symbols = pod::slice_from_all_bytes_mut::<Sym64<LE>>(table).ok();
        if let Some(symbol) = symbols.and_then(|symbols| symbols.get_mut(index)) {
            symbol.st_value.set(LE, value);
            symbol.st_size.set(LE, size);
        }
    }

    /// Whether any section has been added, or has other contents.
    pub fn has_changed(&self) -> Result<bool> {
        let file = File::parse(self.image)?;
        for (section, old) in self.sections.iter().zip(file.sections()).take(self.old_count).skip(1) {
            if *section.contents != *file.contents(&old)? || section.header.size != old.size {
                return Ok(true);
            }
        }
        Ok(self.sections.len() > self.old_count)
    }

    /// The old sections keep their order in the file, and each new one goes among its like.
    fn file_order(&self) -> Vec<usize> {
        let header = |index: usize| &self.sections[index].header;
        let mut order: Vec<_> = (1..self.old_count).collect();
        order.sort_by_key(|&index| {
            (header(index).offset, header(index).size != 0 && !header(index).is_zero_filled())
        });
        for new in self.old_count..self.sections.len() {
            let own = group(header(new));
            let after_like =
                order.iter().rposition(|&other| group(header(other)) == own).map(|last| last + 1);
            let before_later = order.iter().position(|&other| group(header(other)) > own);
            let after_data =
                order.iter().rposition(|&other| group(header(other)) == Group::Data).map(|last| last + 1);
            order.insert(after_like.or(before_later).or(after_data).unwrap_or(order.len()), new);
        }
        order
    }

    /// The new file. If loaded sections have been added, `plan_segments` is given all headers in file order and the offset
    /// of the program headers.
    pub fn finish(
        self,
        plan_segments: impl FnOnce(&[SectionHeader], u64) -> Vec<Segment>,
    ) -> Result<Vec<u8>> {
        let order = self.file_order();
        let Self { image, mut sections, old_count, .. } = self;
        let file = File::parse(image)?;
        if file.sections().skip(old_count).any(|section| section.image() == Image::Sass) {
            malformed!("its Mercury sections are not its last");
        }
        let mut header = *FileHeader64::<LE>::parse(image).map_err(damaged)?;
        let old_segments = header.program_headers(LE, image).map_err(damaged)?;
        let has_grown = |(index, section): (usize, &Section<'_>)| match file.section(index as u32) {
            Ok(old) if index < old_count => {
                index != 0 && old.is_zero_filled() && old.size != section.header.size
            }
            _ => group(&section.header) != Group::Unloaded,
        };
        let needs_new_segments = sections.iter().enumerate().any(has_grown);

        let mut out = vec![0; size::FILE_HEADER as usize];
        let mut places = Vec::new();
        for &index in &order {
            let Section { header: section, contents } = &mut sections[index];
            out.resize(out.len().next_multiple_of(section.align.clamp(1, MAX_ALIGN) as usize), 0);
            let old = section.offset..section.offset.saturating_add(if section.is_zero_filled() {
                0
            } else {
                section.size
            });
            section.offset = out.len() as u64;
            if !section.is_zero_filled() {
                section.size = contents.len() as u64;
            }
            out.extend(&**contents);
            if index < old_count {
                places.push(Place { old, new: section.offset..out.len() as u64 });
            }
        }
        out.resize(out.len().next_multiple_of(TABLE_ALIGN as usize), 0);
        header.e_shoff.set(LE, out.len() as u64);
        let count = sections.len();
        match u16::try_from(count).ok().filter(|&count| u32::from(count) < write::EXTENDED_SECTION_COUNT) {
            Some(count) => {
                header.e_shnum.set(LE, count);
                sections[0].header.size = 0;
            }
            None => {
                header.e_shnum.set(LE, 0);
                sections[0].header.size = count as u64;
            }
        }
        for section in &sections {
            write::section_header(&mut out, &section.header);
        }

        let (old_table, new_table) = (header.e_phoff.get(LE), out.len() as u64);
        if needs_new_segments {
            let headers: Vec<_> = order.iter().map(|&index| sections[index].header).collect();
            let segments = plan_segments(&headers, new_table);
            for segment in &segments {
                segment.write(&mut out);
            }
            header.e_phnum.set(LE, segments.len() as u16);
            header.e_phentsize.set(LE, size::SEGMENT as u16);
        } else {
            for &segment in old_segments {
                out.extend(pod::bytes_of(&moved_segment(segment, &places, old_table, new_table)?));
            }
        }
        if header.e_phnum.get(LE) != 0 {
            header.e_phoff.set(LE, new_table);
        }
        if file.has_capsule() {
            let flags = header.e_flags.get(LE).0 & !file_flags::CAPSULE | file_flags::MACHINE_CODE_ONLY;
            header.e_flags.set(LE, object::elf::FileFlags(flags));
        }
        out[..size::FILE_HEADER as usize].copy_from_slice(pod::bytes_of(&header));
        Ok(out)
    }
}

/// A section's range in the old file and in the new one.
struct Place {
    old: Range<u64>,
    new: Range<u64>,
}

fn moved_segment(
    mut segment: ProgramHeader64<LE>,
    places: &[Place],
    old_table: u64,
    new_table: u64,
) -> Result<ProgramHeader64<LE>> {
    let (start, length) = (segment.p_offset.get(LE), segment.p_filesz.get(LE));
    let is_inside = |old: &Range<u64>| {
        old.start >= start && old.end <= start.saturating_add(length) && (length == 0 || !old.is_empty())
    };
    let members = places.iter().filter(|place| is_inside(&place.old)).map(|place| place.new.clone());
    let new = if start == old_table {
        new_table..new_table.saturating_add(length)
    } else if let Some(span) = members.reduce(|all, next| all.start..next.end) {
        if length == 0 { span.start..span.start } else { span }
    } else {
        malformed!("one of its segments holds no section")
    };
    segment.p_offset.set(LE, new.start);
    segment.p_filesz.set(LE, new.end - new.start);
    segment
        .p_memsz
        .set(LE, segment.p_memsz.get(LE).saturating_sub(length).saturating_add(new.end - new.start));
    Ok(segment)
}

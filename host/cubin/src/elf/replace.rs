//! Gives sections of a finished cubin other contents, and moves all else to make room.

use std::borrow::Cow;

use object::elf::{FileHeader64, ProgramHeader64, Sym64};
use object::read::elf::FileHeader as _;
use object::{LittleEndian as LE, pod};

use super::write::{self, TABLE_ALIGN, size};
use super::{File, SectionHeader, file_flags};
use crate::{Error, Image, Result, malformed};

/// Far above any real alignment, and low enough that padding cannot exhaust memory.
const MAX_ALIGN: u64 = 1 << 16;

/// A section of the new file. Its header's offset and size are still the old ones.
pub type Section<'a> = (SectionHeader, Cow<'a, [u8]>);

/// Sets the value and size of one entry of a symbol table.
pub fn set_extent(table: &mut [u8], index: usize, value: u64, size: u64) {
    if let Some(symbol) =
        pod::slice_from_all_bytes_mut::<Sym64<LE>>(table).ok().and_then(|symbols| symbols.get_mut(index))
    {
        symbol.st_value.set(LE, value);
        symbol.st_size.set(LE, size);
    }
}

/// `image` with these sections in place of its own, and without its Mercury image, which would be stale.
pub fn sections(image: &[u8], mut sections: Vec<Section<'_>>) -> Result<Vec<u8>> {
    let damaged = |_| Error::Malformed("its program headers are damaged".into());
    let mut header = *FileHeader64::<LE>::parse(image).map_err(damaged)?;
    let mut segments: Vec<ProgramHeader64<LE>> = header.program_headers(LE, image).map_err(damaged)?.to_vec();
    let kept =
        sections.iter().position(|(section, _)| section.image() == Image::Mercury).unwrap_or(sections.len());
    if sections.drain(kept..).any(|(section, _)| section.image() == Image::Sass) {
        malformed!("its Mercury sections are not its last");
    }

    let mut order: Vec<_> = (1..sections.len()).collect();
    order.sort_by_key(|&index| (sections[index].0.offset, !sections[index].1.is_empty()));
    let mut out = vec![0; size::FILE_HEADER as usize];
    // Each section's old and new range in the file.
    let mut places = Vec::new();
    for index in order {
        let (section, contents) = &mut sections[index];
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
        places.push((old, section.offset..out.len() as u64));
    }
    out.resize(out.len().next_multiple_of(TABLE_ALIGN as usize), 0);
    header.e_shoff.set(LE, out.len() as u64);
    let count = sections.len();
    match u16::try_from(count).ok().filter(|&count| u32::from(count) < write::EXTENDED_SECTION_COUNT) {
        Some(count) => {
            header.e_shnum.set(LE, count);
            sections[0].0.size = 0;
        }
        None => sections[0].0.size = count as u64,
    }
    for (section, _) in &sections {
        write::section_header(&mut out, section);
    }

    let (old_table, new_table) = (header.e_phoff.get(LE), out.len() as u64);
    for segment in &mut segments {
        let (start, length) = (segment.p_offset.get(LE), segment.p_filesz.get(LE));
        let is_inside = |old: &std::ops::Range<u64>| {
            old.start >= start && old.end <= start.saturating_add(length) && (length == 0 || !old.is_empty())
        };
        let members = places.iter().filter(|(old, _)| is_inside(old)).map(|(_, new)| new.clone());
        let new = if start == old_table {
            new_table..new_table + length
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
    }
    if !segments.is_empty() {
        header.e_phoff.set(LE, new_table);
    }
    out.extend(pod::bytes_of_slice(&segments));
    if File::parse(image)?.has_capsule() {
        let flags = header.e_flags.get(LE).0 & !file_flags::CAPSULE | file_flags::MACHINE_CODE_ONLY;
        header.e_flags.set(LE, object::elf::FileFlags(flags));
    }
    out[..size::FILE_HEADER as usize].copy_from_slice(pod::bytes_of(&header));
    Ok(out)
}

//! The mark by which a cubin says that warpld has linked it.
//!
//! Cubins of CUDA 12 have no note for that, and ptxas writes the cubin of a whole program. Every cubin has
//! string tables, though, and a string that nothing refers to means nothing to a driver.

use memchr::memmem;
use object::elf::{FileHeader64, ProgramHeader64, SectionHeader64};
use object::pod::{self, Pod};
use object::{LittleEndian as LE, U64};

use crate::elf::write::TABLE_ALIGN;
use crate::elf::{self, SectionType};
use crate::{Result, c_string, limits, malformed};

/// A string table holds this, followed by warpld's version. No name has a space.
pub const PREFIX: &str = "warpld ";

/// With a hash after it, the name of a variable that says which host code a finished cubin's tools need.
pub const HOST_MARK: &str = "warpld_host_";
/// How the name of the library ends in which a rewritten program has that host code.
pub const TOOL_LIBRARY_SUFFIX: &str = ".warpld.so";
/// The marks of a whole program that has been through a pipeline, which has changed it or has only read it.
pub const EDITED: &str = "warpld-passes edited";
#[allow(missing_docs)]
pub const READ: &str = "warpld-passes read";

/// Whether one of the cubin's string tables has this mark.
pub fn has(file: &elf::File<'_>, mark: &str) -> bool {
    let whole = [b"\0", mark.as_bytes(), b"\0"].concat();
    let mut tables = file.sections().filter(|section| section.kind == SectionType::STRTAB);
    tables.any(|table| file.contents(&table).is_ok_and(|strings| memmem::find(strings, &whole).is_some()))
}

/// The mark, such as `warpld 0.1.0`, if the cubin has one.
pub fn find<'a>(file: &elf::File<'a>) -> Result<Option<&'a [u8]>> {
    let start = [b"\0", PREFIX.as_bytes()].concat();
    for section in file.sections().filter(|section| section.kind == SectionType::STRTAB) {
        let strings = file.contents(&section)?;
        if let Some(at) = memmem::find(strings, &start) {
            return Ok(c_string(strings, at + 1));
        }
    }
    Ok(None)
}

/// A cubin of ptxas's with the mark at the end of its first string table. All that follows moves by a multiple
/// of its alignment.
pub fn add(image: &[u8], mark: &str) -> Result<Vec<u8>> {
    let file = elf::File::parse(image)?;
    file.check_extent()?;
    let Some((table, strings)) = file.sections().enumerate().find(|(_, one)| one.kind == SectionType::STRTAB)
    else {
        malformed!("it has no string table");
    };
    let align = file.sections().map(|section| section.align).fold(TABLE_ALIGN, u64::max).min(limits::ALIGN);
    let added = [mark.as_bytes(), b"\0"].concat();
    let (end, distance) = (strings.offset + strings.size, (added.len() as u64).next_multiple_of(align));
    let Some((before, after)) = image.split_at_checked(end as usize) else { malformed!("it is truncated") };
    let mut marked = [before, &added].concat();
    marked.resize((end + distance) as usize, 0);
    marked.extend(after);

    let shift = |offset: &mut U64<LE>| {
        if offset.get(LE) >= end {
            offset.set(LE, offset.get(LE) + distance);
        }
    };
    let header = &mut entries::<FileHeader64<LE>>(&mut marked, 0, 1)?[0];
    shift(&mut header.e_shoff);
    shift(&mut header.e_phoff);
    let (sections, segments) = (header.e_shoff.get(LE), header.e_phoff.get(LE));
    let segment_count = header.e_phnum.get(LE).into();
    for segment in entries::<ProgramHeader64<LE>>(&mut marked, segments, segment_count)? {
        shift(&mut segment.p_offset);
    }
    let sections = entries::<SectionHeader64<LE>>(&mut marked, sections, file.sections().len())?;
    sections[table].sh_size.set(LE, strings.size + added.len() as u64);
    for section in sections {
        shift(&mut section.sh_offset);
    }
    Ok(marked)
}

fn entries<T: Pod>(image: &mut [u8], offset: u64, count: usize) -> Result<&mut [T]> {
    match image.get_mut(offset as usize..).map(|rest| pod::slice_from_bytes_mut(rest, count)) {
        Some(Ok((entries, _))) => Ok(entries),
        _ => malformed!("its headers are damaged"),
    }
}

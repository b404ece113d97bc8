//! The fields of debug sections that a link changes though no relocation names them.

use crate::{bytes_at, c_string};

/// The offsets of the 32-bit fields of `.debug_line` that say where the names of each program's inlined
/// functions start in `.debug_str`. Programs that inline nothing have none.
pub fn string_bases(section: &[u8]) -> impl Iterator<Item = usize> {
    let word = |at| bytes_at(section, at).map(|bytes| u32::from_le_bytes(bytes) as usize);
    let starts = std::iter::successors(Some(0), move |&start| Some(start + 4 + word(start)?));
    starts.filter_map(move |start| {
        let version = bytes_at(section, start + 4).map(u16::from_le_bytes)?;
        let header = section.get(start + 10..)?.get(..word(start + 6)?)?;
        let tables_end = end_of_file_table(header).filter(|_| matches!(version, 2 | 3))?;
        (tables_end + 4 == header.len()).then_some(start + 10 + tables_end)
    })
}

/// `header` starts after the field that gives its length.
fn end_of_file_table(header: &[u8]) -> Option<usize> {
    let mut at = 4 + usize::from(*header.get(4)?);
    // Folders are bare names. Files go on with a folder, a time and a size.
    for numbers in [0, 3] {
        loop {
            let name = c_string(header, at)?;
            at += name.len() + 1;
            if name.is_empty() {
                break;
            }
            for _ in 0..numbers {
                at += header.get(at..)?.iter().position(|byte| byte & 0x80 == 0)? + 1;
            }
        }
    }
    Some(at)
}

/// The offsets of the 64-bit fields by which the entries of `.debug_frame` name their common part.
pub fn frame_links(section: &[u8]) -> impl Iterator<Item = usize> {
    let long = |at: usize| bytes_at(section, at).map(u64::from_le_bytes);
    // Each entry starts with 32 set bits and then its length.
    let starts = std::iter::successors(Some(0_usize), move |&start| {
        (long(start.checked_add(4)?)? as usize).checked_add(start + 12)
    });
    starts
        .filter_map(|start| start.checked_add(12))
        .filter(move |&at| long(at).is_some_and(|link| link != u64::MAX))
}

/// Calls `visit` with each function and the offsets of its pairs of 32-bit code offsets in
/// `.nv_debug_info_reg_sass`, which says where PTX registers live. `None` if the table is damaged.
pub fn register_ranges<'a>(section: &'a [u8], mut visit: impl FnMut(&'a [u8], &[usize])) -> Option<()> {
    let (mut at, mut ranges) = (0, Vec::new());
    while at < section.len() {
        let function = c_string(section, at)?;
        at += function.len() + 1 + 4;
        for _ in 0..u32::from_le_bytes(bytes_at(section, at - 4)?) {
            // A part's number, the register's name, its place, and the range.
            at += 4 + c_string(section, at + 4)?.len() + 1 + 4;
            bytes_at::<8>(section, at)?;
            ranges.push(at);
            at += 8;
        }
        visit(function, &ranges);
        ranges.clear();
    }
    Some(())
}

//! Debug sections: where code comes from, and the fields that a link changes though no relocation names them.

pub mod lines;
pub mod source;

use crate::{bytes_at, c_string};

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

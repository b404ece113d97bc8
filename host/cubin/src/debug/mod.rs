//! Debug sections: where code comes from, and the fields that a link changes though no relocation names them.

pub mod frames;
pub mod lines;
pub mod source;

use crate::{bytes_at, c_string};

/// Gives the new offset for each old one, within a piece of code that has been edited.
pub type Movement<'m> = Box<dyn Fn(u64) -> u64 + 'm>;

/// Calls `visit` with each function and the offsets of its pairs of 32-bit code offsets in
/// `.nv_debug_info_reg_sass`, which says where PTX registers live. `None` if the table is damaged.
pub fn register_ranges<'a>(section: &'a [u8], mut visit: impl FnMut(&'a [u8], &[usize])) -> Option<()> {
    const NUMBER: usize = size_of::<u32>();
    const RANGE: usize = 2 * NUMBER;
    let (mut at, mut ranges) = (0, Vec::new());
    while at < section.len() {
        let function = c_string(section, at)?;
        at += function.len() + 1;
        let count = u32::from_le_bytes(bytes_at(section, at)?);
        at += NUMBER;
        for _ in 0..count {
            // A part's number, the register's name, its place, and the range.
            at += NUMBER + c_string(section, at + NUMBER)?.len() + 1 + NUMBER;
            bytes_at::<RANGE>(section, at)?;
            ranges.push(at);
            at += RANGE;
        }
        visit(function, &ranges);
        ranges.clear();
    }
    Some(())
}

//! `.debug_frame`, in 64-bit DWARF: common parts, and for each function an entry that names one of these by its offset.

use std::ops::Range;

use foldhash::HashMap;

use super::cut::{Contents, Stripped};

/// An entry starts with this, and its length.
const MARK: u64 = 0xffff_ffff;
const MARK_SIZE: usize = 4;
const FIELD_SIZE: usize = 8;
/// The offsets of the fields that follow.
const LINK: usize = MARK_SIZE + FIELD_SIZE;
const ADDRESS: usize = LINK + FIELD_SIZE;
/// What a common part has in place of a link.
const IS_COMMON: u64 = u64::MAX;

/// `None` if the section cannot be read.
pub fn strip(old: &Contents<'_>) -> Option<Stripped> {
    let (mut commons, mut functions) = (Vec::<Range<usize>>::new(), Vec::new());
    let mut start = 0;
    while start < old.bytes.len() {
        let length = old
            .number(start + MARK_SIZE, FIELD_SIZE)
            .filter(|_| old.number(start, MARK_SIZE) == Some(MARK))?;
        let end = (start + LINK).checked_add(length as usize).filter(|&end| end <= old.bytes.len())?;
        let link = old.number(start + LINK, FIELD_SIZE).filter(|_| start + ADDRESS <= end)?;
        if link == IS_COMMON {
            commons.push(start..end);
        } else if old.is_live_address(start + ADDRESS) {
            let relocation = old.relocation_at(start + LINK).filter(|relocation| relocation.has_addend != 0);
            let link = relocation.map_or(link, |relocation| relocation.addend as u64);
            // In the machine code's image, ptxas's links miss by a few bytes. It puts each common part before its entry.
            let named = commons.binary_search_by_key(&link, |common| common.start as u64).ok();
            functions.push((start..end, named.or(commons.len().checked_sub(1))?));
        }
        start = end;
    }

    let (mut new, mut new_starts) = (Stripped::default(), HashMap::default());
    for (entry, common) in functions {
        let link = *new_starts.entry(common).or_insert_with(|| {
            let start = new.bytes.len();
            new.copy(old, commons[common].clone());
            start as u64
        });
        let (field, first_relocation) = (new.bytes.len() + LINK, new.relocations.len());
        new.copy(old, entry);
        let mut relocations = new.relocations[first_relocation..].iter_mut();
        match relocations.find(|relocation| relocation.offset == field as u64 && relocation.has_addend != 0) {
            Some(relocation) => relocation.addend = link as i64,
            None => new.bytes[field..][..FIELD_SIZE].copy_from_slice(&link.to_le_bytes()),
        }
    }
    Some(new)
}

//! `.debug_frame`, in the 64-bit DWARF that ptxas writes.

use gimli::{EndianSlice, LittleEndian, Reader as _, constants as dw};

use super::Movement;
use crate::{Result, bytes_at, malformed};

const COMMON_PART: u64 = u64::MAX;

fn long(section: &[u8], at: usize) -> Option<u64> {
    bytes_at(section, at).map(u64::from_le_bytes)
}

/// Each entry, from after its length.
fn entries(section: &[u8]) -> impl Iterator<Item = std::ops::Range<usize>> {
    // An entry starts with 32 set bits and then its length.
    let entry = |start: usize| {
        Some(start + 12..(long(section, start + 4)? as usize).checked_add(start + 12)?)
            .filter(|entry| entry.end <= section.len())
    };
    std::iter::successors(entry(0), move |last| entry(last.end))
}

/// The offsets of the 64-bit fields by which entries name their common part.
pub fn links(section: &[u8]) -> impl Iterator<Item = usize> {
    entries(section)
        .map(|entry| entry.start)
        .filter(|&at| long(section, at).is_some_and(|link| link != COMMON_PART))
}

/// The section for edited code. `movement` is asked about the offset of each entry's start address, and
/// answers relative to that address.
pub fn moved<'m>(section: &[u8], movement: impl Fn(usize) -> Option<Movement<'m>>) -> Result<Vec<u8>> {
    let (mut bytes, mut code_unit) = (section.to_vec(), 1);
    for entry in entries(section) {
        let mut rest = EndianSlice::new(&section[entry.clone()], LittleEndian);
        let mut read = || {
            if rest.read_u64().ok()? == COMMON_PART {
                rest.skip(1).and_then(|()| rest.read_null_terminated_slice()).ok()?;
                code_unit = rest.read_uleb128().ok().filter(|unit| (1..=16).contains(unit))?;
                return Some(());
            }
            let Some(moved) = movement(entry.start + 8) else { return Some(()) };
            let size = rest.skip(8).and_then(|()| rest.read_u64()).ok()?;
            bytes[entry.start + 16..][..8].copy_from_slice(&moved(size).to_le_bytes());
            let mut offset = 0_u32;
            while !rest.is_empty() {
                let at = entry.end - rest.len();
                let Some((width, units)) = advance(&mut rest).ok()? else { continue };
                // ptxas goes back by wrapping around.
                let next = offset.wrapping_add(units.wrapping_mul(code_unit as u32));
                let units =
                    (moved(next.into()) as u32).wrapping_sub(moved(offset.into()) as u32) / code_unit as u32;
                match width {
                    _ if next == offset => {}
                    0 => {
                        bytes[at] = dw::DW_CFA_advance_loc.0
                            | u8::try_from(units).ok().filter(|&units| units < 0x40)?
                    }
                    _ => bytes[at + 1..][..width].copy_from_slice(
                        &(u64::from(units) >> (8 * width) == 0).then_some(units)?.to_le_bytes()[..width],
                    ),
                }
                offset = next;
            }
            Some(())
        };
        if read().is_none() {
            malformed!("its entry at offset {:#x} of .debug_frame cannot be adjusted", entry.start);
        }
    }
    Ok(bytes)
}

/// Reads one instruction. If it advances the address, gives its operand's size and value.
fn advance(rest: &mut EndianSlice<'_, LittleEndian>) -> gimli::Result<Option<(usize, u32)>> {
    let byte = rest.read_u8()?;
    let (numbers, has_block) = match gimli::DwCfa(if byte < 0x40 { byte } else { byte & 0xc0 }) {
        dw::DW_CFA_advance_loc => return Ok(Some((0, u32::from(byte & 0x3f)))),
        dw::DW_CFA_advance_loc1 => return Ok(Some((1, rest.read_u8()?.into()))),
        dw::DW_CFA_advance_loc2 => return Ok(Some((2, rest.read_u16()?.into()))),
        dw::DW_CFA_advance_loc4 => return Ok(Some((4, rest.read_u32()?))),
        dw::DW_CFA_nop | dw::DW_CFA_restore | dw::DW_CFA_remember_state | dw::DW_CFA_restore_state => {
            (0, false)
        }
        dw::DW_CFA_offset | dw::DW_CFA_restore_extended | dw::DW_CFA_undefined | dw::DW_CFA_same_value => {
            (1, false)
        }
        dw::DW_CFA_def_cfa_register | dw::DW_CFA_def_cfa_offset | dw::DW_CFA_def_cfa_offset_sf => (1, false),
        dw::DW_CFA_offset_extended | dw::DW_CFA_offset_extended_sf | dw::DW_CFA_register => (2, false),
        dw::DW_CFA_def_cfa | dw::DW_CFA_def_cfa_sf | dw::DW_CFA_val_offset | dw::DW_CFA_val_offset_sf => {
            (2, false)
        }
        dw::DW_CFA_def_cfa_expression => (0, true),
        dw::DW_CFA_expression | dw::DW_CFA_val_expression => (1, true),
        other => return Err(gimli::Error::UnknownCallFrameInstruction(other)),
    };
    (0..numbers).try_for_each(|_| rest.skip_leb128())?;
    let length = if has_block { rest.read_uleb128()? } else { 0 };
    rest.skip(length as usize).map(|()| None)
}

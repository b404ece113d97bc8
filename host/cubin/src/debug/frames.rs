//! `.debug_frame`, in the 64-bit DWARF that ptxas writes.

use gimli::{EndianSlice, LittleEndian, Reader as _, constants as dw};

use super::Movement;
use crate::{Result, bytes_at, malformed};

const COMMON_PART: u64 = u64::MAX;
/// An entry starts with 32 set bits and then its length, which counts from the end of that field.
const LENGTH_FIELD: usize = 4;
const LENGTH_END: usize = 12;
/// In a function's entry, from after its length: the fields that follow the link to the common part.
const ADDRESS_FIELD: usize = 8;
const SIZE_FIELD: usize = 16;
/// The commonest instructions have their opcode in two bits, and an operand in these.
const INLINE_OPERAND: u8 = 0x3f;

fn long(section: &[u8], at: usize) -> Option<u64> {
    bytes_at(section, at).map(u64::from_le_bytes)
}

/// Each entry, from after its length.
fn entries(section: &[u8]) -> impl Iterator<Item = std::ops::Range<usize>> {
    let entry = |start: usize| {
        let length = long(section, start + LENGTH_FIELD)? as usize;
        let body = start + LENGTH_END;
        Some(body..body.checked_add(length)?).filter(|entry| entry.end <= section.len())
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
            let Some(moved) = movement(entry.start + ADDRESS_FIELD) else { return Some(()) };
            let size = rest.skip(8).and_then(|()| rest.read_u64()).ok()?;
            bytes[entry.start + SIZE_FIELD..][..8].copy_from_slice(&moved(size).to_le_bytes());
            let mut offset = 0_u32;
            while !rest.is_empty() {
                let at = entry.end - rest.len();
                let Some((width, units)) = advance(&mut rest).ok()? else { continue };
                // ptxas goes back by wrapping around.
                let next = offset.wrapping_add(units.wrapping_mul(code_unit as u32));
                let units =
                    (moved(next.into()) as u32).wrapping_sub(moved(offset.into()) as u32) / code_unit as u32;
                if next != offset {
                    set_advance(&mut bytes[at..], width, units)?;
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

/// Gives another operand to an instruction that advances the address. `None` if it does not fit in `width` bytes, or
/// for a width of 0 beside the opcode.
fn set_advance(instruction: &mut [u8], width: usize, units: u32) -> Option<()> {
    if width == 0 {
        let units = u8::try_from(units).ok().filter(|&units| units <= INLINE_OPERAND)?;
        instruction[0] = dw::DW_CFA_advance_loc.0 | units;
        return Some(());
    }
    if u64::from(units) >> (8 * width) != 0 {
        return None;
    }
    instruction[1..][..width].copy_from_slice(&units.to_le_bytes()[..width]);
    Some(())
}

/// Reads one instruction. If it advances the address, gives its operand's size and value.
fn advance(rest: &mut EndianSlice<'_, LittleEndian>) -> gimli::Result<Option<(usize, u32)>> {
    let byte = rest.read_u8()?;
    let opcode = if byte <= INLINE_OPERAND { byte } else { byte & !INLINE_OPERAND };
    let (numbers, has_block) = match gimli::DwCfa(opcode) {
        dw::DW_CFA_advance_loc => return Ok(Some((0, u32::from(byte & INLINE_OPERAND)))),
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
    for _ in 0..numbers {
        rest.skip_leb128()?;
    }
    let length = if has_block { rest.read_uleb128()? } else { 0 };
    rest.skip(length as usize).map(|()| None)
}

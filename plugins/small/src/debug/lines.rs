//! Line programs of DWARF 2 and 3. Each function has a sequence, which starts from the initial state and so needs no other.

use std::ops::Range;

use super::cut::{Contents, Stripped};

const LENGTH_SIZE: usize = 4;
const EXTENDED: u8 = 0;
const COPY: u8 = 1;
const ADVANCE_LINE: u8 = 3;
const SET_FILE: u8 = 4;
const FIXED_ADVANCE: u8 = 9;
/// These follow [`EXTENDED`] and a length.
const END_SEQUENCE: u8 = 1;
const SET_ADDRESS: u8 = 2;

/// Calls `note_row` with the file and line of each row that stays. If `keeps_offsets`, each program starts where it did,
/// so only the last one shrinks. `None` if the section cannot be read.
pub fn strip<'l>(
    old: &Contents<'l>,
    keeps_offsets: bool,
    mut note_row: impl FnMut(&'l [u8], u64),
) -> Option<Stripped> {
    let (mut new, mut start) = (Stripped::default(), 0);
    while start < old.bytes.len() {
        let end = (start + LENGTH_SIZE).checked_add(old.number(start, LENGTH_SIZE)? as usize)?;
        let mut cursor = Cursor { bytes: old.bytes.get(..end)?, at: start + LENGTH_SIZE };
        let header = Header::read(&mut cursor)?;
        let (header_part, mut kept) = (start..cursor.at, Vec::new());
        while cursor.at < end {
            let sequence = header.sequence(&mut cursor)?;
            let is_live =
                sequence.addresses.is_empty() || sequence.addresses.iter().any(|&at| old.is_live_address(at));
            if is_live || keeps_offsets && end < old.bytes.len() {
                for (file, line) in sequence.rows {
                    note_row(
                        header.files.get((file as usize).wrapping_sub(1)).copied().unwrap_or_default(),
                        line,
                    );
                }
                kept.push(sequence.part);
            }
        }
        if keeps_offsets || !kept.is_empty() {
            let new_start = new.bytes.len();
            for part in [header_part].into_iter().chain(kept) {
                new.copy(old, part);
            }
            let length = (new.bytes.len() - new_start - LENGTH_SIZE) as u32;
            new.bytes[new_start..][..LENGTH_SIZE].copy_from_slice(&length.to_le_bytes());
        }
        start = end;
    }
    Some(new)
}

struct Cursor<'l> {
    bytes: &'l [u8],
    at: usize,
}

impl<'l> Cursor<'l> {
    fn take(&mut self, count: usize) -> Option<&'l [u8]> {
        let taken = self.bytes.get(self.at..)?.get(..count)?;
        self.at += count;
        Some(taken)
    }

    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.take(N)?.try_into().ok()
    }

    fn text(&mut self) -> Option<&'l [u8]> {
        let length = self.bytes.get(self.at..)?.iter().position(|&byte| byte == 0)?;
        Some(&self.take(length + 1)?[..length])
    }

    /// In LEB128. A signed one is in two's complement.
    fn number(&mut self, is_signed: bool) -> Option<u64> {
        let mut number = 0;
        for shift in (0..u64::BITS).step_by(7) {
            let [byte] = self.array()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte & 0x80 == 0 {
                let is_negative = is_signed && byte & 0x40 != 0;
                return Some(if is_negative { number | u64::MAX.unbounded_shl(shift + 7) } else { number });
            }
        }
        None
    }
}

struct Header<'l> {
    line_base: i8,
    line_range: u8,
    /// How many operands each standard opcode has.
    operand_counts: &'l [u8],
    /// Numbered from 1.
    files: Vec<&'l [u8]>,
}

struct Sequence {
    part: Range<usize>,
    /// The offsets of the addresses that it sets.
    addresses: Vec<usize>,
    /// The file and line of each.
    rows: Vec<(u64, u64)>,
}

impl<'l> Header<'l> {
    fn read(program: &mut Cursor<'l>) -> Option<Self> {
        program.array().map(u16::from_le_bytes).filter(|version| matches!(version, 2 | 3))?;
        let length = u32::from_le_bytes(program.array()?);
        let mut cursor = Cursor { bytes: program.take(length as usize)?, at: 0 };
        let [_address_unit, _is_statement, line_base, line_range, first_special] = cursor.array()?;
        let operand_counts = cursor.take(usize::from(first_special).checked_sub(1)?)?;
        // The folders come before the files.
        while !cursor.text()?.is_empty() {}
        let mut files = Vec::new();
        while let name @ [_, ..] = cursor.text()? {
            files.push(name);
            let [_folder, _time, _size] =
                [cursor.number(false)?, cursor.number(false)?, cursor.number(false)?];
        }
        (line_range != 0).then_some(Self { line_base: line_base as i8, line_range, operand_counts, files })
    }

    fn sequence(&self, cursor: &mut Cursor<'_>) -> Option<Sequence> {
        let (start, mut addresses, mut rows) = (cursor.at, Vec::new(), Vec::new());
        let (mut file, mut line) = (1, 1_u64);
        let first_special = self.operand_counts.len() as u8 + 1;
        loop {
            match cursor.array()? {
                [EXTENDED] => {
                    let length = cursor.number(false)? as usize;
                    let operand = cursor.at + 1;
                    match *cursor.take(length)?.first()? {
                        END_SEQUENCE => return Some(Sequence { part: start..cursor.at, addresses, rows }),
                        SET_ADDRESS => addresses.push(operand),
                        _ => {}
                    }
                }
                [opcode] if opcode >= first_special => {
                    let advance =
                        i64::from(self.line_base) + i64::from((opcode - first_special) % self.line_range);
                    line = line.wrapping_add_signed(advance);
                    rows.push((file, line));
                }
                [COPY] => rows.push((file, line)),
                [ADVANCE_LINE] => line = line.wrapping_add(cursor.number(true)?),
                [SET_FILE] => file = cursor.number(false)?,
                [FIXED_ADVANCE] => _ = cursor.take(size_of::<u16>())?,
                [opcode] => {
                    for _ in 0..self.operand_counts[usize::from(opcode) - 1] {
                        cursor.number(false)?;
                    }
                }
            }
        }
    }
}

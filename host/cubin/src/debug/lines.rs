//! Line programs of DWARF 2 and 3, with NVIDIA's extension for inlined calls.
//!
//! gimli reads these too, but does not say where each step lies, which a linker needs to patch them.

use std::ops::Range;

use gimli::{EndianSlice, LittleEndian, Reader as _, constants as dw};

use super::Movement;
use crate::{Result, malformed};

type Cursor<'a> = EndianSlice<'a, LittleEndian>;

/// Its operands are the row of the call site and the offset of the inlined function's name.
const INLINED_CALL: gimli::DwLne = gimli::DwLne(0x90);

/// One program of a line section. Offsets are within that section.
pub struct Program<'a> {
    section: &'a [u8],
    /// Where its length field is.
    pub start: usize,
    /// Where its steps are.
    pub body: Range<usize>,
    /// Numbered from 1.
    pub files: Vec<File<'a>>,
    /// The 32-bit field that says where the names of inlined functions start in `.debug_str`.
    pub string_base_field: Option<usize>,
    address_unit: u64,
    line_base: i8,
    line_range: u8,
    /// How many operands each standard opcode has.
    operand_counts: &'a [u8],
}

/// A source file.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct File<'a> {
    pub folder: &'a [u8],
    pub name: &'a [u8],
    /// Zero if it is not recorded.
    pub size: u64,
}

/// One instruction of a line program.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[allow(missing_docs)]
pub enum Step {
    /// The address is the step's last eight bytes.
    SetAddress(u64),
    Advance {
        address: u64,
        line: i64,
        adds_row: bool,
    },
    SetFile(u64),
    /// `call_site` numbers a row of the sequence from 1. Zero ends the inlining.
    Inlined {
        call_site: u64,
        name: u64,
    },
    EndSequence,
    Other,
}

/// The programs of a section, up to any that is damaged or of another version.
pub fn programs(section: &[u8]) -> impl Iterator<Item = Program<'_>> {
    std::iter::successors(Program::read(section, 0), |last| Program::read(section, last.body.end))
}

impl<'a> Program<'a> {
    fn read(section: &'a [u8], start: usize) -> Option<Self> {
        let whole = Cursor::new(section, LittleEndian);
        let mut unit = Cursor::new(section.get(start..)?, LittleEndian);
        let length = unit.read_u32().ok()? as usize;
        unit.truncate(length).ok()?;
        unit.read_u16().ok().filter(|version| matches!(version, 2 | 3))?;
        let header_length = unit.read_u32().ok()? as usize;
        let mut header = unit.split(header_length).ok()?;
        let [address_unit, _, line_base, line_range, opcode_base] = header.read_u8_array().ok()?;
        let operand_counts = header.split(usize::from(opcode_base).checked_sub(1)?).ok()?.slice();
        let name =
            |header: &mut Cursor<'a>| header.read_null_terminated_slice().ok().map(|name| name.slice());
        let mut folders = vec![&[][..]];
        while let folder @ [_, ..] = name(&mut header)? {
            folders.push(folder);
        }
        let mut files = Vec::new();
        while let name @ [_, ..] = name(&mut header)? {
            let [folder, _, size] = [(); 3].map(|()| header.read_uleb128().ok());
            files.push(File {
                folder: folders.get(folder? as usize).unwrap_or(&folders[0]),
                name,
                size: size?,
            });
        }
        (line_range != 0).then(|| Self {
            section,
            start,
            body: unit.offset_from(whole)..start + 4 + length,
            files,
            string_base_field: (header.len() == 4).then(|| header.offset_from(whole)),
            address_unit: address_unit.into(),
            line_base: line_base as i8,
            line_range,
            operand_counts,
        })
    }

    /// The value of [`Program::string_base_field`].
    pub fn string_base(&self) -> u64 {
        self.string_base_field
            .and_then(|at| crate::bytes_at(self.section, at))
            .map_or(0, u32::from_le_bytes)
            .into()
    }

    /// Each step with its place. They end before the body does if it is damaged.
    pub fn steps(&self) -> impl Iterator<Item = (Range<usize>, Step)> {
        let mut rest = Cursor::new(&self.section[self.body.clone()], LittleEndian);
        std::iter::from_fn(move || {
            let start = self.body.end - rest.len();
            let step = self.step(&mut rest).ok()?;
            Some((start..self.body.end - rest.len(), step))
        })
    }

    fn step(&self, rest: &mut Cursor<'a>) -> gimli::Result<Step> {
        let advance = |address: u64, line| Step::Advance { address, line, adds_row: false };
        let first_special = self.operand_counts.len() as u8 + 1;
        let special_address =
            |opcode: u8| u64::from((opcode - first_special) / self.line_range) * self.address_unit;
        Ok(match gimli::DwLns(rest.read_u8()?) {
            gimli::DwLns(0) => {
                let length = rest.read_uleb128()? as usize;
                let mut operands = rest.split(length)?;
                match gimli::DwLne(operands.read_u8()?) {
                    dw::DW_LNE_end_sequence => Step::EndSequence,
                    dw::DW_LNE_set_address => Step::SetAddress(operands.read_u64()?),
                    INLINED_CALL => {
                        Step::Inlined { call_site: operands.read_uleb128()?, name: operands.read_uleb128()? }
                    }
                    _ => Step::Other,
                }
            }
            gimli::DwLns(opcode) if opcode >= first_special => Step::Advance {
                address: special_address(opcode),
                line: i64::from(self.line_base) + i64::from((opcode - first_special) % self.line_range),
                adds_row: true,
            },
            dw::DW_LNS_copy => Step::Advance { address: 0, line: 0, adds_row: true },
            dw::DW_LNS_advance_pc => advance(rest.read_uleb128()?.wrapping_mul(self.address_unit), 0),
            dw::DW_LNS_advance_line => advance(0, rest.read_sleb128()?),
            dw::DW_LNS_set_file => Step::SetFile(rest.read_uleb128()?),
            dw::DW_LNS_const_add_pc => advance(special_address(u8::MAX), 0),
            dw::DW_LNS_fixed_advance_pc => advance(rest.read_u16()?.into(), 0),
            gimli::DwLns(opcode) => {
                for _ in 0..self.operand_counts[usize::from(opcode) - 1] {
                    rest.skip_leb128()?;
                }
                Step::Other
            }
        })
    }
}

/// A line section for edited code.
pub struct Moved {
    /// Its contents.
    pub bytes: Vec<u8>,
    /// Old offsets in the section with their new ones, wherever the difference changes.
    marks: Vec<(u64, u64)>,
}

impl Moved {
    /// `movement` is asked about the offset of each sequence's start address, and answers relative to that address.
    pub fn new<'m>(section: &[u8], movement: impl Fn(usize) -> Option<Movement<'m>>) -> Result<Self> {
        let (mut bytes, mut marks, mut done) = (Vec::new(), vec![(0, 0)], 0);
        for program in programs(section) {
            let (start, mut moved, mut offset) = (bytes.len(), None, 0_u64);
            bytes.extend(&section[program.start..program.body.start]);
            done = program.body.start;
            for (place, step) in program.steps() {
                done = place.end;
                match (step, &moved) {
                    (
                        Step::Advance { address: distance @ 1.., line, adds_row },
                        Some::<Movement<'m>>(moved),
                    ) => {
                        let next = offset.wrapping_add(distance);
                        bytes.push(dw::DW_LNS_advance_pc.0);
                        push_number(
                            &mut bytes,
                            (moved(next).wrapping_sub(moved(offset)) / program.address_unit).into(),
                        );
                        if line != 0 {
                            bytes.push(dw::DW_LNS_advance_line.0);
                            push_number(&mut bytes, line.into());
                        }
                        bytes.extend(adds_row.then_some(dw::DW_LNS_copy.0));
                        marks.push((place.end as u64, bytes.len() as u64));
                        offset = next;
                        continue;
                    }
                    (Step::SetAddress(_), _) => (moved, offset) = (movement(place.end - 8), 0),
                    (Step::EndSequence, _) => moved = None,
                    _ => {}
                }
                bytes.extend(&section[place]);
            }
            if done != program.body.end {
                break;
            }
            let length = (bytes.len() - start - 4) as u32;
            bytes[start..start + 4].copy_from_slice(&length.to_le_bytes());
        }
        if done != section.len() {
            malformed!("its line table is damaged or of an unknown version at offset {done:#x}");
        }
        Ok(Self { bytes, marks })
    }

    /// Where the byte at an old offset of the section now is.
    pub fn offset(&self, old: u64) -> u64 {
        let (mark, new) = self.marks[self.marks.partition_point(|&(mark, _)| mark <= old) - 1];
        new.wrapping_add(old - mark)
    }
}

/// In signed LEB128, which is also a way to write an unsigned number.
fn push_number(bytes: &mut Vec<u8>, mut number: i128) {
    while !(-0x40..0x40).contains(&number) {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8 & 0x7f);
}

/// The offsets of the 32-bit fields by which the units of `.debug_info` name their line programs.
pub fn program_fields(info: &[u8], abbreviations: &[u8]) -> Vec<usize> {
    let abbreviations = gimli::DebugAbbrev::new(abbreviations, LittleEndian);
    let field = |unit: gimli::UnitHeader<Cursor<'_>>| {
        let table = unit.abbreviations(&abbreviations).ok()?;
        let mut entries = unit.entries_raw(&table, None).ok()?;
        for &specification in entries.read_abbreviation().ok()??.attributes() {
            if specification.name() == dw::DW_AT_stmt_list {
                return Some(entries.next_offset().to_debug_info_offset(&unit)?.0);
            }
            entries.read_attribute(specification).ok()?;
        }
        None
    };
    let mut units = gimli::DebugInfo::new(info, LittleEndian).units();
    std::iter::from_fn(|| units.next().ok()?).filter_map(field).collect()
}

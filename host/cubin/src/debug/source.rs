//! Answers which source line an address comes from, and through which inlined calls.

use std::ops::Range;

use gimli::{AttributeValue, EndianSlice, LittleEndian, constants as dw};

use super::lines::{self, File, Step};
use crate::c_string;
use crate::elf::{Relocation, names};
use crate::reloc::Action;

type Slice<'a> = EndianSlice<'a, LittleEndian>;

/// The sections that a [`SourceMap`] is made from.
pub const SECTIONS: [&str; 4] =
    [names::DEBUG_LINE, names::DEBUG_STRINGS, names::DEBUG_INFO, names::DEBUG_ABBREVIATIONS];

/// Code has no addresses before it is loaded, so a reader gives each function a range of its own.
pub fn address(function: usize, offset: u64) -> u64 {
    ((function as u64 + 1) << 32).wrapping_add(offset)
}

/// A copy of a debug section, with each relocation applied. Its `symbol` is the symbol's value.
pub fn relocated(contents: &[u8], relocations: impl Iterator<Item = Relocation<u64>>) -> Vec<u8> {
    let mut bytes = contents.to_vec();
    for relocation in relocations {
        let Some(action @ Action::Fill(field)) = relocation.kind.action() else { continue };
        let place = bytes.get_mut(relocation.offset as usize..);
        let Some(place) = place.filter(|place| place.len() as u64 >= action.extent()) else { continue };
        let value =
            relocation.addend.unwrap_or_else(|| field.addend(place)).wrapping_add_unsigned(relocation.symbol);
        if let Some(patch) = field.encode(value, Default::default()) {
            patch.apply(place);
        }
    }
    bytes
}

/// A place in the source.
#[derive(Clone, Copy)]
pub struct Frame<'m> {
    /// The inlined function that it is in, or `None` for the function whose code this is.
    pub inlined: Option<&'m [u8]>,
    /// Where it is.
    pub file: &'m SourceFile,
    /// From 1.
    pub line: u32,
}

/// A source file as the compiler saw it.
pub struct SourceFile {
    /// Usually absolute.
    pub path: Vec<u8>,
    /// Zero if it is not recorded.
    pub size: u64,
}

#[derive(Clone, Copy)]
struct Row {
    address: u64,
    file: usize,
    line: u32,
    /// The row of the call that was inlined, and the offset of the callee's name.
    inlined: Option<(usize, usize)>,
}

/// What `-G` code has in place of [`Row::inlined`].
struct InlinedCall {
    code: Range<u64>,
    callee: Vec<u8>,
    file: usize,
    line: u32,
}

/// The line information of one cubin. What is damaged in it is left out.
#[derive(Default)]
pub struct SourceMap {
    files: Vec<SourceFile>,
    strings: Vec<u8>,
    rows: Vec<Row>,
    /// Each sequence's addresses and rows, by address.
    sequences: Vec<(Range<u64>, Range<usize>)>,
    /// Outer calls come first.
    calls: Vec<InlinedCall>,
    /// Each variable's linkage name, file and line.
    variables: Vec<(Vec<u8>, usize, u32)>,
}

impl SourceMap {
    /// Takes the [`relocated`] contents of [`SECTIONS`].
    pub fn new([line_section, strings, info, abbreviations]: [Vec<u8>; 4]) -> Self {
        let mut map = Self::default();
        let mut file_tables = Vec::new();
        for program in lines::programs(&line_section) {
            let first = map.files.len();
            map.files.extend(program.files.iter().map(SourceFile::new));
            map.add_rows(&program, first..map.files.len());
            file_tables.push((program.start, first..map.files.len()));
        }
        map.sequences.sort_by_key(|(code, _)| code.start);
        let slice = |bytes| Slice::new(bytes, LittleEndian);
        let dwarf = gimli::Dwarf {
            debug_info: slice(&info).into(),
            debug_abbrev: slice(&abbreviations).into(),
            debug_str: slice(&strings).into(),
            debug_line: slice(&line_section).into(),
            ..Default::default()
        };
        let mut units = dwarf.units();
        while let Ok(Some(header)) = units.next() {
            let _ = dwarf.unit(header).and_then(|unit| map.add_entries(unit.unit_ref(&dwarf), &file_tables));
        }
        Self { strings, ..map }
    }

    fn add_rows(&mut self, program: &lines::Program<'_>, files: Range<usize>) {
        let initial = Row { address: 0, file: file_index(&files, 1), line: 1, inlined: None };
        let (mut row, mut first) = (initial, self.rows.len());
        for (_, step) in program.steps() {
            match step {
                Step::SetAddress(address) => row.address = address,
                Step::SetFile(number) => row.file = file_index(&files, number),
                Step::Advance { address, line, adds_row } => {
                    (row.address, row.line) =
                        (row.address.wrapping_add(address), row.line.wrapping_add(line as u32));
                    self.rows.extend(adds_row.then_some(row));
                }
                Step::Inlined { call_site, name } => {
                    // Only earlier rows, so that a chain cannot loop.
                    let site =
                        (call_site as usize).checked_sub(1).filter(|&site| site < self.rows.len() - first);
                    row.inlined =
                        site.map(|site| (first + site, program.string_base().wrapping_add(name) as usize));
                }
                Step::EndSequence => {
                    let start = self.rows.get(first).map(|first| first.address);
                    self.sequences.extend(start.map(|start| (start..row.address, first..self.rows.len())));
                    (row, first) = (initial, self.rows.len());
                }
                Step::Other => {}
            }
        }
    }

    fn add_entries<'d>(
        &mut self,
        unit: gimli::UnitRef<'_, Slice<'d>>,
        file_tables: &[(usize, Range<usize>)],
    ) -> gimli::Result<()> {
        let table = unit.line_program.as_ref().map(|program| program.header().offset().0);
        let Some((_, files)) = file_tables.iter().find(|(start, _)| Some(*start) == table) else {
            return Ok(());
        };
        let mut entries = unit.entries();
        while let Some(entry) = entries.next_dfs()? {
            let number = |name| match entry.attr_value(name) {
                Some(AttributeValue::Addr(number) | AttributeValue::FileIndex(number)) => number,
                other => other.and_then(|value| value.udata_value()).unwrap_or(0),
            };
            let name_of = |entry: &gimli::DebuggingInformationEntry<Slice<'d>>| {
                let name = [dw::DW_AT_MIPS_linkage_name, dw::DW_AT_linkage_name, dw::DW_AT_name]
                    .into_iter()
                    .find_map(|name| entry.attr_value(name));
                name.and_then(|name| Some(unit.attr_string(name).ok()?.to_vec())).unwrap_or_default()
            };
            match (entry.tag(), entry.attr_value(dw::DW_AT_abstract_origin)) {
                (dw::DW_TAG_inlined_subroutine, Some(origin)) => {
                    let origin = match origin {
                        AttributeValue::UnitRef(offset) => Some(offset),
                        AttributeValue::DebugInfoRef(offset) => offset.to_unit_offset(&unit.header),
                        _ => None,
                    };
                    let Some(origin) = origin else { continue };
                    self.calls.push(InlinedCall {
                        code: number(dw::DW_AT_low_pc)..number(dw::DW_AT_high_pc),
                        callee: name_of(&unit.entry(origin)?),
                        file: file_index(files, number(dw::DW_AT_call_file)),
                        line: number(dw::DW_AT_call_line) as u32,
                    });
                }
                (dw::DW_TAG_variable, _) if entry.has_attr(dw::DW_AT_MIPS_linkage_name) => {
                    let file = file_index(files, number(dw::DW_AT_decl_file));
                    self.variables.push((name_of(entry), file, number(dw::DW_AT_decl_line) as u32));
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn frame<'m>(&'m self, inlined: Option<&'m [u8]>, file: usize, line: u32) -> Option<Frame<'m>> {
        Some(Frame { inlined, file: self.files.get(file)?, line })
    }

    fn row(&self, address: u64) -> Option<Row> {
        let started = &self.sequences[..self.sequences.partition_point(|(code, _)| code.start <= address)];
        let rows = &self.rows[started.last().filter(|(code, _)| address < code.end)?.1.clone()];
        rows[..rows.partition_point(|row| row.address <= address)].last().copied()
    }

    /// The line that `address` comes from.
    pub fn line(&self, address: u64) -> Option<Frame<'_>> {
        self.row(address).and_then(|row| self.frame(None, row.file, row.line))
    }

    /// That line, and then each call by which it was inlined. Empty if there is no information.
    pub fn frames(&self, address: u64) -> Vec<Frame<'_>> {
        let Some(row) = self.row(address) else { return Vec::new() };
        if row.inlined.is_some() {
            let rows = std::iter::successors(Some(row), |row| Some(self.rows[row.inlined?.0]));
            let name = |row: Row| Some(c_string(&self.strings, row.inlined?.1).unwrap_or(b"?"));
            return rows.filter_map(|row| self.frame(name(row), row.file, row.line)).collect();
        }
        let calls = self.calls.iter().rev().filter(|call| call.code.contains(&address));
        let places =
            std::iter::once((row.file, row.line)).chain(calls.clone().map(|call| (call.file, call.line)));
        let callees = calls.map(|call| Some(&call.callee[..])).chain([None]);
        places.zip(callees).filter_map(|((file, line), callee)| self.frame(callee, file, line)).collect()
    }

    /// Where a variable is declared. Only `-G` records that.
    pub fn declaration(&self, name: &[u8]) -> Option<Frame<'_>> {
        let &(_, file, line) = self.variables.iter().find(|(other, ..)| other == name)?;
        self.frame(None, file, line)
    }
}

/// Past all files if the program has no file of this number.
fn file_index(files: &Range<usize>, number: u64) -> usize {
    (number as usize).checked_sub(1).and_then(|index| files.clone().nth(index)).unwrap_or(usize::MAX)
}

impl SourceFile {
    fn new(&File { folder, name, size }: &File<'_>) -> Self {
        let is_whole = folder.is_empty() || name.starts_with(b"/");
        Self { path: if is_whole { name.to_vec() } else { [folder, name].join(&b'/') }, size }
    }
}

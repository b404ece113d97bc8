//! Damage that keeps enough of a format to get past its first checks.

use std::ops::Range;

use cubin::elf::{self, SectionHeader, SectionType, flags};
use fastrand::Rng;

/// The offsets and widths of the fields in a row of each ELF table.
const FILE_HEADER: &[(usize, usize)] =
    &[(7, 1), (8, 1), (16, 2), (20, 4), (40, 8), (48, 1), (49, 1), (60, 2), (62, 2)];
const SECTION: &[(usize, usize)] =
    &[(0, 4), (4, 4), (8, 8), (24, 8), (32, 8), (40, 4), (44, 4), (47, 1), (48, 8)];
const SYMBOL: &[(usize, usize)] = &[(0, 4), (4, 1), (5, 1), (6, 2), (8, 8), (16, 8)];
const RELOCATION: &[(usize, usize)] = &[(0, 8), (8, 4), (8, 1), (12, 4), (16, 8)];

pub fn pick<'i, T>(rng: &mut Rng, items: &'i [T]) -> &'i T {
    &items[rng.usize(..items.len())]
}

/// Gives a little-endian field a value that is near its own, small, at a boundary, or anything.
fn number(rng: &mut Rng, bytes: &mut [u8], at: usize, width: usize) {
    let Some(field) = bytes.get_mut(at..at + width) else { return };
    let old = field.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte));
    let bit = 1_u64 << rng.usize(..8 * width);
    let step = rng.u64(1..4) << pick(rng, &[0, 2, 4]);
    let values = [
        old.wrapping_add(step),
        old.wrapping_sub(step),
        old ^ bit,
        0,
        rng.u64(..64),
        rng.u64(..64),
        bit,
        bit - 1,
        !rng.u64(..16),
        rng.u64(..),
    ];
    field.copy_from_slice(&pick(rng, &values).to_le_bytes()[..width]);
}

/// Changes a number, or copies a run of bytes, somewhere in `range`.
pub fn within(rng: &mut Rng, bytes: &mut [u8], range: Range<usize>) {
    let Some(bytes) = bytes.get_mut(range).filter(|bytes| !bytes.is_empty()) else { return };
    let width = *pick(rng, &[1, 1, 2, 4, 4, 8, 16]);
    let [to, from] = [(); 2].map(|()| rng.usize(..bytes.len()) / width * width);
    if width == 16 || rng.u8(..6) == 0 {
        let length = width.min(bytes.len() - to.max(from));
        bytes.copy_within(from..from + length, to);
    } else {
        number(rng, bytes, to, width);
    }
}

/// Changes a field of one row, or gives it another row's value, which makes the file contradict itself.
fn table(rng: &mut Rng, bytes: &mut [u8], range: Range<usize>, stride: usize, fields: &[(usize, usize)]) {
    let Some(rows) = bytes.get_mut(range).filter(|rows| rows.len() >= stride) else { return };
    let &(offset, width) = pick(rng, fields);
    let [to, from] = [(); 2].map(|()| rng.usize(..rows.len() / stride) * stride + offset);
    if rng.bool() && offset + width <= stride {
        rows.copy_within(from..from + width, to);
    } else {
        number(rng, rows, to, width);
    }
}

/// The parts of an ELF file.
#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Headers,
    Symbols,
    Relocations,
    /// `.nv.info` and the other tables of NVIDIA's.
    Attributes,
    Debug,
    Code,
    Other,
}

impl Part {
    pub const ALL: [Self; 7] = [
        Self::Headers,
        Self::Symbols,
        Self::Relocations,
        Self::Attributes,
        Self::Debug,
        Self::Code,
        Self::Other,
    ];

    fn of(section: &SectionHeader) -> Self {
        use SectionType as Type;
        match section.kind {
            Type::SYMTAB | Type::MERCURY_SYMTAB => Self::Symbols,
            Type::REL | Type::RELA | Type::MERCURY_RELA => Self::Relocations,
            Type::INFO
            | Type::MERCURY_INFO
            | Type::COMPAT
            | Type::NOTE
            | Type::CALLGRAPH
            | Type::PROTOTYPE => Self::Attributes,
            Type::CAPSULE => Self::Code,
            _ if section.flags & flags::EXECUTE != 0 => Self::Code,
            Type::PROGBITS if section.flags & flags::ALLOC == 0 => Self::Debug,
            _ => Self::Other,
        }
    }
}

/// Damages one of `parts` of `image`, which is laid out like `sound`.
pub fn elf(rng: &mut Rng, sound: &[u8], image: &mut [u8], parts: &[Part]) {
    let (file, &part) = (elf::File::parse(sound).unwrap(), pick(rng, parts));
    let sections: Vec<_> =
        file.sections().filter(|section| Part::of(section) == part && !section.is_zero_filled()).collect();
    if sections.is_empty() {
        let start = u64::from_le_bytes(sound[40..48].try_into().unwrap()) as usize;
        return match rng.u8(..16) {
            0 => table(rng, image, 0..64, 64, FILE_HEADER),
            _ => table(rng, image, start..start + 64 * file.sections().len(), 64, SECTION),
        };
    }
    let section = pick(rng, &sections);
    let range = section.offset as usize..(section.offset + section.size) as usize;
    match part {
        Part::Symbols => table(rng, image, range, 24, SYMBOL),
        Part::Relocations => table(rng, image, range, section.entry_size as usize, RELOCATION),
        // A header decides how all the rest is read.
        Part::Debug | Part::Code if rng.u8(..4) == 0 => {
            within(rng, image, range.start..range.end.min(range.start + 64))
        }
        _ => within(rng, image, range),
    }
}

/// Mostly the headers of the fatbin and of its entry.
pub fn fatbin(rng: &mut Rng, bytes: &mut Vec<u8>) {
    let length = bytes.len();
    match rng.u8(..10) {
        0 => bytes.truncate(rng.usize(..=length)),
        1 => bytes.extend_from_within(..rng.usize(..=length)),
        2..5 => within(rng, bytes, 0..length),
        _ => within(rng, bytes, 0..length.min(128)),
    }
}

/// Mostly the members' headers, whose numbers are text.
pub fn archive(rng: &mut Rng, bytes: &mut Vec<u8>) {
    const HEADER: usize = 60;
    let ends: Vec<_> = (HEADER..=bytes.len()).filter(|&end| bytes[..end].ends_with(b"`\n")).collect();
    let Some(end) = rng.choice(ends) else { return };
    match rng.u8(..8) {
        0 => bytes.truncate(end + rng.usize(..2 * HEADER) - HEADER),
        1 | 2 => within(rng, bytes, end..end + 64),
        3 => within(rng, bytes, end - HEADER..end),
        _ => {
            let (start, width) = *pick(rng, &[(0, 16), (48, 10)]);
            let size = rng.u64(..) >> rng.u32(..64);
            let text = format!("{}{size}{:16}", pick(rng, &["", "", "/", "#1/", "-", "//", "/SYM64/"]), "");
            bytes[end - HEADER + start..][..width].copy_from_slice(&text.as_bytes()[..width]);
        }
    }
}

/// Flips a bit. Another opcode reaches the instructions that the cases do not use.
pub fn word(rng: &mut Rng, bytes: &mut [u8]) {
    let Ok(word) = <&mut [u8; 16]>::try_from(bytes) else { return };
    let flips = if rng.u8(..4) == 0 { rng.u128(..1 << 12) } else { 1 << rng.u32(..128) };
    *word = (u128::from_le_bytes(*word) ^ flips).to_le_bytes();
}

/// Removes, copies or moves a line.
pub fn lines(rng: &mut Rng, text: &mut Vec<u8>) {
    let mut lines: Vec<_> = text.split(|&byte| byte == b'\n').collect();
    let from = rng.usize(..lines.len());
    let line = if rng.bool() { lines.remove(from) } else { lines[from] };
    if rng.u8(..4) != 0 {
        lines.insert((from + rng.usize(..8)).saturating_sub(4).min(lines.len()), line);
    }
    *text = lines.join(&b'\n');
}

/// Removes, repeats or replaces a token. New ones come from `others`, or are the usual troublemakers.
pub fn text(rng: &mut Rng, text: &mut Vec<u8>, others: &[u8]) {
    const ODD: &str = "0 -1 255 256 4294967296 0xffffffffffffffff 99999999999999999999999 1e999 -0x80000000 nan é \u{202e} \" ' \\ [ ] ( ) { } = . , ; # @ ! | ~ + - \0 \n \r\n \u{feff}";
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    let token = |rng: &mut Rng, text: &[u8]| {
        let mut start = 0;
        let tokens = text.chunk_by(|left, right| is_word(left) && is_word(right));
        let ranges: Vec<_> = tokens
            .map(|token| {
                start += token.len();
                start - token.len()..start
            })
            .collect();
        rng.choice(ranges).unwrap_or(0..0)
    };
    let place = token(rng, text);
    let new = match rng.u8(..8) {
        0 => Vec::new(),
        1 => text[place.clone()].repeat(1 << rng.usize(1..10)),
        2 | 3 => pick(rng, &Vec::from_iter(ODD.split(' '))).as_bytes().to_vec(),
        4 => vec![rng.u8(..)],
        _ => others[token(rng, others)].to_vec(),
    };
    text.splice(if rng.u8(..4) == 0 { place.start..place.start } else { place }, new);
}

//! `.nv.callgraph` and `.nv.prototype`: tables of pairs of 32-bit numbers.
//!
//! A prototype is the string-table offset of a text such as `#ili`: the result, then the parameters.

use crate::{Result, malformed};

/// The size of a pair.
pub const ROW_SIZE: u64 = 8;

/// The parts of a call graph, in file order.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Part {
    /// A caller and its callee.
    Calls = 1,
    /// A function whose address is taken, and its prototype.
    AddressTaken = 2,
    /// A function that calls through a pointer, and the pointer's prototype.
    IndirectCalls = 3,
    /// A function, and a function whose address it uses.
    AddressUses = 4,
}

impl Part {
    /// All parts, in file order.
    pub const ALL: [Self; 4] = [Self::Calls, Self::AddressTaken, Self::IndirectCalls, Self::AddressUses];

    /// The pair that opens the part.
    pub fn heading(self) -> [u32; 2] {
        [0, (self as u32).wrapping_neg()]
    }
}

/// The pairs of either table.
pub fn pairs(bytes: &[u8]) -> Result<impl Iterator<Item = [u32; 2]>> {
    let (rows, []) = bytes.as_chunks::<8>() else {
        malformed!("a call-graph table ends in the middle of a row");
    };
    Ok(rows.iter().map(|&row| u64::from_le_bytes(row)).map(|row| [row as u32, (row >> 32) as u32]))
}

/// Calls `visit` with each row of a call graph and the part that it is in.
pub fn read(bytes: &[u8], mut visit: impl FnMut(Part, [u32; 2]) -> Result<()>) -> Result<()> {
    let mut current = None;
    for pair in pairs(bytes)? {
        match (pair, current) {
            ([0, _], _) => current = Part::ALL.into_iter().find(|part| part.heading() == pair),
            (_, Some(part)) => visit(part, pair)?,
            (_, None) => malformed!("its call graph has rows of an unknown kind"),
        }
    }
    Ok(())
}

/// Appends a pair to either table.
pub fn write(out: &mut Vec<u8>, pair: [u32; 2]) {
    out.extend(pair.iter().flat_map(|number| number.to_le_bytes()));
}

/// A prototype such as `#ilb12` as the sizes that it stands for: `(8, 12 bytes) -> 4 bytes`.
pub fn describe_prototype(prototype: &[u8]) -> String {
    let text = String::from_utf8_lossy(prototype);
    let size = |(at, letter): (usize, &str)| match letter {
        "v" => Some("0"),
        "i" => Some("4"),
        "l" => Some("8"),
        "b" => text[at + 1..].split(|next: char| !next.is_ascii_digit()).next(),
        _ => None,
    };
    let sizes: Option<Vec<_>> = text.match_indices(char::is_alphabetic).map(size).collect();
    match sizes.as_deref() {
        Some([result]) => format!("() -> {result} bytes"),
        Some([result, parameters @ ..]) => format!("({} bytes) -> {result} bytes", parameters.join(", ")),
        _ => text.to_string(),
    }
}

//! Which memory an instruction reads and writes.
//!
//! Textures, surfaces and tensor memory have no addresses of this kind, so they are not described.

use crate::form::{Atom, Kind};
use crate::{File, Instruction};

/// The lanes that give the rows of one matrix of `LDSM` and `STSM`, and the bytes of a row.
const MATRIX_ROWS: u8 = 8;
const MATRIX_ROW_SIZE: u32 = 16;
const WARP_SIZE: u8 = 32;
const MBARRIER_SIZE: u32 = 8;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[allow(missing_docs)]
pub enum Space {
    Global,
    Shared,
    Local,
    /// The address tells which of the three others it is.
    Generic,
    Constant,
}

/// A register that is added to an address.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[allow(missing_docs)]
pub struct Term {
    pub first: u8,
    pub is_pair: bool,
}

/// `general * scale + uniform + offset`.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[allow(missing_docs)]
pub struct Address {
    pub general: Option<Term>,
    pub scale: u8,
    pub uniform: Option<Term>,
    pub offset: i64,
    /// The bits of the word that hold `offset`, which a relocation may fill.
    pub offset_bits: u128,
}

/// One read or write of memory. A copy has two.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[allow(missing_docs)]
pub struct Access {
    pub space: Space,
    /// The bytes for each lane. `None` if a register or a tensor's descriptor gives it.
    pub size: Option<u32>,
    pub reads: bool,
    pub writes: bool,
    pub is_atomic: bool,
    /// Whether further operands can make it smaller, or leave it out.
    pub may_be_less: bool,
    /// Only the first so many lanes of the warp give an address.
    pub lanes: u8,
    /// `None` in a constant bank, and where a tensor's descriptor gives it.
    pub address: Option<Address>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Direction {
    Read,
    Write,
    Atomic,
}

impl Space {
    /// Whether its addresses have 64 bits.
    pub fn is_wide(self) -> bool {
        matches!(self, Self::Global | Self::Generic)
    }
}

/// The bytes that a type such as `.U16`, `.64` or `.BF16x4` takes.
fn size_of_type(modifier: &str) -> Option<u32> {
    let name = modifier.strip_prefix('.')?;
    let (element, count) = name.split_once('x').unwrap_or((name, "1"));
    let bits: u32 = element.trim_start_matches(['B', 'F', 'S', 'U']).parse().ok()?;
    (bits >= u8::BITS).then_some(bits / u8::BITS * count.parse::<u32>().ok()?)
}

impl<'i> Instruction<'i> {
    /// The atoms in each pair of square brackets, apart from those of a descriptor.
    fn brackets(self) -> Vec<&'i [Atom]> {
        let atoms = self.atoms();
        let mut groups = Vec::new();
        for (start, atom) in atoms.iter().enumerate() {
            let names_descriptor =
                |before: &Atom| before.suffix.iter().any(|choice| choice.get(self.word).ends_with("desc"));
            if atom.lead == Some("[") && !atoms[..start].last().is_some_and(names_descriptor) {
                let further = atoms[start + 1..].iter().take_while(|atom| atom.lead == Some("+")).count();
                groups.push(&atoms[start..=start + further]);
            }
        }
        groups
    }

    fn address(self, atoms: &[Atom], space: Space) -> Address {
        let mut address = Address { general: None, scale: 1, uniform: None, offset: 0, offset_bits: 0 };
        for atom in atoms {
            if let Some(used) = atom.register(self.word) {
                // The second register of a shared address names an mbarrier.
                let term =
                    Some(Term { first: used.first, is_pair: used.access.reads > 1 && space.is_wide() });
                if used.file == File::Uniform {
                    address.uniform = term;
                } else {
                    address.general = term;
                }
            } else if let Some(number) = atom.number.as_ref().filter(|number| number.kind == Kind::Integer) {
                (address.offset, address.offset_bits) = (number.get(self.word) as i64, number.field.mask());
            }
            for (mark, scale) in [(".X4", 4), (".X8", 8), (".X16", 16)] {
                if atom.has(self.word, mark) {
                    address.scale = scale;
                }
            }
        }
        address
    }

    /// For each operand in brackets, its space and what happens there.
    fn directions(self) -> Vec<(Space, Direction)> {
        use Direction::{Atomic, Read, Write};
        use Space::{Constant, Generic, Global, Local, Shared};
        let copy = |direction| {
            let mut spaces = self.modifiers().filter_map(|modifier| match modifier {
                ".S" => Some(Shared),
                ".G" => Some(Global),
                _ => None,
            });
            spaces
                .next()
                .zip(spaces.next())
                .map_or(Vec::new(), |(to, from)| vec![(to, direction), (from, Read)])
        };
        match self.mnemonic() {
            "LD" => vec![(Generic, Read)],
            "LDG" | "LDGMC" => vec![(Global, Read)],
            "LDS" | "LDSM" => vec![(Shared, Read)],
            "LDL" => vec![(Local, Read)],
            "LDC" | "LDCU" | "ULDC" => vec![(Constant, Read)],
            "ST" => vec![(Generic, Write)],
            "STG" => vec![(Global, Write)],
            "STS" | "STSM" | "STAS" | "UMEMSETS" => vec![(Shared, Write)],
            "STL" => vec![(Local, Write)],
            "ATOM" => vec![(Generic, Atomic)],
            "ATOMG" | "RED" | "REDG" => vec![(Global, Atomic)],
            "ATOMS" | "REDAS" | "ARRIVES" => vec![(Shared, Atomic)],
            "SYNCS" if !self.has(".CCTL") => vec![(Shared, Atomic)],
            "LDGSTS" => vec![(Shared, Write), (Global, Read)],
            "UBLKCP" => copy(Write),
            "UBLKRED" => copy(Atomic),
            "UTMALDG" => vec![(Shared, Write), (Global, Read)],
            "UTMASTG" => vec![(Shared, Read), (Global, Write)],
            "UTMAREDG" => vec![(Shared, Read), (Global, Atomic)],
            _ => Vec::new(),
        }
    }

    fn access_size(self) -> Option<u32> {
        match self.mnemonic() {
            "LDSM" | "STSM" => Some(MATRIX_ROW_SIZE),
            "SYNCS" | "ARRIVES" => Some(MBARRIER_SIZE),
            "UBLKCP" | "UBLKRED" | "UMEMSETS" | "UTMALDG" | "UTMASTG" | "UTMAREDG" => None,
            _ => Some(self.modifiers().filter_map(size_of_type).max().unwrap_or(u32::BITS / u8::BITS)),
        }
    }

    /// Its accesses, in the order of its operands.
    pub fn memory_accesses(self) -> Vec<Access> {
        let (directions, mut accesses) = (self.directions(), Vec::new());
        if directions.is_empty() {
            return accesses;
        }
        let mut lanes = WARP_SIZE;
        if matches!(self.mnemonic(), "LDSM" | "STSM") {
            lanes = MATRIX_ROWS * if self.has(".4") { 4 } else { 1 + u8::from(self.has(".2")) };
        }
        let is_condition = |atom: &Atom| {
            atom.register(self.word)
                .is_some_and(|used| used.file == File::Predicate && used.access.reads != 0)
        };
        let has_condition = self.has(".ZFILL") || self.atoms().iter().any(is_condition);
        let brackets = self.brackets();
        for (place, (space, direction)) in directions.into_iter().enumerate() {
            let is_in_tensor = space == Space::Global && self.mnemonic().starts_with("UTMA");
            let atoms = brackets.get(place).filter(|_| space != Space::Constant && !is_in_tensor);
            accesses.push(Access {
                space,
                size: self.access_size(),
                reads: direction != Direction::Write,
                writes: direction != Direction::Read,
                is_atomic: direction == Direction::Atomic,
                may_be_less: has_condition && direction == Direction::Read,
                lanes,
                address: atoms.map(|atoms| self.address(atoms, space)),
            });
        }
        accesses
    }
}

#[cfg(test)]
mod tests {
    use crate::Isa;

    fn describe(number: u32, text: &str) -> String {
        let isa = Isa::of(number).unwrap();
        let mut parts = Vec::new();
        for access in isa.decode(isa.assemble(text, 0).unwrap()).memory_accesses() {
            let direction =
                ["", "read", "write", "atomic"][usize::from(access.reads) + 2 * usize::from(access.writes)];
            let mut part =
                format!("{:?} {direction} {}x{}", access.space, access.lanes, access.size.unwrap_or(0));
            if let Some(address) = access.address {
                for (letters, term) in [("R", address.general), ("UR", address.uniform)] {
                    if let Some(term) = term {
                        part += &format!(" {letters}{}{}", term.first, if term.is_pair { ".64" } else { "" });
                    }
                }
                part += &format!(" *{} {:+}", address.scale, address.offset);
            }
            parts.push(part);
        }
        parts.join(", ")
    }

    #[test]
    fn each_form_of_address_is_taken_apart() {
        let cases = [
            (75, "LDG.E.U8.SYS R0, [R2+-0x8]", "Global read 32x1 R2.64 *1 -8"),
            (75, "STG.E.64.SYS [UR4+0x8], R2", "Global write 32x8 UR4.64 *1 +8"),
            (80, "LDG.E.128 R4, [R2.64+0x10]", "Global read 32x16 R2.64 *1 +16"),
            (80, "STS.U16 [R5.X4+0x2], R0", "Shared write 32x2 R5 *4 +2"),
            (80, "LDSM.16.M88.2 R4, [R3+UR5]", "Shared read 16x16 R3 UR5 *1 +0"),
            (
                80,
                "LDGSTS.E.64 [R3+0x20], [R4.64+0x8]",
                "Shared write 32x8 R3 *1 +32, Global read 32x8 R4.64 *1 +8",
            ),
            (
                90,
                "ATOM.E.ADD.F64.RN.STRONG.GPU P0, R2, desc[UR4][R6.64], R2",
                "Generic atomic 32x8 R6.64 *1 +0",
            ),
            (90, "REDG.E.ADD.STRONG.GPU [R2.U32+UR4], R0", "Global atomic 32x4 R2 UR4.64 *1 +0"),
            (90, "LDL.64 R2, [R1+0x8]", "Local read 32x8 R1 *1 +8"),
            (90, "LDC R2, c[0x3][R2]", "Constant read 32x4"),
            (
                90,
                "UBLKCP.S.G [UR4], [UR6], UR8",
                "Shared write 32x0 UR4 *1 +0, Global read 32x0 UR6.64 *1 +0",
            ),
            (120, "FADD R0, R1, R2", ""),
        ];
        for (number, text, expected) in cases {
            assert_eq!(describe(number, text), expected, "{text}");
        }
    }
}

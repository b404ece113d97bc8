//! Relocation types, and the bit fields that they fill.

use crate::elf::{Bank, SymbolType};
use crate::{Image, named_numbers};

named_numbers! {
    /// The `R_CUDA_*` and `R_MERCURY_*` types. Numbers in a name give the field's width and its first bit.
    RelocationType(u32) {
        DATA32 = 1,
        DATA64 = 2,
        G32 = 3,
        G64 = 4,
        TEX_HEADER_INDEX = 6,
        SAMP_HEADER_INDEX = 7,
        SURF_HW_DESC = 8,
        SURF_HW_SW_DESC = 9,
        FUNC_DESC_32 = 34,
        FUNC_DESC_64 = 35,
        SURF_HEADER_INDEX = 52,
        ABS32_32 = 55,
        ABS32_LO_32 = 56,
        ABS32_HI_32 = 57,
        ABS47_34 = 58,
        ABS16_32 = 59,
        ABS24_32 = 60,
        FUNC_DESC32_32 = 61,
        FUNC_DESC32_LO_32 = 62,
        FUNC_DESC32_HI_32 = 63,
        CONST_FIELD19_40 = 64,
        BINDLESSOFF14_40 = 65,
        CONST_FIELD21_38 = 66,
        YIELD_OPCODE9_0 = 68,
        YIELD_CLEAR_PRED4_87 = 69,
        DATA32_LO = 70,
        DATA32_HI = 71,
        UNUSED_CLEAR32 = 72,
        UNUSED_CLEAR64 = 73,
        ABS24_40 = 74,
        ABS55_16_34 = 75,
        /// The first of eight types that each write one byte of an address, for packed data.
        DATA8_0 = 76,
        G8_0 = 84,
        FUNC_DESC_8_0 = 92,
        ABS20_44 = 100,
        SAMP_HEADER_INDEX_0 = 101,
        UNIFIED = 102,
        UNIFIED_32 = 103,
        UNIFIED_8_0 = 104,
        UNIFIED32_LO_32 = 112,
        UNIFIED32_HI_32 = 113,
        ABS56_16_34 = 114,
        CONST_FIELD22_37 = 115,

        MERCURY_G64 = 0x10001,
        MERCURY_ABS64 = 0x10002,
        MERCURY_ABS32 = 0x10003,
        MERCURY_ABS16 = 0x10004,
        MERCURY_ABS32_LO = 0x10005,
        MERCURY_ABS32_HI = 0x10006,
        MERCURY_PROG_REL64 = 0x10007,
        MERCURY_PROG_REL32 = 0x10008,
        MERCURY_PROG_REL32_LO = 0x10009,
        MERCURY_PROG_REL32_HI = 0x1000a,
        MERCURY_TEX_HEADER_INDEX = 0x1000b,
        MERCURY_SAMP_HEADER_INDEX = 0x1000c,
        MERCURY_SURF_HEADER_INDEX = 0x1000d,
        MERCURY_UNUSED_CLEAR64 = 0x1000e,
        MERCURY_FUNC_DESC_64 = 0x1000f,
        MERCURY_8_0 = 0x10010,
        MERCURY_G8_0 = 0x10018,
        MERCURY_FUNC_DESC_8_0 = 0x10020,
        MERCURY_ABS_PROG_REL32_LO = 0x10028,
        MERCURY_ABS_PROG_REL32_HI = 0x10029,
        MERCURY_PROG_REL8_0 = 0x1002a,
        MERCURY_UNIFIED = 0x10032,
        MERCURY_UNIFIED_32 = 0x10033,
        MERCURY_UNIFIED_8_0 = 0x10034,
        MERCURY_ABS_PROG_REL32 = 0x1003c,
        MERCURY_ABS_PROG_REL64 = 0x1003d,
        MERCURY_UNIFIED32_LO = 0x1003e,
        MERCURY_UNIFIED32_HI = 0x1003f,
    }
}

/// The size of every instruction from sm_70 on.
pub const INSTRUCTION_SIZE: u64 = 16;
/// The bits of an instruction that schedule it, and that no relocation touches.
pub const CONTROL_BITS: u128 = u128::MAX << 105;

/// The first of each eight types by which the driver writes an address byte by byte.
const DRIVER_BYTES: [RelocationType; 5] = [
    RelocationType::G8_0,
    RelocationType::FUNC_DESC_8_0,
    RelocationType::MERCURY_G8_0,
    RelocationType::MERCURY_FUNC_DESC_8_0,
    RelocationType::MERCURY_PROG_REL8_0,
];

/// What can be done with a relocation type.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Action {
    /// The linker fills the field if it knows the value, and otherwise the driver does.
    Fill(Field),
    /// Only the driver can fill it. It covers this many bytes.
    Driver(u8),
    /// The field is zeroed if the symbol's function is removed.
    ClearIfUnused(Field),
    /// Marks an instruction that tools may replace, and changes nothing in a link.
    Hint,
}

impl Action {
    /// How many bytes from its offset the relocation covers.
    pub fn extent(self) -> u64 {
        match self {
            Self::Fill(field) | Self::ClearIfUnused(field) => field.extent() as u64,
            Self::Driver(bytes) => bytes.into(),
            Self::Hint => 0,
        }
    }
}

impl RelocationType {
    /// Which byte of an address this type writes, if it is one of the eight that start at `first`.
    fn byte_of(self, first: Self) -> Option<u32> {
        self.0.checked_sub(first.0).filter(|&byte| byte < 8)
    }

    /// The type that does the same in a program without unified function and data tables.
    pub fn without_tables(self) -> Self {
        match self {
            Self::UNIFIED => Self::DATA64,
            Self::UNIFIED_32 => Self::DATA32,
            Self::UNIFIED32_LO_32 => Self::ABS32_LO_32,
            Self::UNIFIED32_HI_32 => Self::ABS32_HI_32,
            Self::MERCURY_UNIFIED => Self::MERCURY_ABS64,
            Self::MERCURY_UNIFIED_32 => Self::MERCURY_ABS32,
            Self::MERCURY_UNIFIED32_LO => Self::MERCURY_ABS32_LO,
            Self::MERCURY_UNIFIED32_HI => Self::MERCURY_ABS32_HI,
            _ => {
                let moved = |from, to: Self| Some(Self(to.0 + self.byte_of(from)?));
                moved(Self::UNIFIED_8_0, Self::DATA8_0)
                    .or(moved(Self::MERCURY_UNIFIED_8_0, Self::MERCURY_8_0))
                    .unwrap_or(self)
            }
        }
    }

    /// Whether ptxas also gives this 64-bit type to a 32-bit variable that holds an address.
    pub fn may_be_narrow(self) -> bool {
        matches!(
            self.without_tables(),
            Self::DATA64 | Self::G64 | Self::MERCURY_ABS64 | Self::MERCURY_G64 | Self::MERCURY_ABS_PROG_REL64
        )
    }

    /// Some of the bits that it fills in an instruction.
    pub fn instruction_bits(self) -> u128 {
        match self.action() {
            Some(Action::Fill(field)) => field.mask().into(),
            Some(Action::Driver(_)) => 1 << 40,
            _ => 0,
        }
    }

    /// The image whose sections use this type.
    pub fn image(self) -> Image {
        if self < Self::MERCURY_G64 { Image::Sass } else { Image::Mercury }
    }

    /// The type by which the driver fills the slot of a texture, surface or sampler.
    pub fn of_slot(kind: SymbolType, image: Image, has_capsule: bool) -> Self {
        match (image, kind) {
            (Image::Sass, SymbolType::SAMPLER) if has_capsule => Self::SAMP_HEADER_INDEX_0,
            (Image::Sass, SymbolType::SURFACE) => Self::SURF_HEADER_INDEX,
            (Image::Sass, SymbolType::SAMPLER) => Self::SAMP_HEADER_INDEX,
            (Image::Sass, _) => Self::TEX_HEADER_INDEX,
            (Image::Mercury, SymbolType::SURFACE) => Self::MERCURY_SURF_HEADER_INDEX,
            (Image::Mercury, SymbolType::SAMPLER) => Self::MERCURY_SAMP_HEADER_INDEX,
            (Image::Mercury, _) => Self::MERCURY_TEX_HEADER_INDEX,
        }
    }

    /// `None` for an unknown type.
    pub fn action(self) -> Option<Action> {
        use Action::{ClearIfUnused, Driver, Fill, Hint};
        let kind = self.without_tables();
        Some(match kind {
            Self::DATA32 | Self::MERCURY_ABS32 => Fill(Field::whole(0, 32)),
            Self::MERCURY_ABS16 => Fill(Field::whole(0, 16)),
            Self::DATA64 | Self::MERCURY_ABS64 => Fill(Field::part(0, 64, 0)),
            Self::DATA32_LO | Self::MERCURY_ABS32_LO => Fill(Field::part(0, 32, 0)),
            Self::DATA32_HI | Self::MERCURY_ABS32_HI => Fill(Field::part(0, 32, 32)),
            Self::ABS16_32 => Fill(Field::whole(32, 16)),
            Self::ABS24_32 => Fill(Field::whole(32, 24)),
            Self::ABS32_32 => Fill(Field::whole(32, 32)),
            Self::ABS32_LO_32 => Fill(Field::part(32, 32, 0)),
            Self::ABS32_HI_32 => Fill(Field::part(32, 32, 32)),
            Self::ABS24_40 => Fill(Field::whole(40, 24)),
            Self::ABS20_44 => Fill(Field::whole(44, 20)),
            Self::BINDLESSOFF14_40 => Fill(Field::whole(40, 14).in_words()),
            Self::CONST_FIELD19_40 => Fill(Field::whole(40, 14).in_words().with_bank()),
            Self::CONST_FIELD21_38 => Fill(Field::whole(38, 16).with_bank()),
            Self::CONST_FIELD22_37 => Fill(Field::whole(37, 17).with_bank()),
            Self::UNUSED_CLEAR32 => ClearIfUnused(Field::part(0, 32, 0)),
            Self::UNUSED_CLEAR64 | Self::MERCURY_UNUSED_CLEAR64 => ClearIfUnused(Field::part(0, 64, 0)),
            Self::YIELD_OPCODE9_0 | Self::YIELD_CLEAR_PRED4_87 => Hint,
            Self::G32
            | Self::FUNC_DESC_32
            | Self::TEX_HEADER_INDEX
            | Self::SAMP_HEADER_INDEX
            | Self::SAMP_HEADER_INDEX_0
            | Self::SURF_HEADER_INDEX
            | Self::SURF_HW_DESC
            | Self::SURF_HW_SW_DESC => Driver(4),
            Self::G64 | Self::FUNC_DESC_64 => Driver(8),
            Self::FUNC_DESC32_32 | Self::FUNC_DESC32_LO_32 | Self::FUNC_DESC32_HI_32 => Driver(8),
            Self::ABS47_34 | Self::ABS55_16_34 | Self::ABS56_16_34 => Driver(16),
            Self::MERCURY_G64 | Self::MERCURY_FUNC_DESC_64 => Driver(8),
            Self::MERCURY_PROG_REL64 | Self::MERCURY_ABS_PROG_REL64 => Driver(8),
            Self::MERCURY_PROG_REL32 | Self::MERCURY_PROG_REL32_LO | Self::MERCURY_PROG_REL32_HI => Driver(4),
            Self::MERCURY_ABS_PROG_REL32
            | Self::MERCURY_ABS_PROG_REL32_LO
            | Self::MERCURY_ABS_PROG_REL32_HI => Driver(4),
            Self::MERCURY_TEX_HEADER_INDEX
            | Self::MERCURY_SAMP_HEADER_INDEX
            | Self::MERCURY_SURF_HEADER_INDEX => Driver(4),
            _ if DRIVER_BYTES.into_iter().any(|first| kind.byte_of(first).is_some()) => Driver(1),
            _ => Fill(Field::part(
                0,
                8,
                8 * kind.byte_of(Self::DATA8_0).or(kind.byte_of(Self::MERCURY_8_0))? as u8,
            )),
        })
    }
}

/// A run of bits within the first eight bytes at a relocation's offset.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Field {
    start: u8,
    width: u8,
    /// How many low bits of the value the field leaves out.
    shift: u8,
    /// Whether the field holds the whole value, so that one that does not fit is an error.
    whole: bool,
    /// Whether a bank number follows.
    banked: bool,
}

const BANK_WIDTH: u8 = 5;

fn ones(width: u8) -> u64 {
    u64::MAX >> (64 - width)
}

impl Field {
    /// A 32-bit datum.
    pub const WORD: Self = Self::whole(0, 32);
    /// A 64-bit datum.
    pub const LONG: Self = Self::part(0, 64, 0);

    const fn whole(start: u8, width: u8) -> Self {
        Self { start, width, shift: 0, whole: true, banked: false }
    }

    const fn part(start: u8, width: u8, shift: u8) -> Self {
        Self { start, width, shift, whole: false, banked: false }
    }

    const fn in_words(self) -> Self {
        Self { shift: 2, ..self }
    }

    const fn with_bank(self) -> Self {
        Self { banked: true, ..self }
    }

    fn mask(self) -> u64 {
        ones(self.width + if self.banked { BANK_WIDTH } else { 0 }) << self.start
    }

    fn extent(self) -> usize {
        8 - self.mask().leading_zeros() as usize / 8
    }

    /// Whether it holds the low bits of a value, and so can tell a small addend.
    pub fn is_low(self) -> bool {
        self.shift == 0
    }

    /// Whether the field is a `c[bank][offset]` operand.
    pub fn has_bank(self) -> bool {
        self.banked
    }

    /// The addend that a REL relocation keeps in the field. `bytes` starts at its offset.
    pub fn addend(self, bytes: &[u8]) -> i64 {
        ((load(&bytes[..self.extent().min(bytes.len())]) >> self.start & ones(self.width)) << self.shift)
            as i64
    }

    /// The edit that writes `value`, or `None` if it does not fit. Fields are signed or unsigned
    /// depending on the instruction, so either reading may hold it.
    pub fn encode(self, value: i64, bank: Bank) -> Option<Patch> {
        let scaled = value >> self.shift;
        if self.whole
            && (scaled << self.shift != value || !(-1 << (self.width - 1)..1 << self.width).contains(&scaled))
        {
            return None;
        }
        let bank = if self.banked { u64::from(bank.0) << self.width } else { 0 };
        Some(Patch { bits: (scaled as u64 & ones(self.width) | bank) << self.start, field: self })
    }

    /// The edit that zeroes the field.
    pub fn cleared(self) -> Patch {
        Patch { bits: 0, field: self }
    }
}

/// New contents for a field.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Patch {
    bits: u64,
    field: Field,
}

impl Patch {
    /// Whether the field lies within `bytes`, and is yet to be filled.
    pub fn is_blank(self, bytes: &[u8]) -> bool {
        bytes.len() >= self.field.extent() && self.field.addend(bytes) == 0
    }

    /// Writes the field. `bytes` starts at the relocation's offset.
    pub fn apply(self, bytes: &mut [u8]) {
        let bytes = &mut bytes[..self.field.extent()];
        let word = load(bytes) & !self.field.mask() | self.bits;
        bytes.copy_from_slice(&word.to_le_bytes()[..bytes.len()]);
    }
}

fn load(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte))
}

/// The contents of `.nv.rel.action`, which tell older drivers how to apply `CONST_FIELD22_37`.
pub const ACTION_TABLE: [u8; 16] = [0x73, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x11, 0x25, 0, 0x05, 0x36];

#[cfg(test)]
mod tests {
    use super::*;

    fn field(kind: RelocationType) -> Field {
        match kind.action() {
            Some(Action::Fill(field)) => field,
            other => panic!("{kind} is {other:?}"),
        }
    }

    fn written(kind: RelocationType, value: i64, before: u64) -> Option<u64> {
        let mut bytes = before.to_le_bytes();
        field(kind).encode(value, Bank::USER)?.apply(&mut bytes);
        Some(u64::from_le_bytes(bytes))
    }

    #[test]
    fn a_patch_changes_only_its_field() {
        assert_eq!(written(RelocationType::ABS16_32, 0x124, u64::MAX), Some(0xffff_0124_ffff_ffff));
        assert_eq!(written(RelocationType::CONST_FIELD19_40, 0x124, 0), Some(0x00c0_4900_0000_0000));
        assert_eq!(written(RelocationType::CONST_FIELD21_38, -0x8000, 0), Some(0x00e0_0000_0000_0000));
        assert_eq!(written(RelocationType(RelocationType::UNIFIED_8_0.0 + 1), 0x124, 0xff00), Some(0xff01));
    }

    #[test]
    fn values_that_do_not_fit_are_refused() {
        assert!(written(RelocationType::ABS16_32, 0xffff, 0).is_some());
        assert_eq!(written(RelocationType::ABS16_32, 0x10000, 0), None);
        assert_eq!(written(RelocationType::ABS16_32, -0x8001, 0), None);
        assert_eq!(written(RelocationType::CONST_FIELD19_40, 2, 0), None, "not a whole word");
    }

    #[test]
    fn an_implicit_addend_is_scaled_and_excludes_the_bank() {
        assert_eq!(
            field(RelocationType::CONST_FIELD19_40).addend(&0x00c0_4900_0000_0000_u64.to_le_bytes()),
            0x124
        );
    }
}

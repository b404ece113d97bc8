//! The attribute records of `.nv.info` sections. `.nv.compat` has the same framing.

use crate::{Result, bytes_at, malformed, named_numbers};

named_numbers! {
    /// The `EIATTR_*` attributes that a linker has to understand. Others are opaque.
    Attribute(u8) {
        IMAGE_SLOT = 0x02,
        CTAIDZ_USED = 0x04,
        IMAGE_OFFSET = 0x06,
        IMAGE_SIZE = 0x07,
        TEXTURE_NORMALIZED = 0x08,
        SAMPLER_INIT = 0x09,
        PARAM_CBANK = 0x0a,
        EXTERNS = 0x0f,
        FRAME_SIZE = 0x11,
        MIN_STACK_SIZE = 0x12,
        SAMPLER_FORCE_UNNORMALIZED = 0x13,
        BINDLESS_IMAGE_OFFSETS = 0x14,
        BINDLESS_TEXTURE_BANK = 0x15,
        BINDLESS_SURFACE_BANK = 0x16,
        KPARAM_INFO = 0x17,
        MAXREG_COUNT = 0x1b,
        EXIT_INSTR_OFFSETS = 0x1c,
        CRS_STACK_SIZE = 0x1e,
        EXPLICIT_CACHING = 0x21,
        MAX_STACK_SIZE = 0x23,
        LOAD_CACHE_REQUEST = 0x26,
        COOP_GROUP_INSTR_OFFSETS = 0x28,
        ATOM16_EMUL_INSTR_REG_MAP = 0x2e,
        REGCOUNT = 0x2f,
        INDIRECT_BRANCH_TARGETS = 0x34,
        NUM_MBARRIERS = 0x38,
        MBARRIER_INSTR_OFFSETS = 0x39,
        SAM_REGION_STACK_SIZE = 0x3b,
        RESERVED_SMEM_USED = 0x41,
        VRC_CTA_INIT_COUNT = 0x4a,
        NUM_BARRIERS = 0x4c,
        AT_ENTRY_FRAGMENTS = 0x4f,
        SPARSE_MMA_MASK = 0x50,
        TCGEN05_1CTA_USED = 0x51,
        TCGEN05_2CTA_USED = 0x52,
        REG_RECONFIG = 0x54,
        ANNOTATIONS = 0x55,
        STACK_CANARY_TRAP_OFFSETS = 0x57,
        SANITIZE = 0x5c,
        MERCURY_ISA_VERSION = 0x5f,
        CLUSTER_LAUNCH_CONTROL_USED = 0x62,
        LANGUAGE = 0x66,
        GRID_ATTRIBUTES = 0x68,
        NVSAL_SW_WAR = 0x6b,
        INSTR_OFFSETS = 0x6c,
        PREEXIT_USED = 0x6d,
    }
}

impl Attribute {
    /// Whether the payload holds symbol indices.
    pub fn names_symbols(self) -> bool {
        self.starts_with_symbol() || self == Self::EXTERNS
    }

    /// Whether the payload starts with a symbol index.
    fn starts_with_symbol(self) -> bool {
        matches!(
            self,
            Self::IMAGE_SLOT
                | Self::IMAGE_OFFSET
                | Self::IMAGE_SIZE
                | Self::TEXTURE_NORMALIZED
                | Self::SAMPLER_INIT
                | Self::PARAM_CBANK
                | Self::FRAME_SIZE
                | Self::MIN_STACK_SIZE
                | Self::SAMPLER_FORCE_UNNORMALIZED
                | Self::BINDLESS_IMAGE_OFFSETS
                | Self::MAX_STACK_SIZE
                | Self::LOAD_CACHE_REQUEST
                | Self::REGCOUNT
                | Self::SAM_REGION_STACK_SIZE
        )
    }
}

/// A stack size that cannot be known before the program runs.
pub const UNKNOWN_STACK: u32 = u32::MAX;
/// A count of mbarriers that cannot be known before the program runs.
pub const UNKNOWN_MBARRIERS: u16 = u16::MAX;
/// The bit of `SPARSE_MMA_MASK` that stands for code whose compiler recorded no mask.
pub const UNKNOWN_SPARSE_MMA: u16 = 0x8000;

/// Version 1.0 of the Mercury instruction set, which is that of code that names none.
pub const FIRST_MERCURY_VERSION: u16 = 0x100;

/// What a record holds.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[allow(missing_docs)]
pub enum Value<'a> {
    Flag,
    Byte(u8),
    Half(u16),
    Bytes(&'a [u8]),
}

/// One attribute and its value.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[allow(missing_docs)]
pub struct Record<'a> {
    pub attribute: Attribute,
    pub value: Value<'a>,
}

const FLAG: u8 = 1;
const BYTE: u8 = 2;
const HALF: u8 = 3;
const BYTES: u8 = 4;
const HEADER: usize = 4;

impl<'a> Record<'a> {
    /// The longest payload that a record holds.
    pub const MAX_PAYLOAD: usize = u16::MAX as usize;

    fn payload(&self) -> &'a [u8] {
        match self.value {
            Value::Bytes(bytes) => bytes,
            _ => &[],
        }
    }

    /// The symbol that the record is about, if it names one.
    pub fn subject(&self) -> Option<u32> {
        self.attribute.starts_with_symbol().then(|| self.words().next())?
    }

    /// The payload as 32-bit words.
    pub fn words(&self) -> impl Iterator<Item = u32> + use<'a> {
        self.payload().as_chunks().0.iter().map(|&word| u32::from_le_bytes(word))
    }

    /// The record's number: its value, or the first word that follows any subject.
    pub fn number(&self) -> u32 {
        match self.value {
            Value::Flag => 0,
            Value::Byte(number) => number.into(),
            Value::Half(number) => number.into(),
            Value::Bytes(_) => self.words().nth(self.attribute.starts_with_symbol().into()).unwrap_or(0),
        }
    }

    /// Appends the record.
    pub fn write(&self, out: &mut Vec<u8>) {
        let (format, half) = match self.value {
            Value::Flag => (FLAG, 0),
            Value::Byte(number) => (BYTE, number.into()),
            Value::Half(number) => (HALF, number),
            Value::Bytes(bytes) => (BYTES, bytes.len() as u16),
        };
        let [low, high] = half.to_le_bytes();
        out.extend([format, self.attribute.0, low, high]);
        out.extend(self.payload());
    }

    /// Appends a record that has a [subject](Self::subject), with another one in its place.
    pub fn write_about(&self, out: &mut Vec<u8>, subject: u32) {
        let start = out.len() + HEADER;
        self.write(out);
        out[start..start + 4].copy_from_slice(&subject.to_le_bytes());
    }
}

/// Appends a record whose payload is `words`.
pub fn write_words(out: &mut Vec<u8>, attribute: Attribute, words: &[u32]) {
    let [low, high] = (size_of_val(words) as u16).to_le_bytes();
    out.extend([BYTES, attribute.0, low, high]);
    out.extend(words.iter().flat_map(|word| word.to_le_bytes()));
}

/// A section's records, checked once so that reading them cannot fail.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Default)]
pub struct Records<'a>(&'a [u8]);

impl<'a> Records<'a> {
    /// Checks the framing of every record.
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let mut records = Self(bytes);
        records.by_ref().for_each(drop);
        if !records.0.is_empty() {
            malformed!("its attribute record at offset {:#x} is damaged", bytes.len() - records.0.len());
        }
        Ok(Self(bytes))
    }

    /// The first record of an attribute.
    pub fn get(mut self, attribute: Attribute) -> Option<Record<'a>> {
        self.find(|record| record.attribute == attribute)
    }

    /// The bytes of these records without those of `attribute`, and then a record with `value` if there is one.
    pub fn replacing(self, attribute: Attribute, value: Option<Value<'_>>) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.size());
        for record in self.filter(|record| record.attribute != attribute) {
            record.write(&mut bytes);
        }
        if let Some(value) = value {
            Record { attribute, value }.write(&mut bytes);
        }
        bytes
    }

    /// The records that are left, as they lie in a section.
    pub fn bytes(self) -> &'a [u8] {
        self.0
    }

    /// The size of the records that are left.
    pub fn size(self) -> usize {
        self.0.len()
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = Record<'a>;

    fn next(&mut self) -> Option<Record<'a>> {
        let [format, attribute, low, high] = bytes_at(self.0, 0)?;
        let half = u16::from_le_bytes([low, high]);
        let value = match format {
            FLAG => Value::Flag,
            BYTE => Value::Byte(low),
            HALF => Value::Half(half),
            BYTES => Value::Bytes(self.0[HEADER..].get(..half.into())?),
            _ => return None,
        };
        let record = Record { attribute: Attribute(attribute), value };
        self.0 = &self.0[HEADER + record.payload().len()..];
        Some(record)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_survive_a_round_trip() {
        let mut bytes = Vec::new();
        write_words(&mut bytes, Attribute::REGCOUNT, &[7, 24]);
        Record { attribute: Attribute::NUM_BARRIERS, value: Value::Byte(3) }.write(&mut bytes);
        let records: Vec<_> =
            Records::parse(&bytes).unwrap().map(|r| (r.attribute, r.subject(), r.number())).collect();
        assert_eq!(records, [(Attribute::REGCOUNT, Some(7), 24), (Attribute::NUM_BARRIERS, None, 3)]);
    }

    #[test]
    fn damaged_framing_is_refused() {
        for bytes in [&[4, 0x2f, 8, 0, 1][..], &[9, 0x2f, 0, 0], &[1, 4]] {
            assert!(Records::parse(bytes).is_err(), "{bytes:?}");
        }
    }
}

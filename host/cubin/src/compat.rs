//! `.nv.compat`: the instruction-set features that a cubin needs, from sm_90 on.

use crate::arch::Variant;
use crate::info::{Attribute, FIRST_MERCURY_VERSION, Record, Records, Value};
use crate::{Format, named_numbers};

named_numbers! {
    /// The `EICOMPAT_ATTR_*` attributes.
    Feature(u8) {
        ISA_CLASS = 2,
        TENSORMAP_V1 = 3,
        TCGEN05_MMA = 5,
        OPPORTUNISTIC_FINALIZATION = 6,
        ABI_VERSION = 7,
        REVISION = 8,
        ACCELERATOR_TARGET = 9,
        /// A bit for each GPU of the family that runs the machine code as it is.
        FASTPATH_FINALIZE = 11,
        INTERNAL_TARGET = 12,
        MERCURY_VERSION = 13,
        FINALIZER_VERSION = 14,
        MIN_FINALIZER_VERSION = 15,
    }
}

/// `INTERNAL_TARGET` for code that does not say.
const UNKNOWN_TARGET: u32 = 2;

impl Feature {
    /// The value for a program whose parts have these values, or `None` if a linked cubin leaves it out.
    fn combine(self, format: Format, values: impl Iterator<Item = Option<u32>> + Clone) -> Option<u32> {
        let is_recent = format.conventions().describes_finalizer;
        let (given, all_give) = (values.clone().flatten(), values.clone().all(|value| value.is_some()));
        // Zero means "not recorded", which stays true of the whole.
        let highest_if_known = |mask: u32| {
            let masked = values.clone().map(|value| value.unwrap_or(0) & mask);
            if masked.clone().any(|value| value == 0) { 0 } else { masked.max().unwrap_or(0) }
        };
        match self {
            Self::ISA_CLASS => Some(highest_if_known(u32::MAX)),
            Self::TENSORMAP_V1 => given.reduce(|left, right| left | right),
            Self::TCGEN05_MMA if all_give || !is_recent => {
                // The low four bits are two fields of two bits, each of which is merged by itself.
                Some(given.max()? & !0xf | highest_if_known(0xc) | highest_if_known(0x3))
            }
            Self::OPPORTUNISTIC_FINALIZATION => Some(given.max()?.min(1)).filter(|&on| on == 0 || !is_recent),
            Self::ABI_VERSION | Self::REVISION => given.max(),
            Self::FASTPATH_FINALIZE if is_recent => given.reduce(|left, right| left & right),
            Self::INTERNAL_TARGET if is_recent => values.map(|value| value.unwrap_or(UNKNOWN_TARGET)).max(),
            Self::FINALIZER_VERSION if is_recent && (all_give || format.has_capsule) => given.max(),
            Self::MERCURY_VERSION | Self::MIN_FINALIZER_VERSION if is_recent => given.max(),
            _ => None,
        }
    }
}

/// The first feature that no known release writes.
pub fn unknown_feature(records: Records<'_>) -> Option<Feature> {
    records
        .map(|record| Feature(record.attribute.0))
        .find(|&feature| feature > Feature::MIN_FINALIZER_VERSION)
}

/// Whether an input was compiled for an `a` target.
pub fn is_for_one_gpu(records: Records<'_>) -> bool {
    records.get(Attribute(Feature::ACCELERATOR_TARGET.0)).is_some_and(|record| record.number() != 0)
}

/// An input's `FASTPATH_FINALIZE` mask.
pub fn fast_path(records: Records<'_>) -> Option<u32> {
    Some(records.get(Attribute(Feature::FASTPATH_FINALIZE.0))?.number())
}

/// The section for a cubin that is linked from inputs with these records. With a capsule, `fast_path`
/// is the mask for the code that stays.
pub fn merge<'a>(format: Format, inputs: impl Iterator<Item = Records<'a>>, fast_path: u32) -> Vec<u8> {
    let mut inputs: Vec<_> = inputs.filter(|records| records.size() != 0).collect();
    inputs.dedup();
    let (mut bytes, mut seen) = (Vec::new(), Vec::new());
    let record = |feature: Feature, value| Record { attribute: Attribute(feature.0), value };
    let mut implied = Vec::new();
    if format.conventions().has_cuda_note {
        record(Feature::ACCELERATOR_TARGET, Value::Byte((format.arch.variant == Variant::Specific).into()))
            .write(&mut bytes);
        // Earlier releases leave these out.
        let is_recent = format.conventions().describes_finalizer && !inputs.is_empty();
        let first_version = Value::Half(FIRST_MERCURY_VERSION);
        let defaults = [
            (is_recent, Feature::MERCURY_VERSION, first_version),
            (is_recent, Feature::INTERNAL_TARGET, Value::Byte(UNKNOWN_TARGET as u8)),
            (format.has_capsule && !is_recent, Feature::ABI_VERSION, first_version),
            (format.has_capsule, Feature::FASTPATH_FINALIZE, Value::Bytes(&[])),
        ];
        implied.extend(
            defaults
                .into_iter()
                .filter(|&(applies, ..)| applies)
                .map(|(_, feature, value)| record(feature, value)),
        );
    }
    for record in inputs.iter().copied().flatten().chain(implied.iter().copied()) {
        let Record { attribute, value } = record;
        if seen.contains(&attribute) {
            continue;
        }
        seen.push(attribute);
        let values = inputs.iter().map(|records| Some(records.get(attribute)?.number()));
        let number = match Feature(attribute.0) {
            Feature::FASTPATH_FINALIZE if format.has_capsule => Some(fast_path),
            feature => feature.combine(format, values).or(implied.contains(&record).then(|| record.number())),
        };
        let Some(number) = number else { continue };
        let wide = u64::from(number).to_le_bytes();
        let value = match value {
            Value::Bytes(_) => Value::Bytes(&wide),
            Value::Half(_) => Value::Half(number as u16),
            _ => Value::Byte(number as u8),
        };
        Record { attribute, value }.write(&mut bytes);
    }
    bytes
}

/// The section of a linked cubin whose code has been changed, and so is known to suit no other GPU.
pub fn without_fast_path(records: Records<'_>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for record in records.filter(|record| record.attribute.0 != Feature::FASTPATH_FINALIZE.0) {
        record.write(&mut bytes);
    }
    bytes
}

//! `.nv.compat`: the instruction-set features that a cubin needs, from sm_90 on.

use crate::arch::{Arch, Variant};
use crate::info::{Attribute, Record, Records, Value};
use crate::named_numbers;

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
        FASTPATH_FINALIZE = 11,
    }
}

impl Feature {
    /// The value for a program made of two parts, or `None` if a linked cubin leaves the feature out.
    fn combine(self, left: u32, right: u32) -> Option<u32> {
        // Zero means "not recorded", which stays true of the whole.
        let higher_if_known =
            |left: u32, right: u32| if left == 0 || right == 0 { 0 } else { left.max(right) };
        let pair = |mask: u32| higher_if_known(left & mask, right & mask);
        match self {
            Self::ISA_CLASS => Some(higher_if_known(left, right)),
            Self::TENSORMAP_V1 => Some(left | right),
            Self::TCGEN05_MMA => Some(left & !0xf | pair(0xc) | pair(0x3)),
            Self::OPPORTUNISTIC_FINALIZATION => Some(1),
            Self::ABI_VERSION | Self::REVISION => Some(left.max(right)),
            _ => None,
        }
    }
}

/// Whether the code uses the features of an `a` target.
pub fn is_arch_specific(records: Records<'_>) -> bool {
    records.get(Attribute(Feature::ACCELERATOR_TARGET.0)).is_some_and(|record| record.number() != 0)
}

/// The section for a cubin that is linked for `target` from inputs with these records.
pub fn merge<'a>(target: Arch, inputs: impl Iterator<Item = Records<'a>>) -> Vec<u8> {
    let specific = Value::Byte((target.variant == Variant::Specific).into());
    let mut merged = vec![Record { attribute: Attribute(Feature::ACCELERATOR_TARGET.0), value: specific }];
    for record in inputs.flatten() {
        let earlier = merged.iter().position(|earlier| earlier.attribute == record.attribute);
        let so_far = earlier.map_or(record, |at| merged[at]).number();
        let Some(number) = Feature(record.attribute.0).combine(so_far, record.number()) else { continue };
        let value = match record.value {
            Value::Half(_) => Value::Half(number as u16),
            _ => Value::Byte(number as u8),
        };
        match earlier {
            Some(at) => merged[at].value = value,
            None => merged.push(Record { value, ..record }),
        }
    }
    let mut bytes = Vec::new();
    merged.iter().for_each(|record| record.write(&mut bytes));
    bytes
}

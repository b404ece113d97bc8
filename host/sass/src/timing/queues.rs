//! The queues in which operations appear to finish in order.
//!
//! They are a hypothesis. A checker gives code the benefit of it, but a scheduler also needs evidence for each pair.

use super::groups::is_matrix_product;
use super::operation::Side;
use crate::Class;

/// See the module.
#[derive(Clone, Copy, PartialEq, Eq, Default, Debug)]
#[allow(missing_docs)]
pub enum Queue {
    #[default]
    None,
    Shared,
    /// For reading sources only.
    Memory,
    Transcendental,
    WideConversion,
    Double,
    Texture,
    Special,
    Matrix,
    Bulk,
    Half,
    Reduction,
}

impl Queue {
    /// That of one side of an [operation](crate::Instruction::operation).
    pub(super) fn of(operation: &str, side: Side) -> Self {
        let mnemonic = operation.split('.').next().unwrap_or(operation);
        let class =
            if operation == "half" || operation == "half-alu" { Class::Half } else { Class::of(mnemonic) };
        let both = |queue| (queue, queue);
        let (results, sources) = match (mnemonic, class) {
            ("ATOMS" | "LDS" | "LDSM" | "MOVM" | "SHFL", _) => (Self::Shared, Self::Memory),
            ("STS" | "STSM" | "LDGSTS" | "SYNCS" | "STAS" | "REDAS", _) | (_, Class::Memory) => {
                (Self::None, Self::Memory)
            }
            ("BAR", _) if !operation.contains(".DEFER_BLOCKING") => (Self::None, Self::Memory),
            (_, Class::Half) => both(Self::Half),
            (_, Class::Transcendental) if operation.ends_with(".64") => both(Self::WideConversion),
            (_, Class::Transcendental) => both(Self::Transcendental),
            (_, Class::Double) => both(Self::Double),
            (_, Class::Texture) => both(Self::Texture),
            ("S2UR", _) => (Self::Special, Self::None),
            ("REDUX", _) => both(Self::Reduction),
            (name, _) if is_matrix_product(name) => both(Self::Matrix),
            (name, _) if name.starts_with("UBLK") || name.starts_with("UTMA") => (Self::None, Self::Bulk),
            _ => both(Self::None),
        };
        if side == Side::Result { results } else { sources }
    }
}

//! The product's comparison of cubins, in the form that assertions take.

use cubin::equivalence::Comparison;
pub use cubin::equivalence::{Description, describe};

/// Follows the name of a function whose machine code the finalizer has changed.
pub const REGENERATED: &str = ": other instructions";

/// One line for each way in which the cubins differ.
pub fn differences(expected: &[u8], found: &[u8]) -> Vec<String> {
    lines(&Comparison::new(expected, found).unwrap())
}

pub fn lines(comparison: &Comparison) -> Vec<String> {
    let differences = comparison.differences.iter().map(|difference| difference.describe("nvlink", "warpld"));
    let regenerated = comparison.regenerated.iter().map(|function| format!("{function}{REGENERATED}"));
    differences.chain(regenerated).collect()
}

//! The product's comparison of cubins, in the form that assertions take.

use cubin::equivalence::Comparison;
pub use cubin::equivalence::{Description, describe};

/// One line for each way in which the cubins differ.
pub fn differences(expected: &[u8], found: &[u8]) -> Vec<String> {
    lines(&Comparison::new(expected, found).unwrap())
}

pub fn lines(comparison: &Comparison) -> Vec<String> {
    let differences = comparison.differences.iter().map(|difference| difference.describe("nvlink", "warpld"));
    let regenerated = comparison.regenerated.iter().map(|function| format!("{function}: other instructions"));
    differences.chain(regenerated).collect()
}

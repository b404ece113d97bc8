//! What warpld's tests and benchmarks share: NVIDIA's tools, and the comparison with nvlink.

#![expect(missing_docs, reason = "nothing outside this package uses it")]

pub mod compare;
pub mod differential;
pub mod equivalence;
pub mod fuzz;
pub mod generated;
pub mod listing;
pub mod random;
pub mod schedule;
pub mod tools;
pub mod workload;

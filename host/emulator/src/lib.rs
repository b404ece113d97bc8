//! Loads a finished cubin as a driver does, and executes it on the CPU.
//!
//! It holds code to its control fields and to what the cubin declares, and stops at the first [`Fault`]. It shares
//! the file readers and the instruction decoder with the linker, and nothing else. This crate is internal to warpld,
//! and its API may change in any release.

mod check;
mod chip;
mod decode;
mod device;
mod fault;
mod float;
mod instructions;
mod lanes;
mod load;
mod memory;
mod run;
mod system;

pub use chip::Chip;
pub use device::{Device, Launch, Outcome, Settings, Work};
pub use fault::{Fault, FaultKind};
pub use load::{Kernel, Module, Parameter, Variable};
pub use memory::{Memory, Storage};

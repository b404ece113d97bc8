//! The machine code of NVIDIA GPUs from sm_75 on: decoding, printing, assembling and control flow.
//!
//! All that is known of encodings is in `forms.txt`, which `warpld-sass-probe` derives from nvdisasm's
//! behaviour. This crate is internal to warpld, and its API may change in any release.

mod alias;
mod assemble;
pub mod bits;
mod class;
mod control;
pub mod convention;
pub mod dependence;
pub mod float;
pub mod form;
mod graph;
mod instruction;
mod isa;
mod issue;
pub mod memory;
mod mistake;
mod print;
mod register;
pub mod syntax;
pub mod table;
pub mod timing;

pub use alias::without_alias;
pub use class::{Class, Flow};
pub use control::Control;
pub use graph::{Block, Graph};
pub use instruction::{Instruction, Use};
pub use isa::Isa;
pub use mistake::Mistake;
pub use print::Names;
pub use register::{File, RegisterSet, Registers};

/// The size of every instruction, in bytes.
pub const SIZE: u64 = 16;

/// Whether a word is a `BPT`, on any architecture. This needs no tables.
pub fn is_trap(word: u128) -> bool {
    word & form::OPCODE == 0x95c
}

/// The instructions of a function's code.
pub fn words(code: &[u8]) -> impl ExactSizeIterator<Item = u128> + Clone {
    code.as_chunks().0.iter().map(|&word| u128::from_le_bytes(word))
}

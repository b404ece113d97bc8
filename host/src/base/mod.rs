//! What every other part of the host uses: options, diagnostics, memory, threads and the toolkit.

pub mod allocator;
pub mod cache;
pub mod child;
pub mod diagnostics;
mod known_releases;
pub mod options;
pub mod storage;
pub mod text;
pub mod toolkit;
pub mod workers;

use diagnostics::Diagnostics;
use options::Options;
use storage::Storage;
use workers::Workers;

/// How each output names its linker. It starts with [`cubin::stamp::PREFIX`].
pub const STAMP: &str = concat!("warpld ", env!("CARGO_PKG_VERSION"));

/// The surroundings of one link. They exist before its first phase, and outlive all of its results.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub options: &'a Options,
    pub diagnostics: &'a Diagnostics<'a>,
    pub storage: &'a Storage,
    pub workers: &'a Workers,
}

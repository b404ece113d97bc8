//! warpld is a CUDA device linker. It takes nvlink's command line and writes an equivalent cubin.
//!
//! [`link`] links files and [`link_in_memory`] links bytes. Passes are written against the crate `warpld-plugin`.

mod child;
mod cli;
mod code;
mod diagnostics;
mod explain;
mod input;
mod link;
mod model;
mod options;
mod output;
mod pipeline;
mod plugin;
mod text;
mod toolkit;
mod workers;

/// How each output names its linker. It starts with [`cubin::stamp::PREFIX`].
const STAMP: &str = concat!("warpld ", env!("CARGO_PKG_VERSION"));

pub use cli::{Error, link, link_in_memory, main};
#[doc(hidden)]
pub use diagnostics::last_words::Allocator;
pub use diagnostics::{Message, Severity, SourceLine};

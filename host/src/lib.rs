//! warpld is a CUDA device linker. It takes nvlink's command line and writes an equivalent cubin.
//!
//! `docs/architecture.md` describes how the parts fit together.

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

pub use cli::{Error, link, main};
#[doc(hidden)]
pub use diagnostics::last_words::Allocator;
pub use diagnostics::{Message, Severity, SourceLine};

//! warpld is a CUDA device linker. It takes nvlink's command line and writes an equivalent cubin.
//!
//! [`link`] links files and [`link_in_memory`] links bytes. Passes are written against the crate `warpld-plugin`.

mod base;
mod cli;
mod driver;
mod edit;
mod input;
mod link;
mod model;
mod output;
mod plugin;

#[doc(hidden)]
pub use base::allocator::Allocator;
pub use base::diagnostics::{Message, Severity, SourceLine};
pub use cli::{Error, link, link_in_memory, main};
#[doc(hidden)]
pub use cli::{run_subcommand, tuning};

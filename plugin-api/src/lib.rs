//! Write a pass for the warpld CUDA device linker: implement [`Pass`], and name it in [`export!`].
//!
//! ```
//! use warpld_plugin::{Info, Link, Pass, Result, Stage};
//!
//! struct Count;
//!
//! impl Pass for Count {
//!     const INFO: Info = Info::at(Stage::Pruned, "count", "Counts the live functions");
//!
//!     fn run(link: &Link<'_>) -> Result {
//!         link.info(format!("{} functions stay", link.live_functions().count()));
//!         Ok(())
//!     }
//! }
//!
//! warpld_plugin::export!(Count);
//! ```
//!
//! [`Function`] and [`Symbol`] are the typed way to read and edit the link. [`Link`] also has each call with the bare
//! numbers of [`abi`], as C has it.

pub mod abi;
mod borrowed;
mod code;
mod decisions;
#[doc(hidden)]
pub mod export;
mod function;
mod instrument;
mod kinds;
mod link;
mod log;
mod order;
mod pass;
mod symbol;
mod timing;

pub use borrowed::Rows;
pub use code::BasicBlock;
pub use decisions::Placement;
pub use function::{Function, FunctionId, Kernel};
pub use instrument::Argument;
pub use kinds::{
    Area, CallKind, Class, DependenceKind, Fate, File, Flow, Image, Place, SettingType, Severity, Space,
    Stage, SymbolKind,
};
pub use link::Link;
pub use order::modelled_cycles;
pub use pass::{Info, Pass, Result};
pub use symbol::{Symbol, SymbolId};
pub use timing::Timings;
/// Events from these macros reach the host's log.
pub use tracing;

/// The name and text of the header for tools.
#[doc(hidden)]
pub const TOOL_HEADER: (&str, &str) = ("warpld_tool.h", include_str!("../include/warpld_tool.h"));

/// This crate's files, for `warpld new-plugin`.
#[doc(hidden)]
pub const FILES: [(&str, &str); 25] = [
    ("include/warpld.h", include_str!("../include/warpld.h")),
    ("include/warpld_tool.h", TOOL_HEADER.1),
    ("Cargo.toml", include_str!("../Cargo.toml")),
    ("src/abi/codes.rs", include_str!("abi/codes.rs")),
    ("src/abi/elf.rs", include_str!("abi/elf.rs")),
    ("src/abi/instruction_codes.rs", include_str!("abi/instruction_codes.rs")),
    ("src/abi/instructions.rs", include_str!("abi/instructions.rs")),
    ("src/abi/mod.rs", include_str!("abi/mod.rs")),
    ("src/abi/model.rs", include_str!("abi/model.rs")),
    ("src/abi/plugin.rs", include_str!("abi/plugin.rs")),
    ("src/abi/services.rs", include_str!("abi/services.rs")),
    ("src/borrowed.rs", include_str!("borrowed.rs")),
    ("src/code.rs", include_str!("code.rs")),
    ("src/decisions.rs", include_str!("decisions.rs")),
    ("src/export.rs", include_str!("export.rs")),
    ("src/function.rs", include_str!("function.rs")),
    ("src/instrument.rs", include_str!("instrument.rs")),
    ("src/kinds.rs", include_str!("kinds.rs")),
    ("src/lib.rs", include_str!("lib.rs")),
    ("src/link.rs", include_str!("link.rs")),
    ("src/log.rs", include_str!("log.rs")),
    ("src/order.rs", include_str!("order.rs")),
    ("src/pass.rs", include_str!("pass.rs")),
    ("src/symbol.rs", include_str!("symbol.rs")),
    ("src/timing.rs", include_str!("timing.rs")),
];

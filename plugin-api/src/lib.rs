//! Write a pass for the warpld CUDA device linker: implement [`Pass`], and name it in [`export!`].
//!
//! ```
//! use warpld_plugin::{Info, Link, Pass, Result, abi};
//!
//! struct Count;
//!
//! impl Pass for Count {
//!     const INFO: Info = Info::new("count", "Counts the live functions", abi::STAGE_PRUNED);
//!
//!     fn run(link: &Link<'_>) -> Result {
//!         let live = link.functions().iter().filter(|function| function.flags & abi::IS_LIVE != 0);
//!         link.info(format!("{} functions stay", live.count()));
//!         Ok(())
//!     }
//! }
//!
//! warpld_plugin::export!(Count);
//! ```

pub mod abi;
mod borrowed;
mod code;
#[doc(hidden)]
pub mod export;
mod link;
mod log;
mod pass;
mod timing;

pub use borrowed::Rows;
pub use code::BasicBlock;
pub use link::Link;
pub use pass::{Info, Pass, Result};
pub use timing::Timings;
/// Events from these macros reach the host's log.
pub use tracing;

/// This crate's files, for `warpld new-plugin`.
#[doc(hidden)]
pub const FILES: [(&str, &str); 11] = [
    ("include/warpld.h", include_str!("../include/warpld.h")),
    ("Cargo.toml", include_str!("../Cargo.toml")),
    ("src/abi.rs", include_str!("abi.rs")),
    ("src/borrowed.rs", include_str!("borrowed.rs")),
    ("src/code.rs", include_str!("code.rs")),
    ("src/export.rs", include_str!("export.rs")),
    ("src/lib.rs", include_str!("lib.rs")),
    ("src/link.rs", include_str!("link.rs")),
    ("src/log.rs", include_str!("log.rs")),
    ("src/pass.rs", include_str!("pass.rs")),
    ("src/timing.rs", include_str!("timing.rs")),
];

//! The Mercury stages: passes that work out a function's control fields from its instructions.
//!
//! `docs/scheduling.md` describes them.

mod assumes;
mod body;
mod conservative;
mod decode;
mod encode;
mod expand;
mod flight;
mod knobs;
mod opex;
mod post_fix;
mod scoreboard;
mod stalls;
mod statistics;
mod wars;

pub use conservative::Conservative;
pub use decode::Decode;
pub use encode::Encode;
pub use expand::Expand;
pub use opex::Opex;
pub use post_fix::PostFix;
pub use scoreboard::Scoreboard;
pub use wars::Wars;

/// The offset of an instruction.
fn offset_of(index: usize) -> u64 {
    (index * size_of::<warpld_plugin::abi::Word>()) as u64
}

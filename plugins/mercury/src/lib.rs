//! The Mercury stages: passes that work out a function's control fields from its instructions.
//!
//! `docs/scheduling.md` describes them. Three passes make a schedule:
//!
//! 1. `scoreboard` forgets the old one, gives a write scoreboard to each late result, and waits for results.
//! 2. `wars` waits for sources that are still being read.
//! 3. `opex` sets stalls and hints.
//!
//! Each works on a `body::Body`. The first two only choose scoreboards, and leave the waits to `flight`. The last
//! two leave distances in cycles to `stalls`.

mod assumes;
mod body;
mod complete;
mod conservative;
mod deadlines;
mod decode;
mod drains;
mod encode;
mod expand;
mod fallback;
mod flight;
mod hardware;
mod knobs;
mod opex;
mod pending;
mod post_fix;
mod report;
mod scoreboard;
mod stalls;
mod statistics;
mod wars;

pub use complete::Complete;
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

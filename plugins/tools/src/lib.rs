//! Passes that instrument code. `instrument` links any tool, and the others are tools that come with warpld.
//!
//! `runtime/` has the code that these tools add to a program.

mod coverage;
mod events;
mod filter;
mod instrument;
mod memcheck;
mod racecheck;
mod subroutines;
mod tables;
mod tool;

pub use coverage::Coverage;
pub use instrument::Instrument;
pub use memcheck::Memcheck;
pub use racecheck::Racecheck;

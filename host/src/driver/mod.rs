//! Runs phases and passes in the pipeline's order. Only this folder holds the results of all phases.

pub mod files;
mod inspect;
mod link;
pub mod pipeline;
mod port;
mod rewrite;
mod runner;
pub mod workbench;

pub use inspect::Inspection;
pub use link::{Link, Report};
use rewrite::rewrite_chosen;
pub use rewrite::{check_finished, rewrite};

//! The phases between reading the inputs and writing the output.
//!
//! Each phase borrows a view of the results before it, and returns its own. `resolve`, `prune` and `layout` also take a
//! decision, which is empty unless a pass has a say in it.

pub mod explain;
pub mod graph;
pub mod layout;
pub mod occupancy;
pub mod prune;
pub mod relocate;
pub mod resolve;
pub mod resources;
mod stage;
mod views;

pub use stage::{Phase, Stage};
pub use views::{LaidOut, Linked, Pruned, Resolved, Results};

/// What passes have decided for the phases that are still to come.
#[derive(Default)]
pub struct Decisions {
    pub resolve: resolve::Decision,
    pub prune: prune::Decision,
    pub layout: layout::Decision,
}

//! What has been worked out about the code for one pass, and serves the next too.

use std::sync::OnceLock;

use index_vec::IndexVec;
use warpld_plugin::abi;

use super::timed::Timed;
use crate::edit::Ledger;
use crate::model::FunctionId;

/// None of this depends on control fields.
#[derive(Default)]
pub struct Analyses {
    /// How many edits the function had had when these were made.
    edits: u32,
    pub timed: OnceLock<Timed>,
    pub blocks: OnceLock<Vec<sass::Block>>,
    /// Set once a pass has been told that the code cannot be moved.
    pub why_immovable: OnceLock<String>,
}

#[derive(Default)]
pub struct Cache {
    /// Empty until the first pass of the code stage.
    pub functions: IndexVec<FunctionId, Analyses>,
    pub latencies: OnceLock<Vec<abi::Latency>>,
    pub orders: OnceLock<Vec<abi::Order>>,
}

impl Cache {
    /// Drops what edits have outdated.
    pub fn refresh(&mut self, function_count: usize, ledger: &Ledger) {
        self.functions.resize_with(function_count, Analyses::default);
        for (id, analyses) in self.functions.iter_mut_enumerated() {
            let edits = ledger.edits(id);
            if analyses.edits != edits {
                *analyses = Analyses { edits, ..Analyses::default() };
            }
        }
    }
}

//! What has been worked out about the code for one pass, and serves the next too.

use std::sync::OnceLock;

use index_vec::IndexVec;

use super::timed::{Tables, Timed};
use crate::edit::code::BlockNumbers;
use crate::edit::{Applied, Ledger};
use crate::model::FunctionId;

/// None of this depends on control fields.
#[derive(Default)]
pub struct Analyses {
    /// How many edits the function had had when these were made.
    edits: u32,
    reshapings: u32,
    pub timed: OnceLock<Timed>,
    /// The rows from before instructions changed places. Most are usually still where they were.
    pub outdated: Option<Timed>,
    pub blocks: OnceLock<Vec<sass::Block>>,
    pub block_numbers: OnceLock<Applied<BlockNumbers>>,
    /// Set once a pass has been told that the code cannot be moved.
    pub why_immovable: OnceLock<String>,
}

#[derive(Default)]
pub struct Cache {
    /// Empty until the first pass of the code stage.
    pub functions: IndexVec<FunctionId, Analyses>,
    pub tables: OnceLock<&'static Tables>,
    pub serves_last_pass: bool,
}

impl Cache {
    /// Drops what edits have outdated.
    pub fn refresh(&mut self, function_count: usize, ledger: &Ledger) {
        self.functions.resize_with(function_count, Analyses::default);
        for (id, analyses) in self.functions.iter_mut_enumerated() {
            let edits = ledger.edits(id);
            if analyses.edits == edits {
                continue;
            }
            let (outdated, reshapings) =
                (analyses.timed.take().or(analyses.outdated.take()), ledger.reshapings(id));
            if analyses.reshapings == reshapings {
                (analyses.edits, analyses.outdated) = (edits, outdated);
            } else {
                *analyses = Analyses { edits, reshapings, ..Analyses::default() };
            }
        }
    }
}

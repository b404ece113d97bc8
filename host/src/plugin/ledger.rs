//! What the host remembers of each function's code from one pass to the next.

use std::sync::OnceLock;

use index_vec::IndexVec;
use warpld_plugin::abi;

use super::timed::Timed;
use crate::model::FunctionId;

#[derive(Default)]
pub struct Entry {
    /// Whether any bit has changed.
    pub is_changed: bool,
    /// How many passes have changed more than control fields.
    pub edits: u32,
    pub(super) timed: OnceLock<Timed>,
    pub(super) blocks: OnceLock<Vec<sass::Block>>,
}

/// Empty until the first pass of the code stage.
#[derive(Default)]
pub struct Ledger {
    pub functions: IndexVec<FunctionId, Entry>,
    pub(super) latencies: OnceLock<Vec<abi::Latency>>,
    pub(super) orders: OnceLock<Vec<abi::Order>>,
}

impl Ledger {
    pub fn is_edited(&self, id: FunctionId) -> bool {
        self.functions.get(id).is_some_and(|entry| entry.edits != 0)
    }

    pub(super) fn note_edit(&mut self, id: FunctionId) {
        let edits = self.functions[id].edits + 1;
        self.functions[id] = Entry { is_changed: true, edits, ..Entry::default() };
    }
}

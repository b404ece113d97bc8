//! What is remembered of the edits to each function's code, from one pass to the next.

use index_vec::IndexVec;

use super::Selection;
use super::code::Slots;
use crate::model::FunctionId;

#[derive(Clone, Default)]
pub struct History {
    /// Whether any bit has changed.
    pub is_changed: bool,
    /// How many passes have changed more than control fields.
    pub edits: u32,
    /// How many of those have only moved instructions within their blocks.
    pub(super) reorderings: u32,
    /// Whether an edit has left a control field that cannot be issued. A later pass may still correct it.
    pub(super) has_doubtful_control: bool,
    pub(super) spill_slots: Slots,
    /// Once instructions have moved: for each, the index that it had as compiled, or `None` if it was inserted.
    pub(super) origins: Option<Vec<Option<u32>>>,
    /// Whether an inserted call can lead to it.
    pub(super) is_hook: bool,
}

#[derive(Clone, Default)]
pub struct Ledger {
    /// As long as the last function that has changed.
    functions: IndexVec<FunctionId, History>,
    /// Whether an edit may have raised the registers, barriers or stack that a kernel needs.
    pub may_raise_needs: bool,
    /// Whether calls have been inserted, which the call graph lacks.
    pub has_new_calls: bool,
    /// Set while code for an earlier GPU is being scheduled for the target. Its capsule stays true of it.
    pub is_porting: bool,
    /// Set if the user has chosen the functions that passes may change.
    pub selection: Option<Selection>,
}

impl Ledger {
    pub(super) fn of(&self, id: FunctionId) -> Option<&History> {
        self.functions.get(id)
    }

    pub(super) fn entry(&mut self, id: FunctionId) -> &mut History {
        if self.functions.len() <= id.index() {
            self.functions.resize(id.index() + 1, History::default());
        }
        &mut self.functions[id]
    }

    pub fn is_changed(&self, id: FunctionId) -> bool {
        self.of(id).is_some_and(|history| history.is_changed)
    }

    /// How many passes have changed more than the function's control fields.
    pub fn edits(&self, id: FunctionId) -> u32 {
        self.of(id).map_or(0, |history| history.edits)
    }

    /// How many of those may have changed its blocks.
    pub fn reshapings(&self, id: FunctionId) -> u32 {
        self.of(id).map_or(0, |history| history.edits - history.reorderings)
    }

    pub fn is_hook(&self, id: FunctionId) -> bool {
        self.of(id).is_some_and(|history| history.is_hook)
    }

    /// For each of the function's `count` instructions, the index that it had as compiled, or `None` if it was inserted.
    pub fn origins(&self, id: FunctionId, count: usize) -> Vec<Option<u32>> {
        let moved = self.of(id).and_then(|history| history.origins.clone());
        moved.unwrap_or_else(|| (0..count as u32).map(Some).collect())
    }

    /// Has the follow-up to edits run on a function, although none of its bits has changed.
    pub fn mark_changed(&mut self, id: FunctionId) {
        self.entry(id).is_changed = true;
    }
}

//! The data that passes hand on to later ones.

use std::collections::HashMap;
use std::fmt;

use warpld_plugin::abi;

use crate::edit::Ledger;
use crate::model::FunctionId;

/// Names such data.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Fact {
    pub name: String,
    pub version: u32,
}

impl From<abi::Fact<'_>> for Fact {
    fn from(fact: abi::Fact<'_>) -> Self {
        Self { name: fact.name.to_string(), version: fact.version }
    }
}

impl fmt::Display for Fact {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "'{}' version {}", self.name, self.version)
    }
}

pub(super) struct NewValue {
    pub fact: Fact,
    /// `None` for the whole link.
    pub function: Option<FunctionId>,
    pub value: Vec<u8>,
}

struct Stored {
    value: Vec<u8>,
    /// Of an assumed fact: it holds until the function has had more edits than these.
    edits: Option<u32>,
}

/// Each fact's values, by function.
#[derive(Default)]
pub(super) struct FactStore(HashMap<Fact, HashMap<Option<FunctionId>, Stored>>);

impl FactStore {
    /// Empty if there is no value that still holds.
    pub fn get(&self, fact: &Fact, function: Option<FunctionId>, ledger: &Ledger) -> &[u8] {
        match self.0.get(fact).and_then(|values| values.get(&function)) {
            Some(stored) if stored.edits.is_none() || stored.edits == function.map(|id| ledger.edits(id)) => {
                &stored.value
            }
            _ => &[],
        }
    }

    pub fn set(&mut self, NewValue { fact, function, value }: NewValue, is_assumed: bool, ledger: &Ledger) {
        let edits = function.filter(|_| is_assumed).map(|id| ledger.edits(id));
        self.0.entry(fact).or_default().insert(function, Stored { value, edits });
    }

    pub fn remove(&mut self, fact: &Fact) {
        self.0.remove(fact);
    }
}

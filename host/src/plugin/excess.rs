//! Keeps a pass's errors from piling up past the limit on how many are shown.
//!
//! Messages wait until the pass has run on all functions, so that their order does not depend on the threads. A checker
//! can find millions. Only the first few of each code will be shown, so the others need only be counted.

use std::collections::{BinaryHeap, HashMap};
use std::sync::{Mutex, PoisonError};

use crate::base::diagnostics::{Descriptor, Diagnostics, Severity};

#[derive(Default)]
pub struct Excess {
    /// For each code, the function of each of the first messages so far. The last of these is on top.
    first: Mutex<HashMap<&'static str, BinaryHeap<u32>>>,
}

impl Excess {
    /// Whether enough messages of this kind come before one from the pass's call for `function` to hide it.
    pub fn hides(&self, diagnostics: &Diagnostics<'_>, kind: &'static Descriptor, function: u32) -> bool {
        let is_limited = diagnostics.policy.severity(kind) >= Some(Severity::DeferredError);
        let Some(limit) = diagnostics.policy.error_limit.filter(|_| is_limited) else { return false };
        let mut codes = self.first.lock().unwrap_or_else(PoisonError::into_inner);
        let first = codes.entry(kind.code).or_default();
        if first.len() == limit.get() {
            if first.peek() <= Some(&function) {
                return true;
            }
            first.pop();
        }
        first.push(function);
        false
    }
}

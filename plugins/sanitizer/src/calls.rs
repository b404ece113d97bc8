//! Which functions are instrumented, and which calls lead to them.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};

use warpld_plugin::{Link, abi};

use crate::hooks::PREFIX;

/// It is on every function of an instrumented object.
const EIATTR_SANITIZE: u32 = 0x5c;

pub fn is_instrumented(link: &Link<'_>, function: u32) -> bool {
    link.attributes(function).iter().any(|record| record.attribute == EIATTR_SANITIZE)
}

pub fn is_hook(link: &Link<'_>, function: u32) -> bool {
    link.functions()[function].name.get().starts_with(PREFIX.as_bytes())
}

/// The name of the module that defines a function.
pub fn file_of<'a>(link: &Link<'a>, function: u32) -> abi::Bytes<'a> {
    let symbol = link.functions()[function].symbol;
    link.modules()[link.symbols()[symbol].module].name
}

/// Whether a function calls a hook whose name starts with `prefix`. The call graph cannot tell, since in it every
/// function of an instrumented object calls every hook.
pub fn calls_hook(link: &Link<'_>, function: u32, prefix: &str) -> bool {
    if !is_instrumented(link, function) {
        return false;
    }
    let caller = link.functions()[function];
    link.relocations(caller.section).iter().any(|relocation| {
        let name = link.symbols()[relocation.symbol].name.get();
        name.starts_with(prefix.as_bytes()) && name != caller.name.get()
    })
}

fn callees(link: &Link<'_>, function: u32) -> impl Iterator<Item = u32> {
    link.calls(function).iter().map(|call| link.symbols()[call.symbol].function).filter(|&id| id != abi::NONE)
}

/// `root`, and all that it leads to in the call graph.
pub fn reachable(link: &Link<'_>, root: u32) -> BTreeSet<u32> {
    let mut pending = vec![root];
    let mut seen = BTreeSet::from([root]);
    while let Some(function) = pending.pop() {
        for callee in callees(link, function) {
            if seen.insert(callee) {
                pending.push(callee);
            }
        }
    }
    seen
}

/// A chain of calls that starts with `root` and ends with an instrumented function.
pub fn path_to_instrumented(link: &Link<'_>, root: u32) -> Option<Vec<u32>> {
    if is_instrumented(link, root) {
        return Some(vec![root]);
    }
    let mut pending = vec![root];
    let mut callers = HashMap::from([(root, None)]);
    while let Some(function) = pending.pop() {
        // Instrumented objects define the hooks too, but those check nothing of their own.
        if function != root && is_hook(link, function) {
            continue;
        }
        if calls_hook(link, function, PREFIX) {
            let mut path: Vec<_> = std::iter::successors(Some(function), |callee| callers[callee]).collect();
            path.reverse();
            return Some(path);
        }
        for callee in callees(link, function) {
            if let Entry::Vacant(caller) = callers.entry(callee) {
                caller.insert(Some(function));
                pending.push(callee);
            }
        }
    }
    None
}

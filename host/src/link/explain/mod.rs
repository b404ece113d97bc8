//! The notes that tell a user what to change.
//!
//! All that is looked up here is looked up on demand, so a link without messages pays nothing.

mod absence;
mod liveness;
mod memory;
mod resources;
mod search;
mod source;
mod symbols;

use std::cell::OnceCell;

pub use absence::Absence;
pub use liveness::why_live;
pub use source::{Locator, Place, is_in_toolkit};

use crate::link::Pruned;
use crate::link::graph::{Hop, Paths};
use crate::model::{FunctionId, SymbolId};

/// How many of a chain's first and last functions are named.
const CHAIN_ENDS: usize = 8;

/// Keeps what one explanation has looked up for the next.
pub struct Explainer<'l, 'a> {
    link: &'l Pruned<'l, 'a>,
    locator: Locator<'l, 'a>,
    from_kernels: OnceCell<Paths>,
}

impl<'l, 'a> Explainer<'l, 'a> {
    pub fn new(link: &'l Pruned<'l, 'a>) -> Self {
        Self { link, locator: Locator::new(&link.program), from_kernels: OnceCell::new() }
    }

    fn name(&self, symbol: SymbolId) -> String {
        self.locator.name(symbol)
    }

    fn function_name(&self, function: FunctionId) -> String {
        self.name(self.link.program.functions[function].symbol)
    }

    fn file(&self, function: FunctionId) -> &str {
        self.link.program.file_of(self.link.program.functions[function].symbol)
    }

    fn chain(&self, hops: &[Hop]) -> String {
        let name = |hop: &Hop| {
            self.function_name(hop.function) + if hop.is_indirect { " (through a pointer)" } else { "" }
        };
        let hidden = hops.len().saturating_sub(2 * CHAIN_ENDS);
        let (first, last) =
            if hidden > 1 { (&hops[..CHAIN_ENDS], &hops[CHAIN_ENDS + hidden..]) } else { (hops, &[][..]) };
        let gap = (hidden > 1).then(|| format!("({hidden} more)"));
        first.iter().map(name).chain(gap).chain(last.iter().map(name)).collect::<Vec<_>>().join(" -> ")
    }

    /// The shortest chain from a kernel that stays for its own sake.
    fn chain_from_kernel(&self, function: FunctionId) -> Vec<Hop> {
        let live = &self.link.live;
        let kernels = live.roots.iter().copied().filter(|&root| self.link.program.is_kernel(root));
        self.from_kernels.get_or_init(|| live.graph.paths_from(kernels)).to(function)
    }

    /// The first reference to a resolved symbol in each section of live code or data.
    fn references(&self, target: SymbolId) -> impl Iterator<Item = Place> {
        let link = self.link;
        let sections = link.program.sections.iter_enumerated().filter(|(_, section)| {
            section.role.is_loaded() && section.role.owner().is_none_or(|owner| link.live.contains(owner))
        });
        sections.filter_map(move |(id, _)| {
            self.locator.reference(id, |symbol| link.resolution.of(symbol) == target)
        })
    }
}

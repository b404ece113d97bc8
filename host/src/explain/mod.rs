//! The notes that tell a user what to change.
//!
//! All that is looked up here is looked up on demand, so a link without messages pays nothing.

mod absence;
mod liveness;
mod memory;
mod resources;
mod source;
mod symbols;

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use cubin::debug::source::SourceMap;
use cubin::elf::Home;
use foldhash::HashMap;

pub use absence::Absence;
pub use liveness::why_live;

use crate::diagnostics::brief;
use crate::link::Link;
use crate::link::graph::{Hop, Paths};
use crate::model::{FunctionId, ModuleId, SectionId, SymbolId, SymbolKind};

/// How many of a chain's first and last functions are named.
const CHAIN_ENDS: usize = 8;

/// Keeps what one explanation has looked up for the next.
pub struct Explainer<'l, 'a> {
    link: &'l Link<'a>,
    maps: RefCell<HashMap<ModuleId, Rc<SourceMap>>>,
    from_kernels: OnceCell<Paths>,
}

/// A byte of an input section.
#[derive(Clone, Copy)]
pub struct Place {
    pub section: SectionId,
    pub offset: u64,
}

impl<'l, 'a> Explainer<'l, 'a> {
    pub fn new(link: &'l Link<'a>) -> Self {
        Self { link, maps: RefCell::default(), from_kernels: OnceCell::new() }
    }

    fn name(&self, symbol: SymbolId) -> String {
        brief(self.link.program.symbols[symbol].name)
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

    /// The first reference in a section to a symbol for which `is_target` holds.
    fn reference(&self, section: SectionId, is_target: impl Fn(SymbolId) -> bool) -> Option<Place> {
        let relocations = self.link.program.sections[section].relocations.iter();
        let offset =
            relocations.filter(|relocation| is_target(relocation.symbol)).map(|found| found.offset).min()?;
        Some(Place { section, offset })
    }

    /// The first reference to a resolved symbol in each section of live code or data.
    fn references(&self, target: SymbolId) -> impl Iterator<Item = Place> {
        let link = self.link;
        let sections = link.program.sections.iter_enumerated().filter(|(_, section)| {
            section.role.is_loaded() && section.role.owner().is_none_or(|owner| link.live.contains(owner))
        });
        sections.filter_map(move |(id, _)| self.reference(id, |symbol| link.resolution.of(symbol) == target))
    }

    /// The function or variable in which a place lies.
    fn holder(&self, Place { section: id, offset }: Place) -> Option<SymbolId> {
        let program = &self.link.program;
        let section = &program.sections[id];
        section.role.owner().map(|function| program.functions[function].symbol).or_else(|| {
            program.modules[section.module].symbol_ids().find(|&symbol| {
                let symbol = &program.symbols[symbol];
                symbol.kind == SymbolKind::Variable
                    && symbol.home == Home::Section(id)
                    && (symbol.value..symbol.value + symbol.size).contains(&offset)
            })
        })
    }
}

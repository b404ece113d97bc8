//! The `prune` phase: finds the functions that stay, and reports the names that they need and
//! nobody defines. Variables stay unless a pass discards them.

mod cautions;
mod decision;
mod kernel_filter;
mod looked_up;

use foldhash::HashSet;
use index_vec::{IndexVec, index_vec};

pub use decision::{Decision, Fate, subject};
use kernel_filter::KernelFilter;
pub use looked_up::{looked_up, why_all_are_looked_up};

use super::explain::{self, Absence, Explainer};
use super::graph::CallGraph;
use super::{Pruned, Resolved};
use crate::base::diagnostics::catalogue;
use crate::base::options::KeptKernels;
use crate::model::{FunctionId, Provider, SymbolId, SymbolKind};

/// The code that stays in the program.
pub struct Live {
    pub graph: CallGraph,
    /// The functions that stay for their own sake.
    pub roots: Vec<FunctionId>,
    /// In the order of their definitions.
    pub functions: Vec<FunctionId>,
    /// In symbol order. A [`KernelSet`](super::graph::KernelSet) holds places in this list.
    pub kernels: Vec<FunctionId>,
    /// The function symbols that live code calls, or whose address is taken.
    pub needed: IndexVec<SymbolId, bool>,
    /// Whether patterns chose the kernels.
    pub filters_kernels: bool,
    /// The resolved symbols that passes have kept, and those that they have discarded.
    pub kept: HashSet<SymbolId>,
    pub discarded: HashSet<SymbolId>,
}

impl Live {
    pub fn contains(&self, function: FunctionId) -> bool {
        self.graph.component(function).is_some()
    }
}

pub fn run(link: &Resolved<'_, '_>, decision: &Decision) -> Live {
    let live = find_live(link, decision);
    let link = &Pruned { resolved: *link, live: &live };
    for name in &link.options.reports.why_live {
        explain::why_live(link, name);
    }
    warn_of_uncalled_addresses(link);
    if !link.format.is_relocatable {
        report_undefined(link, decision);
    }
    if !link.format.is_relocatable && link.finished.is_none() {
        cautions::warn(link);
    }
    live
}

/// The same code, with the calls that passes have inserted. Their callees are live already.
pub fn with_new_calls(link: &Resolved<'_, '_>, decision: &Decision) -> Live {
    find_live(link, decision)
}

fn find_live(link: &Resolved<'_, '_>, decision: &Decision) -> Live {
    let (program, resolution) = (&link.program, link.resolution);
    let patterns = kernel_patterns(link);
    let roots = roots(link, patterns.as_deref(), decision);
    let graph = CallGraph::new(program, resolution, link.names.count(), &roots, &decision.discarded);
    let is_live = |function: &FunctionId| graph.component(*function).is_some();

    let mut functions: Vec<_> = resolution.functions.iter().copied().filter(is_live).collect();
    // An alias can keep a weak copy alive whose own name went to another copy.
    let lost = |&id: &FunctionId| resolution.of(program.functions[id].symbol) != program.functions[id].symbol;
    functions.extend(program.functions.indices().filter(is_live).filter(lost));
    let defined = resolution.symbols.iter().filter_map(|&symbol| program.function_named_by(symbol));
    let kernels = defined.filter(is_live).filter(|&function| program.is_kernel(function)).collect();

    let mut needed = index_vec![false; program.symbols.len()];
    for &function in &functions {
        for &callee in &program.functions[function].calls {
            needed[resolution.of(callee)] = true;
        }
    }
    for &id in &resolution.symbols {
        if program.symbols[id].address_taken_as.is_some() && !decision.discards(program, id) {
            needed[id] = true;
        }
    }
    let kept: HashSet<_> = decision.kept.iter().map(|&id| resolution.of(id)).collect();
    for &id in &kept {
        needed[id] |= program.symbols[id].kind == SymbolKind::Function;
    }
    for &id in &decision.redirected {
        needed[id] &= program.symbols[id].is_defined();
    }
    let (filters_kernels, discarded) = (patterns.is_some(), decision.discarded.clone());
    Live { graph, roots, functions, kernels, needed, filters_kernels, kept, discarded }
}

/// Glob patterns for the kernels that stay, or `None` if all stay.
fn kernel_patterns(link: &Resolved<'_, '_>) -> Option<Vec<Vec<u8>>> {
    if link.keeps_dead_code() {
        return None;
    }
    match &link.options.kept_kernels {
        KeptKernels::All => None,
        KeptKernels::NamedByHost => {
            let of_kernels = link.inputs.references.as_ref()?.iter().filter(|(list, _)| list.names_kernels());
            Some(of_kernels.map(|(_, pattern)| pattern.clone()).collect())
        }
        KeptKernels::Matching { kernels, .. } => {
            Some(kernels.iter().map(|part| format!("*{part}*").into_bytes()).collect())
        }
    }
}

/// The kernels that the host may launch, every function whose address is taken, and what passes ask for.
fn roots(link: &Resolved<'_, '_>, patterns: Option<&[Vec<u8>]>, decision: &Decision) -> Vec<FunctionId> {
    let (program, keeps_dead_code) = (&link.program, link.keeps_dead_code());
    let filter = patterns.map(KernelFilter::new);
    let mut roots = Vec::new();
    for &id in &link.resolution.symbols {
        let symbol = &program.symbols[id];
        let may_be_launched =
            symbol.flags.is_kernel() && filter.as_ref().is_none_or(|filter| filter.matches(symbol.name));
        let is_root = keeps_dead_code
            || link.is_fixed(symbol.module)
            || symbol.address_taken_as.is_some()
            || may_be_launched;
        if is_root && !decision.discards(program, id) {
            roots.extend(program.function_of(id));
        }
    }
    roots.extend(decision.kept.iter().filter_map(|&id| link.resolution.function(program, id)));
    roots
}

fn warn_of_uncalled_addresses(link: &Pruned<'_, '_>) {
    if !link.options.extra_warnings || link.keeps_dead_code() {
        return;
    }
    for symbol in link.resolution.symbols.iter().map(|&id| &link.program.symbols[id]) {
        let uncalled =
            symbol.address_taken_as.is_some_and(|prototype| !link.live.graph.is_called_indirectly(prototype));
        if uncalled && symbol.is_defined() && !symbol.flags.is_kernel() {
            let text = format!("Function '{}' has address taken but no calls to it found", symbol.text());
            link.diagnostics.emit(catalogue::ADDRESS_NEVER_CALLED.with(text));
        }
    }
}

fn report_undefined(link: &Pruned<'_, '_>, decision: &Decision) {
    let program = &link.program;
    let is_missing = |&id: &SymbolId| {
        let symbol = &program.symbols[id];
        if symbol.is_defined() || link.is_fixed(symbol.module) {
            return false;
        }
        let is_unused = decision.redirected.contains(&id) || decision.discarded.contains(&id);
        let is_used = link.live.needed[id] || symbol.kind == SymbolKind::Variable && !is_unused;
        is_used && symbol.provider() == Provider::Nobody
    };
    let missing: Vec<_> = link.resolution.symbols.iter().copied().filter(is_missing).collect();
    if missing.is_empty() {
        return;
    }
    let (explainer, mut absence) = (Explainer::new(link), Absence::new(link, &missing));
    for symbol in missing {
        let text = format!(
            "Undefined reference to '{}' in '{}'",
            program.symbols[symbol].text(),
            program.file_of(symbol)
        );
        link.diagnostics.emit_explained(catalogue::UNDEFINED_REFERENCE.with(text), |error| {
            absence.explain(explainer.undefined(error, symbol), symbol)
        });
    }
}

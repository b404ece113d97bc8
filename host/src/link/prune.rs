//! The `prune` phase: finds the functions that stay, and reports the names that they need and
//! nobody defines. Variables always stay.

use index_vec::{IndexVec, index_vec};

use super::graph::CallGraph;
use super::kernel_filter::KernelFilter;
use super::{Link, cautions};
use crate::diagnostics::{Outcome, catalogue};
use crate::explain::{self, Absence, Explainer};
use crate::model::{FunctionId, Provider, SymbolId, SymbolKind};
use crate::options::KeptKernels;

/// The code that stays in the program.
#[derive(Default)]
pub struct Live {
    pub graph: CallGraph,
    /// The functions that stay for their own sake.
    pub roots: Vec<FunctionId>,
    /// In output order.
    pub functions: Vec<FunctionId>,
    /// In symbol order. A [`KernelSet`](super::graph::KernelSet) holds places in this list.
    pub kernels: Vec<FunctionId>,
    /// The function symbols that live code calls, or whose address is taken.
    pub needed: IndexVec<SymbolId, bool>,
    /// Whether patterns chose the kernels.
    pub filters_kernels: bool,
}

impl Live {
    pub fn contains(&self, function: FunctionId) -> bool {
        self.graph.component(function).is_some()
    }
}

pub fn run(link: &mut Link<'_>) -> Outcome {
    let (program, resolution) = (&link.program, &link.resolution);
    let patterns = kernel_patterns(link);
    let roots = roots(link, patterns.as_deref());
    let graph = CallGraph::new(program, resolution, link.names.count(), &roots);
    let is_live = |function: &FunctionId| graph.component(*function).is_some();

    let mut functions: Vec<_> = resolution.functions.iter().copied().filter(is_live).collect();
    // An alias can keep a weak copy alive whose own name went to another copy.
    let lost = |&id: &FunctionId| resolution.of(program.functions[id].symbol) != program.functions[id].symbol;
    functions.extend(program.functions.indices().filter(is_live).filter(lost));
    let defined = resolution.symbols.iter().filter_map(|&symbol| program.function_named_by(symbol));
    let kernels = defined.filter(is_live).filter(|&function| program.is_kernel(function)).collect();

    let mut needed = index_vec![false; program.symbols.len()];
    let called = functions
        .iter()
        .flat_map(|&function| &program.functions[function].calls)
        .map(|&callee| resolution.of(callee));
    let address_taken = resolution
        .symbols
        .iter()
        .copied()
        .filter(|&symbol| program.symbols[symbol].address_taken_as.is_some());
    let requested = link.requests.roots.iter().map(|&root| resolution.of(root));
    called.chain(address_taken).chain(requested).for_each(|symbol| needed[symbol] = true);
    link.requests.unused.iter().for_each(|&symbol| needed[symbol] &= program.symbols[symbol].is_defined());

    link.live = Live { graph, roots, functions, kernels, needed, filters_kernels: patterns.is_some() };
    link.options.reports.why_live.iter().for_each(|name| explain::why_live(link, name));
    warn_of_uncalled_addresses(link);
    if !link.options.relocatable {
        report_undefined(link);
        cautions::warn(link);
    }
    Ok(())
}

/// Glob patterns for the kernels that stay, or `None` if all stay.
fn kernel_patterns(link: &Link<'_>) -> Option<Vec<Vec<u8>>> {
    match &link.options.kept_kernels {
        _ if link.keeps_dead_code() => None,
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
fn roots(link: &Link<'_>, patterns: Option<&[Vec<u8>]>) -> Vec<FunctionId> {
    let program = &link.program;
    let filter = patterns.map(KernelFilter::new);
    let is_root = |&&id: &&SymbolId| {
        let symbol = &program.symbols[id];
        link.keeps_dead_code()
            || symbol.address_taken_as.is_some()
            || symbol.flags.is_kernel() && filter.as_ref().is_none_or(|filter| filter.matches(symbol.name))
    };
    let roots = link.resolution.symbols.iter().filter(is_root).chain(&link.requests.roots);
    roots.filter_map(|&symbol| link.resolution.function(program, symbol)).collect()
}

fn warn_of_uncalled_addresses(link: &Link<'_>) {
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

fn report_undefined(link: &Link<'_>) {
    let program = &link.program;
    let is_missing = |&id: &SymbolId| {
        let symbol = &program.symbols[id];
        let is_used = symbol.kind == SymbolKind::Variable && !link.requests.unused.contains(&id)
            || link.live.needed[id];
        !symbol.is_defined() && is_used && symbol.provider() == Provider::Nobody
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

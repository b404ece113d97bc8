//! What is reached by name from outside the cubin, and so is in use although no code refers to it.

use cubin::elf::Space;

use super::kernel_filter::KernelFilter;
use crate::base::options::KeptKernels;
use crate::input::{Loaded, RUNTIME};
use crate::link::Resolved;
use crate::model::{SymbolId, SymbolKind};

/// The sanitizer replaces these functions when it loads the program.
const HOOK_PREFIX: &[u8] = b"__cuda_sanitizer";

/// Why the link cannot tell which variables host code names. This is when LTO keeps them all, too.
pub fn why_all_are_looked_up(loaded: &Loaded<'_>) -> Option<String> {
    match &loaded.options.kept_kernels {
        KeptKernels::Matching { .. } => None,
        KeptKernels::All => Some("--ignore-host-info is given".into()),
        KeptKernels::NamedByHost => {
            loaded.inputs.references.is_none().then(|| loaded.inputs.why_no_references())
        }
    }
}

/// Resolved symbols. Kernels are not among them, since the roots have those.
pub fn looked_up(link: &Resolved<'_, '_>) -> Vec<SymbolId> {
    let patterns: Vec<_> = match (&link.options.kept_kernels, &link.inputs.references) {
        (KeptKernels::Matching { variables, .. }, _) => {
            variables.iter().map(|part| format!("*{part}*").into_bytes()).collect()
        }
        (KeptKernels::NamedByHost, Some(references)) => {
            let of_variables = references.iter().filter(|(list, _)| !list.names_kernels());
            of_variables.map(|(_, pattern)| pattern.clone()).collect()
        }
        _ => vec![b"*".to_vec()],
    };
    let (program, filter) = (&link.program, KernelFilter::new(&patterns));
    // The driver works hand in hand with cudadevrt, by names that nothing lists.
    let is_runtime: Vec<_> = program.modules.iter().map(|module| module.name.contains(RUNTIME)).collect();
    let is_looked_up = |id: &SymbolId| {
        let symbol = &program.symbols[*id];
        let is_of_runtime = is_runtime[symbol.module.index()];
        match symbol.kind {
            SymbolKind::Function if symbol.flags.is_kernel() => false,
            SymbolKind::Function => is_of_runtime || symbol.name.starts_with(HOOK_PREFIX),
            SymbolKind::Variable if symbol.flags.space() == Space::SHARED => false,
            SymbolKind::Variable => is_of_runtime || symbol.flags.is_managed() || filter.matches(symbol.name),
            _ => false,
        }
    };
    link.resolution.definitions.iter().copied().filter(is_looked_up).collect()
}

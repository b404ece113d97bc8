//! Why a function or variable is in the output, or is not.

use super::Explainer;
use crate::base::diagnostics::{Diagnostic, catalogue, demangled, qualified, readable};
use crate::base::options::KeptKernels;
use crate::link::Pruned;
use crate::model::{FunctionId, SymbolId, SymbolKind};

/// Answers `--why-live` for each symbol that `wanted` names.
pub fn why_live(link: &Pruned<'_, '_>, wanted: &str) {
    let explainer = Explainer::new(link);
    // Demangling is slow, and a mangled name holds its identifiers as they are.
    let words =
        wanted.split(['(', '<']).next().unwrap_or_default().rsplit([':', ' ']).next().unwrap_or_default();
    let word = memchr::memmem::Finder::new(if wanted.contains("operator") {
        ""
    } else {
        words.trim_start_matches('~')
    });
    let is_wanted = |&id: &SymbolId| {
        let symbol = &link.program.symbols[id];
        matches!(symbol.kind, SymbolKind::Function | SymbolKind::Variable)
            && (symbol.name == wanted.as_bytes()
                || word.find(symbol.name).is_some()
                    && [qualified, readable, demangled].iter().any(|spell| spell(symbol.name) == wanted))
    };
    let found: Vec<_> = link.resolution.symbols.iter().copied().filter(is_wanted).collect();
    if found.is_empty() {
        link.diagnostics
            .emit(catalogue::UNKNOWN_SYMBOL.with(format!("--why-live: no input has a symbol '{wanted}'")));
    }
    for symbol in found {
        link.diagnostics.emit(explainer.fate(symbol));
    }
}

impl Explainer<'_, '_> {
    fn fate(&self, id: SymbolId) -> Diagnostic {
        let program = &self.link.program;
        let say = |fate: &str| {
            catalogue::WHY_LIVE.with(format!("{} in '{}' {fate}", self.name(id), program.file_of(id)))
        };
        let first_use = |diagnostic| match self.references(id).next() {
            Some(place) => self.locator.point_at(diagnostic, "it is used", place),
            None => diagnostic.note("nothing in the output uses it"),
        };
        if self.link.live.discarded.contains(&program.unaliased(id)) {
            return say("is removed").note("a pass has discarded it");
        }
        match program.function_of(id) {
            Some(function) if self.link.live.contains(function) => {
                self.reason_to_stay(say("is live"), function)
            }
            Some(function) if program.is_kernel(function) => {
                say("is removed").note(match self.link.options.kept_kernels {
                    KeptKernels::Matching { .. } => "it does not match --kernels-used",
                    _ => "host code does not name it; --ignore-host-info keeps it",
                })
            }
            Some(_) => say("is removed").note("no live function calls it, and its address is not taken"),
            None if !program.symbols[id].is_defined() => first_use(say("is only declared")),
            None if program.role_of(id).is_some_and(|role| role.is_shared()) => {
                first_use(say("takes room in each kernel that uses it"))
            }
            None => first_use(say("is live").note("variables always stay")),
        }
    }

    /// The chain from a root to a live function, and why that is a root.
    pub(super) fn reason_to_stay(&self, diagnostic: Diagnostic, function: FunctionId) -> Diagnostic {
        let link = self.link;
        let mut hops = self.chain_from_kernel(function);
        if hops.is_empty() {
            hops = link.live.graph.paths_from(link.live.roots.iter().copied()).to(function);
        }
        let Some(root) = hops.first().map(|hop| hop.function) else { return diagnostic };
        let diagnostic =
            diagnostic.notes((hops.len() > 1).then(|| format!("the calls are {}", self.chain(&hops))));
        let (id, name) = (link.program.functions[root].symbol, self.function_name(root));
        let reason = if link.live.kept.contains(&id) {
            "a pass keeps it"
        } else if link.program.symbols[id].address_taken_as.is_some() {
            let lead = format!("{name} stays because its address is taken");
            return match self.references(id).next() {
                Some(place) => self.locator.point_at(diagnostic, &lead, place),
                None => diagnostic.note(lead + ", though only in code that is removed"),
            };
        } else if link.keeps_dead_code() {
            "-g, -r and --preserve-relocs keep all code"
        } else {
            match (&link.options.kept_kernels, link.live.filters_kernels) {
                (KeptKernels::Matching { .. }, _) => "it is a kernel that matches --kernels-used",
                (KeptKernels::All, _) => "it is a kernel, and --ignore-host-info keeps them all",
                (KeptKernels::NamedByHost, true) => "it is a kernel that host code names",
                (KeptKernels::NamedByHost, false) => {
                    "it is a kernel, and not all inputs say which kernels the host uses"
                }
            }
        };
        diagnostic.note(format!("{name} stays because {reason}"))
    }
}

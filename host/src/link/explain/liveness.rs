//! Why a function or variable is in the output, or is not.

use super::{Explainer, Place, search};
use crate::base::diagnostics::{Diagnostic, catalogue};
use crate::base::options::KeptKernels;
use crate::link::Pruned;
use crate::model::{FunctionId, Role, SymbolId};

/// Each answer takes a sweep over the program, and a pattern can fit all of its symbols.
const MOST_ANSWERS: usize = 20;

/// Answers `--why-live` for each symbol that `wanted` names.
pub fn why_live(link: &Pruned<'_, '_>, wanted: &str) {
    let (explainer, found) = (Explainer::new(link), search::find(link, wanted));
    if found.is_empty() {
        let mut warning =
            catalogue::UNKNOWN_SYMBOL.with(format!("--why-live: no input has a symbol '{wanted}'"));
        let near = search::suggestions(link, wanted);
        if !near.is_empty() {
            warning = warning.cure(format!("did you mean '{}'?", near.join("' or '")));
        }
        link.diagnostics.emit(warning);
    }
    for &symbol in found.iter().take(MOST_ANSWERS) {
        link.diagnostics.emit(explainer.fate(symbol));
    }
    if found.len() > MOST_ANSWERS {
        let text =
            format!("'{wanted}' fits {} more symbols; give more of the name", found.len() - MOST_ANSWERS);
        link.diagnostics.emit(catalogue::WHY_LIVE.with(text));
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
            None => {
                first_use(say("is live").note("variables stay unless LTO or the pipeline small removes them"))
            }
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
            return match self.taking_of_address(id) {
                Some((place, true)) => self.locator.point_at(diagnostic, &lead, place),
                Some((place, false)) => self.locator.point_at(
                    diagnostic,
                    &(lead + ", though only in code that is removed,"),
                    place,
                ),
                None => {
                    diagnostic.note(format!("{lead}, as the call graph of '{}' says", self.first_to_take(id)))
                }
            };
        } else if link.keeps_dead_code() {
            "-g, -r and --preserve-relocs keep all code"
        } else {
            match (&link.options.kept_kernels, link.live.filters_kernels) {
                (KeptKernels::Matching { .. }, _) => "it is a kernel that matches --kernels-used",
                (KeptKernels::All, _) => "it is a kernel, and --ignore-host-info keeps them all",
                (KeptKernels::NamedByHost, true) => "it is a kernel that host code names",
                (KeptKernels::NamedByHost, false) => {
                    &format!("it is a kernel, and all kernels stay since {}", link.inputs.why_no_references())
                }
            }
        };
        diagnostic.note(format!("{name} stays because {reason}"))
    }

    /// A place that takes a function's address, and whether that is in the output. One that is comes first.
    fn taking_of_address(&self, function: SymbolId) -> Option<(Place, bool)> {
        let link = self.link;
        let is_target = |symbol| link.resolution.of(symbol) == function;
        let mut in_removed_code = None;
        for (id, section) in link.program.sections.iter_enumerated() {
            let takes_addresses = match section.role {
                Role::Code(user) => link.program.functions[user].address_uses.iter().copied().any(is_target),
                role => role.is_loaded(),
            };
            let Some(place) = takes_addresses.then(|| self.locator.reference(id, is_target)).flatten() else {
                continue;
            };
            if section.role.owner().is_none_or(|user| link.live.contains(user)) {
                return Some((place, true));
            }
            in_removed_code.get_or_insert((place, false));
        }
        in_removed_code
    }

    /// The first file whose call graph has the function's address as taken.
    fn first_to_take(&self, function: SymbolId) -> &str {
        let (program, resolution) = (&self.link.program, self.link.resolution);
        let says_so = |&id: &SymbolId| {
            id != function && resolution.of(id) == function && program.symbols[id].address_taken_as.is_some()
        };
        program.file_of(program.symbols.indices().find(says_so).unwrap_or(function))
    }
}

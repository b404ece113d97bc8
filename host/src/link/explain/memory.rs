//! Shared and constant memory: what takes the room, and who brings it.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::Explainer;
use crate::base::diagnostics::Diagnostic;
use crate::link::layout::shared::Placed;
use crate::model::{FunctionId, Role, SymbolId, SymbolKind};

const SHOWN: usize = 10;

/// Lists the largest of `items`, each with its size in bytes.
fn largest<T>(
    diagnostic: Diagnostic,
    mut items: Vec<(u64, T)>,
    describe: impl Fn(&T) -> String,
) -> Diagnostic {
    items.sort_by_key(|&(size, _)| Reverse(size));
    let (shown, rest) = items.split_at(items.len().min(SHOWN));
    let others =
        || format!("{:8} bytes: {} more", rest.iter().map(|(size, _)| size).sum::<u64>(), rest.len());
    diagnostic
        .notes(shown.iter().map(|(size, item)| format!("{size:8} bytes: {}", describe(item))))
        .notes((!rest.is_empty()).then(others))
}

impl Explainer<'_, '_> {
    /// For each variable that `functions` use, the first that does.
    fn first_users(&self, functions: impl Iterator<Item = FunctionId>) -> HashMap<SymbolId, FunctionId> {
        let (program, mut users) = (&self.link.program, HashMap::default());
        for function in functions {
            for relocation in &program.sections[program.functions[function].code].relocations {
                users.entry(self.link.resolution.of(relocation.symbol)).or_insert(function);
            }
        }
        users
    }

    fn variable(&self, id: SymbolId) -> String {
        format!("{} in '{}'", self.name(id), self.link.program.file_of(id))
    }

    /// `size` is that of the kernel's static shared memory.
    pub fn too_much_shared(
        &self,
        diagnostic: Diagnostic,
        kernel: FunctionId,
        size: u64,
        all: &[Placed],
    ) -> Diagnostic {
        let live = &self.link.live;
        let place = live.kernels.iter().position(|&other| other == kernel).unwrap_or(0) as u32;
        let reached = all.iter().filter(|placed| placed.kernels.contains(place));
        let variables: Vec<_> =
            reached.map(|placed| (placed.variable.size, placed.variable.symbol)).collect();
        let gaps = size.saturating_sub(variables.iter().map(|(size, _)| size).sum());
        let paths = live.graph.paths_from([kernel]);
        let users = self.first_users(paths.functions());
        let describe = |&id: &SymbolId| match users.get(&id) {
            Some(&user) => format!("{}, used by {}", self.variable(id), self.chain(&paths.to(user))),
            None => format!("{}, which its code does not use", self.variable(id)),
        };
        let heading = format!("{} has {size} bytes of static shared memory:", self.function_name(kernel));
        let fits_without_gaps = size - gaps <= self.link.options.arch.shared_limit();
        let advice = if fits_without_gaps { "; --pass shared-pack may close them" } else { "" };
        largest(diagnostic.note(heading), variables, describe)
            .notes((gaps != 0).then(|| format!("{gaps:8} bytes: gaps{advice}")))
    }

    pub fn too_many_constants(&self, diagnostic: Diagnostic, size: u64) -> Diagnostic {
        let program = &self.link.program;
        let is_constant = |&id: &SymbolId| {
            program.symbols[id].kind == SymbolKind::Variable
                && program.role_of(id) == Some(Role::UserConstants)
        };
        let variables =
            program.symbols.indices().filter(is_constant).map(|id| (program.symbols[id].size, id));
        let users = self.first_users(self.link.live.functions.iter().copied());
        let describe = |&id: &SymbolId| match users.get(&id) {
            Some(&user) => format!("{}, used by {}", self.variable(id), self.function_name(user)),
            None if self.link.resolution.of(id) != id => {
                format!("{}, a copy of another file's", self.variable(id))
            }
            None => format!("{}, which no code in the output names", self.variable(id)),
        };
        largest(
            diagnostic.note(format!("the __constant__ variables take {size} bytes:")),
            variables.collect(),
            describe,
        )
    }

    /// For a kernel's bank of parameters, or of literals and jump tables.
    pub fn bank_too_large(&self, diagnostic: Diagnostic, kernel: FunctionId, is_pool: bool) -> Diagnostic {
        let program = &self.link.program;
        if !is_pool {
            let diagnostic =
                diagnostic.note(format!("these are the parameters of {}", self.function_name(kernel)));
            return diagnostic.cure("pass the large parameters through a pointer");
        }
        let paths = self.link.live.graph.paths_from([kernel]);
        let pools = paths
            .functions()
            .filter_map(|user| Some((program.sections[program.functions[user].pool?].size, user)));
        let describe =
            |&user: &FunctionId| format!("{}, in '{}'", self.chain(&paths.to(user)), self.file(user));
        largest(diagnostic.note("these are the literals and jump tables of:"), pools.collect(), describe)
            .cure("compile these files with -Xptxas --disable-optimizer-constants")
    }
}

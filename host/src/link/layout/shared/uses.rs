//! Which kernels reach which shared memory.

use foldhash::HashMap;

use super::is_dynamic;
use crate::link::Pruned;
use crate::link::graph::{KernelSet, add_kernels};
use crate::model::{FunctionId, Role, SymbolId, SymbolKind};

#[derive(Default)]
pub struct Uses {
    pub kernels_of: HashMap<SymbolId, KernelSet>,
    pub dynamic: Vec<DynamicUser>,
}

/// A function that uses `extern __shared__` memory.
pub struct DynamicUser {
    pub function: FunctionId,
    /// The kernels that reach it. There is at least one.
    pub kernels: KernelSet,
    /// The names under which it uses the memory.
    pub names: Vec<SymbolId>,
}

pub fn find_uses(link: &Pruned<'_, '_>) -> Uses {
    let (program, live) = (&link.program, &link.live);
    let used_by = |&function: &FunctionId| {
        let relocations = &program.sections[program.functions[function].code].relocations;
        let variables = relocations
            .iter()
            .filter(|relocation| program.symbols[relocation.symbol].kind == SymbolKind::Variable);
        let mut used: Vec<_> = variables
            .map(|relocation| link.resolution.of(relocation.symbol))
            .filter(|&id| program.role_of(id) == Some(Role::OtherShared) || is_dynamic(link, id))
            .collect();
        used.sort_unstable();
        used.dedup();
        used
    };
    let used = link.resolution.functions.iter().map(used_by);
    let (users, used): (Vec<_>, Vec<_>) =
        link.resolution.functions.iter().copied().zip(used).filter(|(_, used)| !used.is_empty()).unzip();

    let mut uses = Uses::default();
    for ((&function, used), kernels) in
        users.iter().zip(used).zip(live.graph.kernels_reaching(&live.kernels, &users))
    {
        let (dynamic, fixed): (Vec<_>, Vec<_>) = used.into_iter().partition(|&id| is_dynamic(link, id));
        for variable in fixed {
            add_kernels(uses.kernels_of.entry(variable).or_insert_with(|| kernels.clone()), &kernels);
        }
        if !dynamic.is_empty() && !kernels.is_empty() {
            uses.dynamic.push(DynamicUser { function, kernels, names: dynamic });
        }
    }
    uses
}

//! What the winning copy of a function takes over from the others.

use cubin::Image;
use foldhash::{HashMap, HashSet};
use index_vec::IndexVec;

use super::{Resolution, Standing};
use crate::model::{FunctionId, Program, Role, SymbolId};

/// A module whose copy of a function lost may still be the only one to take its address. That counts
/// unless the code or data that does so lost too.
pub fn inherit_taken_addresses(program: &mut Program<'_>, resolution: &Resolution) {
    let is_in_doubt = |id: SymbolId| {
        program.symbols[id].address_taken_as.is_some()
            && program.symbols[resolution.of(id)].address_taken_as.is_none()
    };
    let modules: HashSet<_> = program
        .symbols
        .indices()
        .filter(|&id| is_in_doubt(id))
        .map(|id| program.symbols[id].module)
        .collect();
    let mut taken = Vec::new();
    for (id, section) in
        program.sections.iter_enumerated().filter(|(_, section)| modules.contains(&section.module))
    {
        match section.role {
            Role::Code(user) if !resolution.standing(program.functions[user].symbol).lost_at_once() => {
                taken.extend(&program.functions[user].address_uses);
            }
            Role::GlobalInit | Role::UserConstants => taken.extend(
                resolution
                    .surviving_relocations(program, id, Image::Sass)
                    .map(|relocation| relocation.symbol),
            ),
            _ => {}
        }
    }
    taken.retain(|&id| is_in_doubt(id));
    for id in taken {
        program.symbols[resolution.of(id)].address_taken_as = program.symbols[id].address_taken_as;
    }
}

/// Gives each winner the calls of the copies that it replaced, as nvlink does, and lists its losers.
pub fn fold_losing_functions(
    program: &mut Program<'_>,
    chosen: &IndexVec<SymbolId, SymbolId>,
    standings: &IndexVec<SymbolId, Standing>,
) -> HashMap<FunctionId, Vec<FunctionId>> {
    let mut losers: HashMap<_, Vec<_>> = HashMap::default();
    for id in program.functions.indices() {
        let symbol = program.functions[id].symbol;
        let Some(winner) = program.function_of(chosen[symbol]).filter(|&winner| winner != id) else {
            continue;
        };
        let loser = &program.functions[id];
        if loser.pool.or(loser.parameters).or(loser.shared).is_some() {
            losers.entry(winner).or_default().push(id);
        }
        if standings[symbol] == Standing::Replaced {
            let (calls, indirect_calls, address_uses) =
                (loser.calls.clone(), loser.indirect_calls.clone(), loser.address_uses.clone());
            let winner = &mut program.functions[winner];
            winner.calls.extend(calls);
            winner.indirect_calls.extend(indirect_calls);
            winner.address_uses.extend(address_uses);
        }
    }
    losers
}

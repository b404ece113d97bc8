//! The `resolve` phase: chooses one definition for each global name, and checks that all mentions
//! of the name agree.

mod losers;
mod resolver;

use cubin::Image;
use cubin::elf::{Home, Relocation};
use foldhash::HashMap;
use index_vec::IndexVec;

use losers::{fold_losing_functions, inherit_taken_addresses};
use resolver::{Conflict, Resolver};

use crate::base::diagnostics::{Outcome, catalogue};
use crate::input::Loaded;
use crate::link::explain::Locator;
use crate::model::{FunctionId, NameId, Program, Role, SectionId, Symbol, SymbolId};

/// The definitions that passes have chosen. Every other name follows nvlink's rules.
#[derive(Default)]
pub struct Decision {
    pub definitions: HashMap<NameId, SymbolId>,
}

/// Which symbol stands for each mention of a name.
pub struct Resolution {
    chosen: IndexVec<SymbolId, SymbolId>,
    standings: IndexVec<SymbolId, Standing>,
    /// The other copies of a chosen function, in link order. Only those with a pool, parameters or
    /// shared memory are listed, since nvlink leaves room for these in the winner's sections.
    losers: HashMap<FunctionId, Vec<FunctionId>>,
    /// The chosen symbols, in order of each name's first mention. Within a module functions come
    /// first. Section symbols are left out.
    pub symbols: Vec<SymbolId>,
    /// Those that are defined or are dynamic shared memory, in order of each name's first definition.
    pub definitions: Vec<SymbolId>,
    /// The functions among these.
    pub functions: Vec<FunctionId>,
}

/// What became of a definition.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Standing {
    /// It is the one that counts. Declarations have this standing too.
    Chosen,
    /// It was the best so far, until a later one beat it.
    Replaced,
    /// It lost at once, to an earlier weak or strong definition.
    LostToWeak,
    LostToStrong,
}

impl Standing {
    pub fn lost_at_once(self) -> bool {
        matches!(self, Self::LostToWeak | Self::LostToStrong)
    }
}

impl Resolution {
    pub fn standing(&self, symbol: SymbolId) -> Standing {
        self.standings[symbol]
    }

    /// A section's relocations, less those in weak variables that lost to other weak ones.
    pub fn surviving_relocations<'p>(
        &self,
        program: &'p Program<'_>,
        id: SectionId,
        image: Image,
    ) -> impl Iterator<Item = &'p Relocation<SymbolId>> + use<'p> {
        let section = &program.sections[id];
        let mut unused = Vec::new();
        if !section.relocations.is_empty() && matches!(section.role, Role::GlobalInit | Role::UserConstants) {
            let losers = program.modules[section.module]
                .symbol_ids()
                .filter(|&symbol| self.standing(symbol) == Standing::LostToWeak);
            let here = losers
                .map(|symbol| &program.symbols[symbol])
                .filter(|symbol| symbol.home == Home::Section(id));
            unused.extend(here.map(|symbol| symbol.value..symbol.value + symbol.size));
            unused.sort_by_key(|range| range.start);
        }
        section.relocations_in(image).iter().filter(move |relocation| {
            let started = &unused[..unused.partition_point(|range| range.start <= relocation.offset)];
            started.last().is_none_or(|range| relocation.offset >= range.end)
        })
    }

    /// A chosen function and those of its other copies that have sections of their own, in link order.
    pub fn copies(&self, function: FunctionId) -> impl Iterator<Item = FunctionId> {
        let losers = self.losers.get(&function).map_or(&[][..], Vec::as_slice);
        let (earlier, later) = losers.split_at(losers.partition_point(|&loser| loser < function));
        earlier.iter().copied().chain([function]).chain(later.iter().copied())
    }

    /// The winning definition of the symbol's name, or its first declaration if it has none.
    pub fn of(&self, symbol: SymbolId) -> SymbolId {
        self.chosen[symbol]
    }

    /// The function that a call to `symbol` goes to, unless it is undefined.
    pub fn function(&self, program: &Program<'_>, symbol: SymbolId) -> Option<FunctionId> {
        program.function_of(self.of(symbol))
    }
}

/// For each symbol, the one that would stand for it. `None` where strong definitions clash.
pub fn preview(loaded: &Loaded<'_>, decision: &Decision) -> Vec<Option<SymbolId>> {
    let resolver = Resolver::weigh_all(loaded, decision);
    let mut chosen = Vec::with_capacity(loaded.program.symbols.len());
    for (id, symbol) in loaded.program.symbols.iter_enumerated() {
        chosen.push(match symbol.key.and_then(|key| resolver.names[key]) {
            Some(name) if name.has_clash => None,
            Some(name) => Some(name.best),
            None => Some(id),
        });
    }
    chosen
}

pub fn run(loaded: &mut Loaded<'_>, decision: &Decision) -> Outcome<Resolution> {
    let Resolver { names, standings, first_mentions, first_definitions, conflicts, .. } =
        Resolver::weigh_all(loaded, decision);
    if !conflicts.is_empty() {
        let locator = Locator::new(&loaded.program);
        for Conflict { error, mentions } in conflicts {
            loaded.diagnostics.emit_explained(error, |mut error| {
                for (id, detail) in &mentions {
                    error = locator.mention(error, *id, detail);
                }
                error
            });
        }
        return Err(loaded.diagnostics.fatal(catalogue::MERGE_FAILED.with("merge_elf failed")));
    }

    let program = &mut loaded.program;
    let best = |symbol: &Symbol<'_>| Some(names[symbol.key?]?.best);
    let chosen: IndexVec<SymbolId, _> =
        program.symbols.iter_enumerated().map(|(id, symbol)| best(symbol).unwrap_or(id)).collect();
    // The winner speaks for all mentions from here on.
    for name in names.iter().flatten() {
        let prototype = name.prototyped.and_then(|id| program.symbols[id].prototype);
        let first_binding = program.symbols[name.first].binding;
        let winner = &mut program.symbols[name.best];
        winner.prototype = prototype;
        winner.address_taken_as = name.address_taken_as;
        if winner.home == Home::Common || winner.is_dynamic_shared() {
            winner.value = name.align;
        }
        if !winner.is_defined() {
            winner.binding = first_binding;
        }
    }
    let losers = fold_losing_functions(program, &chosen, &standings);
    let definitions: Vec<_> = first_definitions.into_iter().map(|id| chosen[id]).collect();
    let resolution = Resolution {
        symbols: first_mentions.into_iter().map(|id| chosen[id]).collect(),
        functions: definitions.iter().filter_map(|&id| program.function_named_by(id)).collect(),
        definitions,
        chosen,
        standings,
        losers,
    };
    inherit_taken_addresses(program, &resolution);
    Ok(resolution)
}

//! The `resolve` phase: chooses one definition for each global name, and checks that all mentions
//! of the name agree.

use std::cmp::Reverse;

use cubin::elf::{Binding, Home, Relocation};
use foldhash::{HashMap, HashSet};
use index_vec::{IndexVec, index_vec};

use super::Link;
use crate::diagnostics::{Diagnostic, Outcome, catalogue, text};
use crate::model::{
    FunctionId, NameId, Names, Program, Provider, Role, SectionId, Symbol, SymbolId, SymbolKind,
};

/// Which symbol stands for each mention of a name.
#[derive(Default)]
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
        section.relocations.iter().filter(move |relocation| {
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

/// What is known of a name from the mentions so far.
#[derive(Clone, Copy)]
struct Entry {
    first: SymbolId,
    best: SymbolId,
    /// The first mention that gives a size, and the first that gives a prototype.
    sized: Option<SymbolId>,
    prototyped: Option<SymbolId>,
    address_taken_as: Option<NameId>,
    /// The strictest alignment of its common definitions.
    common_align: u64,
}

pub fn run(link: &mut Link<'_>) -> Outcome {
    let mut resolver = Resolver {
        program: &link.program,
        names: &link.names,
        entries: index_vec![None; link.names.count()],
        standings: index_vec![Standing::Chosen; link.program.symbols.len()],
        first_mentions: Vec::new(),
        first_definitions: Vec::new(),
        problems: Vec::new(),
    };
    for module in &link.program.modules {
        let is_function = |id: &SymbolId| link.program.symbols[*id].kind == SymbolKind::Function;
        let others = module.symbol_ids().filter(|id| !is_function(id));
        module.symbol_ids().filter(is_function).chain(others).for_each(|id| resolver.mention(id));
    }
    let Resolver { entries, standings, first_mentions, first_definitions, mut problems, .. } = resolver;
    if !problems.is_empty() {
        problems.push(catalogue::MERGE_FAILED.with("merge_elf failed"));
        return link.diagnostics.emit_all(problems);
    }

    let program = &mut link.program;
    let best = |symbol: &Symbol<'_>| Some(entries[symbol.key?]?.best);
    let chosen: IndexVec<SymbolId, _> =
        program.symbols.iter_enumerated().map(|(id, symbol)| best(symbol).unwrap_or(id)).collect();
    // The winner speaks for all mentions from here on.
    for entry in entries.iter().flatten() {
        let prototype = entry.prototyped.and_then(|id| program.symbols[id].prototype);
        let winner = &mut program.symbols[entry.best];
        winner.prototype = prototype;
        winner.address_taken_as = entry.address_taken_as;
        if winner.home == Home::Common {
            winner.value = entry.common_align;
        }
    }
    let losers = fold_losing_functions(program, &chosen, &standings);
    let definitions: Vec<_> = first_definitions.into_iter().map(|id| chosen[id]).collect();
    link.resolution = Resolution {
        symbols: first_mentions.into_iter().map(|id| chosen[id]).collect(),
        functions: definitions.iter().filter_map(|&id| program.function_named_by(id)).collect(),
        definitions,
        chosen,
        standings,
        losers,
    };
    inherit_taken_addresses(&mut link.program, &link.resolution);
    Ok(())
}

/// A module whose copy of a function lost may still be the only one to take its address. That counts
/// unless the code or data that does so lost too.
fn inherit_taken_addresses(program: &mut Program<'_>, resolution: &Resolution) {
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
            Role::GlobalInit | Role::UserConstants => taken
                .extend(resolution.surviving_relocations(program, id).map(|relocation| relocation.symbol)),
            _ => {}
        }
    }
    taken.retain(|&id| is_in_doubt(id));
    for id in taken {
        program.symbols[resolution.of(id)].address_taken_as = program.symbols[id].address_taken_as;
    }
}

/// Gives each winner the calls of the copies that it replaced, as nvlink does, and lists its losers.
fn fold_losing_functions(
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

struct Resolver<'r, 'a> {
    program: &'r Program<'a>,
    names: &'r Names<'a>,
    entries: IndexVec<NameId, Option<Entry>>,
    standings: IndexVec<SymbolId, Standing>,
    first_mentions: Vec<SymbolId>,
    first_definitions: Vec<SymbolId>,
    problems: Vec<Diagnostic>,
}

/// How firmly a symbol claims its name.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Claim {
    WeakDeclaration,
    Declaration,
    Common,
    Weak,
    Strong,
}

fn claim(symbol: &Symbol<'_>) -> Claim {
    match (symbol.home, symbol.binding) {
        (Home::Undefined, Binding::WEAK) => Claim::WeakDeclaration,
        (Home::Undefined, _) => Claim::Declaration,
        (Home::Common, _) => Claim::Common,
        (_, Binding::WEAK) => Claim::Weak,
        _ => Claim::Strong,
    }
}

impl Resolver<'_, '_> {
    fn mention(&mut self, id: SymbolId) {
        let symbols = &self.program.symbols;
        let symbol = &symbols[id];
        if symbol.kind == SymbolKind::Section {
            return;
        }
        let earlier = symbol.key.and_then(|key| self.entries[key]);
        if earlier.is_none() {
            self.first_mentions.push(id);
        }
        let is_dynamic = !symbol.is_defined()
            && symbol.kind == SymbolKind::Variable
            && symbol.provider() == Provider::DynamicShared;
        if symbol.is_defined() && earlier.is_none_or(|entry| !symbols[entry.best].is_defined())
            || is_dynamic && earlier.is_none()
        {
            self.first_definitions.push(id);
        }
        let Some(key) = symbol.key else { return };

        let mut entry = earlier.unwrap_or(Entry {
            first: id,
            best: id,
            sized: None,
            prototyped: None,
            address_taken_as: None,
            common_align: 1,
        });
        if earlier.is_some() {
            match self.conflict(&entry, id) {
                Some(problem) => self.problems.push(problem),
                None if self.beats(id, entry.best) => {
                    if symbols[entry.best].is_defined() {
                        self.standings[entry.best] = Standing::Replaced;
                    }
                    entry.best = id;
                }
                None if !symbol.is_defined() => {}
                None if symbols[entry.best].binding == Binding::WEAK => {
                    self.standings[id] = Standing::LostToWeak
                }
                None => self.standings[id] = Standing::LostToStrong,
            }
        }
        entry.sized = entry.sized.or((symbol.size != 0).then_some(id));
        entry.prototyped = entry.prototyped.or(symbol.prototype.map(|_| id));
        if !self.standings[id].lost_at_once() {
            entry.address_taken_as = entry.address_taken_as.or(symbol.address_taken_as);
        }
        if symbol.home == Home::Common {
            entry.common_align = entry.common_align.max(symbol.value);
        }
        self.entries[key] = Some(entry);
    }

    fn beats(&self, new: SymbolId, old: SymbolId) -> bool {
        let program = self.program;
        let (new_symbol, old_symbol) = (&program.symbols[new], &program.symbols[old]);
        match (claim(new_symbol), claim(old_symbol)) {
            (Claim::Common, Claim::Common) => new_symbol.size > old_symbol.size,
            (Claim::Weak, Claim::Weak) => match (program.function_of(new), program.function_of(old)) {
                (Some(new), Some(old)) => self.merit(new) > self.merit(old),
                _ => false,
            },
            (new, old) => new > old,
        }
    }

    /// Among weak copies, the one with the fewest registers wins, and then the one for the newest GPU.
    fn merit(&self, function: FunctionId) -> impl Ord {
        let module = &self.program.modules[self.program.function_symbol(function).module];
        (Reverse(self.program.functions[function].registers), module.note.virtual_arch)
    }

    fn conflict(&self, entry: &Entry, id: SymbolId) -> Option<Diagnostic> {
        let program = self.program;
        let (new, best) = (&program.symbols[id], &program.symbols[entry.best]);
        let mismatch = |what: &str, earlier: SymbolId| {
            let (name, here, there) = (new.text(), program.file_of(id), program.file_of(earlier));
            let text = format!("{what} doesn't match for '{name}' in '{here}', first specified in '{there}'");
            catalogue::DECLARATION_MISMATCH.with(text)
        };
        if new.kind != best.kind || new.flags.space() != best.flags.space() {
            return Some(mismatch("Memory space", entry.first));
        }
        if claim(new) == Claim::Strong && claim(best) == Claim::Strong {
            let (name, here, there) = (new.text(), program.file_of(id), program.file_of(entry.best));
            let text = format!("Multiple definition of '{name}' in '{here}', first defined in '{there}'");
            return Some(catalogue::MULTIPLE_DEFINITION.with(text));
        }
        if new.flags.is_kernel() != best.flags.is_kernel() {
            let text = format!("Function '{}' not declared __global__ in all source files", new.text());
            let files = format!("'{}' and '{}' disagree", program.file_of(entry.first), program.file_of(id));
            return Some(catalogue::DECLARATION_MISMATCH.with(text).note(files));
        }
        if new.flags.is_managed() != best.flags.is_managed() {
            return Some(mismatch("Managed attribute", entry.first));
        }
        if new.kind == SymbolKind::Variable && new.size != 0 {
            let sized = entry.sized?;
            let size = program.symbols[if best.size == 0 { sized } else { entry.best }].size;
            let both_common = new.home == Home::Common && best.home == Home::Common;
            if new.size != size && !both_common {
                return Some(
                    mismatch("Size", sized)
                        .note(format!("it has {} bytes here and {size} bytes there", new.size)),
                );
            }
        }
        self.prototype_conflict(entry, id)
    }

    fn prototype_conflict(&self, entry: &Entry, id: SymbolId) -> Option<Diagnostic> {
        let program = self.program;
        let earlier = entry.prototyped?;
        let (new, old) = (program.symbols[id].prototype?, program.symbols[earlier].prototype?);
        if new == old {
            return None;
        }
        // nvlink names the defining file even when that is the later one; the note has both.
        let definer =
            [entry.best, id].into_iter().find(|&id| program.symbols[id].is_defined()).unwrap_or(earlier);
        let (name, here) = (program.symbols[id].text(), program.file_of(id));
        let problem = format!(
            "Prototype doesn't match for '{name}' in '{here}', first defined in '{}'",
            program.file_of(definer)
        );
        let (new, old) = (text(self.names.text(new)), text(self.names.text(old)));
        let both = format!("it is {new} in '{here}' and {old} in '{}'", program.file_of(earlier));
        Some(catalogue::DECLARATION_MISMATCH.with(problem).note(both))
    }
}

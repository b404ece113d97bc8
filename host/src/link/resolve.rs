//! The `resolve` phase: chooses one definition for each global name, and checks that all mentions
//! of the name agree.

use std::cmp::Reverse;

use cubin::elf::{Binding, Home};
use index_vec::{IndexVec, index_vec};

use super::Link;
use crate::diagnostics::{Diagnostic, Outcome, catalogue, text};
use crate::model::{FunctionId, NameId, Names, Program, Symbol, SymbolId, SymbolKind};

/// Which symbol stands for each mention of a name.
#[derive(Default)]
pub struct Resolution {
    chosen: IndexVec<SymbolId, SymbolId>,
    /// The chosen symbols, in order of each name's first mention. Within a module functions come
    /// first. Section symbols are left out.
    pub symbols: Vec<SymbolId>,
    /// The chosen functions, in order of each name's first definition.
    pub functions: Vec<FunctionId>,
}

impl Resolution {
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
        first_mentions: Vec::new(),
        first_definitions: Vec::new(),
        problems: Vec::new(),
    };
    for module in &link.program.modules {
        let is_function = |id: &SymbolId| link.program.symbols[*id].kind == SymbolKind::Function;
        let others = module.symbol_ids().filter(|id| !is_function(id));
        module.symbol_ids().filter(is_function).chain(others).for_each(|id| resolver.mention(id));
    }
    let Resolver { entries, first_mentions, first_definitions, mut problems, .. } = resolver;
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
    link.resolution = Resolution {
        symbols: first_mentions.into_iter().map(|id| chosen[id]).collect(),
        functions: first_definitions.into_iter().filter_map(|id| program.function_of(chosen[id])).collect(),
        chosen,
    };
    Ok(())
}

struct Resolver<'r, 'a> {
    program: &'r Program<'a>,
    names: &'r Names<'a>,
    entries: IndexVec<NameId, Option<Entry>>,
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
        let defines_function = self
            .program
            .function_of(id)
            .is_some_and(|function| self.program.functions[function].symbol == id);
        if defines_function && earlier.is_none_or(|entry| !symbols[entry.best].is_defined()) {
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
                None if self.beats(id, entry.best) => entry.best = id,
                None => {}
            }
        }
        entry.sized = entry.sized.or((symbol.size != 0).then_some(id));
        entry.prototyped = entry.prototyped.or(symbol.prototype.map(|_| id));
        entry.address_taken_as = entry.address_taken_as.or(symbol.address_taken_as);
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
                // A kernel's own variable must come from the copy of the kernel that wins.
                _ => self.is_in_loser(old) && !self.is_in_loser(new),
            },
            (new, old) => new > old,
        }
    }

    /// Among weak copies, the one with the fewest registers wins, and then the one for the newest GPU.
    fn merit(&self, function: FunctionId) -> impl Ord {
        let module = &self.program.modules[self.program.function_symbol(function).module];
        (Reverse(self.program.functions[function].registers), module.note.virtual_arch)
    }

    fn is_in_loser(&self, variable: SymbolId) -> bool {
        let Some(owner) = self.program.role_of(variable).and_then(|role| role.owner()) else { return false };
        let owner = self.program.functions[owner].symbol;
        self.program.symbols[owner]
            .key
            .and_then(|key| self.entries[key])
            .is_some_and(|entry| entry.best != owner)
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

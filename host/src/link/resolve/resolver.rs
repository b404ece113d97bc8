//! Weighs the mentions of each name, one at a time in link order.

use std::cmp::Reverse;

use cubin::elf::{Binding, Home};
use index_vec::IndexVec;

use super::Standing;
use crate::diagnostics::{Diagnostic, catalogue, text};
use crate::model::{FunctionId, NameId, Names, Program, Provider, Symbol, SymbolId, SymbolKind};

/// What is known of a name from the mentions so far.
#[derive(Clone, Copy)]
pub struct Entry {
    first: SymbolId,
    pub best: SymbolId,
    /// The first mention that gives a size, and the first that gives a prototype.
    sized: Option<SymbolId>,
    pub prototyped: Option<SymbolId>,
    pub address_taken_as: Option<NameId>,
    /// The strictest alignment of its common definitions.
    pub common_align: u64,
}

pub struct Resolver<'r, 'a> {
    pub program: &'r Program<'a>,
    pub names: &'r Names<'a>,
    pub entries: IndexVec<NameId, Option<Entry>>,
    pub standings: IndexVec<SymbolId, Standing>,
    pub first_mentions: Vec<SymbolId>,
    pub first_definitions: Vec<SymbolId>,
    pub problems: Vec<Diagnostic>,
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
    pub fn mention(&mut self, id: SymbolId) {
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

//! Weighs the mentions of each name, one at a time in link order.

use std::cmp::Reverse;

use cubin::callgraph;
use cubin::elf::{Binding, Home, Space};
use index_vec::IndexVec;

use super::Standing;
use crate::diagnostics::{Diagnostic, catalogue};
use crate::model::{FunctionId, NameId, Names, Program, Symbol, SymbolId, SymbolKind};

/// What is known of a name from the mentions so far.
#[derive(Clone, Copy)]
pub struct Entry {
    pub first: SymbolId,
    pub best: SymbolId,
    /// The first mention that gives a size, and the first that gives a prototype.
    sized: Option<SymbolId>,
    pub prototyped: Option<SymbolId>,
    pub address_taken_as: Option<NameId>,
    /// The strictest alignment of its common definitions, or of its `extern __shared__` declarations.
    pub align: u64,
}

pub struct Resolver<'r, 'a> {
    pub program: &'r Program<'a>,
    pub names: &'r Names<'a>,
    pub weighs_header_registers: bool,
    pub entries: IndexVec<NameId, Option<Entry>>,
    pub standings: IndexVec<SymbolId, Standing>,
    pub first_mentions: Vec<SymbolId>,
    pub first_definitions: Vec<SymbolId>,
    pub conflicts: Vec<Conflict>,
}

/// Two mentions of one name that cannot both be right.
pub struct Conflict {
    pub error: Diagnostic,
    /// Each with what it says of the name, such as " with 8 bytes".
    pub mentions: [(SymbolId, String); 2],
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
        let is_dynamic = symbol.is_dynamic_shared();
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
            align: 1,
        });
        if earlier.is_some() {
            match self.conflict(&entry, id) {
                Some(conflict) => self.conflicts.push(conflict),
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
        if symbol.home == Home::Common || is_dynamic {
            entry.align = entry.align.max(symbol.value);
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
        let function = &self.program.functions[function];
        let registers =
            if self.weighs_header_registers { function.header_registers.into() } else { function.registers };
        (Reverse(registers), module.note.virtual_arch)
    }

    /// Whichever weak copy of a kernel stayed, the other's launches would pass parameters at the wrong offsets.
    fn parameter_conflict(&self, earlier: SymbolId, later: SymbolId) -> Option<Conflict> {
        let program = self.program;
        if [earlier, later].iter().any(|&id| claim(&program.symbols[id]) != Claim::Weak) {
            return None;
        }
        let bank_size = |id: SymbolId| {
            Some(program.sections[program.functions[program.function_named_by(id)?].parameters?].size)
        };
        let (earlier_size, later_size) = (bank_size(earlier)?, bank_size(later)?);
        if earlier_size == later_size {
            return None;
        }
        let name = program.symbols[later].text();
        let text = format!("Duplicate weak parameter bank for '{name}' is not the same size");
        let error = catalogue::DECLARATION_MISMATCH
            .with(text)
            .cure("give each type that the kernel takes one definition, with the same macros in every file");
        let more = if later_size > earlier_size { "more" } else { "fewer" };
        let detail = format!(" with {} {more} bytes of parameters", later_size.abs_diff(earlier_size));
        Some(Conflict { error, mentions: [(earlier, String::new()), (later, detail)] })
    }

    fn conflict(&self, entry: &Entry, id: SymbolId) -> Option<Conflict> {
        let program = self.program;
        let (new, best) = (&program.symbols[id], &program.symbols[entry.best]);
        let mismatch = |what: &str, earlier: SymbolId| {
            let (name, here, there) = (new.text(), program.file_of(id), program.file_of(earlier));
            let text = format!("{what} doesn't match for '{name}' in '{here}', first specified in '{there}'");
            catalogue::DECLARATION_MISMATCH.with(text)
        };
        let against = |earlier: SymbolId, error, detail: &dyn Fn(&Symbol<'_>) -> String| {
            Some(Conflict { error, mentions: [earlier, id].map(|id| (id, detail(&program.symbols[id]))) })
        };
        if new.kind != best.kind || new.flags.space() != best.flags.space() {
            return against(entry.best, mismatch("Memory space", entry.first), &as_what);
        }
        if claim(new) == Claim::Strong && claim(best) == Claim::Strong {
            let (name, here, there) = (new.text(), program.file_of(id), program.file_of(entry.best));
            let text = format!("Multiple definition of '{name}' in '{here}', first defined in '{there}'");
            return against(entry.best, catalogue::MULTIPLE_DEFINITION.with(text), &|_| String::new());
        }
        if new.flags.is_kernel() != best.flags.is_kernel() {
            let text = format!("Function '{}' not declared __global__ in all source files", new.text());
            return against(entry.best, catalogue::DECLARATION_MISMATCH.with(text), &as_what);
        }
        if let Some(conflict) = self.parameter_conflict(entry.best, id) {
            return Some(conflict);
        }
        if new.flags.is_managed() != best.flags.is_managed() {
            return against(entry.best, mismatch("Managed attribute", entry.first), &as_what);
        }
        if new.kind == SymbolKind::Variable && new.size != 0 {
            let sized = entry.sized?;
            let earlier = if best.size == 0 { sized } else { entry.best };
            let both_common = new.home == Home::Common && best.home == Home::Common;
            if new.size != program.symbols[earlier].size && !both_common {
                return against(earlier, mismatch("Size", sized), &|symbol| {
                    format!(" with {} bytes", symbol.size)
                });
            }
        }
        let earlier = entry.prototyped?;
        if new.prototype? == program.symbols[earlier].prototype? {
            return None;
        }
        // nvlink names the defining file even when that is the later one.
        let definer =
            [entry.best, id].into_iter().find(|&id| program.symbols[id].is_defined()).unwrap_or(earlier);
        let (name, here, there) = (new.text(), program.file_of(id), program.file_of(definer));
        let text = format!("Prototype doesn't match for '{name}' in '{here}', first defined in '{there}'");
        against(earlier, catalogue::DECLARATION_MISMATCH.with(text), &|symbol| {
            format!(
                " as {}",
                callgraph::describe_prototype(symbol.prototype.map_or(&[], |id| self.names.text(id)))
            )
        })
    }
}

fn as_what(symbol: &Symbol<'_>) -> String {
    let what = match (symbol.kind, symbol.flags.space()) {
        (SymbolKind::Function, _) if symbol.flags.is_kernel() => "a __global__ function",
        (SymbolKind::Function, _) => "a __device__ function",
        (SymbolKind::Image(_), _) => "a texture, surface or sampler",
        _ if symbol.flags.is_managed() => "a __managed__ variable",
        (_, Space::SHARED) => "a __shared__ variable",
        (_, Space::CONSTANT) => "a __constant__ variable",
        _ => "a __device__ variable",
    };
    format!(" as {what}")
}

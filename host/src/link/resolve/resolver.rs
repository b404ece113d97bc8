//! Weighs the mentions of each name, one at a time in link order.

use std::cmp::Reverse;

use cubin::callgraph;
use cubin::elf::{Binding, Home, Space};
use index_vec::{IndexVec, index_vec};

use super::{Decision, Standing};
use crate::base::diagnostics::{Diagnostic, catalogue};
use crate::input::Loaded;
use crate::model::{FunctionId, NameId, Program, Symbol, SymbolId, SymbolKind};

/// What is known of a name from the mentions so far.
#[derive(Clone, Copy)]
pub struct Mentions {
    pub first: SymbolId,
    pub best: SymbolId,
    /// The first mention that gives a size, and the first that gives a prototype.
    sized: Option<SymbolId>,
    pub prototyped: Option<SymbolId>,
    pub address_taken_as: Option<NameId>,
    /// The strictest alignment of its common definitions, or of its `extern __shared__` declarations.
    pub align: u64,
    /// Whether it has several strong definitions, and no pass has chosen among them.
    pub has_clash: bool,
}

pub struct Resolver<'r, 'a> {
    loaded: &'r Loaded<'a>,
    program: &'r Program<'a>,
    decision: &'r Decision,
    weighs_header_registers: bool,
    pub names: IndexVec<NameId, Option<Mentions>>,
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

impl<'r, 'a> Resolver<'r, 'a> {
    /// Goes through the modules in link order. Within a module, nvlink takes the functions first.
    pub fn weigh_all(loaded: &'r Loaded<'a>, decision: &'r Decision) -> Self {
        let program = &loaded.program;
        let mut resolver = Self {
            loaded,
            program,
            decision,
            weighs_header_registers: loaded.format.conventions().weighs_header_registers,
            names: index_vec![None; loaded.names.count()],
            standings: index_vec![Standing::Chosen; program.symbols.len()],
            first_mentions: Vec::new(),
            first_definitions: Vec::new(),
            conflicts: Vec::new(),
        };
        for module in &program.modules {
            let is_function = |id: &SymbolId| program.symbols[*id].kind == SymbolKind::Function;
            let others = module.symbol_ids().filter(|id| !is_function(id));
            for id in module.symbol_ids().filter(is_function).chain(others) {
                resolver.mention(id);
            }
        }
        resolver
    }

    /// The definition that a pass has chosen for the symbol's name.
    fn choice(&self, symbol: &Symbol<'_>) -> Option<SymbolId> {
        self.decision.definitions.get(&symbol.key?).copied()
    }

    fn clashes(&self, new: &Symbol<'_>, old: &Symbol<'_>) -> bool {
        claim(new) == Claim::Strong && claim(old) == Claim::Strong && self.choice(new).is_none()
    }

    fn mention(&mut self, id: SymbolId) {
        let symbols = &self.program.symbols;
        let symbol = &symbols[id];
        if symbol.kind == SymbolKind::Section {
            return;
        }
        let earlier = symbol.key.and_then(|key| self.names[key]);
        if earlier.is_none() {
            self.first_mentions.push(id);
        }
        let is_dynamic = symbol.is_dynamic_shared();
        if symbol.is_defined() && earlier.is_none_or(|known| !symbols[known.best].is_defined())
            || is_dynamic && earlier.is_none()
        {
            self.first_definitions.push(id);
        }
        let Some(key) = symbol.key else { return };

        let mut known = earlier.unwrap_or(Mentions {
            first: id,
            best: id,
            sized: None,
            prototyped: None,
            address_taken_as: None,
            align: 1,
            has_clash: false,
        });
        if earlier.is_some() {
            if let Some(conflict) = self.conflict(&known, id) {
                known.has_clash |= self.clashes(symbol, &symbols[known.best]);
                self.conflicts.push(conflict);
            } else if self.beats(id, known.best) {
                if symbols[known.best].is_defined() {
                    self.standings[known.best] = Standing::Replaced;
                }
                known.best = id;
            } else if symbol.is_defined() {
                let is_weak = symbols[known.best].binding == Binding::WEAK;
                self.standings[id] = if is_weak { Standing::LostToWeak } else { Standing::LostToStrong };
            }
        }
        known.sized = known.sized.or((symbol.size != 0).then_some(id));
        known.prototyped = known.prototyped.or(symbol.prototype.map(|_| id));
        if !self.standings[id].lost_at_once() {
            known.address_taken_as = known.address_taken_as.or(symbol.address_taken_as);
        }
        if symbol.home == Home::Common || is_dynamic {
            known.align = known.align.max(symbol.value);
        }
        self.names[key] = Some(known);
    }

    fn beats(&self, new: SymbolId, old: SymbolId) -> bool {
        let program = self.program;
        let (new_symbol, old_symbol) = (&program.symbols[new], &program.symbols[old]);
        if let Some(choice) = self.choice(new_symbol).filter(|choice| [new, old].contains(choice)) {
            return choice == new;
        }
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

    /// Whichever copy of a kernel stayed, the other's launches would pass parameters at the wrong offsets.
    fn parameter_conflict(&self, earlier: SymbolId, later: SymbolId) -> Option<Conflict> {
        let program = self.program;
        let are_weak = [earlier, later].iter().all(|&id| claim(&program.symbols[id]) == Claim::Weak);
        if !are_weak && self.choice(&program.symbols[later]).is_none() {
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

    fn conflict(&self, known: &Mentions, id: SymbolId) -> Option<Conflict> {
        let program = self.program;
        let (new, best) = (&program.symbols[id], &program.symbols[known.best]);
        let mismatch = |what: &str, earlier: SymbolId| {
            let (name, here, there) = (new.text(), program.file_of(id), program.file_of(earlier));
            let text = format!("{what} doesn't match for '{name}' in '{here}', first specified in '{there}'");
            catalogue::DECLARATION_MISMATCH.with(text)
        };
        let against = |earlier: SymbolId, error, detail: &dyn Fn(&Symbol<'_>) -> String| {
            Some(Conflict { error, mentions: [earlier, id].map(|id| (id, detail(&program.symbols[id]))) })
        };
        if new.kind != best.kind || new.flags.space() != best.flags.space() {
            return against(known.best, mismatch("Memory space", known.first), &as_what);
        }
        if self.clashes(new, best) {
            let (name, here, there) = (new.text(), program.file_of(id), program.file_of(known.best));
            let text = format!("Multiple definition of '{name}' in '{here}', first defined in '{there}'");
            return against(known.best, catalogue::MULTIPLE_DEFINITION.with(text), &|_| String::new());
        }
        if new.flags.is_kernel() != best.flags.is_kernel() {
            let text = format!("Function '{}' not declared __global__ in all source files", new.text());
            return against(known.best, catalogue::DECLARATION_MISMATCH.with(text), &as_what);
        }
        if let Some(conflict) = self.parameter_conflict(known.best, id) {
            return Some(conflict);
        }
        if new.flags.is_managed() != best.flags.is_managed() {
            return against(known.best, mismatch("Managed attribute", known.first), &as_what);
        }
        if new.kind == SymbolKind::Variable && new.size != 0 {
            let sized = known.sized?;
            let earlier = if best.size == 0 { sized } else { known.best };
            // Common definitions may differ, as long as the largest wins.
            let may_differ = new.home == Home::Common
                && best.home == Home::Common
                && self
                    .choice(new)
                    .is_none_or(|choice| program.symbols[choice].size >= new.size.max(best.size));
            if new.size != program.symbols[earlier].size && !may_differ {
                return against(earlier, mismatch("Size", sized), &|symbol| {
                    format!(" with {} bytes", symbol.size)
                });
            }
        }
        let earlier = known.prototyped?;
        if new.prototype? == program.symbols[earlier].prototype? {
            return None;
        }
        // nvlink names the defining file even when that is the later one.
        let definer =
            [known.best, id].into_iter().find(|&id| program.symbols[id].is_defined()).unwrap_or(earlier);
        let (name, here, there) = (new.text(), program.file_of(id), program.file_of(definer));
        let text = format!("Prototype doesn't match for '{name}' in '{here}', first defined in '{there}'");
        against(earlier, catalogue::DECLARATION_MISMATCH.with(text), &|symbol| {
            format!(
                " as {}",
                callgraph::describe_prototype(symbol.prototype.map_or(&[], |id| self.loaded.names.text(id)))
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

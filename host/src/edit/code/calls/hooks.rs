//! What a hook can change, with all that it calls, and how it is kept out of the program's way.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use sass::form::{GUARD, Kind};
use sass::{File, Flow, Instruction, Isa, RegisterSet, convention};

use super::Argument;
use crate::edit::code::{Plan, Replacement};
use crate::edit::{Applied, Ledger};
use crate::link::Pruned;
use crate::model::{Code, FunctionId, SymbolId};

/// Groups of uniform registers start at a multiple of this at most.
const UNIFORM_ALIGN: usize = 4;

pub struct Hook {
    /// Resolved.
    pub symbol: SymbolId,
    /// It and all that it can call.
    pub reach: BTreeSet<FunctionId>,
    pub changes: RegisterSet,
    /// Whether its threads can part, or another path of the warp can run meanwhile.
    pub may_diverge: bool,
    /// The highest count among `reach`.
    pub registers: u32,
}

/// By the symbols that calls name.
#[derive(Default)]
pub struct Hooks(HashMap<SymbolId, Hook>);

/// The registers that all paths of a warp share.
pub fn of_warp() -> RegisterSet {
    let all = |file| RegisterSet::numbered(file, 0..u8::MAX);
    all(File::Uniform).union(all(File::UniformPredicate)).union(all(File::Barrier))
}

/// The functions that `start` can lead to, and whether one of them calls code that is not in the link.
fn reach(link: &Pruned<'_, '_>, start: FunctionId) -> (BTreeSet<FunctionId>, bool) {
    // The graph lacks the calls that earlier passes have inserted.
    let (mut seen, mut pending, mut leaves) = (BTreeSet::new(), vec![start], false);
    while let Some(next) = pending.pop() {
        if seen.contains(&next) {
            continue;
        }
        for function in link.live.graph.reach(next).into_iter().chain([next]) {
            seen.insert(function);
            for &callee in &link.program.functions[function].calls {
                match link.resolution.function(&link.program, callee) {
                    Some(callee) => pending.push(callee),
                    None => leaves = true,
                }
            }
        }
    }
    (seen, leaves)
}

fn function_of(link: &Pruned<'_, '_>, symbol: SymbolId) -> Applied<FunctionId> {
    let name = link.program.symbols[symbol].text();
    match link.resolution.function(&link.program, symbol) {
        _ if link.format.is_relocatable => Err(format!("a call of '{name}' needs a full link")),
        None => Err(format!("'{name}' cannot be called, since it is not a function that an input defines")),
        Some(function) if link.program.is_kernel(function) => {
            Err(format!("'{name}' cannot be called, since it is a kernel"))
        }
        Some(_) if link.is_subroutine(link.resolution.of(symbol)) => {
            Err(format!("'{name}' cannot be called, since it is a part of a kernel"))
        }
        Some(function) if !link.live.contains(function) => {
            Err(format!("'{name}' cannot be called, since it has been removed; keep it with add_root"))
        }
        Some(function) => Ok(function),
    }
}

fn used_by(link: &Pruned<'_, '_>, isa: &'static Isa, functions: &[FunctionId]) -> RegisterSet {
    let of_one = |&id: &FunctionId| {
        let mut used = RegisterSet::default();
        for word in sass::words(link.program.code_of(id).contents) {
            let (reads, writes) = isa.decode(word).registers();
            used = used.union(reads).union(writes);
        }
        used
    };
    link.workers.map(functions, 16, of_one).into_iter().fold(RegisterSet::default(), RegisterSet::union)
}

impl Hooks {
    pub fn new(link: &Pruned<'_, '_>, isa: &'static Isa, symbols: &BTreeSet<SymbolId>) -> Applied<Self> {
        let mut hooks = HashMap::default();
        for &symbol in symbols {
            let (reach, leaves) = reach(link, function_of(link, symbol)?);
            let mut changes = if leaves { RegisterSet::all() } else { RegisterSet::default() };
            let (mut may_diverge, mut registers) = (leaves, 0);
            for &id in &reach {
                registers = link.program.functions[id].registers.max(registers);
                for (index, instruction) in
                    Code::new(&link.program, id, isa).instructions.into_iter().enumerate()
                {
                    changes = changes.union(instruction.registers().1);
                    may_diverge |= can_part_threads(instruction, index);
                }
            }
            // The hook puts the others back, or has been given them because the program does not use them.
            let (symbol_called, changes) =
                (link.resolution.of(symbol), changes.intersection(convention::may_change()));
            hooks.insert(symbol, Hook { symbol: symbol_called, reach, changes, may_diverge, registers });
        }
        Ok(Self(hooks))
    }

    pub fn get(&self, symbol: SymbolId) -> &Hook {
        &self.0[&symbol]
    }

    pub fn functions(&self) -> BTreeSet<FunctionId> {
        self.0.values().flat_map(|hook| &hook.reach).copied().collect()
    }

    /// The warp's registers that no live function uses, and that no call changes.
    pub fn spare_registers(link: &Pruned<'_, '_>, isa: &'static Isa) -> RegisterSet {
        let usable =
            RegisterSet::numbered(File::Uniform, convention::UNIFORM).without(convention::may_change());
        usable.without(used_by(link, isa, &link.live.functions))
    }

    /// Plans that give the hooks' functions registers of the warp which the program does not use, where there are enough.
    pub fn moves(
        &self,
        link: &Pruned<'_, '_>,
        isa: &'static Isa,
        ledger: &Ledger,
    ) -> BTreeMap<FunctionId, Plan> {
        let mut functions = self.functions();
        functions.retain(|&id| !ledger.is_hook(id));
        // Hooks may share registers with each other, as any functions do.
        let is_of_program =
            |id: &FunctionId| !link.is_added(*id) || !(ledger.is_hook(*id) || functions.contains(id));
        let program: Vec<_> = link.live.functions.iter().copied().filter(is_of_program).collect();
        let taken = used_by(link, isa, &program);
        let kept_by_hooks =
            used_by(link, isa, &Vec::from_iter(self.functions())).without(convention::may_change());

        let mut plans = BTreeMap::new();
        for id in functions.into_iter().filter(|&id| link.is_added(id)) {
            let code = Code::new(&link.program, id, isa);
            let renaming = Renaming::new(used_by(link, isa, &[id]), taken, kept_by_hooks);
            let replacements = renaming
                .apply(&code, isa)
                .unwrap_or_else(|| Renaming::default().apply(&code, isa).unwrap_or_default());
            if !replacements.is_empty() {
                plans.insert(id, Plan { replacements, is_translation: true, ..Plan::default() });
            }
        }
        plans
    }
}

fn can_part_threads(instruction: Instruction<'_>, index: usize) -> bool {
    let offset = crate::model::offset_of(index);
    match instruction.flow() {
        Flow::Next => ["BAR", "BSYNC", "NANOSLEEP", "WARPSYNC", "YIELD"].contains(&instruction.mnemonic()),
        // ptxas ends each function with a branch to itself, which nothing reaches.
        Flow::Jump if instruction.target(offset) == Some(offset as i64) => false,
        Flow::Return => instruction.guard().is_some(),
        Flow::Jump | Flow::IndirectJump | Flow::Call | Flow::Exit => true,
    }
}

impl Hook {
    pub fn check_call(&self, link: &Pruned<'_, '_>, caller: FunctionId, arguments: &[Argument]) -> Applied {
        if self.reach.contains(&caller) {
            return Err("the hook can itself lead to that function".into());
        }
        let symbol = &link.program.symbols[self.symbol];
        let Some(prototype) = symbol.prototype.or(symbol.address_taken_as) else { return Ok(()) };
        let letters = arguments.iter().map(|argument| if argument.is_wide() { 'l' } else { 'i' });
        let (passed, declared) = (format!("#v{}", String::from_iter(letters)), link.names.text(prototype));
        if declared != passed.as_bytes() {
            let declared = crate::base::diagnostics::text(declared);
            return Err(format!(
                "it has the prototype {declared}, and the call needs {passed} (v: no result, i: 32 bits, l: 64 bits)"
            ));
        }
        Ok(())
    }
}

/// New numbers for some of a function's registers.
#[derive(Default)]
struct Renaming(HashMap<(File, u8), u8>);

impl Renaming {
    /// Only registers that no call keeps are renamed, so that each function can be renamed by itself.
    fn new(used: RegisterSet, taken: RegisterSet, kept_by_hooks: RegisterSet) -> Self {
        let (mut renaming, movable) = (Self::default(), used.intersection(convention::may_change()));
        let closed = taken.union(kept_by_hooks).union(used.without(movable));
        let clashes = |file| movable.intersection(taken).highest(file).is_some();

        // Uniform registers move together, which keeps pairs together and aligned.
        let uniform: Vec<_> = movable.of(File::Uniform).collect();
        let fits = |&distance: &u8| {
            let is_open =
                |number| convention::UNIFORM.contains(&number) && !closed.contains(File::Uniform, number);
            uniform.iter().all(|number| is_open(number.saturating_add(distance)))
        };
        if clashes(File::Uniform)
            && let Some(distance) = (0..convention::UNIFORM.end).step_by(UNIFORM_ALIGN).find(fits)
        {
            renaming.0.extend(uniform.iter().map(|&number| ((File::Uniform, number), number + distance)));
        }
        for (file, numbers) in [(File::UniformPredicate, 0..7), (File::Barrier, convention::BARRIERS)] {
            let open: Vec<_> = numbers.filter(|&number| !closed.contains(file, number)).collect();
            if clashes(file) && movable.of(file).count() <= open.len() {
                renaming.0.extend(movable.of(file).map(|number| (file, number)).zip(open));
            }
        }
        renaming
    }

    /// The words that change. `None` if an instruction cannot take its new numbers.
    fn apply(&self, code: &Code<'_, '_>, isa: &'static Isa) -> Option<Vec<Replacement>> {
        let mut replacements = Vec::new();
        for (index, &instruction) in code.instructions.iter().enumerate() {
            let mut word = instruction.word;
            for atom in instruction.atoms() {
                if let (Some(number), Some(used)) = (&atom.number, atom.register(instruction.word))
                    && matches!(number.kind, Kind::Register(..))
                    && let Some(&new) = self.0.get(&(used.file, used.first))
                {
                    word = number.holding(new.into())?.apply(word);
                }
            }
            if let Some((file, old, _)) = instruction.guard()
                && let Some(&new) = self.0.get(&(file, old))
            {
                word ^= u128::from(old ^ new) << GUARD.trailing_zeros();
            }
            // A yield could release threads of the program that wait for the caller, and ptxas has not reckoned with that.
            if instruction.mnemonic() == "YIELD" {
                word |= GUARD;
            }
            let new = isa.decode(word);
            if new.mnemonic() != instruction.mnemonic() || !self.explains(instruction, new) {
                return None;
            }
            if word != instruction.word {
                replacements.push(Replacement { index, word });
            }
        }
        Some(replacements)
    }

    /// Whether every register that `old` uses has been renamed, also those that no operand names.
    fn explains(&self, old: Instruction<'_>, new: Instruction<'_>) -> bool {
        let used = |instruction: Instruction<'_>| instruction.registers().0.union(instruction.registers().1);
        let mut moved = self.0.iter().filter(|&(&(file, number), _)| used(old).contains(file, number));
        moved.all(|(&(file, _), &number)| used(new).contains(file, number))
    }
}

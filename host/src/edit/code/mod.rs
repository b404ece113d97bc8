//! The one path that every change to code takes, whichever call asked for it.
//!
//! 1. `check` requires each new word to be one that the target can issue, and one whose effects the host can follow.
//! 2. `stack` gives the pass spill slots of its own, and `calls` writes out the calls that it asks for. `registers`
//!    holds the new words to the budget at their place.
//! 3. `order` holds a new order to the dependences. `splice` moves the code, and mends the offsets that `addresses` has found in the function.
//! 4. `declare` brings the attributes that follow from instructions up to date.
//! 5. `references` mends what the rest of the module says about the code: symbols, addends and debug tables.
//!
//! The first four steps only read the program, so they run for many functions at once.

mod addresses;
mod arrangement;
mod calls;
mod check;
mod declare;
mod order;
mod plan;
mod pointers;
mod references;
mod registers;
mod scratch;
mod splice;
mod stack;

use std::collections::{BTreeMap, BTreeSet};

use cubin::info::Records;
use cubin::reloc::CONTROL_BITS;
use sass::{Class, Control, Instruction, Isa};

pub use arrangement::{Arrangement, Line, Source};
pub use calls::{Argument, Call, Hooks};
pub use order::{BlockNumbers, Dependences, Obstacle, reason};
pub use plan::{
    Change, ControlBits, Inserted, InsertedRelocation, Insertion, InsertionPoint, Plan, Replacement,
};
pub use scratch::free_registers;
pub use stack::Slots;

use super::{Applied, Editor, Ledger};
use crate::base::diagnostics::{Diagnostic, catalogue};
use crate::link::Pruned;
use crate::model::{Code, FunctionId, ModuleId, SectionId, isa, offset_of};
use references::Maps;
use registers::Ceilings;
use splice::Moved;

/// The least number of functions whose edits are carried out together.
const LOT_SIZE: usize = 256;

/// A function after one pass's edits, before the program has it.
struct Edited {
    words: Vec<u128>,
    reserved_stack: u32,
    has_doubtful_control: bool,
    /// `None` if only control fields change.
    derived: Option<Derived>,
}

/// What follows from new instructions.
struct Derived {
    attributes: Vec<u8>,
    registers: u32,
    spill_slots: Slots,
    moved: Option<Moved>,
    /// Set if instructions have moved.
    origins: Option<Vec<Option<u32>>>,
    is_only_reordered: bool,
}

/// A new instruction, and where it runs.
struct NewInstruction {
    instruction: Instruction<'static>,
    index: usize,
    /// `None` if it replaces the old instruction at `index`.
    point: Option<InsertionPoint>,
    /// The count of the hook, if it is part of an inserted call.
    callee_registers: u32,
}

/// What the edits to all functions share.
struct Preparer<'p, 'a> {
    link: Pruned<'p, 'a>,
    ledger: &'p Ledger,
    ceilings: &'p Ceilings,
    hooks: &'p Hooks,
}

fn differs_beyond_control(old: u128, new: u128) -> bool {
    (old ^ new) & !CONTROL_BITS != 0
}

impl Preparer<'_, '_> {
    fn prepare(&self, id: FunctionId, plan: &Plan) -> Applied<Edited> {
        let program = &self.link.program;
        let name = || program.function_symbol(id).text();
        let old: Vec<_> = sass::words(program.code_of(id).contents).collect();
        if let Some(index) = plan.indices().find(|&index| index >= old.len()) {
            return Err(format!("'{}' has no instruction {index}", name()));
        }
        let mut words = old.clone();
        for replacement in &plan.replacements {
            words[replacement.index] = replacement.word;
        }
        if let Some(controls) = &plan.controls {
            if controls.len() != words.len() {
                return Err(format!("'{}' does not have {} instructions", name(), controls.len()));
            }
            for (word, control) in words.iter_mut().zip(controls) {
                *word = control.apply(*word);
            }
        }

        let changed = words.iter().zip(&old).filter(|(new, old)| new != old).map(|(&new, _)| new);
        let mut all_new = changed.chain(plan.inserted().map(|inserted| inserted.word));
        let has_doubtful_control = all_new.any(|word| Control::of(word).objection().is_some());
        let reserved_stack = stack::reserve(program.functions[id].reserved_stack, &plan.stack_sizes)?;
        let mut edited = Edited { words, reserved_stack, has_doubtful_control, derived: None };

        let mut replaced: Vec<_> = plan.replacements.iter().map(|replacement| replacement.index).collect();
        replaced.retain(|&index| differs_beyond_control(old[index], edited.words[index]));
        replaced.sort_unstable();
        replaced.dedup();
        if plan.moves_code() || plan.order.is_some() || !replaced.is_empty() {
            self.derive(id, plan, &replaced, &mut edited)?;
        }
        Ok(edited)
    }

    /// Checks the new instructions, puts them in place, and works out what follows from them.
    fn derive(&self, id: FunctionId, plan: &Plan, replaced: &[usize], edited: &mut Edited) -> Applied {
        let (link, program) = (&self.link, &self.link.program);
        let isa = isa(link.options.arch.number)?;
        let old = Code::new(program, id, isa);
        let insertions = check::all(link, &old, isa, plan, replaced, &edited.words)?;
        let is_only_reordered = plan.order.is_some() && replaced.is_empty();
        let arrangement = order::arrangement(&old, isa, plan, &edited.words)?;
        let mut plan = Plan { insertions, removed: plan.removed.clone(), arrangement, ..Plan::default() };
        let earlier_slots = self.ledger.of(id).map(|history| history.spill_slots.clone()).unwrap_or_default();
        let spill_slots = stack::assign_slots(&old, isa, &mut plan, replaced, edited, earlier_slots)?;

        calls::write_out(link, &old, isa, self.hooks, &mut plan, &mut edited.reserved_stack)?;

        let new = new_instructions(isa, self.hooks, &plan, replaced, &edited.words);
        let registers = registers::needed(&old, &new, self.ceilings.of(link, isa, id))?;

        let mut attributes = program.functions[id].records().bytes().to_vec();
        let (mut moved, mut origins) = (None, None);
        if plan.moves_code() {
            let code = Code {
                program,
                id,
                instructions: edited.words.iter().map(|&word| isa.decode(word)).collect(),
            };
            let spliced = code.splice(isa, &plan).map_err(|why| {
                format!("the code of '{}' cannot be moved: {why}", program.function_symbol(id).text())
            })?;
            origins = Some(
                spliced.moved.map.carry(&self.ledger.origins(id, old.instructions.len()), &plan.removed),
            );
            (edited.words, attributes, moved) = (spliced.words, spliced.attributes, Some(spliced.moved));
        }
        let gone = replaced.iter().chain(&plan.removed).map(|&index| old.instructions[index]);
        if gone.chain(new.iter().map(|new| new.instruction)).any(declare::is_exit) {
            attributes = declare::exits(&attributes, isa, &edited.words)?;
        }
        let attributes = declare::resources(attributes, link.options.arch, &new)?;
        edited.derived =
            Some(Derived { attributes, registers, spill_slots, moved, origins, is_only_reordered });
        Ok(())
    }
}

fn new_instructions(
    isa: &'static Isa,
    hooks: &Hooks,
    plan: &Plan,
    replaced: &[usize],
    words: &[u128],
) -> Vec<NewInstruction> {
    let mut new = Vec::with_capacity(replaced.len() + plan.insertions.len());
    for &index in replaced {
        new.push(NewInstruction {
            instruction: isa.decode(words[index]),
            index,
            point: None,
            callee_registers: 0,
        });
    }
    for &Insertion { index, point, ref instructions, ref call } in &plan.insertions {
        let callee_registers = call.as_ref().map_or(0, |call| hooks.get(call.hook).registers);
        for inserted in instructions.iter() {
            new.push(NewInstruction {
                instruction: isa.decode(inserted.word),
                index,
                point: Some(point),
                callee_registers,
            });
        }
    }
    new
}

impl Editor<'_, '_> {
    pub(super) fn change_code(&mut self, plans: BTreeMap<FunctionId, Plan>) -> Applied {
        let edges = calls::edges(&plans);
        if edges.is_empty() {
            return self.carry_out(plans, &Hooks::default());
        }
        let isa = isa(self.loaded.options.arch.number)?;
        let symbols: BTreeSet<_> = edges.iter().map(|&(_, hook)| hook).collect();
        let hooks = Hooks::new(&self.pruned(), isa, &symbols)?;
        let moves = hooks.moves(&self.pruned(), isa, self.ledger);
        if let Some(&both) = moves.keys().find(|id| plans.contains_key(id)) {
            let name = self.loaded.program.function_symbol(both).text();
            return Err(format!(
                "'{name}' is part of a hook, so the pass that calls that hook cannot also edit it"
            ));
        }
        self.carry_out(moves, &Hooks::default())?;
        for id in hooks.functions() {
            self.ledger.entry(id).is_hook = true;
        }

        let hooks = Hooks::new(&self.pruned(), isa, &symbols)?;
        self.carry_out(plans, &hooks)?;
        for (caller, hook) in edges {
            let (calls, hook) = (&mut self.loaded.program.functions[caller].calls, hooks.get(hook).symbol);
            if !calls.contains(&hook) {
                calls.push(hook);
            }
        }
        self.ledger.has_new_calls = true;
        Ok(())
    }

    fn carry_out(&mut self, plans: BTreeMap<FunctionId, Plan>, hooks: &Hooks) -> Applied {
        if plans.is_empty() {
            return Ok(());
        }
        let arch = self.loaded.options.arch;
        if !arch.has_wide_instructions() {
            return Err(format!("code for {arch} is not made of 128-bit words"));
        }
        // Taking a few modules at a time lets each lot use the memory of the one before.
        let mut plans = Vec::from_iter(plans);
        plans.sort_by_key(|&(id, _)| self.loaded.program.function_symbol(id).module);
        let (mut lot, mut last_module, ceilings) = (Vec::new(), None, Ceilings::default());
        for (id, plan) in plans {
            let module = self.loaded.program.function_symbol(id).module;
            if last_module.replace(module) != Some(module) && lot.len() >= LOT_SIZE {
                self.carry_out_lot(std::mem::take(&mut lot), &ceilings, hooks)?;
            }
            lot.push((id, plan));
        }
        self.carry_out_lot(lot, &ceilings, hooks)
    }

    /// `plans` are all that there are for their modules.
    fn carry_out_lot(
        &mut self,
        plans: Vec<(FunctionId, Plan)>,
        ceilings: &Ceilings,
        hooks: &Hooks,
    ) -> Applied {
        let preparer = Preparer { link: self.pruned(), ledger: self.ledger, ceilings, hooks };
        let prepared = self.loaded.workers.map(&plans, 4, |(id, plan)| preparer.prepare(*id, plan));

        let mut maps: BTreeMap<ModuleId, Maps> = BTreeMap::new();
        let mut banks: BTreeMap<SectionId, Vec<u8>> = BTreeMap::new();
        let mut new_relocations = Vec::new();
        for (&(id, _), edited) in plans.iter().zip(prepared) {
            let Some(moved) = self.store(id, edited?)? else { continue };
            let program = &mut self.loaded.program;
            for table in moved.tables {
                let bank = banks
                    .entry(table.section)
                    .or_insert_with(|| program.sections[table.section].contents.to_vec());
                bank[table.offset..][..table.entries.len()].copy_from_slice(&table.entries);
            }
            let section = &mut program.sections[program.functions[id].code];
            section.relocations = moved.relocations;
            new_relocations.push((id, moved.new_relocations));
            if !moved.keeps_offsets {
                maps.entry(section.module).or_default().insert(id, moved.map);
            }
        }
        let (storage, program) = (self.loaded.storage, &mut self.loaded.program);
        for (bank, bytes) in banks {
            program.sections[bank].contents = storage.keep(bytes).data;
        }
        for (module, maps) in maps {
            references::mend(program, storage, module, &maps).map_err(|why| {
                format!("the code in '{}' cannot be moved: {why}", program.modules[module].name)
            })?;
        }
        for (id, relocations) in new_relocations {
            program.sections[program.functions[id].code].relocations.extend(relocations);
        }
        Ok(())
    }

    /// Gives a function its new code and needs. Returns how its instructions have moved, if they have.
    fn store(&mut self, id: FunctionId, edited: Edited) -> Applied<Option<Moved>> {
        let (storage, program) = (self.loaded.storage, &mut self.loaded.program);
        let function = &mut program.functions[id];
        self.ledger.may_raise_needs |=
            edited.derived.is_some() || edited.reserved_stack != function.reserved_stack;
        function.reserved_stack = edited.reserved_stack;

        let section = &mut program.sections[function.code];
        if edited.derived.is_none() && sass::words(section.contents).eq(edited.words.iter().copied()) {
            return Ok(None);
        }
        let bytes: Vec<_> = edited.words.iter().map(|word| word.to_le_bytes()).collect();
        section.contents = storage.keep(bytes.into_flattened()).data;
        section.size = section.contents.len() as u64;
        let keeps_capsule = self.ledger.is_porting && edited.derived.is_none();
        let history = self.ledger.entry(id);
        history.is_changed = true;
        history.has_doubtful_control |= edited.has_doubtful_control;

        let mut moved = None;
        if let Some(derived) = edited.derived {
            history.edits += 1;
            if let Some(origins) = &derived.origins {
                function.is_inserted = origins.iter().map(Option::is_none).collect();
            }
            history.reorderings += u32::from(derived.is_only_reordered);
            history.origins = derived.origins.or(history.origins.take());
            (history.spill_slots, moved) = (derived.spill_slots, derived.moved);
            if derived.attributes != function.records().bytes() {
                let records = Records::parse(storage.keep(derived.attributes).data);
                function.attributes = Some(records.map_err(|error| error.to_string())?);
            }
            if derived.registers > function.registers {
                function.registers = derived.registers;
                // From sm_90 the header has no count.
                if function.header_registers != 0 {
                    function.header_registers = derived.registers as u8;
                }
            }
        }
        // The driver would regenerate the old code from the capsule.
        if self.loaded.format.has_capsule && !keeps_capsule {
            let name = self.loaded.program.function_symbol(id).text();
            self.loaded.drop_capsule(&format!("a pass's edit to the code of '{name}'"));
        }
        Ok(moved)
    }
}

/// Refuses what a pass may leave for a later one to correct, once there is no later one.
pub fn check_final(link: &Pruned<'_, '_>, ledger: &Ledger) -> Result<(), Diagnostic> {
    let verdicts = link.workers.map(&link.live.functions, 256, |&id| check_function(link, ledger, id).err());
    verdicts.into_iter().flatten().next().map_or(Ok(()), Err)
}

fn check_function(link: &Pruned<'_, '_>, ledger: &Ledger, id: FunctionId) -> Result<(), Diagnostic> {
    let Some(history) = ledger.of(id) else { return Ok(()) };
    let (name, code) = (link.program.function_symbol(id).text(), link.program.code_of(id).contents);
    if history.edits != 0
        && let Ok(isa) = isa(link.options.arch.number)
        && let Some(pseudo) =
            sass::words(code).map(|word| isa.decode(word)).find(|one| one.class() == Class::Pseudo)
    {
        let text = format!("A pass has left the pseudo-instruction '{}' in '{name}'", pseudo.text(0));
        let cure = "have that pass invalidate the fact 'schedule', or use --pipeline reschedule";
        return Err(catalogue::PASS_FAULT.with(text).cure(cure));
    }
    if !history.has_doubtful_control {
        return Ok(());
    }
    for (index, word) in sass::words(code).enumerate() {
        if let Some(objection) = Control::of(word).objection() {
            let offset = offset_of(index);
            let text = format!(
                "A pass has left an instruction that cannot be issued at offset {offset:#x} of '{name}'"
            );
            return Err(catalogue::PASS_FAULT.with(text).note(format!("it {objection}")));
        }
    }
    Ok(())
}

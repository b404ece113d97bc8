//! What a new instruction must be, whether it is inserted or replaces another.
//!
//! An error is a phrase that follows the instruction's text.

use std::sync::Arc;

use cubin::elf::Relocation;
use cubin::info::Attribute;
use cubin::offsets::{self, Meaning};
use cubin::reloc::{Action, RelocationType};
use foldhash::{HashMap, HashSet};
use sass::form::{GUARD, Kind};
use sass::{Flow, Instruction, Isa, SIZE};

use super::{Inserted, InsertedRelocation, Insertion, InsertionPoint, Plan, declare, differs_beyond_control};
use crate::edit::Applied;
use crate::link::Pruned;
use crate::model::{Code, SymbolId, SymbolKind, index_at, offset_of};

/// These give an instruction's operands beside its offset.
const DESCRIBES_OPERANDS: [Attribute; 2] =
    [Attribute::MBARRIER_INSTR_OFFSETS, Attribute::ATOM16_EMUL_INSTR_REG_MAP];

/// Checks all of a plan. `words` have the replacements, which change more than control fields at `replaced`.
/// Returns the insertions, with their relocations against resolved symbols.
pub fn all<'a>(
    link: &Pruned<'_, 'a>,
    old: &Code<'_, 'a>,
    isa: &'static Isa,
    plan: &Plan,
    replaced: &[usize],
    words: &[u128],
) -> Applied<Vec<Insertion>> {
    let name = link.program.function_symbol(old.id).text();
    let checker = Checker::new(link, old, replaced);
    for &index in replaced {
        let new = isa.decode(words[index]);
        if let Some(&kind) = checker.relocated.get(&index)
            && !(plan.is_translation && (has_field(new, kind) || kind.action() == Some(Action::Hint)))
        {
            return Err(format!(
                "instruction {index} of '{name}' is relocated, so only its control bits may change"
            ));
        }
        checker.replacement(index, new).map_err(|why| {
            format!("in '{name}', the new instruction '{}' {why}", new.text(offset_of(index)))
        })?;
    }
    for &index in plan.removed.iter().chain(replaced) {
        if declare::sets_register_budget(old.instructions[index]) {
            return Err(format!(
                "instruction {index} of '{name}' sets the registers that later code has, so it must stay"
            ));
        }
    }

    let mut insertions: Vec<Insertion> = Vec::with_capacity(plan.insertions.len());
    let mut last_checked = None;
    for &Insertion { index, point, ref instructions, ref call } in &plan.insertions {
        debug_assert!(point != InsertionPoint::Entry || index == 0);
        // No check depends on the place.
        if last_checked.replace(instructions).is_some_and(|last| Arc::ptr_eq(last, instructions)) {
            let instructions = Arc::clone(&insertions[insertions.len() - 1].instructions);
            insertions.push(Insertion { index, point, instructions, call: call.clone() });
            continue;
        }
        let mut checked = Vec::with_capacity(instructions.len());
        for (place, inserted) in instructions.iter().enumerate() {
            let (new, offset) = (isa.decode(inserted.word), offset_of(place));
            let result = checker.insertion(inserted, new, offset, instructions.len());
            checked.push(
                result.map_err(|why| {
                    format!("in '{name}', the new instruction '{}' {why}", new.text(offset))
                })?,
            );
        }
        insertions.push(Insertion { index, point, instructions: checked.into(), call: call.clone() });
    }
    Ok(insertions)
}

struct Checker<'c, 'a> {
    link: &'c Pruned<'c, 'a>,
    old: &'c Code<'c, 'a>,
    /// The old instructions that have a relocation.
    relocated: HashMap<usize, RelocationType>,
    /// The attributes that name each of the instructions that are replaced.
    listed_by: HashMap<usize, Vec<Attribute>>,
}

impl<'c, 'a> Checker<'c, 'a> {
    fn new(link: &'c Pruned<'c, 'a>, old: &'c Code<'c, 'a>, replaced: &[usize]) -> Self {
        let relocations = link.program.code_of(old.id).relocations.iter();
        let relocated =
            relocations.map(|relocation| (index_at(relocation.offset), relocation.kind)).collect();
        let replaced: HashSet<_> = replaced.iter().copied().collect();
        let mut listed_by: HashMap<_, Vec<_>> = HashMap::default();
        for record in link.program.functions[old.id].records() {
            let words: Vec<_> = record.words().collect();
            // Any word of an unknown attribute may be an offset.
            let any_word = || (0..words.len()).map(|place| (place, Meaning::Instruction)).collect();
            for (place, meaning) in offsets::places(record).unwrap_or_else(any_word) {
                if meaning == Meaning::Instruction && replaced.contains(&index_at(words[place])) {
                    listed_by.entry(index_at(words[place])).or_default().push(record.attribute);
                }
            }
        }
        Self { link, old, relocated, listed_by }
    }

    /// What holds for every new instruction.
    fn any(&self, new: Instruction<'_>) -> Applied {
        if new.form.is_none() {
            return Err(format!("is unknown on {}", self.link.options.arch));
        }
        if let Some(objection) = new.register_objection() {
            return Err(objection);
        }
        declare::check_declarable(self.old, new)
    }

    /// The call graph and the jump tables are settled by now.
    fn leaves_flow_known(new: Instruction<'_>) -> Applied {
        if matches!(new.flow(), Flow::Call | Flow::IndirectJump) {
            return Err("is a call or an indirect jump; only insert_call can add a call".into());
        }
        if new.flow() == Flow::Return && new.target(0).is_some() {
            return Err("is a relative return, which cannot be inserted".into());
        }
        if new.flow() == Flow::Jump && new.target(0).is_none() && new.mnemonic() == "JMP" {
            return Err("jumps to an absolute address, which only the driver knows".into());
        }
        Ok(())
    }

    fn replacement(&self, index: usize, new: Instruction<'_>) -> Applied {
        let old = self.old.instructions[index];
        if new.form.is_some() && !differs_beyond_control(old.word & !GUARD, new.word & !GUARD) {
            return Ok(());
        }
        self.any(new)?;
        Self::leaves_flow_known(new)?;
        let end = offset_of(self.old.instructions.len());
        if new.target(offset_of(index)).is_some_and(|target| !lands_before(target, end)) {
            return Err("refers to a place that is not one of the function's instructions".into());
        }
        for &attribute in self.listed_by.get(&index).into_iter().flatten() {
            let stays_true = new.mnemonic() == old.mnemonic() && !DESCRIBES_OPERANDS.contains(&attribute);
            if !stays_true && attribute != Attribute::EXIT_INSTR_OFFSETS {
                return Err(format!("replaces one that the attribute {attribute} describes"));
            }
        }
        Ok(())
    }

    /// The instruction lies at `offset` among `count` new ones.
    fn insertion(
        &self,
        inserted: &Inserted,
        new: Instruction<'_>,
        offset: u64,
        count: usize,
    ) -> Applied<Inserted> {
        self.any(new)?;
        Self::leaves_flow_known(new)?;
        match (inserted.target, new.target(offset)) {
            (Some(_), None) => return Err("has a target, but is no branch".into()),
            // It may go to the instruction that follows the inserted ones.
            (None, Some(target)) if !lands_before(target, offset_of(count + 1)) => {
                return Err("branches out of the inserted code without naming a target".into());
            }
            _ => {}
        }
        let mut relocation = inserted.relocation;
        if let Some(InsertedRelocation::Symbol(asked)) = &mut relocation {
            *asked = self.relocation(*asked, new)?;
        }
        Ok(Inserted { relocation, ..*inserted })
    }

    fn relocation(
        &self,
        relocation: Relocation<SymbolId>,
        new: Instruction<'_>,
    ) -> Applied<Relocation<SymbolId>> {
        let id = self.link.resolution.of(relocation.symbol);
        let symbol = &self.link.program.symbols[id];
        if self.link.finished.is_some() && self.link.format.is_relocatable {
            return Err("has a relocation, which in relocatable code needs a link".into());
        }
        if !has_field(new, relocation.kind) {
            return Err(format!("has no field for the relocation {}", relocation.kind));
        }
        if symbol.kind != SymbolKind::Variable {
            return Err(format!("refers to '{}', which is not a variable", symbol.text()));
        }
        if self.link.live.discarded.contains(&id) {
            return Err(format!("refers to '{}', which a pass has discarded", symbol.text()));
        }
        Ok(relocation.against(id))
    }
}

fn lands_before(target: i64, end: u64) -> bool {
    u64::try_from(target).is_ok_and(|target| target < end && target.is_multiple_of(SIZE))
}

/// Whether a relocation of this type fills only bits of the instruction's numbers.
fn has_field(instruction: Instruction<'_>, kind: RelocationType) -> bool {
    let mut number_bits = 0;
    for number in instruction.atoms().iter().filter_map(|atom| atom.number.as_ref()) {
        if number.kind == Kind::Integer {
            number_bits |= number.field.mask();
        }
    }
    matches!(kind.action(), Some(Action::Fill(_))) && kind.instruction_bits() & !number_bits == 0
}

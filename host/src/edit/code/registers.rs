//! How many registers a function needs for its new instructions, and whether it can have them.
//!
//! Usually the count just rises. But `USETMAXREG` gives a warp fewer or more registers than it was launched with, so in
//! code that it can precede each place has a budget, which no count in the cubin changes.
//!
//! ```text
//! USETMAXREG.DEALLOC.CTAPOOL 0x28        the launch count before it, and 40 after it
//! .L: USETMAXREG.TRY_ALLOC.CTAPOOL UP0, 0xe8
//!     @!P0 BRA .L                        232 only once this branch is passed
//! ```

use std::sync::OnceLock;

use cubin::info::Attribute;
use foldhash::HashMap;
use sass::form::Kind;
use sass::{File, Flow, Instruction, Isa};

use super::declare::sets_register_budget;
use super::{InsertionPoint, NewInstruction};
use crate::edit::Applied;
use crate::link::Pruned;
use crate::model::{Code, FunctionId, index_at, offset_of};

/// The hardware takes this many registers above the highest that the code names.
pub(super) const RESERVED: u32 = 2;
const MOST: u32 = 255;
/// `USETMAXREG` leaves a warp at least this many.
pub(super) const LEAST_BUDGET: u32 = 24;
const UNLIMITED: u32 = u32::MAX;

fn needed_by(instruction: Instruction<'_>) -> u32 {
    let (reads, writes) = instruction.registers();
    let highest = reads.union(writes).highest(File::General).filter(|_| instruction.form.is_some());
    highest.map_or(0, |highest| u32::from(highest) + 1 + RESERVED)
}

fn requested_budget(setter: Instruction<'_>) -> u32 {
    setter.number(Kind::Integer).map_or(LEAST_BUDGET, |number| number.get(setter.word) as u32)
}

/// The budget after an instruction, as far as it does not depend on a branch.
fn budget_after(instruction: Instruction<'_>, budget: u32) -> u32 {
    if sets_register_budget(instruction) && !instruction.has(".TRY_ALLOC") {
        return budget.min(requested_budget(instruction));
    }
    budget
}

/// For each branch that repeats a `TRY_ALLOC` until it succeeds, the budget of the code that follows.
fn grants(code: &Code<'_, '_>) -> HashMap<usize, u32> {
    let mut grants = HashMap::default();
    for (index, &instruction) in code.instructions.iter().enumerate() {
        if sets_register_budget(instruction)
            && instruction.has(".TRY_ALLOC")
            && let Some(branch) =
                (index..code.instructions.len()).find(|&at| code.instructions[at].flow() != Flow::Next)
            && let Some(target) = code.instructions[branch].target(offset_of(branch))
            && index_at(target as u64) <= index
        {
            grants.insert(branch, requested_budget(instruction));
        }
    }
    grants
}

/// The least budget before each instruction, over all paths from the function's start.
fn budgets(code: &Code<'_, '_>, at_entry: u32) -> Vec<u32> {
    let (blocks, grants) = (code.graph().blocks, grants(code));
    let mut before = vec![at_entry; code.instructions.len()];
    let mut at_block_start = vec![None; blocks.len()];
    let mut pending = vec![(0, at_entry)];
    while let Some((number, mut budget)) = pending.pop() {
        let Some(block) = blocks.get(number) else { continue };
        let instructions = &code.instructions[block.instructions.clone()];
        // The graph has paths that no warp takes, and the compiler's own registers show what a block really has.
        if !instructions.iter().copied().any(sets_register_budget) {
            budget = instructions.iter().copied().map(needed_by).fold(budget, u32::max);
        }
        if at_block_start[number].is_some_and(|known| known <= budget) {
            continue;
        }
        at_block_start[number] = Some(budget);
        for index in block.instructions.clone() {
            before[index] = budget;
            budget = budget_after(code.instructions[index], budget);
        }
        let granted = grants.get(&(block.instructions.end - 1));
        for &next in &block.successors {
            pending.push((next, granted.copied().filter(|_| next == number + 1).unwrap_or(budget)));
        }
    }
    before
}

/// A kernel that sets budgets is launched with exactly its count, since the budgets are shares of that.
fn has_fixed_count(code: &Code<'_, '_>) -> bool {
    code.program.is_kernel(code.id) && code.instructions.iter().copied().any(sets_register_budget)
}

/// The least budget that other functions may have set when a function starts. Worked out when first needed.
#[derive(Default)]
pub struct Ceilings(OnceLock<HashMap<FunctionId, u32>>);

impl Ceilings {
    pub fn of(&self, link: &Pruned<'_, '_>, isa: &'static Isa, id: FunctionId) -> u32 {
        self.0.get_or_init(|| Self::find(link, isa)).get(&id).copied().unwrap_or(UNLIMITED)
    }

    fn find(link: &Pruned<'_, '_>, isa: &'static Isa) -> HashMap<FunctionId, u32> {
        let (program, live) = (&link.program, link.live);
        let mut ceilings = HashMap::default();
        for &setter in &live.functions {
            if program.functions[setter].records().get(Attribute::REG_RECONFIG).is_none() {
                continue;
            }
            let code = Code::new(program, setter, isa);
            let (mut least, mut affected) = (UNLIMITED, Vec::new());
            if has_fixed_count(&code) {
                let before = budgets(&code, program.functions[setter].registers);
                for (instruction, budget) in code.instructions.iter().zip(before) {
                    if instruction.flow() == Flow::Call {
                        least = least.min(budget);
                    }
                }
                affected = live.graph.reach(setter);
            } else if !program.is_kernel(setter) {
                // Its budget outlasts its return, so it holds for all that its kernels run.
                least = code
                    .instructions
                    .iter()
                    .fold(least, |least, &instruction| budget_after(instruction, least));
                for reached in live.kernels.iter().map(|&kernel| live.graph.reach(kernel)) {
                    if reached.contains(&setter) {
                        affected.extend(reached);
                    }
                }
            }
            for function in affected.into_iter().filter(|&function| function != setter) {
                let ceiling = ceilings.entry(function).or_insert(UNLIMITED);
                *ceiling = least.min(*ceiling);
            }
        }
        ceilings
    }
}

/// The count that the function has to declare. `ceiling` is its budget when it starts.
pub fn needed(old: &Code<'_, '_>, new: &[NewInstruction], ceiling: u32) -> Applied<u32> {
    let (program, function) = (old.program, &old.program.functions[old.id]);
    let name = program.function_symbol(old.id).text();
    let is_fixed = has_fixed_count(old);
    if ceiling != UNLIMITED || old.instructions.iter().copied().any(sets_register_budget) {
        let at_entry = if is_fixed { ceiling.min(function.registers) } else { ceiling };
        let before = budgets(old, at_entry);
        for &NewInstruction { instruction, index, point, callee_registers } in new {
            let budget = match point {
                Some(InsertionPoint::After) => budget_after(old.instructions[index], before[index]),
                _ => before[index],
            };
            if callee_registers > budget {
                return Err(format!(
                    "a hook needs {callee_registers} registers, and setmaxnreg leaves {budget} at offset {:#x} of '{name}'; \
                     compile the hook with -maxrregcount={budget}, or leave that function out",
                    offset_of(index)
                ));
            }
            if needed_by(instruction) > budget {
                return Err(format!(
                    "'{}' needs {} registers, and USETMAXREG leaves {budget} at offset {:#x} of '{name}'",
                    instruction.text(0),
                    needed_by(instruction),
                    offset_of(index)
                ));
            }
        }
    }
    let runs = new.chunk_by(|one, next| one.instruction.word == next.instruction.word);
    let needed = runs.map(|run| needed_by(run[0].instruction)).max().unwrap_or(0);
    if is_fixed || needed <= function.registers {
        return Ok(function.registers);
    }
    let cap = function.records().get(Attribute::MAXREG_COUNT).filter(|_| program.is_kernel(old.id));
    let limit = cap.map_or(MOST, |record| record.number().min(MOST));
    if needed > limit {
        return Err(format!("'{name}' would need {needed} registers, and may use {limit}"));
    }
    Ok(needed)
}

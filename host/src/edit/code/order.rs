//! Which instructions of a function may change places, and the edit that makes them.
//!
//! An instruction may move within its block, past each instruction that it has no [`Dependence`] on. No branch, call or
//! label then gets another offset, so only what describes single instructions has to follow.

use std::ops::Range;

use cubin::offsets;
use sass::dependence::{Dependence, Effects};
use sass::{Instruction, Isa, SIZE};

use super::Plan;
use super::arrangement::{Arrangement, Line, Source};
use crate::edit::Applied;
use crate::model::{Code, SymbolKind, index_at, offset_of};

/// Why an instruction may not pass another.
#[derive(Clone, Copy)]
pub struct Obstacle {
    /// The other one.
    pub instruction: usize,
    pub dependence: Dependence,
}

/// The number of each instruction's block. A new order leaves these as they are.
pub struct BlockNumbers(Vec<u32>);

impl BlockNumbers {
    /// An error says why no instruction of the function can move.
    pub fn of(code: &Code<'_, '_>, blocks: &[sass::Block]) -> Applied<Self> {
        let program = code.program;
        let mut records = program.functions[code.id].records();
        if let Some(record) = records.find(|&record| offsets::places(record).is_none()) {
            let attribute = record.attribute;
            return Err(format!(
                "its attribute {attribute} may describe instructions in a way that is not known"
            ));
        }
        let mut is_start = vec![false; code.instructions.len()];
        for block in blocks {
            is_start[block.instructions.start] = true;
        }
        // The graph has no edge to a subroutine that only a pointer leads to.
        for id in program.modules[program.function_symbol(code.id).module].symbol_ids() {
            let symbol = &program.symbols[id];
            if symbol.kind == SymbolKind::Function
                && program.function_of(id) == Some(code.id)
                && let Some(is_start) = is_start.get_mut(index_at(symbol.value))
            {
                *is_start = true;
            }
        }
        let mut number = 0;
        let mut numbers = Vec::with_capacity(is_start.len());
        for is_start in is_start {
            number += u32::from(is_start);
            numbers.push(number);
        }
        Ok(Self(numbers))
    }
}

/// Answers questions about one function. It decodes only the instructions that they are about.
pub struct Dependences<'d> {
    pub isa: &'static Isa,
    pub code: &'d [u8],
    pub blocks: &'d BlockNumbers,
}

impl Dependences<'_> {
    fn instruction(&self, index: usize) -> Instruction<'static> {
        self.isa.decode(u128::from_le_bytes(self.code.as_chunks::<{ SIZE as usize }>().0[index]))
    }

    /// What keeps instruction `index` from getting the index `to`, the nearest first. The list ends with the first
    /// instruction of another block.
    pub fn obstacles(&self, index: usize, to: usize) -> impl Iterator<Item = Obstacle> {
        let (moved, blocks) = (Effects::of(self.instruction(index)), &self.blocks.0);
        let at = move |distance: usize| if to < index { index - distance } else { index + distance };
        let is_reached = move |&distance: &usize| blocks[at(distance - 1)] == blocks[index];
        (1..=index.abs_diff(to)).take_while(is_reached).map(at).filter_map(move |instruction| {
            if blocks[instruction] != blocks[index] {
                return Some(Obstacle { instruction, dependence: Dependence::ControlFlow });
            }
            let dependence = moved.dependence(&Effects::of(self.instruction(instruction)))?;
            Some(Obstacle { instruction, dependence })
        })
    }

    /// The indices that an instruction may get, its own among them.
    pub fn places(&self, index: usize) -> Range<usize> {
        let count = self.blocks.0.len();
        let first = self.obstacles(index, 0).next().map_or(0, |above| above.instruction + 1);
        first..self.obstacles(index, count - 1).next().map_or(count, |below| below.instruction)
    }

    /// One sentence about an obstacle to instruction `index`.
    pub fn describe(&self, index: usize, obstacle: Obstacle) -> String {
        let [moved, other] = [index, obstacle.instruction].map(|index| {
            format!("'{}' at {:#x}", self.instruction(index).text(offset_of(index)), offset_of(index))
        });
        if self.blocks.0[index] != self.blocks.0[obstacle.instruction] {
            return format!("{moved} cannot pass {other}, which is in another block");
        }
        format!("{moved} cannot pass {other}: {}", reason(obstacle.dependence))
    }

    /// Checks a new order, which has the old index of each instruction.
    fn arrange(&self, order: &[usize]) -> Applied<Arrangement> {
        let count = self.blocks.0.len();
        let mut is_placed = vec![false; count];
        let is_new = |&index: &usize| index < count && !std::mem::replace(&mut is_placed[index], true);
        if order.len() != count || !order.iter().all(is_new) {
            return Err(format!("it must name each of the {count} instructions once"));
        }
        // Sorting by insertion exchanges just those pairs that have changed their order.
        let mut sorted = order.to_vec();
        for place in 1..count {
            let index = sorted[place];
            let mut at = place;
            while at > 0 && sorted[at - 1] > index {
                let instruction = sorted[at - 1];
                if let Some(dependence) = self.between(index, instruction) {
                    return Err(self.describe(instruction, Obstacle { instruction: index, dependence }));
                }
                sorted.swap(at - 1, at);
                at -= 1;
            }
        }
        let lines = order.iter().map(|&index| Line { source: Source::Old(index), target: None }).collect();
        Ok(Arrangement::within_blocks(lines))
    }

    fn between(&self, one: usize, other: usize) -> Option<Dependence> {
        if self.blocks.0[one] != self.blocks.0[other] {
            return Some(Dependence::ControlFlow);
        }
        Effects::of(self.instruction(one)).dependence(&Effects::of(self.instruction(other)))
    }
}

/// The plan's arrangement, or the one that its new order makes. `words` have its replacements.
pub(super) fn arrangement(
    old: &Code<'_, '_>,
    isa: &'static Isa,
    plan: &Plan,
    words: &[u128],
) -> Applied<Option<Arrangement>> {
    let Some(order) = &plan.order else { return Ok(plan.arrangement.clone()) };
    let name = old.program.function_symbol(old.id).text();
    let refuse = |why: String| format!("'{name}' cannot have the new order: {why}");
    if plan.moves_code() {
        return Err(refuse("the same pass also inserts or removes instructions there".into()));
    }
    let replaced;
    let mut code = old;
    if !plan.replacements.is_empty() {
        replaced = Code { instructions: words.iter().map(|&word| isa.decode(word)).collect(), ..*old };
        code = &replaced;
    }
    let blocks = BlockNumbers::of(code, &code.graph().blocks).map_err(refuse)?;
    let bytes: Vec<_> = words.iter().map(|word| word.to_le_bytes()).collect();
    Dependences { isa, code: bytes.as_flattened(), blocks: &blocks }.arrange(order).map(Some).map_err(refuse)
}

/// As a clause about two instructions.
pub fn reason(dependence: Dependence) -> String {
    match dependence {
        Dependence::Register(file, number) => {
            format!("one writes {}{number}, and the other uses it", file.letters())
        }
        Dependence::Memory => "their order in memory may matter".into(),
        Dependence::Barrier => "one is a barrier, a fence or a wait that orders the other".into(),
        Dependence::ControlFlow => "one is part of the control flow".into(),
        Dependence::Unknown => "one has effects that warpld does not know".into(),
    }
}

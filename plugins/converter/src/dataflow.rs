//! Checks that a changed block computes what the old one did.

use std::collections::HashMap;

use warpld_plugin::abi::{self, Word};
use warpld_plugin::{BasicBlock, Link, Result};

use crate::code::Code;

/// An instruction of the new block: the old one that it stands for, and its word now.
pub type Step = (usize, Word);

#[derive(PartialEq, Eq, Hash)]
enum Term {
    /// What a register holds when the block starts.
    Initial(u16),
    /// The result with this number of an old instruction, given these inputs.
    Result(usize, u32, Vec<u32>),
}

/// Gives equal terms equal numbers.
#[derive(Default)]
struct Terms(HashMap<Term, u32>);

/// The effects in order with their inputs, and the values of the registers that were written.
#[derive(Default)]
struct Outcome {
    effects: Vec<(usize, Vec<u32>)>,
    registers: HashMap<u16, u32>,
}

/// The source, if the instruction is an unguarded move from one general register to another.
pub fn copy(link: &Link<'_>, word: Word) -> Option<(u16, u16)> {
    let text = link.print(word, 0).replace(".reuse", "");
    let operands = text.strip_prefix("MOV R").map(|rest| rest.split_once(", R"));
    let (to, from) = operands
        .or_else(|| text.strip_prefix("IMAD.MOV.U32 R").map(|rest| rest.split_once(", RZ, RZ, R")))??;
    Some((to.parse().ok()?, from.parse().ok()?))
}

impl Terms {
    fn number(&mut self, term: Term) -> u32 {
        let next = self.0.len() as u32;
        *self.0.entry(term).or_insert(next)
    }

    fn value(&mut self, outcome: &Outcome, register: u16) -> u32 {
        outcome.registers.get(&register).copied().unwrap_or_else(|| self.number(Term::Initial(register)))
    }

    fn run(&mut self, link: &Link<'_>, code: &Code<'_>, steps: &[Step]) -> Outcome {
        let mut outcome = Outcome::default();
        for &(index, word) in steps {
            let (mut reads, mut writes) = (Vec::new(), Vec::new());
            for operand in link.operands(word).iter().filter(|operand| operand.kind == abi::OPERAND_REGISTER)
            {
                let first = (operand.file << 8) as u16 + operand.value as u16;
                reads.extend(first..first + operand.reads as u16);
                writes.extend(first..first + operand.writes as u16);
            }
            if !code.is_pure[index] {
                // These include the predicates that `PR` stands for.
                let packed =
                    code.model.accesses(index).iter().filter(|access| access.file() >= abi::FILE_PREDICATE);
                packed.for_each(|access| {
                    if access.writes() { &mut writes } else { &mut reads }.push(access.reg)
                });
            }
            let inputs: Vec<_> = reads.iter().map(|&register| self.value(&outcome, register)).collect();
            if let Some((to, _)) = copy(link, word).filter(|_| code.is_pure[index]) {
                outcome.registers.insert(to, inputs[0]);
                continue;
            }
            let is_guarded = code.model.instructions[index].guard != abi::NO_REGISTER;
            for (number, &register) in (0..).zip(&writes) {
                let kept = is_guarded.then(|| self.value(&outcome, register));
                let result =
                    self.number(Term::Result(index, number, inputs.iter().copied().chain(kept).collect()));
                outcome.registers.insert(register, result);
            }
            outcome.effects.extend((!code.is_pure[index]).then_some((index, inputs)));
        }
        outcome
    }
}

pub fn check(link: &Link<'_>, code: &Code<'_>, block: &BasicBlock, new: &[Step]) -> Result {
    let old: Vec<_> = Code::range(block).map(|index| (index, code.instructions[index as u32].word)).collect();
    if old == new {
        return Ok(());
    }
    let mut terms = Terms::default();
    let [before, after] = [&old[..], new].map(|steps| terms.run(link, code, steps));
    let mut written = before.registers.keys().chain(after.registers.keys());
    let differs = |&register: &u16| {
        code.is_live_after(block, register) && terms.value(&before, register) != terms.value(&after, register)
    };
    if before.effects != after.effects || written.any(differs) {
        let (name, offset) = (link.functions()[link.function()].name, old[0].0 * size_of::<Word>());
        return Err(format!(
            "the block at {offset:#x} of '{name}' would compute something else; this is a bug in the pass"
        )
        .into());
    }
    Ok(())
}

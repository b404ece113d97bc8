//! Checks that a changed block computes what the old one did.
//!
//! Both blocks are run on symbols. A value is either what a register held at the start, or the result of an
//! instruction of the old block for certain inputs. A move only hands its input on. Nothing needs to be known of what
//! any other instruction computes.
//!
//! Invariant: values have the same number only if they are the same term. So the blocks are equivalent if their impure
//! instructions get the same numbers in the same order, and each live register ends with the same number.
//!
//! ```text
//!    old                new                values
//! 0  MOV R1, R0         (removed)          R1 is a, the initial R0
//! 1  FADD R1, R1, R1    FADD R1, R0, R0    in both, R1 is b, the result of 1 for [a, a]
//! 2  STS [R4], R1       STS [R4], R1       in both, 2 has an effect with [the initial R4, b]
//! ```

use std::collections::HashMap;

use warpld_plugin::abi::{self, Word};
use warpld_plugin::{BasicBlock, Link, Result};

use crate::code::{Code, REGISTERS_PER_FILE, offset_of};
use crate::moves::Move;

/// An instruction of the new block.
#[derive(Clone, Copy, PartialEq)]
pub struct Step {
    /// The old instruction that it stands for.
    pub index: usize,
    pub word: Word,
}

impl Step {
    pub fn unchanged(code: &Code<'_>, index: usize) -> Self {
        Self { index, word: code.word(index) }
    }
}

/// Fails if the steps `new` may leave anything else behind than `block` does.
pub fn check(link: &Link<'_>, code: &Code<'_>, block: &BasicBlock, new: &[Step]) -> Result {
    let old: Vec<_> = Code::range(block).map(|index| Step::unchanged(code, index)).collect();
    if old == new {
        return Ok(());
    }
    let mut terms = Terms::default();
    let before = terms.run(link, code, &old);
    let after = terms.run(link, code, new);
    let mut is_same = before.effects == after.effects;
    for &register in before.registers.keys().chain(after.registers.keys()) {
        if code.is_live_after(block, register) {
            is_same &= terms.value(&before, register) == terms.value(&after, register);
        }
    }
    if is_same {
        return Ok(());
    }
    let name = link.functions()[link.function()].name;
    let offset = offset_of(Code::range(block).start);
    Err(format!(
        "the block at {offset:#x} of '{name}' would compute something else; this is a bug in the pass"
    )
    .into())
}

/// The number of a [`Term`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Value(u32);

#[derive(PartialEq, Eq, Hash)]
enum Term {
    /// What a register holds when the block starts.
    Initial(u16),
    /// One of the results of an old instruction, given these inputs.
    Result { instruction: usize, place: usize, inputs: Vec<Value> },
}

/// One run of an impure instruction.
#[derive(PartialEq)]
struct Effect {
    instruction: usize,
    inputs: Vec<Value>,
}

/// What a block has done so far.
#[derive(Default)]
struct Outcome {
    effects: Vec<Effect>,
    /// Only those that have been written.
    registers: HashMap<u16, Value>,
}

/// Gives equal terms equal numbers.
#[derive(Default)]
struct Terms(HashMap<Term, Value>);

impl Terms {
    fn number(&mut self, term: Term) -> Value {
        let next = Value(self.0.len() as u32);
        *self.0.entry(term).or_insert(next)
    }

    fn value(&mut self, outcome: &Outcome, register: u16) -> Value {
        match outcome.registers.get(&register) {
            Some(&value) => value,
            None => self.number(Term::Initial(register)),
        }
    }

    fn run(&mut self, link: &Link<'_>, code: &Code<'_>, steps: &[Step]) -> Outcome {
        let mut outcome = Outcome::default();
        for &step in steps {
            self.run_step(link, code, step, &mut outcome);
        }
        outcome
    }

    fn run_step(&mut self, link: &Link<'_>, code: &Code<'_>, step: Step, outcome: &mut Outcome) {
        let instruction = step.index;
        let used = UsedRegisters::of(link, code, step);
        let inputs: Vec<_> = used.reads.iter().map(|&register| self.value(outcome, register)).collect();
        if code.is_pure[instruction]
            && let Some(copy) = Move::of(link, step.word)
        {
            outcome.registers.insert(copy.to, inputs[0]);
            return;
        }
        let is_guarded = code.model.instructions[instruction].guard != abi::NO_REGISTER;
        for (place, &register) in used.writes.iter().enumerate() {
            let mut inputs = inputs.clone();
            // Where the guard is false, the register keeps its value.
            if is_guarded {
                inputs.push(self.value(outcome, register));
            }
            let result = self.number(Term::Result { instruction, place, inputs });
            outcome.registers.insert(register, result);
        }
        if !code.is_pure[instruction] {
            outcome.effects.push(Effect { instruction, inputs });
        }
    }
}

#[derive(Default)]
struct UsedRegisters {
    reads: Vec<u16>,
    writes: Vec<u16>,
}

impl UsedRegisters {
    /// They come from the word, since the model knows only the old instruction's.
    fn of(link: &Link<'_>, code: &Code<'_>, step: Step) -> Self {
        let mut used = Self::default();
        for operand in link.operands(step.word).iter() {
            if operand.kind == abi::OPERAND_REGISTER {
                let first = operand.file as u16 * REGISTERS_PER_FILE + operand.value as u16;
                used.reads.extend(first..first + operand.reads as u16);
                used.writes.extend(first..first + operand.writes as u16);
            }
        }
        if code.is_pure[step.index] {
            return used;
        }
        // These include the predicates that `PR` stands for.
        for access in
            code.model.accesses(step.index).iter().filter(|access| access.file() >= abi::FILE_PREDICATE)
        {
            if access.writes() {
                used.writes.push(access.reg);
            } else {
                used.reads.push(access.reg);
            }
        }
        used
    }
}

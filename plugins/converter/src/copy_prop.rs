//! `copy-prop`: makes arithmetic read the source of a move in place of its copy.
//!
//! A walk through each block keeps the pairs of registers that are known to be equal. It forgets a pair when either is
//! written. The move itself stays, for `dce` to remove.
//!
//! Invariant: both registers of each pair hold the same value, so an instruction may read either.
//!
//! ```text
//! MOV R1, R0         R1 is a copy of R0
//! FADD R2, R1, R1    becomes FADD R2, R0, R0
//! FMUL R0, R2, R2    R0 changes, so the pair is forgotten
//! FADD R3, R1, R0    stays as it is
//! ```

use std::collections::HashMap;

use warpld_plugin::abi::{self, Fact, Word};
use warpld_plugin::{Info, Link, Pass, Result};

use crate::code::Code;
use crate::dataflow::{self, Step};
use crate::moves::Move;
use crate::{CHANGES, STATISTICS, report};

/// OriCopyProp.
pub struct CopyProp;

impl Pass for CopyProp {
    const INFO: Info =
        Info::for_each_function("copy-prop", "Reads the sources of moves in place of their copies")
            .knobs(&[STATISTICS])
            .invalidates(&[Fact::SCHEDULE])
            .emits(&[CHANGES]);

    fn run(link: &Link<'_>) -> Result {
        let Some(code) = Code::new(link) else { return Ok(()) };
        let mut changed = 0;
        for block in &code.blocks {
            let mut copies = Copies::default();
            let mut steps = Vec::new();
            for index in Code::range(block) {
                let mut step = Step::unchanged(&code, index);
                if code.is_pure[index] {
                    step.word = copies.substitute(link, step.word);
                }
                if step.word != code.word(index) {
                    link.replace_word(link.function(), index as u32, step.word);
                    changed += 1;
                }
                copies.update(link, &code, step);
                steps.push(step);
            }
            dataflow::check(link, &code, block, &steps)?;
        }
        report(link, changed, "instructions read an earlier register");
        Ok(())
    }
}

#[derive(Default)]
struct Copies {
    /// For each general register that holds a copy, the register that still holds the original.
    sources: HashMap<u16, u16>,
}

impl Copies {
    /// `word` with originals in place of the copies that it reads, wherever that can be encoded.
    fn substitute(&self, link: &Link<'_>, mut word: Word) -> Word {
        if self.sources.is_empty() {
            return word;
        }
        for (place, operand) in link.operands(word).with_ids() {
            let is_single_source =
                operand.file == abi::FILE_GENERAL && operand.reads == 1 && operand.writes == 0;
            if is_single_source
                && let Some(&source) = self.sources.get(&(operand.value as u16))
                && let Some(changed) = link.with_operand(word, place, source.into())
            {
                word = changed;
            }
        }
        word
    }

    /// Takes in that an instruction has run.
    fn update(&mut self, link: &Link<'_>, code: &Code<'_>, step: Step) {
        let instruction = &code.instructions[step.index as u32];
        // Results of a group of warps arrive without an instruction to show it.
        if instruction.unit == abi::CLASS_TENSOR
            || code.model.instructions[step.index].has(abi::TIMING_SYNCHRONISES)
        {
            self.sources.clear();
        }
        let is_written = |register: u16| instruction.writes.contains(abi::FILE_GENERAL, register.into());
        self.sources.retain(|&to, &mut from| !is_written(to) && !is_written(from));

        let may_be_move = code.is_pure[step.index] && matches!(instruction.mnemonic.get(), b"MOV" | b"IMAD");
        if may_be_move
            && let Some(Move { to, from }) = Move::of(link, step.word)
            && to != from
        {
            self.sources.insert(to, from);
        }
    }
}

//! `copy-prop`: makes arithmetic read the source of a move in place of its copy.

use std::collections::HashMap;

use warpld_plugin::abi::{self, Fact};
use warpld_plugin::{Info, Link, Pass, Result};

use crate::code::Code;
use crate::{CHANGES, STATISTICS, dataflow, report};

/// OriCopyProp.
pub struct CopyProp;

impl Pass for CopyProp {
    const INFO: Info =
        Info::for_each_function("copy-prop", "Reads the sources of moves in place of their copies")
            .knobs(&[STATISTICS])
            .invalidates(&[Fact::SCHEDULE])
            .emits(&[CHANGES]);

    fn run(link: &Link<'_>) -> Result {
        let (Some(code), mut changed) = (Code::new(link), 0) else { return Ok(()) };
        for block in &code.blocks {
            let (mut sources, mut steps) = (HashMap::<u16, u16>::new(), Vec::new());
            for index in Code::range(block) {
                let instruction = &code.instructions[index as u32];
                let mut word = instruction.word;
                if code.is_pure[index] && !sources.is_empty() {
                    for (place, operand) in link.operands(word).with_ids() {
                        let is_single =
                            operand.file == abi::FILE_GENERAL && (operand.reads, operand.writes) == (1, 0);
                        let source = sources.get(&(operand.value as u16)).filter(|_| is_single);
                        word = source
                            .and_then(|&source| link.with_operand(word, place, source.into()))
                            .unwrap_or(word);
                    }
                }
                if word != instruction.word {
                    link.replace_word(link.function(), index as u32, word);
                    changed += 1;
                }
                // Results of a group of warps arrive without an instruction to show it.
                if instruction.unit == abi::CLASS_TENSOR
                    || code.model.instructions[index].has(abi::TIMING_SYNCHRONISES)
                {
                    sources.clear();
                }
                let is_written =
                    |register: u16| instruction.writes.contains(abi::FILE_GENERAL, register.into());
                sources.retain(|&to, &mut from| !is_written(to) && !is_written(from));
                let is_move = code.is_pure[index] && matches!(instruction.mnemonic.get(), b"MOV" | b"IMAD");
                sources.extend(
                    is_move.then(|| dataflow::copy(link, word)).flatten().filter(|(to, from)| to != from),
                );
                steps.push((index, word));
            }
            dataflow::check(link, &code, block, &steps)?;
        }
        report(link, changed, "instructions read an earlier register");
        Ok(())
    }
}

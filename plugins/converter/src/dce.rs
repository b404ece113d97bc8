//! `dce`: removes arithmetic whose results nothing uses.

use std::collections::HashMap;

use warpld_plugin::abi::{self, Control, Fact};
use warpld_plugin::{Info, Link, Pass, Result};

use crate::code::Code;
use crate::{CHANGES, STATISTICS, dataflow, report};

/// OriPerformLiveDead.
pub struct Dce;

impl Pass for Dce {
    const INFO: Info = Info::for_each_function("dce", "Removes arithmetic whose results are never used")
        .knobs(&[STATISTICS])
        .invalidates(&[Fact::SCHEDULE])
        .emits(&[CHANGES]);

    fn run(link: &Link<'_>) -> Result {
        let (Some(code), mut removed) = (Code::new(link), 0) else { return Ok(()) };
        for block in &code.blocks {
            let (mut is_needed, mut kept) = (HashMap::new(), Vec::new());
            // A trap handler or a debugger may look at any register.
            let mut is_frozen = false;
            for index in Code::range(block).rev() {
                let (accesses, timing) = (code.model.accesses(index), &code.model.instructions[index]);
                let word = code.instructions[index as u32].word;
                let is_live = |access: &abi::Access| {
                    is_needed
                        .get(&access.reg)
                        .copied()
                        .unwrap_or_else(|| is_frozen || code.is_live_after(block, access.reg))
                };
                if code.is_pure[index] && !accesses.iter().filter(|access| access.writes()).any(is_live) {
                    // Without a stall to hand on, it leaves no NOP behind.
                    link.replace_word(
                        link.function(),
                        index as u32,
                        link.with_control(word, Control { stall: 0, ..Control::SLOW }),
                    );
                    link.remove(link.function(), index as u32);
                    removed += 1;
                    continue;
                }
                if timing.has(abi::TIMING_IS_BOUNDARY) {
                    (is_needed, is_frozen) = (HashMap::new(), true);
                }
                is_needed.extend(
                    accesses
                        .iter()
                        .filter(|access| access.writes() && timing.guard == abi::NO_REGISTER)
                        .map(|access| (access.reg, false)),
                );
                is_needed.extend(
                    accesses.iter().filter(|access| !access.writes()).map(|access| (access.reg, true)),
                );
                kept.push((index, word));
            }
            kept.reverse();
            dataflow::check(link, &code, block, &kept)?;
        }
        report(link, removed, "removed");
        Ok(())
    }
}

//! `dce`: removes arithmetic whose results nothing uses.
//!
//! A walk goes backwards through each block, and keeps track of the registers whose values are still needed. An
//! instruction that it removes needs nothing, so a whole chain within a block goes at once.
//!
//! Invariant: a register counts as needed wherever some path may read it before overwriting it.
//!
//! ```text
//! FADD R1, R0, R0    removed second, since only the FMUL needed R1
//! FMUL R2, R1, R1    removed first, since R2 is overwritten unread
//! MOV R2, R0
//! STS [R4], R2       say that R1 is dead after the block
//! ```

use std::collections::HashMap;

use warpld_plugin::abi::{self, Control, Fact};
use warpld_plugin::{BasicBlock, Info, Link, Pass, Result};

use crate::code::Code;
use crate::dataflow::{self, Step};
use crate::{CHANGES, STATISTICS, report};

/// OriPerformLiveDead.
pub struct Dce;

impl Pass for Dce {
    const INFO: Info = Info::for_each_function("dce", "Removes arithmetic whose results are never used")
        .knobs(&[STATISTICS])
        .invalidates(&[Fact::SCHEDULE])
        .emits(&[CHANGES]);

    fn run(link: &Link<'_>) -> Result {
        let Some(code) = Code::new(link) else { return Ok(()) };
        let mut removed = 0;
        for block in &code.blocks {
            let mut needs = Needs { code: &code, block, known: HashMap::new(), is_before_boundary: false };
            let mut kept = Vec::new();
            for index in Code::range(block).rev() {
                if code.is_pure[index] && !needs.any_result_of(index) {
                    remove(link, &code, index);
                    removed += 1;
                } else {
                    needs.step_back_over(index);
                    kept.push(Step::unchanged(&code, index));
                }
            }
            kept.reverse();
            dataflow::check(link, &code, block, &kept)?;
        }
        report(link, removed, "removed");
        Ok(())
    }
}

fn remove(link: &Link<'_>, code: &Code<'_>, index: usize) {
    // Without a stall to hand on, it leaves no NOP behind.
    let word = link.with_control(code.word(index), Control { stall: 0, ..Control::SLOW });
    link.replace_word(link.function(), index as u32, word);
    link.remove(link.function(), index as u32);
}

/// Which registers' values are needed at one point of a block.
struct Needs<'c, 'a> {
    code: &'c Code<'a>,
    block: &'c BasicBlock,
    /// The answer for each register that is used from here to the next boundary, or to the block's end.
    known: HashMap<u16, bool>,
    /// At a boundary, a trap handler or a debugger may look at any register.
    is_before_boundary: bool,
}

impl Needs<'_, '_> {
    fn is_needed(&self, register: u16) -> bool {
        match self.known.get(&register) {
            Some(&is_needed) => is_needed,
            None => self.is_before_boundary || self.code.is_live_after(self.block, register),
        }
    }

    fn any_result_of(&self, index: usize) -> bool {
        self.code.model.accesses(index).iter().any(|access| access.writes() && self.is_needed(access.reg))
    }

    fn step_back_over(&mut self, index: usize) {
        let timing = &self.code.model.instructions[index];
        let accesses = self.code.model.accesses(index);
        if timing.has(abi::TIMING_IS_BOUNDARY) {
            self.known.clear();
            self.is_before_boundary = true;
        }
        // A guarded write may leave the old value in place.
        if timing.guard == abi::NO_REGISTER {
            for result in accesses.iter().filter(|access| access.writes()) {
                self.known.insert(result.reg, false);
            }
        }
        for source in accesses.iter().filter(|access| !access.writes()) {
            self.known.insert(source.reg, true);
        }
    }
}

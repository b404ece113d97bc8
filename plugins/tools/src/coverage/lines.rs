//! Works out how often a line has run from how often its instructions have.
//!
//! The compiler moves arithmetic out of conditions and loops, so not every instruction of a line runs as often as the
//! line. It cannot so move a *telling* instruction: a comparison, a branch, an access to memory or a warp-wide operation.
//! A line's count is that of its most frequent telling instruction. Each inlined copy of a line is a term of its own, and
//! the terms add up.
//!
//! ```text
//! 7  if (i % 2)          ISETP P0, ...         telling: all threads
//! 8      out[i] = 5;     MOV R3, 0x5           not telling, although all threads run it
//!                        @P0 STG [R4], R3      telling: only where the guard is true
//! ```

use std::collections::BTreeMap;

use warpld_plugin::abi::{Instruction, SourceFrame};
use warpld_plugin::{Class, Flow, Function};

use crate::events;
use crate::subroutines::{self, Subroutines};

/// Where threads are counted.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Point {
    Entry,
    /// All that enter the block whose first instruction this is.
    Block(u32),
    /// Those for which this instruction's guard is true.
    Guarded {
        block: u32,
        index: u32,
    },
}

/// One copy of a line or of a function. Its count is the highest at any of its points.
pub struct Term {
    pub file: String,
    pub line: u32,
    /// Empty for a line.
    pub function: String,
    pub points: Vec<Point>,
}

/// A line, and before it the calls through which it was inlined.
type Copy<'l> = Vec<(&'l [u8], u32)>;

/// The points of a line's instructions, from the best evidence to the weakest.
#[derive(Default)]
struct Evidence {
    telling: Vec<Point>,
    /// The first telling instruction of a function that it calls inline. Later ones may be in a loop.
    first_telling_inlined: Option<Point>,
    others: Vec<Point>,
    first_inlined: Option<Point>,
}

impl Evidence {
    fn best(self) -> Vec<Point> {
        let kinds = [
            self.telling,
            Vec::from_iter(self.first_telling_inlined),
            self.others,
            Vec::from_iter(self.first_inlined),
        ];
        let mut points = kinds.into_iter().find(|points| !points.is_empty()).unwrap_or_default();
        points.sort_unstable();
        points.dedup();
        // No guarded instruction runs more often than its block.
        let all = points.clone();
        points.retain(
            |point| !matches!(point, Point::Guarded { block, .. } if all.contains(&Point::Block(*block))),
        );
        points
    }
}

fn is_telling(instruction: &Instruction<'_>) -> bool {
    let mnemonic = instruction.mnemonic.get();
    matches!(
        instruction.class(),
        Class::Memory | Class::Shared | Class::Texture | Class::Asynchronous | Class::Tensor
    ) || instruction.flow() != Flow::Next
        || mnemonic.windows(4).any(|part| part == b"SETP")
        || [&b"BAR"[..], b"VOTE", b"VOTEU"].contains(&mnemonic)
}

/// Whether its line says nothing. The compiler puts loads of constants anywhere, and threads that have skipped a line pass
/// through its convergence barrier.
fn belongs_to_no_line(instruction: &Instruction<'_>) -> bool {
    let mnemonics = [&b"ULDC"[..], b"BSSY", b"BSYNC", b"BREAK", b"BMOV", b"YIELD", b"ENDCOLLECTIVE"];
    instruction.class() == Class::Constant || mnemonics.contains(&instruction.mnemonic.get())
}

fn copy_of<'l>(frames: &[&SourceFrame<'l>]) -> Copy<'l> {
    frames.iter().rev().map(|frame| (frame.file.get(), frame.line)).collect()
}

pub fn terms(function: Function<'_>, subroutines: &Subroutines) -> Vec<Term> {
    let (code, timings) = (function.instructions(), function.timings());
    let mut lines: BTreeMap<Copy<'_>, Evidence> = BTreeMap::new();
    // By the calls through which each was inlined, and its name.
    let mut functions: BTreeMap<(Copy<'_>, &[u8]), Term> = BTreeMap::new();
    // Where each subroutine is entered, by its start.
    let mut entries = BTreeMap::new();
    for block in events::original_blocks(function) {
        let (own_name, entry) = match subroutines.at(function, block[0]) {
            Some((_, name)) if subroutines::is_helper(name) => continue,
            Some((start, name)) => (name.as_bytes(), *entries.entry(start).or_insert(Point::Block(block[0]))),
            None => (function.name().get(), Point::Entry),
        };
        for &index in block.iter().filter(|&&index| !belongs_to_no_line(&code[index])) {
            let is_guarded = timings.instructions[index as usize].guard != warpld_plugin::abi::NO_REGISTER;
            let point =
                if is_guarded { Point::Guarded { block: block[0], index } } else { Point::Block(block[0]) };
            // What is inlined from the toolkit's headers counts as part of the user's line.
            let frames: Vec<_> =
                function.frames(index).iter().skip_while(|frame| frame.is_in_toolkit != 0).collect();
            let is_telling = is_telling(&code[index]);
            for (depth, frame) in
                frames.iter().enumerate().filter(|(_, frame)| frame.is_in_toolkit == 0 && frame.line != 0)
            {
                let evidence = lines.entry(copy_of(&frames[depth..])).or_default();
                match (depth, is_telling) {
                    (0, true) => evidence.telling.push(point),
                    (0, false) => evidence.others.push(point),
                    (_, true) => _ = evidence.first_telling_inlined.get_or_insert(point),
                    (_, false) => _ = evidence.first_inlined.get_or_insert(point),
                }

                let is_inlined = depth + 1 < frames.len();
                let name = if is_inlined { frame.inlined.get() } else { own_name };
                let term = functions.entry((copy_of(&frames[depth + 1..]), name)).or_insert_with(|| Term {
                    file: frame.file.to_string(),
                    line: frame.line,
                    function: String::from_utf8_lossy(name).into(),
                    points: vec![entry],
                });
                if is_inlined && term.file.as_bytes() == frame.file.get() {
                    term.line = term.line.min(frame.line);
                }
            }
        }
    }

    let points: BTreeMap<_, _> = lines.into_iter().map(|(copy, evidence)| (copy, evidence.best())).collect();
    let mut terms = Vec::new();
    for ((call, _), term) in functions {
        // An inlined function has run as often as its call.
        let points = if call.is_empty() { Some(term.points.clone()) } else { points.get(&call).cloned() };
        terms.extend(points.map(|points| Term { points, ..term }));
    }
    for (copy, points) in points {
        if let Some(&(file, line)) = copy.last() {
            terms.push(Term {
                file: String::from_utf8_lossy(file).into(),
                line,
                function: String::new(),
                points,
            });
        }
    }
    terms
}

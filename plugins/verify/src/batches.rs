//! Follows each product of a warpgroup until a `WARPGROUP.DEPBAR` proves its batch done.
//!
//! Such products take no scoreboard. They form batches, which finish in order, and a `WARPGROUP.DEPBAR` waits until
//! at most some number of batches remain.
//!
//! Invariant: each path counts the batches that have ended since the product issued, of which the first is the
//! product's. A wait thus proves the product done exactly if that count is above the wait's limit.
//!
//! ```text
//! HGMMA R24, ..., gsb0            the product, which ends its batch: the count is 1
//! HGMMA R56, ..., gsb0            2
//! WARPGROUP.DEPBAR.LE gsb0, 0x1   2 is above 1, so the product is done
//! FADD R0, R24, R56               for the second product the count is only 1: a hazard in R56
//! ```

use std::collections::HashSet;

use warpld_plugin::abi;

use crate::Hazard;
use crate::code::Code;

/// No instruction lets more batches remain than this.
const MOST_BATCHES: u8 = 8;

/// A path that has come as far as instruction `index`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Path {
    index: usize,
    ended_batches: u8,
}

pub fn check(code: &Code<'_>, hazards: &mut Vec<Hazard>) {
    for (producer, timing) in code.model.instructions.iter().enumerate() {
        if timing.has(abi::TIMING_IS_BATCHED) {
            follow(code, producer, hazards);
        }
    }
}

fn follow(code: &Code<'_>, producer: usize, hazards: &mut Vec<Hazard>) {
    let mut paths = Vec::new();
    let mut seen = HashSet::new();
    advance(code, Path { index: producer, ended_batches: 0 }, &mut paths);
    while let Some(path) = paths.pop() {
        let timing = &code.model.instructions[path.index];
        let is_done = timing.has(abi::TIMING_AWAITS_BATCHES) && path.ended_batches > timing.limit;
        if is_done || !seen.insert(path) {
            continue;
        }
        match clash(code, producer, path.index) {
            Some(hazard) => hazards.push(hazard),
            None => advance(code, path, &mut paths),
        }
    }
}

/// Adds a path for each instruction that can come next.
fn advance(code: &Code<'_>, path: Path, paths: &mut Vec<Path>) {
    let mut ended_batches = path.ended_batches;
    if code.model.instructions[path.index].has(abi::TIMING_ENDS_BATCH) {
        ended_batches = MOST_BATCHES.min(ended_batches + 1);
    }
    for &index in code.after(path.index) {
        paths.push(Path { index, ended_batches });
    }
}

fn clash(code: &Code<'_>, producer: usize, consumer: usize) -> Option<Hazard> {
    // Products follow each other in order.
    if code.model.instructions[consumer].has(abi::TIMING_IS_BATCHED) {
        return None;
    }
    let conflict =
        code.conflicts(producer, consumer).find(|conflict| conflict.first.file() == abi::FILE_GENERAL)?;
    let remedy = "it needs a WARPGROUP.DEPBAR before it".into();
    Some(Hazard { producer, consumer, what: conflict.still_in_use(), remedy })
}

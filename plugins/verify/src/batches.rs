//! Follows each product of a warpgroup until a `WARPGROUP.DEPBAR` proves its batch done.

use std::collections::HashSet;

use warpld_plugin::abi;

use crate::Hazard;
use crate::code::{Code, verb};

/// No instruction lets more batches remain than this.
const MOST_BATCHES: u8 = 8;

pub fn check(code: &Code<'_>, hazards: &mut Vec<Hazard>) {
    for (producer, timing) in code.model.instructions.iter().enumerate() {
        if timing.has(abi::TIMING_IS_BATCHED) {
            follow(code, producer, hazards);
        }
    }
}

fn follow(code: &Code<'_>, producer: usize, hazards: &mut Vec<Hazard>) {
    let ends_batch = |index: usize| u8::from(code.model.instructions[index].has(abi::TIMING_ENDS_BATCH));
    // Each path has how many batches have ended since the product issued. The first of these is its own.
    let mut paths: Vec<_> = code.after(producer).iter().map(|&next| (next, ends_batch(producer))).collect();
    let mut seen = HashSet::new();
    while let Some((index, ended)) = paths.pop() {
        let timing = &code.model.instructions[index];
        if !seen.insert((index, ended)) || timing.has(abi::TIMING_AWAITS_BATCHES) && ended > timing.limit {
            continue;
        }
        // Products follow each other in order.
        if !timing.has(abi::TIMING_IS_BATCHED)
            && let Some((_, first, second)) =
                code.conflicts(producer, index).find(|(_, first, _)| first.file() == abi::FILE_GENERAL)
        {
            let state = if first.writes() { "written" } else { "read" };
            let what = format!("{} {}, which may still be being {state} by", verb(second), second.name());
            let remedy = "it needs a WARPGROUP.DEPBAR before it".into();
            hazards.push(Hazard { producer, consumer: index, what, remedy });
            continue;
        }
        let ended = MOST_BATCHES.min(ended + ends_batch(index));
        paths.extend(code.after(index).iter().map(|&next| (next, ended)));
    }
}

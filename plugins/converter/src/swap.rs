//! `swap`: exchanges independent neighbours where that lowers the modelled cycles.
//!
//! Each instruction in turn is tried in the places just above it, and goes to the one where the code around it is
//! fastest. It passes only pure instructions, and the host says which of those it depends on. A block's new order is kept only
//! if the whole block gains.
//!
//! Invariant: two instructions keep their order if there is a dependence between them.
//!
//! ```text
//! before             after
//! FADD R1, R0, R0    FADD R1, R0, R0
//! FMUL R2, R1, R1    FADD R3, R4, R4    it fills a cycle in which the FMUL would only wait for R1
//! FADD R3, R4, R4    FMUL R2, R1, R1
//! ```

use warpld_plugin::abi::Fact;
use warpld_plugin::{Function, Info, Link, Pass, Result};

use crate::code::Code;
use crate::dataflow::{self, Step};
use crate::{CHANGES, STATISTICS, report};

/// How many instructions on either side of an exchange are timed.
const WINDOW: usize = 12;
/// How far an instruction may move up at once.
const REACH: usize = 6;

/// The phases swap1 to swap6.
pub struct Swap;

impl Pass for Swap {
    const INFO: Info = Info::for_each_function("swap", "Reorders independent arithmetic to save cycles")
        .knobs(&[STATISTICS])
        .invalidates(&[Fact::SCHEDULE])
        .emits(&[CHANGES]);

    fn run(link: &Link<'_>) -> Result {
        let Some(code) = Code::new(link) else { return Ok(()) };
        let function = link.this_function();
        let mut order: Vec<_> = (0..code.instructions.len() as u32).collect();
        let mut saved = 0;
        for block in &code.blocks {
            let old: Vec<_> = Code::range(block).collect();
            let new = reorder(function, &code, old.clone());
            if new == old {
                continue;
            }
            let gain = cycles(&code, &old).saturating_sub(cycles(&code, &new));
            if gain == 0 {
                continue;
            }
            saved += gain;
            let steps: Vec<_> = new.iter().map(|&index| Step::unchanged(&code, index)).collect();
            dataflow::check(link, &code, block, &steps)?;
            for (place, index) in Code::range(block).zip(new) {
                order[place] = index as u32;
            }
        }
        if saved != 0 {
            function.reorder(&order);
        }
        report(link, saved, "modelled cycles saved");
        Ok(())
    }
}

fn reorder(function: Function<'_>, code: &Code<'_>, mut order: Vec<usize>) -> Vec<usize> {
    for place in 1..order.len() {
        let best = best_place(function, code, &order, place);
        order[best..=place].rotate_right(1);
    }
    order
}

/// Where the instruction at `place` of `order` should go. Of equally good places, it takes the nearest.
fn best_place(function: Function<'_>, code: &Code<'_>, order: &[usize], place: usize) -> usize {
    let highest = place - passable(function, code, &order[place.saturating_sub(REACH)..place], order[place]);
    if highest == place {
        return place;
    }
    let start = place.saturating_sub(WINDOW);
    let window = &order[start..order.len().min(place + WINDOW)];
    let cycles_if_moved_to = |&target: &usize| {
        let mut tried = window.to_vec();
        tried[target - start..=place - start].rotate_right(1);
        cycles(code, &tried)
    };
    (highest..=place).rev().min_by_key(cycles_if_moved_to).unwrap_or(place)
}

/// How many of the instructions `above` an instruction may pass, from the last on.
fn passable(function: Function<'_>, code: &Code<'_>, above: &[usize], index: usize) -> usize {
    if !code.is_pure[index] {
        return 0;
    }
    let pure = || above.iter().rev().take_while(|&&other| code.is_pure[other]);
    let Some(&first) = pure().min() else { return 0 };
    let dependences = function.dependences(index as u32, first as u32);
    pure().take_while(|&&other| dependences.iter().all(|row| row.instruction as usize != other)).count()
}

/// When the last of them issues, counting stalls alone.
fn cycles(code: &Code<'_>, order: &[usize]) -> usize {
    let mut issue_times: Vec<usize> = Vec::with_capacity(order.len());
    for (place, &later) in order.iter().enumerate() {
        let mut time = 0;
        for before in place.saturating_sub(WINDOW)..place {
            time = time.max(issue_times[before] + usize::from(distance(code, order[before], later)));
        }
        issue_times.push(time);
    }
    issue_times.last().copied().unwrap_or(0)
}

/// The cycles that must pass from one instruction to a later one.
fn distance(code: &Code<'_>, earlier: usize, later: usize) -> u8 {
    let (first, second) = (&code.model.instructions[earlier], &code.model.instructions[later]);
    let for_issuing = code.model.latency(first.kind, second.kind).safe.max(first.stall.safe);
    for_issuing.max(register_distance(code, earlier, later).unwrap_or(0))
}

/// The cycles from one instruction to a later one, if they share a register that either writes.
fn register_distance(code: &Code<'_>, earlier: usize, later: usize) -> Option<u8> {
    let mut longest = None;
    for first in code.model.accesses(earlier) {
        for second in code.model.accesses(later) {
            if first.reg == second.reg && (first.writes() || second.writes()) {
                longest = longest.max(Some(code.model.latency(first.kind, second.kind).safe));
            }
        }
    }
    longest
}

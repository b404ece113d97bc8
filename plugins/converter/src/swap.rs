//! `swap`: exchanges independent neighbours where that lowers the modelled cycles.

use warpld_plugin::abi::Fact;
use warpld_plugin::{Info, Link, Pass, Result};

use crate::code::Code;
use crate::{CHANGES, STATISTICS, dataflow, report};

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
        let (Some(code), mut saved) = (Code::new(link), 0) else { return Ok(()) };
        for block in &code.blocks {
            let old: Vec<_> = Code::range(block).collect();
            let new = reorder(&code, old.clone());
            if new == old {
                continue;
            }
            let gain = cycles(&code, &old).saturating_sub(cycles(&code, &new));
            if gain == 0 {
                continue;
            }
            saved += gain;
            let steps: Vec<_> =
                new.iter().map(|&index| (index, code.instructions[index as u32].word)).collect();
            dataflow::check(link, &code, block, &steps)?;
            for (&place, &(_, word)) in old.iter().zip(&steps).filter(|(place, (index, _))| *place != index) {
                link.replace_word(link.function(), place as u32, word);
            }
        }
        report(link, saved, "modelled cycles saved");
        Ok(())
    }
}

/// The cycles from one instruction to a later one, if they share a register that either writes.
fn dependence(code: &Code<'_>, earlier: usize, later: usize) -> Option<u8> {
    let pairs = code
        .model
        .accesses(earlier)
        .iter()
        .flat_map(|one| code.model.accesses(later).iter().map(move |other| (one, other)));
    let conflicts = pairs.filter(|(one, other)| one.reg == other.reg && (one.writes() || other.writes()));
    conflicts.map(|(one, other)| code.model.latency(one.kind, other.kind).safe).max()
}

/// When the last of them issues, counting stalls alone.
fn cycles(code: &Code<'_>, order: &[usize]) -> usize {
    let mut times: Vec<usize> = Vec::with_capacity(order.len());
    for (place, &later) in order.iter().enumerate() {
        let ready = |before: usize| {
            let (first, second) = (&code.model.instructions[order[before]], &code.model.instructions[later]);
            let apart = code.model.latency(first.kind, second.kind).safe.max(first.stall.safe);
            times[before] + usize::from(dependence(code, order[before], later).unwrap_or(0).max(apart))
        };
        times.push((place.saturating_sub(WINDOW)..place).map(ready).max().unwrap_or(0));
    }
    times.last().copied().unwrap_or(0)
}

fn reorder(code: &Code<'_>, mut order: Vec<usize>) -> Vec<usize> {
    for place in 1..order.len() {
        let moved = order[place];
        let can_pass = |&before: &usize| {
            code.is_pure[moved]
                && code.is_pure[order[before]]
                && dependence(code, order[before], moved).is_none()
        };
        let targets: Vec<_> = (place.saturating_sub(REACH)..place).rev().take_while(can_pass).collect();
        if targets.is_empty() {
            continue;
        }
        let start = place.saturating_sub(WINDOW);
        let window = &order[start..order.len().min(place + WINDOW)];
        let cost = |&target: &usize| {
            let mut tried = window.to_vec();
            tried[target - start..=place - start].rotate_right(1);
            cycles(code, &tried)
        };
        let best = [place].into_iter().chain(targets).min_by_key(cost).unwrap_or(place);
        order[best..=place].rotate_right(1);
    }
    order
}

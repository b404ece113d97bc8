//! Puts faults into words, with their places.

use super::block::Block;
use super::{Context, Grid, Wait, coordinates};
use crate::fault::Problem;
use crate::lanes::{WARP_SIZE, first};
use crate::{Fault, FaultKind};

/// A deadlock's message lists at most so many groups of threads.
const MOST_WAITS: usize = 8;

fn triple([x, y, z]: [u32; 3]) -> String {
    format!("({x},{y},{z})")
}

fn thread(grid: &Grid<'_>, warp: u32, lane: usize) -> String {
    triple(coordinates(u64::from(warp) * WARP_SIZE as u64 + lane as u64, grid.launch.block))
}

fn with_line(grid: &Grid<'_>, index: u32) -> String {
    let line = grid.module.source_line(index).map(|line| format!(" ({line})"));
    grid.module.code.describe(index) + &line.unwrap_or_default()
}

pub fn problem(context: &Context<'_>, index: u32, problem: Problem) -> Fault {
    let (grid, module) = (context.grid, context.grid.module);
    let mut fault = Fault::new(problem.kind, format!("{} {}", module.code.describe(index), problem.action));
    fault.notes.extend(module.source_line(index).map(|line| format!("at {line}")));
    if let Some(earlier) = problem.earlier {
        fault.text += &format!(" {}", module.code.describe(earlier));
        fault
            .notes
            .extend(module.source_line(earlier).map(|line| format!("the earlier instruction is at {line}")));
    }
    let lanes = if context.lanes == 0 { context.warp.paths.active } else { context.lanes };
    let thread = thread(grid, context.warp.number, problem.lane.unwrap_or(first(lanes)));
    let (block, kernel) = (triple(context.block.index), grid.kernel.readable_name());
    fault.notes.push(format!(
        "in thread {thread} of block {block} of kernel '{kernel}', on sm_{}",
        grid.chip.number
    ));
    fault.notes.extend(problem.note);
    fault
}

/// A fault of a whole block, with a note on where its threads are.
fn of_block(kind: FaultKind, what: &str, grid: &Grid<'_>, block: &Block) -> Fault {
    let (index, kernel) = (triple(block.common.index), grid.kernel.readable_name());
    let mut fault = Fault::new(kind, format!("Block {index} of kernel '{kernel}' {what}"));
    for warp in &block.warps {
        let running = (warp.paths.active, warp.paths.next, Wait::Nothing);
        let parked = warp.paths.parked.iter().map(|path| (path.lanes, path.next, path.wait));
        for (lanes, next, wait) in parked.chain([running]).filter(|&(lanes, ..)| lanes != 0) {
            if fault.notes.len() == MOST_WAITS {
                return fault;
            }
            let (state, index) = match wait {
                Wait::Nothing => ("is at", next),
                _ => ("waits at", next - 1),
            };
            let (thread, others) = (thread(grid, warp.number, first(lanes)), lanes.count_ones() - 1);
            fault
                .notes
                .push(format!("thread {thread}, with {others} more, {state} {}", with_line(grid, index)));
        }
    }
    fault
}

pub fn deadlock(grid: &Grid<'_>, block: &Block) -> Fault {
    of_block(FaultKind::Deadlock, "is in a deadlock: all its threads wait", grid, block)
}

pub fn endless_wait(grid: &Grid<'_>, block: &Block) -> Fault {
    of_block(
        FaultKind::Deadlock,
        "is in a deadlock: it polls memory that no running thread changes",
        grid,
        block,
    )
}

pub fn too_long(grid: &Grid<'_>, block: &Block) -> Fault {
    let what = format!("has not ended after {} instructions", grid.settings.instruction_limit);
    of_block(FaultKind::Endless, &what, grid, block)
}

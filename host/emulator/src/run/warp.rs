//! The state of one warp.

use std::hash::BuildHasher;

use super::Grid;
use super::paths::Paths;
use super::registers::Registers;
use crate::check::Flight;
use crate::lanes::{ALL, Lanes, Mask, WARP_SIZE, lanes_of};

/// An asynchronous copy to shared memory that has not landed.
pub struct Copy {
    pub issued: u64,
    pub offset: usize,
    pub size: usize,
    pub bytes: [u8; 16],
}

/// Finds the lanes that go in circles, by Brent's method: each compares its state at a backward branch with one that
/// it has kept, and keeps a new one after 1, 2, 4 and so on branches.
#[derive(Default)]
pub struct Watch {
    pub has_run: Mask,
    circling: Mask,
    branches: Lanes<u32>,
    kept_hashes: Lanes<u64>,
}

pub struct Warp {
    /// Its place in the block.
    pub number: u32,
    pub registers: Registers,
    pub paths: Paths,
    pub flight: Flight,
    /// The stack of each lane in turn. It is empty until it is first used.
    pub stacks: Vec<u8>,
    /// Whether the stack has no declared bound, as with recursion or `alloca`.
    pub has_open_stack: bool,
    /// The oldest first.
    pub copies: Vec<Copy>,
    pub barrier_votes: Mask,
    pub barrier_result: u32,
    pub watch: Option<Box<Watch>>,
}

impl Warp {
    pub fn new(grid: &Grid<'_>, number: u32) -> Self {
        let threads = (grid.threads() - number * WARP_SIZE as u32).min(WARP_SIZE as u32);
        Self {
            number,
            registers: Registers::new(grid.kernel.registers),
            paths: Paths::new(grid.kernel.entry, ALL >> (WARP_SIZE as u32 - threads)),
            flight: Flight::new(grid.kernel.registers),
            stacks: Vec::new(),
            has_open_stack: !grid.kernel.has_stack_bound,
            copies: Vec::new(),
            barrier_votes: 0,
            barrier_result: 0,
            watch: None,
        }
    }

    /// Notes that `lanes` go back to the instruction `target`.
    pub fn watch_branch(&mut self, lanes: Mask, target: u32) {
        let watch = self.watch.get_or_insert_default();
        for lane in lanes_of(lanes & !watch.circling) {
            let hash =
                foldhash::quality::FixedState::default().hash_one((target, self.registers.of_lane(lane)));
            watch.circling |= Mask::from(hash == watch.kept_hashes[lane]) << lane;
            watch.branches[lane] += 1;
            if watch.branches[lane].is_power_of_two() {
                watch.kept_hashes[lane] = hash;
            }
        }
    }

    /// Whether each lane that has run under watch goes in circles.
    pub fn is_circling(&self) -> bool {
        self.watch.as_ref().is_none_or(|watch| watch.has_run & !watch.circling == 0)
    }
}

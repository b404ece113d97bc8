//! Runs a launch.
//!
//! Blocks run one after the other, each to its end. A block that keeps polling memory gives way to the others, since
//! it may be waiting for one of them. [`parallel`] gets the same results on several threads where it can.

mod access;
mod barriers;
mod block;
mod constants;
mod context;
mod parallel;
mod paths;
mod registers;
mod report;
mod warp;

use std::collections::VecDeque;

pub use access::{Global, SHARED_WINDOW, Space};
pub use barriers::{Arrival, Reduction};
pub use context::Context;
pub use paths::{Gathered, Wait};

use self::block::{Block, Progress};
use self::constants::Constants;
use crate::fault::{Step, Stop};
use crate::{Chip, Device, Fault, FaultKind, Kernel, Launch, Module, Settings, Work};

/// After so many rounds in which every thread has only gone in circles, none will ever get out.
const HOPELESS_ROUNDS: u32 = 3;

/// What all blocks of a launch have in common.
pub struct Grid<'g> {
    pub module: &'g Module,
    pub kernel: &'g Kernel,
    pub launch: Launch<'g>,
    pub chip: Chip,
    constants: Constants,
    settings: Settings,
    /// Counts the device's launches.
    number: u64,
    /// The bytes of stack that each thread really has, which may be more than the kernel declares.
    stack_capacity: u32,
}

impl Grid<'_> {
    fn blocks(&self) -> u64 {
        self.launch.grid.iter().map(|&size| u64::from(size)).product()
    }

    fn threads(&self) -> u32 {
        self.launch.block.iter().product()
    }

    /// Where the kernel's own shared memory starts.
    fn shared_start(&self) -> u32 {
        self.module.arch.reserved_shared() as u32
    }

    pub fn constants(&self, bank: u8, offset: u32, size: usize) -> Step<&[u8]> {
        self.constants.bytes(bank, offset, size)
    }

    /// The size of all that a block has. Before sm_90, what the system reserves comes last.
    fn shared_end(&self) -> u32 {
        let end = self.shared_start() + self.kernel.shared + self.launch.dynamic_shared;
        if self.shared_start() == 0 && self.kernel.uses_reserved_shared {
            self.constants.reserved_shared.end
        } else {
            end
        }
    }

    /// What `SR_SMEMSZ` reads as. It always includes the reserved part.
    pub fn shared_with_reserve(&self) -> u32 {
        (self.kernel.shared + self.launch.dynamic_shared).next_multiple_of(Chip::SHARED_STEP)
            + self.chip.reserved_shared
    }
}

/// The x, y and z of the element with this number.
pub fn coordinates(number: u64, size: [u32; 3]) -> [u32; 3] {
    let [width, height, _] = size.map(u64::from);
    [number % width, number / width % height, number / width / height].map(|part| part as u32)
}

pub fn run(device: &mut Device, module: &Module, kernel: &Kernel, launch: Launch<'_>) -> Result<Work, Fault> {
    check_resources(device.chip, kernel, launch)?;
    let grid = Grid {
        module,
        kernel,
        launch,
        chip: device.chip,
        constants: Constants::new(device, module, kernel, launch)?,
        settings: device.settings,
        number: device.launches,
        stack_capacity: kernel.stack.max(device.stack_limit).min(Chip::LARGEST_STACK).next_multiple_of(16),
    };
    let (finished, mut work) = parallel::run(&grid, device);
    let outcome = run_in_order(&grid, device, finished, &mut work);
    grid.constants.release(&mut device.memory);
    outcome.map(|()| work)
}

fn check_resources(chip: Chip, kernel: &Kernel, launch: Launch<'_>) -> Result<(), Fault> {
    let name = kernel.readable_name();
    if kernel.blocks_per_cluster > 1 {
        let text = format!("'{name}' needs clusters of blocks, which the emulator does not have");
        return Err(Fault::new(FaultKind::Unsupported, text));
    }
    let shared = u64::from(kernel.shared) + u64::from(launch.dynamic_shared);
    if shared > chip.largest_shared().into() || kernel.stack > Chip::LARGEST_STACK {
        let text = format!("'{name}' declares more shared memory or stack than sm_{} has", chip.number);
        return Err(Fault::new(FaultKind::BadCubin, text));
    }
    Ok(())
}

fn run_in_order(grid: &Grid<'_>, device: &mut Device, mut next: u64, work: &mut Work) -> Result<(), Fault> {
    let occupancy = grid.chip.occupancy(grid.kernel, grid.threads(), grid.launch.dynamic_shared);
    let most_resident = (occupancy.max(1) * Chip::MULTIPROCESSORS) as usize;
    let mut resident = VecDeque::new();
    // How many turns in a row have changed nothing, and in how many of those the block has provably gone in circles.
    let (mut idle_turns, mut circling_turns) = (0, 0);
    loop {
        if next < grid.blocks() && resident.len() < most_resident {
            resident.push_front(Block::new(grid, next));
            next += 1;
            idle_turns = 0;
        }
        let count = resident.len();
        let Some(mut block) = resident.pop_front() else { return Ok(()) };
        match block.run(grid, Global::Direct(device), idle_turns >= count) {
            Ok(Progress::Finished) => {
                *work += block.work();
                (idle_turns, circling_turns) = (0, 0);
                continue;
            }
            Ok(Progress::Polling) => (idle_turns, circling_turns) = (0, 0),
            Ok(Progress::Idle) => (idle_turns, circling_turns) = (idle_turns + 1, 0),
            Ok(Progress::Circling) => circling_turns += 1,
            Err(Stop::Fault(fault)) => return Err(*fault),
            // Nothing else stops a block that has the memory to itself.
            Err(_) => {
                *work += block.work();
                device.has_failed_assertion = true;
                return Ok(());
            }
        }
        if circling_turns >= HOPELESS_ROUNDS as usize * count {
            return Err(report::endless_wait(grid, &block));
        }
        resident.push_back(block);
    }
}

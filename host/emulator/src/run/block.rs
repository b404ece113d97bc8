//! A block of threads. Its warps take turns whose order and lengths come from the seed.

use super::barriers::Barriers;
use super::warp::Warp;
use super::{Context, Global, Grid, coordinates, report};
use crate::Work;
use crate::fault::{Step, Stop};
use crate::lanes::WARP_SIZE;

/// The most instructions in one turn of a warp.
const LONGEST_TURN: u32 = 256;
/// A block gives way after so many polls, or after more while it is being watched for a deadlock.
const POLLS: u64 = 512;
const WATCHED_POLLS: u64 = 1 << 14;
/// A block that runs beside others may wait for a store that it cannot see, so it gets only so many instructions.
const MOST_BUFFERED_INSTRUCTIONS: u64 = 1 << 25;
/// Memory and registers start with this in each byte, so that code which counts on zeros shows.
pub const GARBAGE: u8 = 0xcd;

/// What the warps of a block have in common.
pub struct Common {
    pub number: u64,
    pub index: [u32; 3],
    pub shared: Vec<u8>,
    pub barriers: Barriers,
    pub random: fastrand::Rng,
    pub instructions: u64,
    /// The nanoseconds that its threads have slept.
    pub slept: u64,
    /// Counts the instructions with which a thread might wait for another: atomics, strong loads and sleeps.
    pub polls: u64,
    /// Whether it has done anything in this turn that a waiting thread could notice.
    pub has_effect: bool,
    /// Whether its warps look out for going in circles.
    pub is_watched: bool,
}

pub struct Block {
    pub common: Common,
    pub warps: Vec<Warp>,
}

/// How a block's turn has ended.
pub enum Progress {
    Finished,
    /// It has polled a lot, and also changed something.
    Polling,
    /// It has polled a lot, and changed nothing but registers.
    Idle,
    /// Moreover each thread that ran has come back to an earlier state.
    Circling,
}

impl Block {
    pub fn new(grid: &Grid<'_>, number: u64) -> Self {
        let mut seeds = fastrand::Rng::with_seed(grid.settings.seed);
        let seed = seeds.u64(..)
            ^ grid.number.wrapping_mul(seeds.u64(..) | 1)
            ^ number.wrapping_mul(seeds.u64(..) | 1);
        let common = Common {
            number,
            index: coordinates(number, grid.launch.grid),
            shared: vec![GARBAGE; grid.shared_end() as usize],
            barriers: Barriers::default(),
            random: fastrand::Rng::with_seed(seed),
            instructions: 0,
            slept: 0,
            polls: 0,
            has_effect: false,
            is_watched: false,
        };
        let warps =
            (0..grid.threads().div_ceil(WARP_SIZE as u32)).map(|number| Warp::new(grid, number)).collect();
        Self { common, warps }
    }

    pub fn work(&self) -> Work {
        Work {
            instructions: self.common.instructions,
            cycles: self.warps.iter().map(|warp| warp.flight.cycles).sum(),
        }
    }

    pub fn run(&mut self, grid: &Grid<'_>, mut global: Global<'_>, is_watched: bool) -> Step<Progress> {
        (self.common.polls, self.common.has_effect, self.common.is_watched) = (0, false, is_watched);
        for warp in &mut self.warps {
            warp.watch = None;
        }
        let mut ready: Vec<usize> = Vec::new();
        while self.common.polls < if is_watched { WATCHED_POLLS } else { POLLS } {
            if ready.is_empty() {
                ready.extend((0..self.warps.len()).filter(|&number| self.warps[number].paths.is_ready()));
                self.common.random.shuffle(&mut ready);
            }
            let Some(number) = ready.pop() else {
                if self.warps.iter().all(|warp| warp.paths.alive == 0) {
                    return Ok(Progress::Finished);
                }
                return Err(report::deadlock(grid, self).into());
            };
            let length = self.common.random.u32(1..=LONGEST_TURN);
            Context::new(grid, &mut self.common, &mut self.warps[number], global.reborrow()).run(length)?;
            self.common.has_effect |= self.common.barriers.release(&mut self.warps);
            if self.common.instructions > grid.settings.instruction_limit {
                return Err(report::too_long(grid, self).into());
            }
            if matches!(global, Global::Buffered(..)) && self.common.instructions > MOST_BUFFERED_INSTRUCTIONS
            {
                return Err(Stop::NeedsOrder);
            }
        }
        Ok(if self.common.has_effect {
            Progress::Polling
        } else if is_watched && self.warps.iter().all(Warp::is_circling) {
            Progress::Circling
        } else {
            Progress::Idle
        })
    }
}

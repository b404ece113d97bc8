//! Runs blocks on several threads, with just the results that they would have one after the other.
//!
//! Each block of a batch sees global memory as it was before the batch, and its stores go to a [`Journal`]. The
//! journals are then applied in order. That is right as long as no block has read what it or an earlier one has
//! written. The first block for which that is in doubt, or that does anything else whose order matters, is dropped
//! with all later ones, and the rest of the launch runs in order.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::block::{Block, Progress};
use super::{Global, Grid};
use crate::fault::{Step, Stop};
use crate::{Device, Memory, Work};

/// The first block runs alone. Threads are only started if, by its measure, the others take this many instructions.
const WORTH_THREADS: u64 = 20_000;
/// A batch should give each thread about so many instructions.
const BATCH_INSTRUCTIONS: u64 = 500_000;
/// This bounds the memory that one journal takes.
const MOST_STORES: usize = 1 << 20;
/// A block that reads between its own stores only runs beside others while it has made at most so many.
const MOST_SEARCHED: usize = 256;

/// For each region of memory, the range from the first to the last byte that was touched.
#[derive(Default)]
struct Extents(Vec<(u64, Range<u64>)>);

impl Extents {
    fn add(&mut self, region: u64, bytes: Range<u64>) {
        match self.0.iter_mut().find(|(known, _)| *known == region) {
            Some((_, extent)) => *extent = extent.start.min(bytes.start)..extent.end.max(bytes.end),
            None => self.0.push((region, bytes)),
        }
    }

    fn meets(&self, bytes: &Range<u64>) -> bool {
        self.0.iter().any(|(_, extent)| extent.start < bytes.end && bytes.start < extent.end)
    }
}

/// What one block has done to global memory.
#[derive(Default)]
pub struct Journal {
    read: Extents,
    written: Extents,
    /// The address and size of each store.
    stores: Vec<(u64, usize)>,
    values: Vec<u8>,
}

impl Journal {
    pub fn note_read(&mut self, region: u64, bytes: Range<u64>) -> Step {
        let overlaps = |&(start, size): &(u64, usize)| start < bytes.end && bytes.start < start + size as u64;
        if self.written.meets(&bytes)
            && (self.stores.len() > MOST_SEARCHED || self.stores.iter().any(overlaps))
        {
            return Err(Stop::NeedsOrder);
        }
        self.read.add(region, bytes);
        Ok(())
    }

    pub fn store(&mut self, region: u64, address: u64, value: &[u8]) -> Step {
        if self.values.len() >= 16 * MOST_STORES || self.stores.len() >= MOST_STORES {
            return Err(Stop::NeedsOrder);
        }
        self.written.add(region, address..address + value.len() as u64);
        self.values.extend_from_slice(value);
        match self.stores.last_mut() {
            Some((start, size)) if *start + *size as u64 == address && *start >= region => {
                *size += value.len()
            }
            _ => self.stores.push((address, value.len())),
        }
        Ok(())
    }

    fn apply(&self, memory: &mut Memory) {
        let mut values = &self.values[..];
        for &(address, size) in &self.stores {
            let value;
            (value, values) = values.split_at(size);
            memory.bytes_mut(address, size).expect("the store was checked").copy_from_slice(value);
        }
    }
}

/// `None` if the block has to run in order. It will then meet any fault again.
fn attempt(grid: &Grid<'_>, memory: &Memory, number: u64) -> Option<(Journal, Work)> {
    let (mut block, mut journal) = (Block::new(grid, number), Journal::default());
    let progress = block.run(grid, Global::Buffered(memory, &mut journal), false);
    matches!(progress, Ok(Progress::Finished)).then(|| (journal, block.work()))
}

/// The blocks that have run, in order. Some may be missing.
fn attempt_all(grid: &Grid<'_>, memory: &Memory, batch: Range<u64>) -> Vec<(u64, Journal, Work)> {
    let next = AtomicU64::new(batch.start);
    let work = || {
        let mut finished = Vec::new();
        loop {
            let number = next.fetch_add(1, Relaxed);
            if number >= batch.end {
                return finished;
            }
            match attempt(grid, memory, number) {
                Some((journal, work)) => finished.push((number, journal, work)),
                None => next.store(batch.end, Relaxed),
            }
        }
    };
    let mut finished = std::thread::scope(|scope| {
        let count = (grid.settings.threads.get() as u64).min(batch.end - batch.start);
        let spawn = |_| std::thread::Builder::new().spawn_scoped(scope, work).ok();
        let helpers: Vec<_> = (1..count).filter_map(spawn).collect();
        let mut finished = work();
        for helper in helpers {
            finished.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        finished
    });
    finished.sort_by_key(|&(number, ..)| number);
    finished
}

/// Runs the first blocks of the grid. Returns how many those are, and their work.
pub fn run(grid: &Grid<'_>, device: &mut Device) -> (u64, Work) {
    let (mut next, mut total) = (0, Work::default());
    let threads = grid.settings.threads.get() as u64;
    // A block that is run again would be counted twice.
    if threads == 1 || grid.blocks() <= 2 || grid.settings.counts_lines {
        return (next, total);
    }
    let mut batch_size = 1;
    while next < grid.blocks() {
        let batch = next..grid.blocks().min(next + batch_size);
        let mut written = Extents::default();
        for (number, journal, work) in attempt_all(grid, &device.memory, batch.clone()) {
            if number != next || journal.read.0.iter().any(|(_, bytes)| written.meets(bytes)) {
                break;
            }
            journal.apply(&mut device.memory);
            for (region, bytes) in journal.written.0 {
                written.add(region, bytes);
            }
            total += work;
            next += 1;
        }
        if next < batch.end {
            break;
        }
        let per_block = (total.instructions / next).max(1);
        if per_block.saturating_mul(grid.blocks() - next) < WORTH_THREADS {
            break;
        }
        batch_size = threads * (BATCH_INSTRUCTIONS / per_block).max(2);
    }
    (next, total)
}

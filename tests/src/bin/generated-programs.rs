//! Runs random programs in the emulator, and keeps the files of each batch whose results differ from the host's.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use clap::{Parser, ValueEnum};
use warpld_tests::generated::{Batch, Mode};

const BATCH_SIZE: u32 = 25;

#[derive(Parser)]
struct Arguments {
    warpld: PathBuf,
    /// The number of an architecture; the oldest first
    #[arg(long, value_delimiter = ',', default_value = "90")]
    arch: Vec<u32>,
    /// [default: all]
    #[arg(long, value_delimiter = ',')]
    mode: Vec<Mode>,
    #[arg(long, default_value_t = 0)]
    first_seed: u32,
    #[arg(long, default_value_t = 100)]
    count: u32,
}

fn main() -> ExitCode {
    let Arguments { warpld, arch, mode, first_seed, count } = Arguments::parse();
    let warpld = std::path::absolute(warpld).unwrap();
    let modes = if mode.is_empty() { Mode::value_variants() } else { &mode };
    let (next, end, wrong) = (AtomicU32::new(first_seed), first_seed + count, AtomicU32::new(0));
    let moves = AtomicU32::new(0);
    let work = || {
        for start in
            std::iter::repeat_with(|| next.fetch_add(BATCH_SIZE, Relaxed)).take_while(|&start| start < end)
        {
            let folder =
                tempfile::Builder::new().prefix(&format!("warpld-seeds-{start}-")).tempdir().unwrap();
            let seeds = start..end.min(start + BATCH_SIZE);
            let batch = Batch { folder: folder.path(), warpld: &warpld, seeds, architectures: &arch };
            let failures = batch.check(modes);
            moves.fetch_add(batch.moves(), Relaxed);
            if !failures.is_empty() {
                wrong.fetch_add(1, Relaxed);
                println!("in {}:\n{}", folder.keep().display(), failures.join(""));
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(work);
        }
    });
    let wrong = wrong.into_inner();
    println!("{count} programs for {arch:?} as {modes:?}: {wrong} batches have failed");
    if modes.contains(&Mode::Shuffled) {
        println!("{} instructions were moved", moves.into_inner());
    }
    if wrong == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

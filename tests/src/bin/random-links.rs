//! Compares a warpld with nvlink on random programs, and keeps the files of those that differ.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use clap::Parser;
use warpld_tests::random;

#[derive(Parser)]
struct Arguments {
    warpld: PathBuf,
    #[arg(long, default_value = "sm_90")]
    arch: String,
    #[arg(long, default_value_t = 0)]
    first_seed: u64,
    #[arg(long, default_value_t = 100)]
    count: u64,
}

fn main() -> ExitCode {
    let Arguments { warpld, arch, first_seed, count } = Arguments::parse();
    let warpld = std::path::absolute(warpld).unwrap();
    let (next, different, refused) = (AtomicU64::new(first_seed), AtomicU64::new(0), AtomicU64::new(0));
    let work = || {
        for seed in std::iter::repeat_with(|| next.fetch_add(1, Relaxed))
            .take_while(|&seed| seed < first_seed + count)
        {
            let folder = tempfile::Builder::new().prefix(&format!("warpld-seed-{seed}-")).tempdir().unwrap();
            let comparison = random::compare(folder.path(), &warpld, seed, &arch);
            let differences = comparison.differences();
            if !differences.is_empty() {
                different.fetch_add(1, Relaxed);
                println!(
                    "seed {seed}, in {}:\n    {}",
                    folder.keep().display(),
                    differences[..differences.len().min(5)].join("\n    ")
                );
            } else if comparison.nvlink.cubin.is_none() {
                refused.fetch_add(1, Relaxed);
            }
        }
    };
    std::thread::scope(|scope| {
        (0..std::thread::available_parallelism().map_or(1, usize::from)).for_each(|_| _ = scope.spawn(work))
    });
    let [different, refused] = [different, refused].map(AtomicU64::into_inner);
    let equivalent = count - different - refused;
    println!("{arch}: {equivalent} equivalent, {refused} refused by both, {different} different");
    if different == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

//! Runs the fuzzer for a while. `tests/fuzz` starts it with a limit on memory.

use std::collections::HashSet;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use clap::{Parser, ValueEnum};
use warpld_tests::fuzz::{Corpus, Fuzzer, Target};

const CASES: [&str; 8] =
    ["calls", "data", "math", "recursion", "shared-memory", "system-calls", "virtual", "weak"];
/// Rounds take milliseconds.
const HANG_SECONDS: u32 = 60;

#[derive(Parser)]
struct Arguments {
    warpld: PathBuf,
    /// By default, all in turn
    targets: Vec<Target>,
    /// The processor time for each target
    #[arg(long, default_value_t = 600)]
    seconds: u64,
    #[arg(long, default_value_t = 0)]
    first_seed: u64,
    /// Stop sooner, after this many rounds
    #[arg(long, default_value_t = u64::MAX)]
    rounds: u64,
}

static SEED: AtomicU64 = AtomicU64::new(0);

/// That of this process and its finished children, so that a busy machine does not shorten a run.
fn processor_time() -> Duration {
    let status = std::fs::read_to_string("/proc/self/stat").unwrap();
    let ticks = status.rsplit(") ").next().unwrap().split(' ').skip(11).take(4);
    Duration::from_millis(10 * ticks.map(|ticks| ticks.parse::<u64>().unwrap()).sum::<u64>())
}

fn watch_for_hangs() {
    let (mut last, mut seconds) = (u64::MAX, 0);
    while seconds < HANG_SECONDS {
        std::thread::sleep(Duration::from_secs(1));
        seconds = if std::mem::replace(&mut last, SEED.load(Relaxed)) == last { seconds + 1 } else { 0 };
    }
    println!("seed {last} hangs");
    std::process::exit(1);
}

/// Says which round it was when an allocation fails, or the stack overflows.
extern "C" fn on_abort(_: libc::c_int) {
    eprintln!("seed {} aborted", SEED.load(Relaxed));
}

fn main() -> ExitCode {
    let Arguments { warpld, targets, seconds, first_seed, rounds } = Arguments::parse();
    let (corpus, warpld) = (Corpus::build(&CASES), std::path::absolute(warpld).unwrap());
    let (fuzzer, mut faults) = (Fuzzer::new(&corpus, &warpld), HashSet::new());
    // SAFETY: the process is ending, so the worst that the handler can do is to lose its line.
    #[expect(unsafe_code)]
    unsafe {
        libc::signal(libc::SIGABRT, on_abort as *const () as usize)
    };
    std::thread::spawn(watch_for_hangs);
    for &target in if targets.is_empty() { Target::value_variants() } else { &targets } {
        let end = processor_time() + Duration::from_secs(seconds);
        let (mut count, mut taken, mut failed) = (0, 0, 0);
        while count < rounds && (count % 64 != 0 || processor_time() < end) {
            let seed = first_seed + count;
            SEED.store(seed, Relaxed);
            match fuzzer.round(target, seed) {
                Ok(is_taken) => taken += u64::from(is_taken),
                Err(fault) => {
                    failed += 1;
                    if faults.insert(fault.replace(|letter: char| letter.is_ascii_digit(), "")) {
                        println!("{target:?}, seed {seed}: {fault}");
                    }
                }
            }
            count += 1;
        }
        println!("{target:?}: {count} rounds, {taken} taken by warpld, {failed} faults");
    }
    if faults.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

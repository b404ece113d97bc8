//! Measures a warpld's `reschedule` and `verify` on cubins from ptxas, and lists the guards that it loses.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use warpld_tests::schedule::Score;

#[derive(Parser)]
struct Arguments {
    warpld: PathBuf,
    cubins: Vec<PathBuf>,
    /// How many hazards of each kind to plant in each function
    #[arg(long, default_value_t = 4)]
    rounds: u64,
}

fn main() -> ExitCode {
    let (arguments, mut score) = (Arguments::parse(), Score::default());
    let warpld = arguments.warpld.canonicalize().expect("warpld exists");
    arguments.cubins.iter().for_each(|cubin| score.add(&warpld, cubin, arguments.rounds));
    println!("{score}");
    if score.is_sound() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

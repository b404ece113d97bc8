//! Prints how two linked cubins differ, and fails if they do.

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use cubin::elf::names;
use warpld_tests::equivalence;

#[derive(Parser)]
struct Arguments {
    expected: PathBuf,
    found: PathBuf,
    /// Compare only the Mercury image's tables and data, for code that nvlink's finalizer rewrote
    #[arg(long)]
    mercury_only: bool,
}

fn main() -> ExitCode {
    let Arguments { expected, found, mercury_only } = Arguments::parse();
    let mut differences = equivalence::differences(&fs::read(expected).unwrap(), &fs::read(found).unwrap());
    differences
        .retain(|line| !mercury_only || line.starts_with(names::MERCURY) || line.starts_with("unreadable"));
    differences.iter().for_each(|line| println!("{line}"));
    if differences.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

//! Checks a warpld's listings and code edits against nvdisasm, on any cubins.

use std::path::PathBuf;
use std::process::{Command, ExitCode};

use clap::Parser;
use warpld_tests::{listing, tools};

#[derive(Parser)]
struct Arguments {
    warpld: PathBuf,
    /// The plugin built in plugins/examples/nop
    nop: PathBuf,
    cubins: Vec<PathBuf>,
}

fn main() -> ExitCode {
    let Arguments { warpld, nop, cubins } = Arguments::parse();
    let (output, mut failed, mut skipped) = (tempfile::NamedTempFile::new().unwrap(), 0, 0);
    for cubin in &cubins {
        let rewrite = || {
            let mut command = Command::new(&warpld);
            command.arg("rewrite").arg(cubin).arg("-o").arg(output.path());
            command
        };
        let mut faults = listing::printing_differences(&warpld, cubin);
        tools::succeed(rewrite().args(["--pipeline", "roundtrip"]));
        faults.extend(
            (std::fs::read(cubin).unwrap() != std::fs::read(&output).unwrap())
                .then(|| "the round trip changes it".into()),
        );
        let run = tools::run(
            rewrite().args(["--suppress", "no-capsule", "--pass", "nop", "--load-plugin"]).arg(&nop),
        );
        skipped += run.stderr.matches("nop: skipped").count();
        eprint!("{}", run.stderr);
        faults.extend(if run.status == Some(0) {
            listing::faults_after_nops(cubin, output.path())
        } else {
            vec!["the edit fails".into()]
        });
        if !faults.is_empty() {
            failed += 1;
            println!(
                "{}: {} faults\n    {}",
                cubin.display(),
                faults.len(),
                faults[..faults.len().min(3)].join("\n    ")
            );
        }
    }
    println!("{} cubins, {failed} with faults; {skipped} functions cannot move", cubins.len());
    if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

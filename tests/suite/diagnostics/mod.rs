//! Messages and reports.

mod catalogue;
mod explanations;
mod library;
mod policy;
mod rendering;
mod reports;
mod repro;

use crate::sandbox::Sandbox;

/// A kernel whose stack has no bound, which is worth a warning.
const RECURSIVE: &str = ".visible .func again() { call again, (); bar.sync 0; ret; } .visible .entry deep() { call again, (); ret; }";

impl Sandbox {
    /// The exit status and all that a link to `out.cubin` says, with the machine's folders left out.
    fn hear(&self, line: &str) -> (i32, String) {
        let run = self.warpld(&format!("{line} -o out.cubin"));
        (run.status.unwrap_or(-1), self.localised(&run.stderr))
    }

    fn localised(&self, text: &str) -> String {
        text.replace(&format!("{}/", self.folder().canonicalize().unwrap().display()), "")
            .replace(&*warpld_tests::tools::toolkit().to_string_lossy(), "$CUDA")
    }

    /// Requires a link to say each of `phrases`, in this order.
    #[track_caller]
    fn expect(&self, line: &str, phrases: &[&str]) {
        let (_, said) = self.hear(line);
        phrases.iter().fold(&said[..], |rest, phrase| {
            rest.split_once(phrase)
                .unwrap_or_else(|| panic!("{line}: no '{phrase}' at its place in:\n{said}"))
                .1
        });
    }
}

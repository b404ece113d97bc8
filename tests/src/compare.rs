//! Gives one command line to nvlink and to warpld, and compares all that comes out.

use std::fs;
use std::path::Path;

use crate::equivalence;
use crate::tools::{self, Run};

/// What one linker made of a command line.
pub struct Linked {
    pub run: Run,
    pub cubin: Option<Vec<u8>>,
    pub registration: Option<String>,
}

/// Links in `folder`, with `-v`, to files whose names start with `stem`.
fn link(toolkit: &Path, folder: &Path, linker: &Path, arguments: &[String], stem: &str) -> Linked {
    let (cubin, registration) = (format!("{stem}.cubin"), format!("{stem}.c"));
    for stale in [&cubin, &registration] {
        let _ = fs::remove_file(folder.join(stale));
    }
    let mut command = tools::command(folder, linker, arguments);
    command.args(["-v", "-o", &cubin, "--register-link-binaries", &registration]).env("CUDA_HOME", toolkit);
    Linked {
        run: tools::run(&mut command),
        cubin: fs::read(folder.join(cubin)).ok(),
        registration: fs::read_to_string(folder.join(registration)).ok(),
    }
}

impl Linked {
    /// The first line of each message, without the program's name. nvlink repeats some warnings.
    fn messages(&self, release: &str) -> Vec<String> {
        let lines = self.run.stderr.lines().filter_map(|line| Some(line.split_once(' ')?.1));
        let mut messages: Vec<_> =
            lines.filter(|line| !line.starts_with(' ')).map(|line| without_barriers(line, release)).collect();
        messages.dedup();
        messages
    }
}

/// From 13.4 nvlink reports a stale count for a kernel that has no barriers. The cubins have the counts too.
fn without_barriers(line: &str, release: &str) -> String {
    let is_count = |part: &&str| part.starts_with("used ") && part.ends_with(" barriers");
    let is_reliable = release < "13.4";
    line.split(", ").filter(|part| is_reliable || !is_count(part)).collect::<Vec<_>>().join(", ")
}

/// Both linkers' results.
pub struct Comparison {
    pub nvlink: Linked,
    pub warpld: Linked,
    release: &'static str,
}

impl Comparison {
    pub fn run(folder: &Path, warpld: &Path, arguments: &[String]) -> Self {
        Self::run_with(tools::release(), folder, warpld, arguments)
    }

    /// With the toolkit of `release`.
    pub fn run_with(release: &'static str, folder: &Path, warpld: &Path, arguments: &[String]) -> Self {
        let toolkit = tools::toolkit_of(release);
        Self {
            nvlink: link(&toolkit, folder, &toolkit.join("bin/nvlink"), arguments, "by-nvlink"),
            warpld: link(&toolkit, folder, warpld, arguments, "by-warpld"),
            release,
        }
    }

    /// Empty if warpld did as nvlink did. When the link fails, it may find more to say.
    pub fn differences(&self) -> Vec<String> {
        let (theirs, ours) = (&self.nvlink, &self.warpld);
        if theirs.run.status != ours.run.status {
            let outcome =
                |name, run: &Run| format!("{name} ended with {:?}: {:.2000}", run.status, run.stderr);
            return vec![outcome("nvlink", &theirs.run), outcome("warpld", &ours.run)];
        }
        let (expected, found) = (theirs.messages(self.release), ours.messages(self.release));
        let mut problems: Vec<_> = expected
            .iter()
            .filter(|line| !found.contains(line))
            .map(|line| format!("missing message: {line}"))
            .collect();
        if theirs.run.status != Some(0) {
            problems.extend(
                (ours.cubin.is_some() || ours.registration.is_some())
                    .then(|| "a failed link left a file".to_owned()),
            );
            return problems;
        }
        let report = |lines: &[String]| {
            lines.iter().filter(|line| line.starts_with("info")).map(ToString::to_string).collect::<Vec<_>>()
        };
        if problems.is_empty() && (expected.len() != found.len() || report(&expected) != report(&found)) {
            problems.push(format!("nvlink said {expected:?}, and warpld {found:?}"));
        }
        if theirs.registration != ours.registration {
            problems.push(format!("registered {:?} instead of {:?}", ours.registration, theirs.registration));
        }
        match (&theirs.cubin, &ours.cubin) {
            (Some(expected), Some(found)) => problems.extend(equivalence::differences(expected, found)),
            _ => problems.push("a cubin is missing".to_owned()),
        }
        problems
    }
}

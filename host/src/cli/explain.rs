//! `warpld explain`: what a code of a diagnostic means.

use std::ffi::OsString;
use std::io::Write;

use crate::diagnostics::{Descriptor, Diagnostics, Outcome, printable};
use crate::pipeline::{Pipeline, Request};

const WIDTH: usize = 100;

/// Describe a kind of message, or list all kinds. Those of a plugin need the plugin loaded.
#[derive(clap::Parser)]
#[command(name = "warpld", bin_name = "warpld explain")]
struct Arguments {
    /// Such as undefined-reference, or PASS.CODE
    code: Option<String>,
    #[command(flatten)]
    request: Request,
}

pub fn run(words: impl Iterator<Item = OsString>, diagnostics: &Diagnostics<'_>) -> Outcome {
    let Some(Arguments { code, request }) = super::parse(words, diagnostics)? else { return Ok(()) };
    let text = Pipeline::open(request.or_environment()).and_then(|pipeline| match code {
        Some(code) => pipeline.descriptor(&code, "explain").map(describe),
        None => Ok(pipeline
            .registry
            .descriptors()
            .map(|kind| format!("{:8} {}\n", kind.severity.label(), kind.code))
            .collect()),
    });
    // A closed pipe is the reader's choice.
    let _ = std::io::stdout().write_all(text.map_err(|problem| diagnostics.fatal(problem))?.as_bytes());
    Ok(())
}

fn describe(kind: &Descriptor) -> String {
    let mut lines = vec![format!("{} ({})\n", kind.code, kind.severity.label()), String::new()];
    for word in kind.explanation.split_whitespace().map(printable) {
        match lines.last_mut().filter(|line| line.len() + word.len() < WIDTH) {
            Some(line) if line.is_empty() => *line = word,
            Some(line) => *line += &format!(" {word}"),
            None => lines.push(word),
        }
    }
    if kind.is_adjustable() {
        lines.push(format!(
            "\n--suppress {} hides it, and a pipeline file can give it another severity.",
            kind.code
        ));
    }
    lines.join("\n") + "\n"
}

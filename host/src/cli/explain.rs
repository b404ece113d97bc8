//! `warpld explain`: what a code of a diagnostic means.

use crate::base::diagnostics::{Descriptor, Diagnostics, Outcome, printable};
use crate::driver::pipeline::{Pipeline, Request};

const WIDTH: usize = 100;

/// Describe a kind of message, or list all kinds. Those of a plugin need the plugin loaded.
#[derive(clap::Parser)]
#[command(name = "warpld", bin_name = "warpld explain")]
pub struct Arguments {
    /// Such as undefined-reference, or PASS.CODE
    code: Option<String>,
    #[command(flatten)]
    request: Request,
}

pub fn run(Arguments { code, request }: Arguments, diagnostics: &Diagnostics<'_>) -> Outcome {
    let text = Pipeline::open(request.or_environment()).and_then(|pipeline| match code {
        Some(code) => pipeline.descriptor(&code, "explain").map(describe),
        None => Ok(pipeline
            .registry
            .descriptors()
            .map(|kind| format!("{:8} {}\n", kind.severity.label(), kind.code))
            .collect()),
    });
    super::print(text.map_err(|problem| diagnostics.fatal(problem))?.as_bytes(), diagnostics)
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

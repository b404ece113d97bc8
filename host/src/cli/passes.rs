//! `warpld passes`: the passes on offer, and the order of a pipeline.

use std::fmt::Write as _;

use crate::base::diagnostics::{Diagnostics, Outcome};
use crate::driver::pipeline::{Pipeline, Request, Step};
use crate::plugin::Pass;

/// List the passes on offer with their options, and the steps that a link would run.
#[derive(clap::Parser)]
#[command(name = "warpld", bin_name = "warpld passes")]
pub struct Arguments {
    #[command(flatten)]
    request: Request,
}

pub fn run(Arguments { request }: Arguments, diagnostics: &Diagnostics) -> Outcome {
    let pipeline = Pipeline::open(request.or_environment()).map_err(|problem| diagnostics.fatal(problem))?;
    let steps = pipeline.steps().map_err(|problem| diagnostics.fatal(problem))?;
    let passes: String = pipeline.registry.passes.iter().map(describe).collect();
    let order: Vec<_> = steps.iter().map(Step::name).collect();
    super::print(format!("{passes}pipeline: {}\n", order.join(", ")).as_bytes(), diagnostics)
}

fn describe(pass: &Pass) -> String {
    let source = pass.file.as_ref().map_or("built in".into(), |file| file.display().to_string());
    let mut text = format!("{} ({source}): {}\n    stage {}", pass.name, pass.summary, pass.default_stage);
    for stage in pass.stages.iter().filter(|&&stage| stage != pass.default_stage) {
        let _ = write!(text, ", or {stage}");
    }
    text += if pass.runs_per_function { ", for each function\n" } else { "\n" };
    for (kind, settings) in [("option", &pass.options), ("knob", &pass.knobs)] {
        for setting in settings {
            let default =
                setting.default.as_ref().map(|value| format!(", by default {value}")).unwrap_or_default();
            let _ =
                writeln!(text, "    {kind} {} ({}{default}): {}", setting.name, setting.kind, setting.help);
        }
    }
    for (verb, facts) in [
        ("requires", &pass.required),
        ("consults", &pass.consulted),
        ("provides", &pass.provided),
        ("invalidates", &pass.invalidated),
    ] {
        text.extend(facts.iter().map(|fact| format!("    {verb} {fact}\n")));
    }
    text.extend(
        pass.descriptors.iter().map(|kind| format!("    emits {} ({})\n", kind.code, kind.severity.label())),
    );
    text + "\n"
}

//! The code stage of a pipeline, on a cubin that is already linked.
//!
//! It goes through the same phases and edits as a link. Its layout is fixed, so there is none to make.

use super::inspect::Inspection;
use super::pipeline::Pipeline;
use super::runner::Runner;
use crate::base::diagnostics::{Outcome, catalogue};
use crate::edit::Ledger;
use crate::input::Loaded;
use crate::link::prune::Live;
use crate::link::resolve::Resolution;
use crate::link::{Phase, Pruned, Resolved, Results, prune, resolve, resources};
use crate::output;

struct Rewritten {
    resolution: Resolution,
    live: Live,
    ledger: Ledger,
}

fn run_passes(loaded: &mut Loaded<'_>, pipeline: &Pipeline, inspection: &Inspection) -> Outcome<Rewritten> {
    let diagnostics = loaded.diagnostics;
    let steps = pipeline.steps_of_rewrite().map_err(|problem| diagnostics.fatal(problem))?;
    diagnostics.emit_all(inspection.unknown_steps(&steps).chain(pipeline.unused_plugins(&steps)))?;
    let (mut runner, mut results) = (Runner::new(loaded.context, steps, inspection), Results::default());

    let phase = runner.begin(Phase::Resolve);
    let resolution = resolve::run(loaded, &runner.decisions.resolve)?;
    results.resolution = Some(&resolution);
    runner.end(phase, loaded, results)?;

    let phase = runner.begin(Phase::Prune);
    let live = prune::run(&Resolved { loaded, resolution: &resolution }, &runner.decisions.prune);
    results.live = Some(&live);
    runner.end(phase, loaded, results)?;
    Ok(Rewritten { resolution, live, ledger: runner.ledger })
}

/// Runs the passes for what they have to say.
pub fn check_finished(loaded: &mut Loaded<'_>, pipeline: &Pipeline) -> Outcome {
    run_passes(loaded, pipeline, &Inspection::default()).map(drop)
}

/// The new cubin, or `None` if it is as it was.
pub fn rewrite(
    loaded: &mut Loaded<'_>,
    pipeline: &Pipeline,
    inspection: &Inspection,
) -> Outcome<Option<Vec<u8>>> {
    let Rewritten { resolution, live, ledger } = run_passes(loaded, pipeline, inspection)?;
    let link = Pruned::new(loaded, &resolution, &live);
    let finished = link.finished.as_ref().expect("only a finished cubin is rewritten");
    let resources = ledger.may_raise_needs.then(|| resources::run(&link));
    let image = output::write_finished(&link, finished, resources.as_ref()).map_err(|why| {
        let text = format!("Could not rewrite '{}': {why}", link.program.modules[0].name);
        link.diagnostics.fatal(catalogue::BAD_INPUT.with(text))
    })?;
    if image.is_some() {
        loaded.drop_capsule("a pass's edit");
    }
    Ok(image)
}

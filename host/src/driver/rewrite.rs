//! A pipeline, on a cubin that is already linked.
//!
//! It goes through the same phases and edits as a link. The layout phase leaves all that it has in place, and puts what
//! passes have added behind that.

use foldhash::HashSet;

use super::inspect::Inspection;
use super::pipeline::Pipeline;
use super::runner::Runner;
use crate::base::diagnostics::{Outcome, Severity, catalogue};
use crate::edit::{Editor, Selection};
use crate::input::Loaded;
use crate::link::{
    LaidOut, Linked, Phase, Pruned, Resolved, Results, Stage, layout, prune, relocate, resolve, resources,
};
use crate::model::FunctionId;
use crate::output::{self, HostPart, Outputs};

/// What a pipeline has made of a finished cubin.
#[derive(Default)]
pub struct Rewritten {
    /// `None` if the cubin is as it was.
    pub image: Option<Vec<u8>>,
    /// The code that tools have for the host.
    pub host: Option<HostPart>,
    /// For each function that passes have left alone because its code cannot be moved, its name and the reason.
    pub immovable: Vec<(String, String)>,
}

/// Runs the passes for what they have to say.
pub fn check_finished(loaded: &mut Loaded<'_>, pipeline: &Pipeline) -> Outcome {
    rewrite(loaded, pipeline, &Inspection::default()).map(drop)
}

/// The new cubin, or `None` if it is as it was. Tools' code for the host draws a warning, since it has no place here.
pub fn rewrite(
    loaded: &mut Loaded<'_>,
    pipeline: &Pipeline,
    inspection: &Inspection,
) -> Outcome<Option<Vec<u8>>> {
    let diagnostics = loaded.diagnostics;
    let steps = pipeline.steps_of_rewrite().map_err(|problem| diagnostics.fatal(problem))?;
    diagnostics.emit_all(inspection.unknown_steps(&steps).chain(pipeline.unused_plugins(&steps)))?;
    let rewritten = rewrite_chosen(loaded, pipeline, inspection, None)?;
    diagnostics.emit_all(rewritten.host.map(|host| host.left_out()))?;
    Ok(rewritten.image)
}

/// `chosen` are the functions to work on, if not all.
pub fn rewrite_chosen(
    loaded: &mut Loaded<'_>,
    pipeline: &Pipeline,
    inspection: &Inspection,
    chosen: Option<HashSet<FunctionId>>,
) -> Outcome<Rewritten> {
    let diagnostics = loaded.diagnostics;
    let steps = pipeline.steps_of_rewrite().map_err(|problem| diagnostics.fatal(problem))?;
    let (mut runner, mut results) = (Runner::new(loaded.context, steps, inspection), Results::default());
    let phase = runner.begin(Phase::Load);
    runner.end(phase, loaded, results)?;
    let (decisions, ledger) = (&mut runner.decisions, &mut runner.ledger);
    let marked = Editor { stage: Stage::Loaded, loaded, results, decisions, ledger }.add_host_mark();
    marked.map_err(|why| diagnostics.fatal(catalogue::PASS_FAULT.with(why)))?;

    let phase = runner.begin(Phase::Resolve);
    let resolution = resolve::run(loaded, &runner.decisions.resolve)?;
    results.resolution = Some(&resolution);
    runner.end(phase, loaded, results)?;

    let phase = runner.begin(Phase::Prune);
    let mut live = prune::run(&Resolved { loaded, resolution: &resolution }, &runner.decisions.prune);
    runner.ledger.selection =
        chosen.map(|named| Selection::new(&Pruned::new(loaded, &resolution, &live), named));
    runner.end(phase, loaded, Results { live: Some(&live), ..results })?;

    let phase = runner.begin(Phase::Resources);
    if runner.ledger.has_new_calls {
        live = prune::with_new_calls(&Resolved { loaded, resolution: &resolution }, &runner.decisions.prune);
    }
    let resources = resources::run(&Pruned::new(loaded, &resolution, &live));
    (results.live, results.resources) = (Some(&live), Some(&resources));
    runner.end(phase, loaded, results)?;

    let phase = runner.begin(Phase::Layout);
    super::link::rearrange_variables(loaded, &resolution, &live, &runner.decisions.layout)?;
    let layout = layout::run(&Pruned::new(loaded, &resolution, &live), &runner.decisions.layout);
    results.layout = Some(&layout);
    runner.end(phase, loaded, results)?;

    let phase = runner.begin(Phase::Relocate);
    let fixups = relocate::run(&LaidOut { pruned: Pruned::new(loaded, &resolution, &live), layout: &layout });
    runner.end(phase, loaded, results)?;

    let phase = runner.begin(Phase::Write);
    diagnostics.stop_at(Severity::Error)?;
    let laid_out = LaidOut { pruned: Pruned::new(loaded, &resolution, &live), layout: &layout };
    let link = Linked { laid_out, resources: &resources, fixups: &fixups };
    let image = output::write_finished(&link, runner.ledger.may_raise_needs).map_err(|why| {
        let text = format!("Could not rewrite '{}': {why}", link.program.modules[0].name);
        diagnostics.fatal(catalogue::BAD_INPUT.with(text))
    })?;
    let host = HostPart::of(&link);
    if image.is_some() {
        loaded.drop_capsule("a pass's edit");
    }
    let whole = || image.as_deref().unwrap_or(loaded.program.modules[0].image.data).to_vec();
    let outputs = runner.ends_with_a_pass().then(|| Outputs::in_memory(whole()));
    runner.end_with_outputs(phase, loaded, results, outputs.as_ref())?;

    let mut immovable = Vec::new();
    for &id in live.functions.iter().filter(|&&id| !runner.ledger.is_changed(id)) {
        if let Some(why) = runner.memory.why_immovable(id) {
            immovable.push((loaded.program.function_symbol(id).text().into_owned(), why.to_owned()));
        }
    }
    Ok(Rewritten { image, host, immovable })
}

//! A link, from top to bottom.

use std::mem;
use std::path::{Path, PathBuf};

use foldhash::HashMap;

use super::inspect::Inspection;
use super::pipeline::Pipeline;
use super::port;
use super::runner::{Runner, Running};
use crate::base::Context;
use crate::base::diagnostics::{Outcome, catalogue};
use crate::input::{self, Loaded};
use crate::link::{
    LaidOut, Linked, Phase, Pruned, Resolved, Results, layout, prune, relocate, resolve, resources,
};
use crate::output::{self, Outputs};

/// A link that is ready to start.
pub struct Link<'r, 'a> {
    pub context: Context<'a>,
    pub pipeline: &'r Pipeline,
    pub inspection: &'r Inspection,
    /// Inputs that the caller holds, by the names that stand for them.
    pub inputs_in_memory: HashMap<&'a Path, &'a [u8]>,
    /// Whether the caller is going to read the cubin.
    pub keeps_output_in_memory: bool,
    /// Whether the process is about to end, so that freeing the link's memory would only take time.
    pub leaks_memory: bool,
}

/// What a link has to tell, even if it fails.
#[derive(Default)]
pub struct Report {
    /// The files that passes have added to the inputs.
    pub added_inputs: Vec<PathBuf>,
}

impl<'r, 'a> Link<'r, 'a> {
    pub fn run(mut self, report: &mut Report) -> Outcome<Outputs> {
        let diagnostics = self.context.diagnostics;
        let steps = self.pipeline.steps().map_err(|problem| diagnostics.fatal(problem))?;
        diagnostics
            .emit_all(self.inspection.unknown_steps(&steps).chain(self.pipeline.unused_plugins(&steps)))?;
        let has_passes = self.pipeline.has_work(&steps);
        let mut runner = Runner::new(self.context, steps, self.inspection);

        let phase = runner.begin(Phase::Load);
        let mut loaded = input::load(self.context, mem::take(&mut self.inputs_in_memory), has_passes)?;
        let outputs = self.run_after_load(&mut runner, phase, &mut loaded);
        report.added_inputs = mem::take(&mut loaded.inputs.added);
        self.dispose((loaded, runner));
        outputs
    }

    /// Each call of `end` also runs the passes of the stage that the phase has led to.
    fn run_after_load(
        &self,
        runner: &mut Runner<'r, 'a>,
        load: Running<'r>,
        loaded: &mut Loaded<'a>,
    ) -> Outcome<Outputs> {
        let mut results = Results::default();
        runner.end(load, loaded, results)?;

        // From here on, the program gains no input, and each name has its definition.
        let phase = runner.begin(Phase::Resolve);
        let resolution = resolve::run(loaded, &runner.decisions.resolve)?;
        results.resolution = Some(&resolution);
        runner.end(phase, loaded, results)?;

        // From here on, the call graph is fixed, and all live code is for the target. Passes may then edit it.
        let phase = runner.begin(Phase::Prune);
        let live = prune::run(&Resolved { loaded, resolution: &resolution }, &runner.decisions.prune);
        results.live = Some(&live);
        port::run(loaded, &resolution, &live, self.pipeline)?;
        runner.end(phase, loaded, results)?;

        // From here on, the code is fixed.
        let phase = runner.begin(Phase::Resources);
        let mut live = live;
        if runner.ledger.has_new_calls {
            live =
                prune::with_new_calls(&Resolved { loaded, resolution: &resolution }, &runner.decisions.prune);
        }
        let mut results = Results { resolution: Some(&resolution), live: Some(&live), ..Results::default() };
        let resources = resources::run(&Pruned::new(loaded, &resolution, &live));
        results.resources = Some(&resources);
        runner.end(phase, loaded, results)?;

        // From here on, the data is fixed too, and everything has its offset.
        let phase = runner.begin(Phase::Layout);
        rearrange_variables(loaded, &resolution, &live, &runner.decisions.layout)?;
        let layout = layout::run(&Pruned::new(loaded, &resolution, &live), &runner.decisions.layout);
        results.layout = Some(&layout);
        runner.end(phase, loaded, results)?;

        let phase = runner.begin(Phase::Relocate);
        let fixups =
            relocate::run(&LaidOut { pruned: Pruned::new(loaded, &resolution, &live), layout: &layout });
        runner.end(phase, loaded, results)?;

        // The files replace the old ones only when the caller commits them.
        let phase = runner.begin(Phase::Write);
        let laid_out = LaidOut { pruned: Pruned::new(loaded, &resolution, &live), layout: &layout };
        let linked = Linked { laid_out, resources: &resources, fixups: &fixups };
        let outputs = output::write(&linked, self.keeps_output_in_memory || runner.ends_with_a_pass())?;
        runner.end_with_outputs(phase, loaded, results, Some(&outputs))?;

        self.dispose((resolution, live, resources, layout, fixups));
        Ok(outputs)
    }

    fn dispose(&self, memory: impl Sized) {
        if self.leaks_memory {
            mem::forget(memory);
        }
    }
}

pub(super) fn rearrange_variables(
    loaded: &mut Loaded<'_>,
    resolution: &resolve::Resolution,
    live: &prune::Live,
    decision: &layout::Decision,
) -> Outcome {
    layout::variables::rearrange(loaded, resolution, live, decision).map_err(|why| {
        let text = format!("Cannot move or discard variables as a pass has decided: {why}");
        loaded.diagnostics.fatal(catalogue::PASS_FAULT.with(text))
    })
}

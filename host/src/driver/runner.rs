//! Goes through a pipeline's steps: it brackets each phase, and runs the passes between them.

use std::collections::VecDeque;
use std::time::Instant;

use tracing::span::EnteredSpan;

use super::inspect::Inspection;
use super::pipeline::Step;
use crate::base::Context;
use crate::base::diagnostics::{Outcome, Severity};
use crate::edit::{self, Editor, Ledger};
use crate::input::Loaded;
use crate::link::{Decisions, Phase, Results, Stage};
use crate::output::Outputs;
use crate::plugin::{self, Invocation};

pub struct Runner<'r, 'a> {
    context: Context<'a>,
    inspection: &'r Inspection,
    /// Those that are still to come.
    steps: VecDeque<Step<'r>>,
    pub memory: plugin::Memory,
    pub decisions: Decisions,
    pub ledger: Ledger,
}

/// A step that has begun.
pub struct Running<'r> {
    pub step: Step<'r>,
    pub start: Instant,
    _span: EnteredSpan,
}

impl<'r, 'a> Runner<'r, 'a> {
    pub fn new(context: Context<'a>, steps: Vec<Step<'r>>, inspection: &'r Inspection) -> Self {
        let (memory, decisions, ledger) = Default::default();
        Self { context, inspection, steps: steps.into(), memory, decisions, ledger }
    }

    /// Whether a pass is going to read the finished cubin.
    pub fn ends_with_a_pass(&self) -> bool {
        matches!(self.steps.back(), Some(Step::Pass(_)))
    }

    pub fn begin(&mut self, phase: Phase) -> Running<'r> {
        let step = self.steps.pop_front().expect("a pipeline has every phase");
        assert!(matches!(step, Step::Phase(next) if next == phase), "the phases run in their order");
        self.start(step)
    }

    fn start(&self, step: Step<'r>) -> Running<'r> {
        let span = tracing::error_span!("pass", name = step.name()).entered();
        self.context.diagnostics.progress.begin(step.name());
        Running { step, start: Instant::now(), _span: span }
    }

    /// Ends a phase, and runs the passes up to the next one.
    pub fn end(&mut self, phase: Running<'r>, loaded: &mut Loaded<'a>, results: Results<'_, 'a>) -> Outcome {
        self.end_with_outputs(phase, loaded, results, None)
    }

    pub fn end_with_outputs(
        &mut self,
        phase: Running<'r>,
        loaded: &mut Loaded<'a>,
        results: Results<'_, 'a>,
        outputs: Option<&Outputs>,
    ) -> Outcome {
        self.conclude(phase, loaded, results)?;
        while let Some(step) = self.steps.pop_front_if(|step| matches!(step, Step::Pass(_))) {
            // Phases go on after an error to find more, but passes may trust the model.
            if self.context.diagnostics.has_errors() {
                continue;
            }
            let running = self.start(step);
            if let Step::Pass(invocation) = &running.step {
                self.run_pass(invocation, loaded, results, outputs)?;
            }
            self.conclude(running, loaded, results)?;
        }
        Ok(())
    }

    fn run_pass(
        &mut self,
        invocation: &Invocation<'_>,
        loaded: &mut Loaded<'a>,
        results: Results<'_, 'a>,
        outputs: Option<&Outputs>,
    ) -> Outcome {
        let (stage, diagnostics) = (invocation.stage, self.context.diagnostics);
        let mut editor =
            Editor { stage, loaded, results, decisions: &mut self.decisions, ledger: &mut self.ledger };
        let ends_code_stage =
            stage == Stage::Code && self.steps.front().is_none_or(|next| next.stage() != stage);
        self.memory.expect_last_pass(ends_code_stage);
        plugin::run(invocation, &mut editor, outputs, &mut self.memory)?;
        if ends_code_stage
            && !diagnostics.has_errors()
            && let Some(link) = results.pruned(loaded)
        {
            edit::code::check_final(&link, &self.ledger).map_err(|problem| diagnostics.fatal(problem))?;
        }
        Ok(())
    }

    fn conclude(
        &mut self,
        running: Running<'r>,
        loaded: &mut Loaded<'a>,
        results: Results<'_, 'a>,
    ) -> Outcome {
        self.context.diagnostics.stop_at(Severity::Fatal)?;
        let stage = running.step.stage();
        let editor =
            Editor { stage, loaded, results, decisions: &mut self.decisions, ledger: &mut self.ledger };
        self.inspection.after(&running, &editor)
    }
}

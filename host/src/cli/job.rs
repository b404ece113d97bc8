//! Carries out a link whose arguments have been checked, alone or beside nvlink.

use std::path::PathBuf;

use foldhash::HashMap;

use super::normalise::CommandLine;
use super::repro::Repro;
use super::session::recover_shared;
use super::{nvlink, trace};
use crate::base::Context;
use crate::base::cache::Cache;
use crate::base::diagnostics::{Diagnostics, Outcome, catalogue};
use crate::base::options::Options;
use crate::base::storage::{Access, Storage};
use crate::base::workers::Workers;
use crate::driver::pipeline::Pipeline;
use crate::driver::{Inspection, Link, Report};
use crate::output::Outputs;

pub struct Job<'j> {
    pub line: CommandLine,
    pub options: Options,
    pub pipeline: Pipeline,
    pub inspection: Inspection,
    pub repro: Option<Repro>,
    pub trace: Option<PathBuf>,
    /// The inputs that are in memory.
    pub held: &'j [(&'j str, &'j [u8])],
    pub is_command: bool,
}

impl Job<'_> {
    /// `finish` says what becomes of the files.
    pub fn run<T>(
        &self,
        diagnostics: &Diagnostics<'_>,
        keep_in_memory: bool,
        finish: fn(Outputs, Context<'_>) -> Outcome<T>,
    ) -> Outcome<T> {
        self.line.check_supported().map_err(|problem| diagnostics.fatal(problem))?;
        let mut inputs_in_memory = HashMap::default();
        for &(name, bytes) in self.held {
            if inputs_in_memory.insert(name.as_ref(), bytes).is_some() {
                return Err(
                    diagnostics.fatal(catalogue::BAD_OPTION.with(format!("Two inputs are named '{name}'")))
                );
            }
        }
        let storage = Storage::new(if self.is_command { Access::Map } else { Access::Read });
        let workers = Workers::new(self.options.threads);
        let context = Context { options: &self.options, diagnostics, storage: &storage, workers: &workers };
        let link = Link {
            context,
            pipeline: &self.pipeline,
            inspection: &self.inspection,
            inputs_in_memory,
            keeps_output_in_memory: keep_in_memory,
            leaks_memory: self.is_command,
        };

        let mut report = Report::default();
        let run = || diagnostics.with_progress(|| link.run(&mut report));
        let outputs = match &self.trace {
            Some(path) => trace::record(path, diagnostics, run),
            None => run(),
        };
        for gap in self.repro.iter().flat_map(|repro| repro.gaps(&report.added_inputs)) {
            diagnostics.emit(gap);
        }
        if let Some(warning) = self.options.compilers.cache.as_ref().and_then(Cache::close) {
            diagnostics.emit(warning);
        }
        let outcome = outputs.and_then(|outputs| finish(outputs, context));
        if self.is_command {
            std::mem::forget((storage, workers));
        }
        outcome
    }

    pub fn run_with_nvlink(&self, mode: nvlink::Mode, diagnostics: &Diagnostics<'_>) -> Outcome {
        let steps = self.pipeline.steps().map_err(|problem| diagnostics.fatal(problem))?;
        // nvlink's output would lack what was asked for.
        let needs_warpld = self.pipeline.has_work(&steps) || self.options.binary_kind.is_some();
        match (mode, needs_warpld) {
            (nvlink::Mode::Compare, false) => {
                nvlink::compare::link(&self.line, &self.options, diagnostics, |held| {
                    recover_shared(held, || self.run(held, true, Outputs::into_products))
                })
            }
            (nvlink::Mode::Compare, true) => {
                let text =
                    "--nvlink=compare writes nvlink's output, which knows neither passes nor --binary-kind";
                let problem = catalogue::BAD_OPTION.with(text);
                Err(diagnostics
                    .fatal(problem.cure("compare without them, or link twice and use warpld diff")))
            }
            (nvlink::Mode::Fallback, false) => {
                nvlink::fallback::link(&self.line, &self.options.toolkit, diagnostics, |held| {
                    self.run(held, false, Outputs::commit)
                })
            }
            (nvlink::Mode::Fallback, true) => {
                nvlink::fallback::refuse(diagnostics, |held| self.run(held, false, Outputs::commit))
            }
        }
    }
}

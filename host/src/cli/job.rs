//! Carries out a link whose arguments have been checked, alone or beside nvlink.

use std::mem::{ManuallyDrop, take};
use std::path::PathBuf;

use super::normalise::CommandLine;
use super::repro::Repro;
use super::session::recover_shared;
use super::{nvlink, trace};
use crate::diagnostics::{Diagnostics, Outcome, catalogue};
use crate::input::Storage;
use crate::link::Link;
use crate::options::Options;
use crate::output;
use crate::pipeline::{Inspection, Pipeline};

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
        finish: fn(&mut Link<'_>) -> Outcome<T>,
    ) -> Outcome<T> {
        self.line.check_supported().map_err(|problem| diagnostics.fatal(problem))?;
        let storage = Storage::default();
        let mut link = Link::new(&self.options, diagnostics, &storage);
        link.outputs.keep_in_memory = keep_in_memory;
        for &(name, bytes) in self.held {
            if link.inputs_in_memory.insert(name.as_ref(), bytes).is_some() {
                return Err(
                    diagnostics.fatal(catalogue::BAD_OPTION.with(format!("Two inputs are named '{name}'")))
                );
            }
        }
        let mut run = || diagnostics.with_progress(|| self.pipeline.run(&mut link, &self.inspection));
        let outcome = match &self.trace {
            Some(path) => trace::record(path, diagnostics, run),
            None => run(),
        };
        for gap in self.repro.iter().flat_map(|repro| repro.gaps(&link.inputs.added)) {
            diagnostics.emit(gap);
        }
        let outcome = outcome.and_then(|()| finish(&mut link));
        if self.is_command {
            // Unlike memory, a file that was not committed has to be removed.
            drop(take(&mut link.outputs));
            let _ = ManuallyDrop::new(link);
            let _ = ManuallyDrop::new(storage);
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
                    recover_shared(held, || self.run(held, true, output::products))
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
                    self.run(held, false, output::commit)
                })
            }
            (nvlink::Mode::Fallback, true) => {
                nvlink::fallback::refuse(diagnostics, |held| self.run(held, false, output::commit))
            }
        }
    }
}

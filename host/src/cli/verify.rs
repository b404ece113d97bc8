//! `warpld verify`: the hazard checker, on the machine code in any file.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use cubin::Arch;

use super::messages::Messages;
use crate::base::Context;
use crate::base::diagnostics::{Diagnostics, Failure, Outcome, Severity, catalogue};
use crate::base::options::Options;
use crate::base::storage::{Access, Storage};
use crate::base::workers::Workers;
use crate::driver;
use crate::driver::pipeline::{Pipeline, Request};
use crate::input::{self, Packed};
use crate::model;

/// Check the machine code in cubins, fatbins, objects, archives, libraries and programs for hazards.
#[derive(clap::Parser)]
#[command(name = "warpld", bin_name = "warpld verify")]
pub struct Arguments {
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Only the code for this architecture
    #[arg(long, value_parser = super::disasm::parse_arch)]
    arch: Option<Arch>,
    /// How many threads to use [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    #[command(flatten)]
    messages: Messages,
}

pub fn run(arguments: Arguments, diagnostics: &mut Diagnostics<'_>) -> Outcome {
    let pipeline = super::session::configure(&arguments.messages, Request::of_checks(), diagnostics, true)
        .map_err(|problem| diagnostics.fatal(problem))?;
    let outcome = arguments.verify(&pipeline, diagnostics);
    super::session::conclude(outcome, diagnostics, arguments.messages.trap_into_debugger)
}

impl Arguments {
    fn verify(&self, pipeline: &Pipeline, diagnostics: &Diagnostics<'_>) -> Outcome {
        let workers = Workers::new(self.threads);
        for path in &self.files {
            let storage = Storage::new(Access::Map);
            let mut cubins = input::cubins(&storage, path).map_err(|problem| diagnostics.fatal(problem))?;
            cubins.retain(|cubin| self.arch.is_none_or(|arch| arch.number == cubin.arch_number));
            if cubins.is_empty() {
                let such = if self.arch.is_some() { "such " } else { "" };
                return Err(diagnostics.fatal(
                    catalogue::BAD_INPUT.with(format!("'{}' has no {such}machine code", path.display())),
                ));
            }
            for cubin in &cubins {
                if self.check(cubin, pipeline, &workers, diagnostics) == Err(Failure::Fatal) {
                    return Err(Failure::Fatal);
                }
            }
        }
        diagnostics.stop_at(Severity::DeferredError)
    }

    fn check(
        &self,
        packed: &Packed<'_>,
        pipeline: &Pipeline,
        workers: &Workers,
        diagnostics: &Diagnostics<'_>,
    ) -> Outcome {
        if let Err(why) = model::isa(packed.arch_number) {
            diagnostics
                .emit(catalogue::UNKNOWN_ARCH.with(format!("Skipped a cubin in '{}': {why}", packed.name)));
            return Ok(());
        }
        let options = Options::for_rewrite(Arch::plain(packed.arch_number), None, self.threads);
        let storage = Storage::new(Access::Map);
        let context = Context { options: &options, diagnostics, storage: &storage, workers };
        let mut loaded = packed.load(context).map_err(|problem| diagnostics.fatal(problem))?;
        driver::check_finished(&mut loaded, pipeline)
    }
}

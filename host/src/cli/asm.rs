//! `warpld asm`: from a listing back to a cubin.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use super::messages::Messages;
use super::tuning::{open, options_for};
use crate::base::diagnostics::{Diagnostics, Outcome, catalogue, cause};
use crate::base::options::BinaryKind;
use crate::base::storage::{Access, Storage};
use crate::base::workers::Workers;
use crate::base::{Context, text};
use crate::driver::pipeline::Request;
use crate::edit::listing::{Schedule, Settings};
use crate::input;
use crate::output::{self, StagedFile};

/// Give a cubin's functions the code in a listing from `disasm --exact`. All else in it stays as it is.
#[derive(clap::Parser)]
#[command(name = "warpld", bin_name = "warpld asm")]
pub struct Arguments {
    #[arg(value_name = "LISTING")]
    listing: PathBuf,
    /// The cubin that the listing was printed from
    #[arg(long, value_name = "CUBIN")]
    into: PathBuf,
    /// Where to write the result, which may be that cubin
    #[arg(short = 'o', long, value_name = "FILE")]
    output_file: PathBuf,
    /// The control fields of the functions that change
    #[arg(long, value_name = "HOW", default_value = "auto")]
    schedule: Schedule,
    /// Let an instruction move past one that it depends on, or into another block
    #[arg(long)]
    ignore_dependences: bool,
    /// Do not check the result for hazards
    #[arg(long)]
    ignore_hazards: bool,
    /// What to write from sm_100 on [default: the capsule stays unless the code changes]
    #[arg(long, value_name = "KIND")]
    binary_kind: Option<BinaryKind>,
    /// How many threads to use [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    #[command(flatten)]
    messages: Messages,
}

pub fn run(arguments: Arguments, diagnostics: &mut Diagnostics<'_>) -> Outcome {
    super::session::configure(&arguments.messages, Request::of_checks(), diagnostics, true)
        .map_err(|problem| diagnostics.fatal(problem))?;
    let outcome = arguments.assemble(diagnostics);
    super::session::conclude(outcome, diagnostics, arguments.messages.trap_into_debugger)
}

impl Arguments {
    fn assemble(&self, diagnostics: &mut Diagnostics<'_>) -> Outcome {
        let [listing_name, cubin_name] = [&self.listing, &self.into].map(|path| path.display().to_string());
        let text = text::read(&self.listing).map_err(|error| {
            let problem =
                catalogue::UNREADABLE_INPUT.with(format!("Could not read the listing '{listing_name}'"));
            diagnostics.fatal(problem.note(cause(&error)).cure("name a text file from warpld disasm --exact"))
        })?;
        if self
            .output_file
            .canonicalize()
            .is_ok_and(|output| self.listing.canonicalize().is_ok_and(|path| path == output))
        {
            let problem =
                catalogue::BAD_OPTION.with(format!("The output would replace the listing '{listing_name}'"));
            return Err(diagnostics.fatal(problem.cure("name another file after -o")));
        }
        let (storage, workers) = (Storage::new(Access::Map), Workers::new(self.threads));
        let image = storage
            .open(&self.into)
            .map_err(|error| diagnostics.fatal(input::unreadable(&cubin_name, &error)))?;
        let options = options_for(&cubin_name, image.data, self.binary_kind, self.threads);
        let options = options.map_err(|problem| diagnostics.fatal(problem))?;
        diagnostics.renderer.target = self.messages.report_arch.then_some(options.arch);

        let diagnostics = &*diagnostics;
        let context = Context { options: &options, diagnostics, storage: &storage, workers: &workers };
        let mut cubin = open(context, image, &cubin_name)?;
        let settings = Settings { schedule: self.schedule, ignores_dependences: self.ignore_dependences };
        let assembled = cubin.workbench().assemble_with(&listing_name, &text, settings);
        let written = assembled.and_then(|()| cubin.write(!self.ignore_hazards));
        let bytes = written.map_err(|refusal| refusal.report(diagnostics))?;
        output::commit(context, std::iter::once(StagedFile::holding(&self.output_file, bytes)))
    }
}

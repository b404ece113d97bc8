//! `warpld rewrite`: a pipeline's code passes, on a cubin that is already linked.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use cubin::{Arch, elf};

use super::messages::Messages;
use crate::base::Context;
use crate::base::diagnostics::{Diagnostics, Outcome, catalogue};
use crate::base::options::{BinaryKind, Options};
use crate::base::storage::{Access, Storage};
use crate::base::workers::Workers;
use crate::driver::pipeline::Request;
use crate::driver::{self, Inspection};
use crate::input;
use crate::output::{self, StagedFile};

/// Run a pipeline's code passes on one cubin. All else in it stays as it is.
#[derive(clap::Parser)]
#[command(name = "warpld", bin_name = "warpld rewrite")]
pub struct Arguments {
    #[arg(value_name = "CUBIN")]
    input: PathBuf,
    /// Where to write the result, which may be the input
    #[arg(short = 'o', long, value_name = "FILE")]
    output_file: PathBuf,
    /// What to write from sm_100 on [default: the capsule stays unless a pass changes something]
    #[arg(long, value_name = "KIND")]
    binary_kind: Option<BinaryKind>,
    /// How many threads to use [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    #[command(flatten)]
    request: Request,
    #[command(flatten)]
    inspection: Inspection,
    #[command(flatten)]
    messages: Messages,
}

pub fn run(arguments: Arguments, diagnostics: &mut Diagnostics<'_>) -> Outcome {
    let traps = arguments.messages.trap_into_debugger;
    let outcome = rewrite(arguments, diagnostics);
    super::session::conclude(outcome, diagnostics, traps)
}

fn rewrite(arguments: Arguments, diagnostics: &mut Diagnostics<'_>) -> Outcome {
    let Arguments { input, output_file, binary_kind, threads, request, inspection, messages } = arguments;
    let (storage, name) = (Storage::new(Access::Map), input.display().to_string());
    let bad = |why: cubin::Error| catalogue::BAD_INPUT.with(format!("Could not rewrite '{name}': {why}"));
    let pipeline = super::session::configure(&messages, request, diagnostics, true)
        .map_err(|problem| diagnostics.fatal(problem))?;
    let image = storage.open(&input).map_err(|error| diagnostics.fatal(input::unreadable(&name, &error)))?;
    let file = elf::File::parse(image.data).ok().filter(elf::File::is_cuda);
    let advice = "cuobjdump -xelf all takes the cubins out of other files";
    let file = file.ok_or_else(|| {
        diagnostics.fatal(bad(cubin::Error::Malformed("it is not a whole cubin".into())).cure(advice))
    })?;
    let options = Options::for_rewrite(Arch::plain(file.arch_number()), binary_kind, threads);
    diagnostics.renderer.target = messages.report_arch.then_some(options.arch);

    let (diagnostics, workers) = (&*diagnostics, Workers::new(threads));
    let context = Context { options: &options, diagnostics, storage: &storage, workers: &workers };
    let mut loaded =
        input::load_finished(context, image, &name).map_err(|why| diagnostics.fatal(bad(why)))?;
    if binary_kind == Some(BinaryKind::Capmerc) && !file.has_capsule() {
        let why = "--binary-kind=capmerc needs a cubin that has a capsule";
        return Err(diagnostics.fatal(bad(cubin::Error::Malformed(why.into()))));
    }
    let cubin = driver::rewrite(&mut loaded, &pipeline, &inspection)?.unwrap_or_else(|| image.data.to_vec());
    output::commit(context, std::iter::once(StagedFile::holding(&output_file, cubin)))
}

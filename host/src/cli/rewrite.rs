//! `warpld rewrite`: a pipeline, on device code that is already compiled or linked.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use cubin::Arch;
use wildmatch::WildMatch;

use super::messages::Messages;
use crate::base::Context;
use crate::base::diagnostics::{Diagnostics, Outcome};
use crate::base::options::{BinaryKind, Options};
use crate::base::storage::{Access, Storage};
use crate::base::toolkit::Toolkit;
use crate::base::workers::Workers;
use crate::driver::Inspection;
use crate::driver::files::{Job, Rewriter};
use crate::driver::pipeline::Request;
use crate::input;

/// Run a pipeline on a cubin, fatbin, object, archive, shared library or program. All else in it stays as it is.
#[derive(clap::Parser)]
#[command(name = "warpld", bin_name = "warpld rewrite")]
pub struct Arguments {
    #[arg(value_name = "FILE")]
    input: PathBuf,
    /// Where to write the result, which may be the input
    #[arg(short = 'o', long, value_name = "FILE")]
    output_file: PathBuf,
    /// Only the code for these architectures [default: all]
    #[arg(long, value_name = "ARCH", value_delimiter = ',', value_parser = super::disasm::parse_arch)]
    arch: Vec<Arch>,
    /// Only the functions with this name, in which * stands for any text; may be given several times
    #[arg(long, value_name = "NAME")]
    function: Vec<String>,
    /// Remove the PTX that lies beside machine code, so that no GPU can run the code without the passes
    #[arg(long)]
    remove_ptx: bool,
    /// What to write from sm_100 on [default: the capsule stays unless a pass changes something]
    #[arg(long, value_name = "KIND")]
    binary_kind: Option<BinaryKind>,
    /// The toolkit that compiles what tools add [default: CUDA_HOME, CUDA_PATH, or the one of nvcc on PATH]
    #[arg(long, value_name = "ROOT")]
    cuda: Option<PathBuf>,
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

fn rewrite(mut arguments: Arguments, diagnostics: &mut Diagnostics<'_>) -> Outcome {
    let request = std::mem::take(&mut arguments.request);
    let pipeline = super::session::configure(&arguments.messages, request, diagnostics, true)
        .map_err(|problem| diagnostics.fatal(problem))?;
    let (storage, name) = (Storage::new(Access::Map), arguments.input.display().to_string());
    let opened = storage.open(&arguments.input).and_then(|bytes| Ok((bytes, arguments.input.metadata()?)));
    let (input, metadata) = opened.map_err(|error| diagnostics.fatal(input::unreadable(&name, &error)))?;
    let toolkit = Toolkit::new(arguments.cuda.clone()).map_err(|problem| diagnostics.fatal(problem))?;
    // Only a bare cubin has one architecture.
    let cubin = cubin::elf::File::parse(input.data).ok().filter(cubin::elf::File::is_cuda);
    let arch = cubin.map(|cubin| Arch::plain(cubin.arch_number()));
    diagnostics.renderer.target = arch.filter(|_| arguments.messages.report_arch);

    let options = Options { toolkit, ..Options::for_rewrite(Arch::plain(0), None, arguments.threads) };
    let (diagnostics, workers) = (&*diagnostics, Workers::new(arguments.threads));
    let rewriter = Rewriter {
        toolkit: arguments.cuda,
        functions: arguments.function.iter().map(|pattern| WildMatch::new(pattern)).collect(),
        ..Rewriter::new(&pipeline, &arguments.inspection, arguments.binary_kind)
    };
    let job = Job {
        context: Context { options: &options, diagnostics, storage: &storage, workers: &workers },
        rewriter: &rewriter,
        name: &name,
        input,
        output: &arguments.output_file,
        permissions: metadata.permissions(),
        architectures: &arguments.arch,
        removes_ptx: arguments.remove_ptx,
    };
    diagnostics.with_progress(|| job.run())
}

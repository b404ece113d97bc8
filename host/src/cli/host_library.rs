//! `warpld host-library`: the host code of a pipeline's tools, for a build in which nvcc does no device link.

use std::path::PathBuf;

use cubin::Arch;

use super::messages::Messages;
use crate::base::diagnostics::{Diagnostics, Outcome, Severity, catalogue};
use crate::base::toolkit::Toolkit;
use crate::base::workers::Workers;
use crate::driver::Inspection;
use crate::driver::files::Rewriter;
use crate::driver::pipeline::Request;
use crate::output::{StagedFile, tool_library};

/// Compile the host code of a pipeline's tools to a shared library, which a program can link or preload.
#[derive(clap::Parser)]
#[command(name = "warpld", bin_name = "warpld host-library")]
pub struct Arguments {
    /// Where to write the library; warpld run knows one by the ending .warpld.so
    #[arg(short = 'o', long, value_name = "FILE")]
    output_file: PathBuf,
    /// An architecture that the tools' device code is there for
    #[arg(long, default_value = "sm_90", value_parser = super::disasm::parse_arch)]
    arch: Arch,
    /// The toolkit [default: CUDA_HOME, CUDA_PATH, or the one of nvcc on PATH]
    #[arg(long, value_name = "ROOT")]
    cuda: Option<PathBuf>,
    #[command(flatten)]
    request: Request,
    #[command(flatten)]
    messages: Messages,
}

pub fn run(
    Arguments { output_file, arch, cuda, request, messages }: Arguments,
    diagnostics: &mut Diagnostics<'_>,
) -> Outcome {
    let pipeline = super::session::configure(&messages, request, diagnostics, true)
        .map_err(|problem| diagnostics.fatal(problem))?;
    let (diagnostics, inspection) = (&*diagnostics, Inspection::default());
    let fatal = |problem| diagnostics.fatal(problem);
    let rewriter = Rewriter { toolkit: cuda.clone(), ..Rewriter::new(&pipeline, &inspection, None) };
    rewriter.check(diagnostics)?;
    let Some(host) = rewriter.host_part(arch, diagnostics, &Workers::new(None))? else {
        let problem = catalogue::BAD_OPTION.with("No pass of the pipeline has code for the host");
        return Err(fatal(problem.cure("name a tool, as in --pipeline coverage")));
    };
    diagnostics.stop_at(Severity::DeferredError)?;
    let library = Toolkit::new(cuda).and_then(|toolkit| tool_library::compile(&host, &toolkit));
    library.and_then(|library| StagedFile::save(&output_file, library)).map_err(fatal)
}

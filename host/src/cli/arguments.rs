//! The options of a link, and how they become [`Options`].

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use clap::error::{ContextKind, ErrorKind};
use cubin::{Arch, Release};

use super::compilers::Compilers;
use super::messages::Messages;
use super::{host_script, nvlink};
use crate::base::diagnostics::{Diagnostic, catalogue};
use crate::base::options::{BinaryKind, KeptKernels, Options, Reports, Spelling};
use crate::base::toolkit::Toolkit;
use crate::driver::Inspection;
use crate::driver::pipeline::Request;

const DEAD_CODE: &str = "Dead code";
const REPORTS: &str = "Reports";
const DRIVERS: &str = "Passed by compiler drivers";

/// An option of nvlink's that warpld cannot honour.
pub struct Unsupported {
    pub long: &'static str,
    pub short: &'static str,
    pub takes_value: bool,
}

pub static UNSUPPORTED: [Unsupported; 10] = [
    Unsupported { long: "disable-smem-reservation", short: "disable-smem-reservation", takes_value: true },
    Unsupported { long: "link-as-tools-patch", short: "astoolspatch", takes_value: false },
    Unsupported { long: "nv-host", short: "nv-host", takes_value: true },
    Unsupported { long: "nvvm-latest", short: "nvvm-latest", takes_value: false },
    Unsupported { long: "reserve-null-pointer", short: "reserve-null-pointer", takes_value: false },
    Unsupported { long: "syscall-const-offset", short: "syscall-const-offset", takes_value: true },
    Unsupported { long: "tool-name", short: "tool-name", takes_value: true },
    Unsupported { long: "uidx-file", short: "uidx", takes_value: true },
    Unsupported { long: "uumn", short: "uumn", takes_value: false },
    Unsupported { long: "verbose-tkinfo", short: "verbose-tkinfo", takes_value: true },
];

fn version() -> String {
    format!("{} (plugin ABI {})", env!("CARGO_PKG_VERSION"), warpld_plugin::abi::ABI_VERSION)
}

/// An open CUDA device linker that takes nvlink's arguments.
#[derive(clap::Parser)]
#[command(
    name = "warpld",
    version = version(),
    args_override_self = true,
    override_usage = "warpld -arch ARCH -o FILE [OPTIONS] INPUT...\n       warpld COMMAND [ARGUMENTS]",
    after_help = "Inputs are host objects, archives, cubins, fatbins and PTX files. Any option may have one dash or two.\n\
                  In the path of a report, {arch} stands for the architecture and {output} for the output's file name."
)]
pub struct Arguments {
    /// The GPU architecture to link for, such as sm_90
    #[arg(long, value_name = "ARCH", value_parser = target)]
    arch: Option<Target>,
    /// Where to write the cubin
    #[arg(short = 'o', long, value_name = "FILE")]
    output_file: Option<PathBuf>,
    /// Link libNAME.a, after all named inputs
    #[arg(short = 'l', long, value_name = "NAME", value_delimiter = ',')]
    library: Vec<String>,
    /// Look for libraries in this folder
    #[arg(short = 'L', long, value_name = "DIR", value_delimiter = ',')]
    library_path: Vec<PathBuf>,
    /// Write the C fragment that registers the linked modules
    #[arg(long, value_name = "FILE")]
    register_link_binaries: Option<PathBuf>,
    /// Read more arguments from a file; @FILE does the same
    #[arg(long, visible_alias = "optf", value_name = "FILE")]
    options_file: Vec<PathBuf>,
    /// The CUDA toolkit whose conventions and compilers are used
    #[arg(long, value_name = "ROOT")]
    cuda: Option<PathBuf>,
    /// Follow the conventions of this CUDA release, and not the toolkit's
    #[arg(long, value_name = "X.Y", value_parser = release)]
    cuda_release: Option<Release>,
    /// Also use the toolkit's own nvlink
    #[arg(long, value_name = "MODE", ignore_case = true)]
    pub nvlink: Option<nvlink::Mode>,
    /// How many threads to use [default: one for each core, as far as make's jobserver allows]
    #[arg(long, value_name = "N")]
    pub threads: Option<NonZeroUsize>,

    /// Write a relocatable cubin, to be linked again
    #[arg(short = 'r', long)]
    relocatable_link: bool,
    /// Keep all code, and list the relocations that were applied
    #[arg(long)]
    preserve_relocs: bool,
    /// Write every relocation with its addend
    #[arg(long)]
    force_rela: bool,
    /// Lift the limit on a kernel's static shared memory
    #[arg(long, value_name = "BOOL")]
    enable_extended_smem: Option<bool>,
    /// Let a shared variable lie at offset 0 (the default)
    #[arg(long)]
    dont_reserve_null_pointer: bool,
    /// What to write from sm_100 on [default: capmerc where that is possible]
    #[arg(long, value_name = "KIND")]
    pub binary_kind: Option<BinaryKind>,

    /// Keep all code, and the symbols of shared variables
    #[arg(short = 'g', long, help_heading = DEAD_CODE)]
    debug: bool,
    /// Remove the kernels that host code does not name (the default)
    #[arg(long, help_heading = DEAD_CODE)]
    use_host_info: bool,
    /// Keep all kernels
    #[arg(long, help_heading = DEAD_CODE)]
    ignore_host_info: bool,
    /// Keep only the kernels whose names contain PATTERN, in which * is a wildcard
    #[arg(long, value_name = "PATTERN", value_delimiter = ',', help_heading = DEAD_CODE)]
    kernels_used: Vec<String>,
    /// Replace the host's lists, so that only --kernels-used keeps kernels. Only LTO and gc-data remove variables
    #[arg(long, value_name = "PATTERN", value_delimiter = ',', help_heading = DEAD_CODE)]
    variables_used: Vec<String>,
    /// Link cudadevrt even if nothing needs it
    #[arg(long, help_heading = DEAD_CODE)]
    keep_system_libraries: bool,

    /// Print the resources that each kernel uses
    #[arg(short = 'v', long, help_heading = REPORTS)]
    verbose: bool,
    /// The same, and name each input
    #[arg(long, visible_alias = "v2", help_heading = REPORTS)]
    verbose2: bool,
    /// Print the call graph
    #[arg(long, help_heading = REPORTS)]
    dump_callgraph: bool,
    /// Print the call graph, with mangled names
    #[arg(long, help_heading = REPORTS)]
    dump_callgraph_no_demangle: bool,
    /// Write the call graph for Graphviz
    #[arg(long, visible_alias = "dot", value_name = "FILE", help_heading = REPORTS)]
    dot_file: Option<PathBuf>,
    /// Write where each function and variable is placed
    #[arg(long, value_name = "FILE", help_heading = REPORTS)]
    map: Option<PathBuf>,
    /// Write each kernel's resources as JSON
    #[arg(long, value_name = "FILE", help_heading = REPORTS)]
    resource_report: Option<PathBuf>,
    /// Say why a function or variable is in the output, or is not. A part of the name will do, and * is a wildcard
    #[arg(long, value_name = "SYMBOL", help_heading = REPORTS)]
    why_live: Vec<String>,
    /// Write a tar archive that replays this link elsewhere
    #[arg(long, value_name = "FILE", help_heading = REPORTS)]
    pub repro: Option<PathBuf>,

    /// Write the time that each thread spends in each step, for Perfetto
    #[arg(long, value_name = "FILE", help_heading = REPORTS)]
    pub trace: Option<PathBuf>,

    /// The pointer size, which is always 64
    #[arg(short = 'm', long, value_name = "BITS", value_parser = ["64"], help_heading = DRIVERS)]
    machine: Option<String>,
    /// The host's CPU. The cubin is the same for each
    #[arg(long, value_name = "CPU", value_parser = ["AARCH64", "ARMv7", "PPC64LE", "RISCV64", "X86", "X86_64", "unknown"], help_heading = DRIVERS)]
    cpu_arch: Option<String>,
    /// Write a script for the host's linker to the output file, and link nothing
    #[arg(long, visible_alias = "ghls", value_name = "KIND", help_heading = DRIVERS)]
    gen_host_linker_script: Option<host_script::Kind>,
    /// Options of the host link, for -ghls
    #[arg(long, value_name = "OPTIONS", value_delimiter = ',', help_heading = DRIVERS)]
    host_linker_options: Vec<String>,
    /// Refuse inputs from a CUDA release after this one
    #[arg(long, value_name = "X.Y", value_parser = release, help_heading = DRIVERS)]
    cuda_api_version: Option<Release>,
    /// The host's compiler, for -ghls
    #[arg(long, value_name = "PROGRAM", help_heading = DRIVERS)]
    host_ccbin: Option<PathBuf>,
    /// Start nvcc's table of timings in FILE, or on standard output for -. See also --time-passes
    #[arg(long, value_name = "FILE", help_heading = DRIVERS)]
    pub time: Option<PathBuf>,
    /// The host output is a shared library, for -ghls
    #[arg(long, help_heading = DRIVERS)]
    shared: bool,

    #[command(flatten)]
    pub messages: Messages,
    #[command(flatten)]
    compilers: Compilers,
    #[command(flatten)]
    pub request: Request,
    #[command(flatten)]
    pub inspection: Inspection,
}

/// A value of `-arch`.
#[derive(Clone, Copy)]
enum Target {
    Real(Arch),
    /// `compute_N`: the driver links the PTX when the program runs.
    Virtual,
    Lto(Arch),
}

fn target(text: &str) -> Result<Target, &'static str> {
    match text.split_once('_').map(|(kind, suffix)| (kind, Arch::from_suffix(suffix))) {
        Some(("sm", Some(arch))) => Ok(Target::Real(arch)),
        Some(("compute", Some(_))) => Ok(Target::Virtual),
        Some(("lto", Some(arch))) => Ok(Target::Lto(arch)),
        _ => Err("expected an architecture such as sm_90"),
    }
}

fn release(text: &str) -> Result<Release, &'static str> {
    Release::parse(text).ok_or("expected a version such as 13.0")
}

/// A command-line error of clap's, in nvlink's words where it has any.
pub fn explain(error: &clap::Error) -> Diagnostic {
    let context = |kind| error.get(kind).map(ToString::to_string);
    if let (ErrorKind::InvalidValue | ErrorKind::ValueValidation, Some(option), Some(value)) =
        (error.kind(), context(ContextKind::InvalidArg), context(ContextKind::InvalidValue))
    {
        let option = option.trim_start_matches('-').split(' ').next().unwrap_or_default();
        let allowed = context(ContextKind::ValidValue)
            .filter(|values| !values.is_empty())
            .map(|values| format!("expected one of {values}"));
        let cause = std::error::Error::source(error).map(ToString::to_string);
        return catalogue::BAD_OPTION
            .with(format!("Value '{value}' is not defined for option '{option}'"))
            .notes(allowed.or(cause));
    }
    let text = error.render().to_string();
    let mut lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    catalogue::BAD_OPTION
        .with(lines.next().unwrap_or_default().trim_start_matches("error: "))
        .notes(lines.map(String::from))
}

fn no_output() -> Diagnostic {
    catalogue::BAD_OPTION.with("Must specify output file with -o option").cure("add -o FILE")
}

impl Arguments {
    /// The architecture that messages are to name.
    pub fn reported_arch(&self) -> Option<Arch> {
        match self.arch {
            Some(Target::Real(arch)) if self.messages.report_arch => Some(arch),
            _ => None,
        }
    }

    /// Warnings about options that do less than they say.
    pub fn caveats(&self) -> Option<Diagnostic> {
        let Some(Target::Real(arch)) = self.arch else { return None };
        // The spelling is nvlink's.
        let text = format!(
            "Option '--preserve-relocs' is not fully implemented for gpu archtecture '{arch}' and may not work as expected"
        );
        (self.preserve_relocs && arch.number >= 90).then(|| catalogue::OPTION_INCOMPLETE.with(text))
    }

    /// Writes the host linker's script, if that is what is asked for.
    pub fn write_host_script(&self) -> Option<Result<(), Diagnostic>> {
        let kind = self.gen_host_linker_script?;
        let Some(output) = &self.output_file else { return Some(Err(no_output())) };
        let kinds = [(self.shared, "-shared"), (self.relocatable_link, "-r")];
        let flags = kinds.into_iter().filter_map(|(given, flag)| given.then_some(flag));
        let flags: Vec<_> = flags
            .chain(self.host_linker_options.iter().flat_map(|options| options.split_whitespace()))
            .collect();
        Some(host_script::write(kind, output, self.host_ccbin.as_deref().unwrap_or("gcc".as_ref()), &flags))
    }

    /// `None` for a virtual architecture, for which there is nothing to link.
    pub fn into_options(
        self,
        program: &Path,
        inputs: Vec<PathBuf>,
        to_memory: bool,
    ) -> Result<Option<Options>, Diagnostic> {
        let bad = |text: &str| catalogue::BAD_OPTION.with(text);
        if inputs.is_empty() {
            return Err(bad("No input files specified; use option --help for more information"));
        }
        match (&self.output_file, to_memory) {
            (None, false) => return Err(no_output()),
            (Some(_), true) => return Err(bad("A link in memory returns the cubin, and takes no -o option")),
            _ => {}
        }
        let arch = match self.arch {
            Some(Target::Real(arch)) => arch,
            Some(Target::Virtual) => return Ok(None),
            Some(Target::Lto(arch)) => {
                let name = arch.to_string().replace("sm_", "lto_");
                return Err(bad(&format!(
                    "Link target of '{name}' is virtual target that is not JIT-able; use 'sm_' target instead"
                )));
            }
            None => {
                return Err(bad("Unknown arch name '(null)'")
                    .cure("name the architecture with -arch, as in -arch sm_90"));
            }
        };
        if self.binary_kind == Some(BinaryKind::Capmerc) && !arch.is_mercury() {
            return Err(bad(&format!(
                "--binary-kind=capmerc needs sm_100 or later, and the target is {arch}"
            )));
        }
        if self.use_host_info && self.ignore_host_info {
            return Err(bad("Conflicting options '-use-host-info' and '-ignore-host-info'"));
        }
        let kept_kernels = if !self.kernels_used.is_empty() || !self.variables_used.is_empty() {
            KeptKernels::Matching { kernels: self.kernels_used, variables: self.variables_used }
        } else if self.ignore_host_info {
            KeptKernels::All
        } else {
            KeptKernels::NamedByHost
        };
        Ok(Some(Options {
            arch,
            inputs,
            output: self.output_file,
            kept_kernels,
            toolkit: Toolkit::new(self.cuda)?
                .of_release(self.cuda_release)
                .near(program, self.compilers.nvvmpath.iter().chain(&self.library_path).cloned().collect()),
            compilers: self.compilers.into_options(self.debug)?,
            force_rela: self.force_rela,
            extended_shared: self.enable_extended_smem == Some(true),
            newest_input: self.cuda_api_version,
            list_inputs: self.verbose2,
            reports: Reports {
                call_graph: self
                    .dump_callgraph_no_demangle
                    .then_some(Spelling::Mangled)
                    .or(self.dump_callgraph.then_some(Spelling::Demangled)),
                dot_file: self.dot_file,
                map_file: self.map,
                resource_file: self.resource_report,
                why_live: self.why_live,
            },
            libraries: self.library,
            library_paths: self.library_path,
            registration_file: self.register_link_binaries,
            debug: self.debug,
            preserve_relocations: self.preserve_relocs,
            relocatable: self.relocatable_link,
            binary_kind: self.binary_kind,
            keep_system_libraries: self.keep_system_libraries,
            verbose: self.verbose || self.verbose2,
            extra_warnings: self.messages.extra_warnings,
            threads: self.threads,
        }))
    }
}

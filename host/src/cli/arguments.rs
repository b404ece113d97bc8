//! The options of a link, and how they become [`Options`].

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use clap::error::{ContextKind, ErrorKind};
use cubin::Arch;

use crate::diagnostics::{Diagnostic, Policy, catalogue};
use crate::options::{BinaryKind, KeptKernels, Options};
use crate::pipeline::{Inspection, Request};
use crate::toolkit::Toolkit;

const DEAD_CODE: &str = "Dead code";
const MESSAGES: &str = "Messages";
const DRIVERS: &str = "Passed by compiler drivers";

/// nvlink's options that warpld cannot honour, by long and short name.
pub const UNSUPPORTED: [(&str, &str); 29] = [
    ("Ofast-compile", "Ofc"),
    ("Xnvvm", "Xnvvm"),
    ("Xptxas", "Xptxas"),
    ("cuda-api-version", "cuda-api-version"),
    ("device-stack-protector", "device-stack-protector"),
    ("device-stack-protector-frame-size-threshold", "device-stack-protector-frame-size-threshold"),
    ("disable-smem-reservation", "disable-smem-reservation"),
    ("dlto", "dlto"),
    ("dont-reserve-null-pointer", "dont-reserve-null-pointer"),
    ("dot-file", "dot"),
    ("dump-callgraph", "dump-callgraph"),
    ("dump-callgraph-no-demangle", "dump-callgraph-no-demangle"),
    ("emit-ptx", "emit-ptx"),
    ("enable-extended-smem", "enable-extended-smem"),
    ("force-partial-lto", "force-partial-lto"),
    ("force-rela", "force-rela"),
    ("force-whole-lto", "force-whole-lto"),
    ("gen-host-linker-script", "ghls"),
    ("link-time-opt", "lto"),
    ("maxrregcount", "maxrregcount"),
    ("nv-host", "nv-host"),
    ("nvvmpath", "nvvmpath"),
    ("reserve-null-pointer", "reserve-null-pointer"),
    ("split-compile", "split-compile"),
    ("split-compile-extended", "split-compile-extended"),
    ("suppress-debug-info", "suppress-debug-info"),
    ("syscall-const-offset", "syscall-const-offset"),
    ("uidx-file", "uidx"),
    ("uumn", "uumn"),
];

/// An open CUDA device linker that takes nvlink's arguments.
#[derive(clap::Parser)]
#[command(
    name = "warpld",
    version,
    args_override_self = true,
    override_usage = "warpld -arch ARCH -o FILE [OPTIONS] INPUT...\n       warpld overlay DIR [--cuda ROOT]\n       warpld passes [OPTIONS]\n       warpld new-plugin DIR [--lang c]",
    after_help = "Inputs are host objects, archives, cubins, fatbins and PTX files. Any option may have one dash or two."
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
    /// How many threads to use [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,

    /// Write a relocatable cubin, to be linked again
    #[arg(short = 'r', long)]
    relocatable_link: bool,
    /// List the relocations that were applied
    #[arg(long)]
    preserve_relocs: bool,
    /// What to write from sm_100 on [default: capmerc where that is possible]
    #[arg(long, value_name = "KIND")]
    binary_kind: Option<BinaryKind>,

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
    /// Replace the host's lists, so that only --kernels-used keeps kernels. Variables always stay
    #[arg(long, value_name = "PATTERN", value_delimiter = ',', help_heading = DEAD_CODE)]
    variables_used: Vec<String>,
    /// Link cudadevrt even if nothing needs it
    #[arg(long, help_heading = DEAD_CODE)]
    keep_system_libraries: bool,

    /// Print the resources that each kernel uses
    #[arg(short = 'v', long, help_heading = MESSAGES)]
    verbose: bool,
    /// Hide all warnings
    #[arg(short = 'w', long, help_heading = MESSAGES)]
    disable_warnings: bool,
    /// Hide all info messages
    #[arg(long, help_heading = MESSAGES)]
    disable_infos: bool,
    /// Turn warnings into errors
    #[arg(long, visible_alias = "Werror", help_heading = MESSAGES)]
    warning_as_error: bool,
    /// Warn of functions whose address is taken but never called through
    #[arg(long, visible_alias = "extrawarn", help_heading = MESSAGES)]
    extra_warnings: bool,
    /// Do not warn of inputs that have no code for the architecture
    #[arg(long, help_heading = MESSAGES)]
    suppress_arch_warning: bool,
    /// Do not warn of kernels whose stack size is unknown
    #[arg(long, help_heading = MESSAGES)]
    suppress_stack_size_warning: bool,
    /// Name the architecture in each message
    #[arg(long, help_heading = MESSAGES)]
    report_arch: bool,

    /// The pointer size, which is always 64
    #[arg(short = 'm', long, value_name = "BITS", value_parser = ["64"], help_heading = DRIVERS)]
    machine: Option<String>,
    /// The host's CPU. The cubin is the same for each
    #[arg(long, value_name = "CPU", value_parser = ["AARCH64", "ARMv7", "PPC64LE", "RISCV64", "X86", "X86_64", "unknown"], help_heading = DRIVERS)]
    cpu_arch: Option<String>,
    /// The host's compiler. The cubin is the same for each
    #[arg(long, value_name = "PROGRAM", help_heading = DRIVERS)]
    host_ccbin: Option<PathBuf>,
    /// Start nvcc's table of timings in FILE, or on standard output for -. See also --time-passes
    #[arg(long, value_name = "FILE", help_heading = DRIVERS)]
    pub time: Option<PathBuf>,
    /// The host output is a shared library. The cubin is the same either way
    #[arg(long, help_heading = DRIVERS)]
    shared: bool,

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

impl Arguments {
    pub fn policy(&self) -> Policy {
        let suppressions = [
            (self.suppress_arch_warning, &catalogue::NO_CODE_FOR_ARCH),
            (self.suppress_stack_size_warning, &catalogue::UNKNOWN_STACK_SIZE),
        ];
        Policy {
            hide_infos: self.disable_infos,
            hide_warnings: self.disable_warnings,
            warnings_are_errors: self.warning_as_error,
            suppressed: suppressions
                .into_iter()
                .filter_map(|(asked, descriptor)| asked.then_some(descriptor))
                .collect(),
        }
    }

    /// The architecture that messages are to name.
    pub fn reported_arch(&self) -> Option<Arch> {
        match self.arch {
            Some(Target::Real(arch)) if self.report_arch => Some(arch),
            _ => None,
        }
    }

    /// `None` for a virtual architecture, for which there is nothing to link.
    pub fn into_options(self, program: &Path, inputs: Vec<PathBuf>) -> Result<Option<Options>, Diagnostic> {
        let bad = |text: &str| catalogue::BAD_OPTION.with(text);
        if inputs.is_empty() {
            return Err(bad("No input files specified; use option --help for more information"));
        }
        let output = self.output_file.ok_or_else(|| bad("Must specify output file with -o option"))?;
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
                    .note("name the architecture with -arch, as in -arch sm_90"));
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
            KeptKernels::Matching(self.kernels_used)
        } else if self.ignore_host_info {
            KeptKernels::All
        } else {
            KeptKernels::NamedByHost
        };
        Ok(Some(Options {
            arch,
            inputs,
            output,
            kept_kernels,
            toolkit: Toolkit::new(self.cuda)?.near(program, &self.library_path),
            libraries: self.library,
            library_paths: self.library_path,
            registration_file: self.register_link_binaries,
            debug: self.debug,
            preserve_relocations: self.preserve_relocs,
            relocatable: self.relocatable_link,
            binary_kind: self.binary_kind,
            keep_system_libraries: self.keep_system_libraries,
            verbose: self.verbose,
            extra_warnings: self.extra_warnings,
            threads: self
                .threads
                .or_else(|| std::thread::available_parallelism().ok())
                .unwrap_or(NonZeroUsize::MIN),
        }))
    }
}

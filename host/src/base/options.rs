//! What a link is asked to do, free of command-line syntax.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use cubin::{Arch, Release};

use crate::base::cache::Cache;
use crate::base::toolkit::Toolkit;

/// The settings of one link.
pub struct Options {
    pub arch: Arch,
    pub inputs: Vec<PathBuf>,
    /// `-l` names. They are linked after all of `inputs`.
    pub libraries: Vec<String>,
    pub library_paths: Vec<PathBuf>,
    /// `None` if the cubin is to stay in memory.
    pub output: Option<PathBuf>,
    pub registration_file: Option<PathBuf>,
    pub kept_kernels: KeptKernels,
    /// Keeps dead code, and the symbols that only a debugger needs.
    pub debug: bool,
    pub keep_system_libraries: bool,
    /// Whether the output is to be linked again.
    pub relocatable: bool,
    /// Whether the output lists the relocations that the linker applied.
    pub preserve_relocations: bool,
    /// `None` keeps the Mercury image where that is possible.
    pub binary_kind: Option<BinaryKind>,
    /// Prints each kernel's resources.
    pub verbose: bool,
    pub extra_warnings: bool,
    pub threads: Option<NonZeroUsize>,
    pub toolkit: Toolkit,
    pub compilers: CompilerOptions,
    /// Writes every relocation with its addend.
    pub force_rela: bool,
    /// Lets kernels have more static shared memory than their architecture promises.
    pub extended_shared: bool,
    /// The newest release whose code may be linked.
    pub newest_input: Option<Release>,
    /// Names each input as it is linked.
    pub list_inputs: bool,
    pub reports: Reports,
}

/// Which kernels are the roots of dead-code removal.
pub enum KeptKernels {
    /// Those that host code names, when every input says which these are.
    NamedByHost,
    /// Those whose names contain one of these glob patterns. Only LTO and passes remove variables.
    Matching {
        kernels: Vec<String>,
        variables: Vec<String>,
    },
    All,
}

/// What a cubin for a Mercury target holds.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum BinaryKind {
    /// Machine code, and the capsules from which a driver regenerates it for related GPUs
    Capmerc,
    /// Machine code alone
    Sass,
}

/// What is passed on when PTX or LTO IR is compiled.
#[derive(Default)]
pub struct CompilerOptions {
    /// `None` without `-dlto`.
    pub lto: Option<LtoScope>,
    /// Writes the PTX that LTO gives, in place of a cubin.
    pub emit_ptx: bool,
    pub max_registers: Option<u32>,
    /// More arguments for the compiler of LTO IR, in libnvJitLink's syntax.
    pub nvvm: Vec<String>,
    pub ptxas: Vec<String>,
    pub cache: Option<Cache>,
}

/// Whether LTO may assume that it sees all device code.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LtoScope {
    WholeIfPossible,
    Partial,
}

/// What is told about the link beside its result.
#[derive(Default)]
pub struct Reports {
    /// Prints the call graph, with demangled names or not.
    pub call_graph: Option<Spelling>,
    pub dot_file: Option<PathBuf>,
    pub map_file: Option<PathBuf>,
    pub resource_file: Option<PathBuf>,
    /// The names for which to say why they are in the output.
    pub why_live: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Spelling {
    Mangled,
    Demangled,
}

impl Options {
    /// For work on one finished cubin.
    pub fn for_rewrite(arch: Arch, binary_kind: Option<BinaryKind>, threads: Option<NonZeroUsize>) -> Self {
        Self {
            arch,
            inputs: Vec::new(),
            libraries: Vec::new(),
            library_paths: Vec::new(),
            output: None,
            registration_file: None,
            kept_kernels: KeptKernels::All,
            debug: false,
            keep_system_libraries: false,
            relocatable: false,
            preserve_relocations: false,
            binary_kind,
            verbose: false,
            extra_warnings: false,
            threads,
            toolkit: Toolkit::default(),
            compilers: CompilerOptions::default(),
            force_rela: false,
            extended_shared: false,
            newest_input: None,
            list_inputs: false,
            reports: Reports::default(),
        }
    }

    /// Whether the output keeps dead code and lists shared variables, for a tool that looks inside it.
    pub fn is_inspectable(&self) -> bool {
        self.debug || self.preserve_relocations
    }

    /// Whether more is asked than ptxas can give when it compiles a whole program.
    pub fn needs_own_link(&self) -> bool {
        self.binary_kind == Some(BinaryKind::Sass) && self.arch.is_mercury()
            || self.preserve_relocations
            || self.force_rela
            || self.reports.call_graph.is_some()
            || [&self.reports.dot_file, &self.reports.map_file, &self.reports.resource_file]
                .iter()
                .any(|file| file.is_some())
            || !self.reports.why_live.is_empty()
    }
}

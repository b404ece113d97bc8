//! What a link is asked to do, free of command-line syntax.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use cubin::Arch;

use crate::toolkit::Toolkit;

/// The settings of one link.
pub struct Options {
    pub arch: Arch,
    pub inputs: Vec<PathBuf>,
    /// `-l` names. They are linked after all of `inputs`.
    pub libraries: Vec<String>,
    pub library_paths: Vec<PathBuf>,
    pub output: PathBuf,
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
    pub threads: NonZeroUsize,
    pub toolkit: Toolkit,
}

/// Which kernels are the roots of dead-code removal.
pub enum KeptKernels {
    /// Those that host code names, when every input says which these are.
    NamedByHost,
    /// Those whose names contain one of these glob patterns.
    Matching(Vec<String>),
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

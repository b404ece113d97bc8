//! Finds the CUDA toolkit whose conventions and compilers a link uses.

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;

use cubin::Release;

use super::known_releases::Record;
use crate::base::diagnostics::{Diagnostic, catalogue};

/// A link to the real toolkit. It marks a folder as an overlay.
pub const OVERLAY_MARKER: &str = ".warpld-toolkit";

/// Where a toolkit may be. A link of machine code works without one.
#[derive(Default)]
pub struct Toolkit {
    /// `--cuda`. If given, no other place is tried.
    named: Option<PathBuf>,
    /// The name by which this program was started, which may lie in an overlay.
    program: Option<PathBuf>,
    library_paths: Vec<PathBuf>,
    /// `--cuda-release`.
    release: Option<Release>,
    root: OnceLock<Result<PathBuf, Diagnostic>>,
}

/// A question that is answered while the inputs are read.
pub enum ReleaseQuery {
    Known(Option<Release>),
    Asked(Child, Option<Record>),
}

impl ReleaseQuery {
    /// `None` if there is no toolkit, or its ptxas does not run on this machine.
    pub fn answer(self) -> Option<Release> {
        match self {
            Self::Known(release) => release,
            Self::Asked(ptxas, record) => {
                let said = ptxas.wait_with_output().ok()?.stdout;
                let release = Release::parse(String::from_utf8_lossy(&said).split_once("release ")?.1)?;
                if let Some(record) = record {
                    record.write(release);
                }
                Some(release)
            }
        }
    }
}

fn is_toolkit(root: &Path) -> bool {
    root.join("bin/ptxas").is_file()
}

fn on_path(program: &OsStr) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(program)).find(|path| path.is_file())
}

fn above_bin(program: &Path) -> Option<PathBuf> {
    Some(std::path::absolute(program).ok()?.parent()?.parent()?.to_owned())
}

/// NVIDIA's PyPI packages, in the Python environment that warpld's own wheel is in.
fn beside_wheel() -> Option<PathBuf> {
    let pythons = above_bin(&env::current_exe().ok()?)?.join("lib").read_dir().ok()?.flatten();
    let pythons = pythons.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"python"));
    pythons
        .map(|python| python.path().join("site-packages/nvidia/cu13"))
        .filter(|root| is_toolkit(root))
        .max()
}

impl Toolkit {
    /// The toolkit `named`, or else the one that the environment points to.
    pub fn new(named: Option<PathBuf>) -> Result<Self, Diagnostic> {
        let toolkit = Self { named, ..Self::default() };
        if toolkit.named.is_some() {
            toolkit.root()?;
        }
        Ok(toolkit)
    }

    /// Prefers the toolkit that `program` or one of the `-nvvmpath` and `-L` folders lies in to the environment's.
    pub fn near(self, program: &Path, library_paths: Vec<PathBuf>) -> Self {
        Self { program: Some(program.to_owned()), library_paths, ..self }
    }

    /// Takes it to be of `release`, whatever its programs say.
    pub fn of_release(self, release: Option<Release>) -> Self {
        Self { release, ..self }
    }

    /// Starts ptxas to learn its release, unless it has been asked before. No file says that in every kind of
    /// installation.
    pub fn ask_release(&self) -> ReleaseQuery {
        if self.release.is_some() {
            return ReleaseQuery::Known(self.release);
        }
        let Ok(ptxas) = self.ptxas() else { return ReleaseQuery::Known(None) };
        let record = Record::of(&ptxas);
        if let Some(release) = record.as_ref().and_then(Record::read) {
            return ReleaseQuery::Known(Some(release));
        }
        let mut command = Command::new(ptxas);
        command.arg("--version").stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        command.spawn().map_or(ReleaseQuery::Known(None), |child| ReleaseQuery::Asked(child, record))
    }

    /// NVIDIA's own, also in an overlay.
    pub fn ptxas(&self) -> Result<PathBuf, Diagnostic> {
        let root = self.root()?;
        let behind_overlay = root.join(OVERLAY_MARKER).join("bin/ptxas");
        Ok(if behind_overlay.is_file() { behind_overlay } else { root.join("bin/ptxas") })
    }

    /// The folder that holds `bin/ptxas`.
    pub fn root(&self) -> Result<&Path, Diagnostic> {
        self.root.get_or_init(|| self.search()).as_deref().map_err(Clone::clone)
    }

    /// The same, or if that is an overlay, the toolkit that it stands for.
    pub fn real_root(&self) -> Result<PathBuf, Diagnostic> {
        let root = self.root()?;
        Ok(root.join(OVERLAY_MARKER).canonicalize().unwrap_or_else(|_| root.to_owned()))
    }

    fn search(&self) -> Result<PathBuf, Diagnostic> {
        if let Some(root) = &self.named {
            let problem = || {
                catalogue::NO_TOOLKIT
                    .with(format!("'{}' is not a CUDA toolkit: it has no bin/ptxas", root.display()))
            };
            return is_toolkit(root).then(|| root.clone()).ok_or_else(problem);
        }
        let beside_program = self.program.as_ref().and_then(|program| match program.components().count() {
            1 => above_bin(&on_path(program.as_os_str())?),
            _ => above_bin(program),
        });
        // Libraries lie as deep as ROOT/targets/x86_64-linux/lib/stubs.
        let around_libraries = self.library_paths.iter().flat_map(|path| path.ancestors().skip(1).take(4));
        let variables = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(env::var_os).map(PathBuf::from);
        let nvcc = on_path("nvcc".as_ref());
        let linked_nvcc = nvcc.as_ref().and_then(|nvcc| nvcc.canonicalize().ok());
        beside_program
            .into_iter()
            .chain(around_libraries.map(Path::to_owned))
            .chain(variables)
            .chain([linked_nvcc, nvcc].into_iter().flatten().filter_map(|nvcc| above_bin(&nvcc)))
            .find(|root| !root.as_os_str().is_empty() && is_toolkit(root))
            .or_else(beside_wheel)
            .ok_or_else(|| {
                catalogue::NO_TOOLKIT
                    .with("Could not find a CUDA toolkit")
                    .note("looked for bin/ptxas under CUDA_HOME, under CUDA_PATH and beside nvcc on PATH")
            })
    }
}

//! Compiles PTX with the toolkit's `ptxas`.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::process::Command;
use std::{fs, io};

use cubin::Arch;

use crate::diagnostics::{Diagnostic, catalogue, cause};
use crate::options::Options;

/// One PTX module.
pub struct Ptx<'p> {
    /// The input that holds it.
    pub file: &'p str,
    pub text: &'p [u8],
    /// The ptxas options that the compiler recorded with it.
    pub options: &'p [u8],
    pub arch: Arch,
}

/// Returns the relocatable cubin. What ptxas says on the way is added to `warnings`.
pub fn compile(
    ptx: &Ptx<'_>,
    options: &Options,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Vec<u8>, Diagnostic> {
    let file = ptx.file;
    let root = options
        .toolkit
        .root()
        .map_err(|problem| problem.note(format!("ptxas is needed for the PTX in '{file}'")))?;
    let ptxas = std::path::absolute(root.join("bin/ptxas")).unwrap_or_default();
    let failed =
        || catalogue::COMPILER_FAILED.with(format!("Could not compile the PTX in '{file}' for {}", ptx.arch));
    let could_not_run =
        |error: io::Error| failed().note(format!("running {}: {}", ptxas.display(), cause(&error)));

    let folder = tempfile::Builder::new().prefix("warpld-").tempdir().map_err(could_not_run)?;
    let text = ptx.text.split(|&byte| byte == 0).next().unwrap_or_default();
    fs::write(folder.path().join("input.ptx"), text).map_err(could_not_run)?;
    let recorded =
        ptx.options.split(|&byte| byte == 0 || byte.is_ascii_whitespace()).filter(|word| !word.is_empty());
    let run = Command::new(&ptxas)
        .current_dir(folder.path())
        .args(recorded.map(OsStr::from_bytes))
        .args(options.debug.then_some("-g"))
        .args([&format!("-arch={}", ptx.arch), "-m64", "-c", "input.ptx", "-o", "output.cubin"])
        .output()
        .map_err(could_not_run)?;

    let said = [run.stdout, run.stderr].concat();
    let said: Vec<_> =
        String::from_utf8_lossy(&said).lines().map(|line| line.replace("input.ptx", file)).collect();
    if !run.status.success() {
        return Err(failed().notes(if said.is_empty() {
            vec![format!("ptxas ended with {}", run.status)]
        } else {
            said
        }));
    }
    if said.iter().any(|line| line.contains("warning")) {
        warnings.push(
            catalogue::COMPILER_MESSAGE.with(format!("ptxas warned about the PTX in '{file}'")).notes(said),
        );
    }
    fs::read(folder.path().join("output.cubin")).map_err(could_not_run)
}

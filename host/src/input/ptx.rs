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
    /// The ptxas options that go with it. Those of the command line take precedence.
    pub options: &'p [u8],
    pub arch: Arch,
    /// Whether it is the whole program, so that ptxas gives a linked cubin.
    pub is_whole: bool,
}

/// Returns the cubin. What ptxas says on the way is added to `messages`.
pub fn compile(
    ptx: &Ptx<'_>,
    options: &Options,
    messages: &mut Vec<Diagnostic>,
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
    let (input, output) = (folder.path().join("input.ptx"), folder.path().join("output.cubin"));
    fs::write(&input, ptx.text.split(|&byte| byte == 0).next().unwrap_or_default()).map_err(could_not_run)?;
    let max_registers = options.compilers.max_registers.map(|count| format!("-maxrregcount={count}"));
    let recorded = ptx
        .options
        .split(|&byte| byte == 0 || byte.is_ascii_whitespace())
        .filter(|word| !(word.is_empty() || max_registers.is_some() && word.starts_with(b"-maxrregcount=")));
    let run = Command::new(&ptxas)
        .args(recorded.map(OsStr::from_bytes))
        .args(&options.compilers.ptxas)
        .args(&max_registers)
        .args([&format!("-arch={}", ptx.arch), "-m64"])
        .args((!ptx.is_whole).then_some("-c"))
        .args([input.as_os_str(), "-o".as_ref(), output.as_os_str()])
        .output()
        .map_err(could_not_run)?;

    let said = [run.stdout, run.stderr].concat();
    let said: Vec<_> = String::from_utf8_lossy(&said)
        .lines()
        .map(|line| line.replace(&*input.to_string_lossy(), file))
        .collect();
    if !run.status.success() {
        return Err(failed().notes(if said.is_empty() {
            vec![format!("ptxas ended with {}", run.status)]
        } else {
            said
        }));
    }
    if said.iter().any(|line| line.contains("warning :")) {
        messages.push(
            catalogue::COMPILER_WARNING.with(format!("ptxas warned about the PTX in '{file}'")).notes(said),
        );
    } else if !said.is_empty() {
        messages
            .push(catalogue::COMPILER_INFO.with(format!("ptxas compiled the PTX in '{file}'")).notes(said));
    }
    fs::read(output).map_err(could_not_run)
}

//! Compiles PTX with the toolkit's `ptxas`.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::process::Command;

use cubin::Arch;

use crate::base::child;
use crate::base::diagnostics::{Diagnostic, catalogue, cause};
use crate::base::options::Options;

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

    // Files in memory need no TMPDIR, and not even a kill leaves them behind.
    let mut command = Command::new(&ptxas);
    let (mut input, input_path) = child::share_file(&mut command).map_err(could_not_run)?;
    let (output, output_path) = child::share_file(&mut command).map_err(could_not_run)?;
    input.write_all(ptx.text.split(|&byte| byte == 0).next().unwrap_or_default()).map_err(could_not_run)?;
    let max_registers = options.compilers.max_registers.map(|count| format!("-maxrregcount={count}"));
    let recorded = ptx
        .options
        .split(|&byte| byte == 0 || byte.is_ascii_whitespace())
        .filter(|word| !(word.is_empty() || max_registers.is_some() && word.starts_with(b"-maxrregcount=")));
    let run = child::end_with_us(&mut command)
        .args(recorded.map(OsStr::from_bytes))
        .args(&options.compilers.ptxas)
        .args(&max_registers)
        .args([&format!("-arch={}", ptx.arch), "-m64"])
        .args((!ptx.is_whole).then_some("-c"))
        .args([&input_path, "-o", &output_path])
        .output()
        .map_err(could_not_run)?;

    let said = [run.stdout, run.stderr].concat();
    let said: Vec<_> =
        String::from_utf8_lossy(&said).lines().map(|line| line.replace(&input_path, file)).collect();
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
    contents(output).map_err(could_not_run)
}

fn contents(mut file: File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}

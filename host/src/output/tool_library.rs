//! Tools' host code as a shared library, for programs that warpld does not link.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;
use std::{fs, io};

use cubin::stamp::TOOL_LIBRARY_SUFFIX;

use super::{HostPart, StagedFile};
use crate::base::child;
use crate::base::diagnostics::{Diagnostic, catalogue, cause, text};
use crate::base::toolkit::Toolkit;

const RUNTIME: &[u8] = b"libcudart.so";

/// Returns the library's bytes.
pub fn compile(host: &HostPart, toolkit: &Toolkit) -> Result<Vec<u8>, Diagnostic> {
    let root =
        toolkit.real_root().map_err(|problem| problem.note("nvcc is needed for the host code of tools"))?;
    let failed = || catalogue::COMPILER_FAILED.with("Could not compile the host code of tools");
    let failed_by =
        |error: io::Error| failed().note(format!("running nvcc of '{}': {}", root.display(), cause(&error)));
    let folder = tempfile::tempdir().map_err(failed_by)?;
    let (source, library) = (folder.path().join("tools.cpp"), folder.path().join("tools.so"));
    fs::write(&source, host.source()).map_err(failed_by)?;
    let mut nvcc = Command::new(root.join("bin/nvcc"));
    nvcc.args([
        "-shared",
        "-cudart=shared",
        "-cudadevrt=none",
        "--no-device-link",
        "-O1",
        "-Xcompiler=-fPIC",
    ]);
    // A program that is not built by nvcc may get it through LD_PRELOAD, and have no way to the runtime of its own.
    for libraries in ["lib64", "lib"] {
        nvcc.args(["-Xlinker", "-rpath", "-Xlinker"]).arg(root.join(libraries));
    }
    let run = child::end_with_us(nvcc.arg(&source).arg("-o").arg(&library)).output().map_err(failed_by)?;
    if !run.status.success() {
        return Err(failed().notes(text(&run.stderr).lines().map(String::from)));
    }
    fs::read(library).map_err(failed_by)
}

/// The library for a program that is going to be at `program` and needs these others. Returns the name by which that
/// finds it too. `input` is what messages call the program.
pub fn beside(
    program: &Path,
    host: &HostPart,
    needed: &[&[u8]],
    input: &str,
    toolkit: &Toolkit,
) -> Result<(Vec<u8>, StagedFile), Diagnostic> {
    let refuse = |why: String| catalogue::BAD_INPUT.with(format!("Could not add tools to '{input}': {why}"));
    let Some(runtime) = needed.iter().find(|name| name.starts_with(RUNTIME)) else {
        let problem = refuse(
            "it has the CUDA runtime linked into it, so a tool's host code cannot see its calls".into(),
        );
        return Err(
            problem.cure("link it with nvcc -cudart=shared, or with CMAKE_CUDA_RUNTIME_LIBRARY=Shared")
        );
    };
    if needed.iter().any(|name| name.ends_with(TOOL_LIBRARY_SUFFIX.as_bytes())) {
        return Err(refuse("it has tools already".into())
            .cure("rewrite the original, with all tools in one pipeline"));
    }
    let library = compile(host, toolkit)?;
    let own = cubin::container::Container::parse(&library).and_then(|library| library.needed_libraries());
    if !own.is_ok_and(|own| own.is_some_and(|own| own.contains(runtime))) {
        let problem = refuse(format!("it needs {}, and the toolkit has another release", text(runtime)));
        return Err(problem.cure("name a toolkit of the program's major release with --cuda"));
    }
    let mut name = program.file_name().unwrap_or_default().to_owned();
    name.push(TOOL_LIBRARY_SUFFIX);
    Ok(([b"$ORIGIN/", name.as_bytes()].concat(), StagedFile::holding(&program.with_file_name(name), library)))
}

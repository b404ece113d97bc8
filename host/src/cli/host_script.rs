//! `-ghls`: a script that makes the host's linker keep device code in sections of its own.

use std::path::Path;
use std::process::Command;

use crate::base::diagnostics::{Diagnostic, catalogue, cause};
use crate::output::StagedFile;

const SECTIONS: &str = "SECTIONS
{
\t.nvFatBinSegment : { *(.nvFatBinSegment) }
\t__nv_relfatbin : { *(__nv_relfatbin) }\x20
\t.nv_fatbin : { *(.nv_fatbin) }
}
";
/// GNU ld prints its script between two such lines.
const RULE: &str = "==================================================\n";

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Kind {
    /// The host linker's own script, and the sections
    LcsAbs,
    /// The sections alone
    LcsAug,
}

/// `flags` are those of the host link, which decide the script that it would use.
pub fn write(kind: Kind, output: &Path, compiler: &Path, flags: &[&str]) -> Result<(), Diagnostic> {
    let preamble = match kind {
        Kind::LcsAbs => default_script(compiler, flags)?,
        Kind::LcsAug => String::new(),
    };
    StagedFile::save(output, (preamble + SECTIONS).into_bytes())
}

fn default_script(compiler: &Path, flags: &[&str]) -> Result<String, Diagnostic> {
    let failed = |why: String| {
        catalogue::COMPILER_FAILED
            .with(format!("Could not get the host linker's script from '{}'", compiler.display()))
            .note(why)
    };
    let folder = tempfile::Builder::new()
        .prefix("warpld-")
        .tempdir()
        .map_err(|error| super::no_temporary_folder(&error))?;
    // With no inputs the link may fail, but only after the script is printed.
    let run = Command::new(compiler)
        .args(flags)
        .args(["-Wl,--verbose", "-o"])
        .arg(folder.path().join("nothing"))
        .output();
    let said = run.map_err(|error| failed(cause(&error)))?.stdout;
    let script = String::from_utf8_lossy(&said).split(RULE).nth(1).map(String::from);
    script.ok_or_else(|| failed("its linker prints none under --verbose; use lcs-aug".into()))
}

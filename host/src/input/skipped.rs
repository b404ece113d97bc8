//! Inputs that give no device code. One of them may explain an undefined symbol.

use std::fmt;
use std::path::PathBuf;

use cubin::Arch;

#[derive(Clone)]
pub struct Skipped {
    /// Of the file or member, or what follows `-l`.
    pub name: String,
    pub why: Skip,
}

#[derive(Clone)]
pub enum Skip {
    /// No folder has the archive. One may have this shared library.
    MissingLibrary {
        shared: Option<PathBuf>,
    },
    SharedLibrary,
    /// It was compiled without `-rdc`.
    WholeProgram,
    /// It is what an earlier device link made.
    LinkResult,
    /// It went into the earlier device link whose result is this file.
    LinkedBefore {
        by: String,
    },
    NoCode(Arch),
    InnerArchive,
    Unrecognised,
}

impl fmt::Display for Skipped {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = &self.name;
        let why = match &self.why {
            Skip::MissingLibrary { shared } => {
                write!(out, "-l{name} was skipped: no -L folder has lib{name}.a")?;
                let Some(shared) = shared else { return Ok(()) };
                return write!(out, ", and device code in '{}' cannot be linked", shared.display());
            }
            Skip::SharedLibrary => "device code in a shared library cannot be linked",
            Skip::WholeProgram => "it was built without -rdc=true",
            Skip::LinkResult => "it is the result of an earlier device link",
            Skip::LinkedBefore { by } => &format!("it was device-linked before, into '{by}'"),
            Skip::NoCode(target) => &format!("it has no code for {target}"),
            Skip::InnerArchive => "it is an archive within an archive",
            Skip::Unrecognised => "it is not a CUDA object, archive, cubin or fatbin",
        };
        write!(out, "'{name}' was skipped: {why}")
    }
}

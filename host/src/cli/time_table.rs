//! `-time FILE`. nvcc adds the row for the link itself, so nvlink only makes sure of the headings.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use crate::base::diagnostics::{Diagnostic, catalogue, cause};

const HEADINGS: &[u8] =
    b"source file name , phase name , phase input files , phase output file , arch , tool, metric , unit\n";

pub fn start(path: &Path) -> Result<(), Diagnostic> {
    let write = || {
        if path.as_os_str() == "-" {
            return io::stdout().write_all(HEADINGS);
        }
        let mut file = File::options().append(true).create(true).open(path)?;
        if file.metadata()?.len() == 0 { file.write_all(HEADINGS) } else { Ok(()) }
    };
    write().map_err(|error| {
        catalogue::UNWRITABLE_OUTPUT
            .with(format!("Could not open output file '{}'", path.display()))
            .note(cause(&error))
    })
}

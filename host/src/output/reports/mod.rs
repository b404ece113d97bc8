//! What is told about a link beside its result.

mod call_graph;
mod map;
mod occupancy;
mod resources;
mod verbose;

use super::StagedFile;
use crate::base::diagnostics::Diagnostic;
use crate::link::Linked;

/// Reports are needed most when a limit is passed, so they are written even if the cubin is not.
pub fn write(link: &Linked<'_, '_>) -> Result<(), Diagnostic> {
    let reports = &link.options.reports;
    if link.options.verbose && link.inputs.lto_output.is_none() {
        verbose::print(link);
    }
    if let Some(spelling) = reports.call_graph {
        call_graph::print(link, spelling);
    }
    let write = |path: &Option<std::path::PathBuf>, text: fn(&Linked<'_, '_>) -> String| match path {
        Some(path) => StagedFile::save(path, text(link).into_bytes()),
        None => Ok(()),
    };
    write(&reports.dot_file, call_graph::dot)?;
    write(&reports.map_file, map::text)?;
    write(&reports.resource_file, resources::json)
}

//! The `write` phase: the cubin, the registration file and the resource report.

mod attributes;
mod call_tables;
mod file;
mod image;
mod registration;
mod report;
mod sections;
mod strings;
mod symbols;

use file::StagedFile;

use crate::diagnostics::Outcome;
use crate::link::Link;

/// Both files are complete before either replaces an older one.
pub fn write(link: &mut Link<'_>) -> Outcome {
    let link = &*link;
    if link.options.verbose {
        report::print(link);
    }
    link.diagnostics.stop_on_errors()?;
    let write_files = || {
        let cubin = StagedFile::create(&link.options.output)?;
        let registration = registration::stage(link)?;
        image::write(link, &sections::plan(link)?, &cubin)?;
        registration.map_or(Ok(()), StagedFile::commit)?;
        cubin.commit()
    };
    write_files().map_err(|problem| link.diagnostics.fatal(problem))
}

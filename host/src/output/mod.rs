//! The `write` phase: the cubin, the registration file and the reports.

mod attributes;
mod call_tables;
mod companions;
mod file;
mod image;
mod notes;
mod numbering;
mod registration;
mod relocations;
mod reports;
pub mod rewritten;
mod sections;
mod segments;
mod strings;
mod symbols;

pub use file::StagedFile;

use crate::diagnostics::{Outcome, Severity};
use crate::link::Link;
use crate::model::{Program, Role};

/// The files of a link, between being made and replacing older ones.
#[derive(Default)]
pub struct Outputs {
    /// Set if the cubin is to be read again: by the caller, or by a pass after `write`, whose crash must
    /// leave no file.
    pub keep_in_memory: bool,
    cubin: Option<StagedFile>,
    registration: Option<StagedFile>,
}

impl Outputs {
    /// The cubin, if it is kept in memory.
    pub fn image(&self) -> Vec<u8> {
        self.cubin.as_ref().map(StagedFile::contents).unwrap_or_default()
    }
}

pub fn section_name<'a>(program: &Program<'a>, role: Role<'a>) -> Vec<u8> {
    let name = strings::Name::of_section(program, role, cubin::Image::Sass);
    [name.prefix.as_bytes(), name.stem].concat()
}

pub fn write(link: &mut Link<'_>) -> Outcome {
    reports::write(link).map_err(|problem| link.diagnostics.fatal(problem))?;
    link.diagnostics.stop_at(Severity::Error)?;
    let stage = || {
        let cubin = match &link.options.output {
            Some(path) if !link.outputs.keep_in_memory => StagedFile::create(path)?,
            path => StagedFile::in_memory(path.as_deref().unwrap_or("".as_ref())),
        };
        match &link.inputs.finished {
            Some(output) => cubin.write_at(0, output)?,
            None => {
                let plan = tracing::debug_span!("plan").in_scope(|| sections::plan(link))?;
                tracing::debug_span!("fill").in_scope(|| image::write(link, &plan, &cubin))?;
            }
        }
        Ok((Some(cubin), registration::stage(link)))
    };
    (link.outputs.cubin, link.outputs.registration) =
        stage().map_err(|problem| link.diagnostics.fatal(problem))?;
    Ok(())
}

/// Puts the files in place.
pub fn commit(link: &mut Link<'_>) -> Outcome {
    check(link)?;
    let files = link.outputs.registration.take().into_iter().chain(link.outputs.cubin.take());
    StagedFile::commit_all(files).map_err(|problem| link.diagnostics.fatal(problem))
}

/// Puts only the registration file in place, and returns the cubin, which has been kept in memory.
pub fn commit_without_cubin(link: &mut Link<'_>) -> Outcome<Vec<u8>> {
    let cubin = link.outputs.cubin.take().map(|cubin| cubin.contents()).unwrap_or_default();
    commit(link).map(|()| cubin)
}

/// The contents of a link's files.
pub struct Products {
    pub cubin: Vec<u8>,
    /// `None` if none is asked for, or the one that is there is to stay.
    pub registration: Option<Vec<u8>>,
}

/// Returns the files, which have been kept in memory, in place of writing them.
pub fn products(link: &mut Link<'_>) -> Outcome<Products> {
    check(link)?;
    Ok(Products {
        cubin: link.outputs.image(),
        registration: link.outputs.registration.as_ref().map(StagedFile::contents),
    })
}

fn check(link: &Link<'_>) -> Outcome {
    link.diagnostics.stop_at(Severity::DeferredError)?;
    link.storage.check_unchanged().map_err(|problem| link.diagnostics.fatal(problem))
}

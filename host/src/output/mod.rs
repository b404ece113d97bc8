//! The `write` phase: the cubin, the registration file and the reports.

mod attributes;
mod call_tables;
mod companions;
mod file;
mod finished;
mod host_part;
mod image;
pub mod listing;
mod notes;
mod numbering;
mod registration;
mod relocations;
mod reports;
mod sections;
mod segments;
mod strings;
mod symbols;
pub mod tool_library;

pub use file::StagedFile;
pub use finished::write_finished;
pub use host_part::HostPart;

use crate::base::Context;
use crate::base::diagnostics::{Diagnostic, Outcome, Severity};
use crate::link::Linked;
use crate::model::{Program, Role};

/// The files of a link, between being made and replacing older ones. Dropping them leaves the old ones.
pub struct Outputs {
    cubin: StagedFile,
    registration: Option<StagedFile>,
}

/// The contents of a link's files.
pub struct Products {
    pub cubin: Vec<u8>,
    /// `None` if none is asked for, or the one that is there is to stay.
    pub registration: Option<Vec<u8>>,
}

pub fn section_name<'a>(program: &Program<'a>, role: Role<'a>) -> Vec<u8> {
    let name = strings::Name::of_section(program, role, cubin::Image::Sass);
    [name.prefix.as_bytes(), name.stem].concat()
}

/// `keep_in_memory` is for a cubin that is to be read again: by the caller, or by a later pass, whose crash must
/// leave no file.
pub fn write(link: &Linked<'_, '_>, keep_in_memory: bool) -> Outcome<Outputs> {
    let fatal = |problem| link.diagnostics.fatal(problem);
    reports::write(link).map_err(fatal)?;
    link.diagnostics.stop_at(Severity::Error)?;
    let cubin = stage_cubin(link, keep_in_memory).map_err(fatal)?;
    Ok(Outputs { cubin, registration: registration::stage(link) })
}

fn stage_cubin(link: &Linked<'_, '_>, keep_in_memory: bool) -> Result<StagedFile, Diagnostic> {
    let cubin = match &link.options.output {
        Some(path) if !keep_in_memory => StagedFile::create(path)?,
        path => StagedFile::in_memory(path.as_deref().unwrap_or("".as_ref())),
    };
    if let Some(output) = &link.inputs.lto_output {
        cubin.write_at(0, output)?;
        return Ok(cubin);
    }
    let plan = tracing::debug_span!("plan").in_scope(|| sections::plan(link))?;
    tracing::debug_span!("fill").in_scope(|| image::write(link, &plan, &cubin))?;
    Ok(cubin)
}

impl Outputs {
    /// Of a cubin that only passes are going to read.
    pub fn in_memory(cubin: Vec<u8>) -> Self {
        Self { cubin: StagedFile::holding("".as_ref(), cubin), registration: None }
    }

    /// The cubin, if it is kept in memory.
    pub fn image(&self) -> Vec<u8> {
        self.cubin.contents()
    }

    /// Puts the files in place.
    pub fn commit(self, context: Context<'_>) -> Outcome {
        commit(context, self.registration.into_iter().chain([self.cubin]))
    }

    /// Puts only the registration file in place, and returns the cubin, which has been kept in memory.
    pub fn commit_without_cubin(self, context: Context<'_>) -> Outcome<Vec<u8>> {
        commit(context, self.registration.into_iter())?;
        Ok(self.cubin.contents())
    }

    /// Returns the files, which have been kept in memory, in place of writing them.
    pub fn into_products(self, context: Context<'_>) -> Outcome<Products> {
        commit(context, std::iter::empty())?;
        Ok(Products {
            cubin: self.image(),
            registration: self.registration.as_ref().map(StagedFile::contents),
        })
    }
}

/// Puts files in place, unless there has been an error or an input has changed meanwhile.
pub fn commit(
    Context { diagnostics, storage, .. }: Context<'_>,
    files: impl Iterator<Item = StagedFile>,
) -> Outcome {
    diagnostics.stop_at(Severity::DeferredError)?;
    let committed = storage.check_unchanged().and_then(|()| StagedFile::commit_all(files));
    committed.map_err(|problem| diagnostics.fatal(problem))
}

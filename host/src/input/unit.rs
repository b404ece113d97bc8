//! Recognises one file or archive member by its contents, and says what it adds to the link.

use bumpalo_herd::Member;
use cubin::host::ReferenceList;
use cubin::ir::{self, Language};
use cubin::{elf, fatbin, host};

use super::lto::Ir;
use super::skipped::{Skip, Skipped};
use super::source::Source;
use super::{Bytes, archive};
use crate::base::diagnostics::{Diagnostic, catalogue};
use crate::input::Loaded;
use crate::model::Program;

/// What one source adds to the link.
#[derive(Default)]
pub struct Unit<'a> {
    /// The source's name.
    pub name: String,
    /// The place of its file among the inputs.
    pub position: usize,
    pub pieces: Vec<Piece<'a>>,
    /// Whether it is a host object, whose code registers the pieces under their ids.
    pub is_host_object: bool,
    /// The ids of the modules that an earlier device link has put into it.
    pub linked_ids: Vec<String>,
    /// Glob patterns for what its host code names.
    pub references: Vec<(ReferenceList, Vec<u8>)>,
    /// Whether it is, or belongs to, host code that does not list the kernels it uses.
    pub may_use_any_kernel: bool,
    /// Worked out only if passes are at work.
    pub whole_programs: super::whole_programs::Summary,
    pub skipped: Option<Skip>,
    pub problem: Option<Diagnostic>,
}

/// The device code of one translation unit.
#[derive(Default)]
pub struct Piece<'a> {
    pub id: Option<String>,
    pub code: Code<'a>,
    /// Whether its code went into a partial link, whose result stands for it.
    pub is_included: bool,
    pub diagnostics: Vec<Diagnostic>,
}

#[derive(Default)]
pub enum Code<'a> {
    #[default]
    None,
    /// A program of one module.
    Module(Program<'a>),
    Ir(Ir),
    /// An archive's member has none for the target. The warning is given only if that matters.
    Unfit(Diagnostic),
}

impl<'a> Unit<'a> {
    pub fn failed(problem: Diagnostic) -> Self {
        Self { problem: Some(problem), ..Self::default() }
    }

    pub fn modules(&self) -> impl Iterator<Item = &Program<'a>> + Clone {
        self.pieces.iter().filter_map(|piece| match &piece.code {
            Code::Module(module) => Some(module),
            _ => None,
        })
    }

    /// Whether it is registered under an id that no host code defines.
    pub fn lacks_host_code(&self) -> bool {
        !self.is_host_object && self.pieces.iter().any(|piece| piece.id.is_some())
    }

    pub fn take_diagnostics(&mut self) -> Vec<Diagnostic> {
        let of_pieces = self.pieces.iter_mut().flat_map(|piece| std::mem::take(&mut piece.diagnostics));
        of_pieces.chain(self.problem.take()).collect()
    }

    pub fn take_skipped(&mut self) -> Option<Skipped> {
        Some(Skipped { why: self.skipped.take()?, name: self.name.clone() })
    }
}

/// One thread's means of reading sources.
pub struct Reader<'l, 'a> {
    pub(super) loaded: &'l Loaded<'a>,
    pub(super) arena: Member<'a>,
    /// Whether LTO IR is used in preference to other code.
    pub(super) takes_ir: bool,
    /// The source that is being read, if it lasts as long as the link. From others, what is needed is copied.
    pub(super) lasting: Bytes<'a>,
}

impl<'l, 'a> Reader<'l, 'a> {
    pub fn new(loaded: &'l Loaded<'a>, takes_ir: bool) -> Self {
        Self { loaded, arena: loaded.storage.arena(), takes_ir, lasting: Bytes::default() }
    }

    pub fn read(&mut self, source: &Source<'a>) -> Unit<'a> {
        self.lasting = source.bytes;
        self.unit(source)
    }

    /// For a source whose bytes are about to be overwritten.
    pub fn read_transient(&self, source: &Source<'_>) -> Unit<'a> {
        let unit = self.unit(source);
        let sections = unit.modules().flat_map(|module| &module.sections);
        self.loaded.storage.count_copied(sections.map(|section| section.contents.len()).sum());
        unit
    }

    fn unit(&self, source: &Source<'_>) -> Unit<'a> {
        let _span = tracing::debug_span!("read", file = source.name).entered();
        let mut unit = Unit { name: source.name.clone(), ..Unit::default() };
        unit.problem = self.recognise(source, &mut unit).err();
        source.bytes.release();
        unit
    }

    fn recognise(&self, source: &Source<'_>, unit: &mut Unit<'a>) -> Result<(), Diagnostic> {
        let data = source.bytes.data;
        if data.starts_with(elf::MAGIC) && !elf::File::is_foreign(data) {
            let file = elf::File::parse(data).map_err(|error| source.bad(error))?;
            if !file.is_cuda() {
                return self.host_file(source, &file, unit);
            }
            unit.pieces.push(Piece { code: Code::Module(self.cubin(source, data)?), ..Piece::default() });
        } else if data.starts_with(fatbin::MAGIC) {
            self.fatbins(source, data, unit)?;
        } else if ir::language(data) == Some(Language::LtoIr) {
            // nvlink registers no module for it.
            unit.pieces.push(self.bare_ir(source)?);
            unit.may_use_any_kernel = true;
            return Ok(());
        } else if source.has_extension("ptx") || ir::language(data) == Some(Language::Ptx) {
            unit.pieces.push(self.ptx(source, data, &[], self.loaded.options.arch));
        } else {
            unit.skipped = Some(without_device_code(source)?);
            return Ok(());
        }
        unit.may_use_any_kernel = true;
        unit.pieces.push(Piece { id: Some(source.path_id()), ..Piece::default() });
        Ok(())
    }
}

pub fn host_lto(source: &Source<'_>) -> Diagnostic {
    catalogue::HOST_LTO
        .with(format!("Input file '{}' was compiled with -flto, which hides its device code", source.name))
}

/// A source of no linkable kind is skipped, unless it is damaged or holds device code.
fn without_device_code(source: &Source<'_>) -> Result<Skip, Diagnostic> {
    let data = source.bytes.data;
    let magics = [elf::MAGIC, fatbin::MAGIC, &object::archive::MAGIC];
    if !data.is_empty() && magics.iter().any(|magic| data.len() < magic.len() && magic.starts_with(data)) {
        return Err(source.bad(format!("it is truncated to {} bytes", data.len())));
    }
    match ir::language(data) {
        Some(Language::OptixIr) => {
            return Err(source.bad("it holds OptiX IR").cure("give it to OptiX, and not to the device link"));
        }
        Some(Language::DeviceBitcode) => {
            return Err(source
                .bad("it holds LLVM bitcode for a GPU")
                .cure("compile it to PTX or a cubin first"));
        }
        Some(Language::HostBitcode) if host::mentions_relocatable_code(data) => return Err(host_lto(source)),
        _ => {}
    }
    if elf::File::is_narrow_cubin(data) {
        return Err(source.bad("it is a 32-bit cubin"));
    }
    if host::mentions_relocatable_code(data) {
        if archive::is_archive(data) {
            let problem = source.bad("it is an archive within an archive, and holds device code");
            return Err(problem.cure("name the inner archive on the command line"));
        }
        let cause = "it holds device code, but is not a 64-bit little-endian ELF object";
        return Err(source.refuse(cubin::Error::Unknown(cause.into())));
    }
    if let Some(format) = ["cubin", "fatbin", "ltoir"].into_iter().find(|format| source.has_extension(format))
    {
        return Err(if data.is_empty() {
            source.bad("it is empty")
        } else {
            source.bad(format!("it is not a {format}"))
        });
    }
    Ok(if archive::is_archive(data) { Skip::InnerArchive } else { Skip::Unrecognised })
}

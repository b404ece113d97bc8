//! Reads the device code of a source: a fatbin's best entry, PTX, LTO IR or a cubin.

use cubin::elf::{self, FileType};
use cubin::fatbin::{self, Entry, Kind};
use cubin::{Arch, Release};

use super::lto::{Container, Declaration, Ir};
use super::ptx::{self, Ptx};
use super::skipped::Skip;
use super::source::Source;
use super::unit::{Code, Piece, Reader, Unit};
use super::{format, module, pick};
use crate::base::diagnostics::{Diagnostic, catalogue, text};
use crate::model::Program;

impl<'a> Reader<'_, 'a> {
    /// Adds one piece for each fatbin in `data`.
    pub(super) fn fatbins(
        &self,
        source: &Source<'_>,
        data: &[u8],
        unit: &mut Unit<'a>,
    ) -> Result<(), Diagnostic> {
        for entries in fatbin::parse_all(data).map_err(|error| source.refuse(error))? {
            // The piece may yet be left out, and then its faults do not count.
            let piece = self.fatbin(source, &entries).unwrap_or_else(Piece::failed);
            if matches!(piece.code, Code::Unfit(_)) {
                unit.skipped = Some(Skip::NoCode(self.loaded.options.arch));
            }
            unit.pieces.push(match piece.code {
                Code::Unfit(warning) if !source.is_member => Piece::failed(warning),
                _ => piece,
            });
        }
        Ok(())
    }

    fn fatbin(&self, source: &Source<'_>, entries: &[Entry<'_>]) -> Result<Piece<'a>, Diagnostic> {
        let target = self.loaded.options.arch;
        if let Some(entry) = pick::best_ir(entries, target).filter(|_| self.takes_ir) {
            return Ok(Piece::of(Code::Ir(self.ir(source, entry, entries)?)));
        }
        let best = pick::best_entry(entries, target, || {
            *self.loaded.inputs.toolkit_release.get_or_init(|| {
                self.loaded.options.toolkit.ask_release().answer().unwrap_or(Release::REFERENCE)
            })
        });
        if let Some(rival) = pick::unknown_rival(entries, best, target) {
            let cause = format!("its fatbin has an entry of the unknown kind {}", rival.kind);
            return Err(source.refuse(cubin::Error::Unknown(cause)));
        }
        let Some(entry) = best else { return no_entry_fits(source, entries, target) };
        let contents = entry.contents().map_err(|error| source.bad(error))?;
        if entry.kind == Kind::CUBIN {
            return Ok(Piece::of(Code::Module(self.cubin(source, &contents)?)));
        }
        // PTX for an `f` target compiles only for such a target, even if -arch leaves the suffix out.
        let arch = if entry.arch.number == target.number { entry.arch.max(target) } else { target };
        Ok(self.ptx(source, &contents, entry.options, arch))
    }

    /// `entries` are all of the fatbin's. The others tell what the IR itself does not.
    fn ir(&self, source: &Source<'_>, entry: &Entry<'_>, entries: &[Entry<'_>]) -> Result<Ir, Diagnostic> {
        let mut ir = Ir::new(&source.name, Container::Fatbin, entry.alone());
        ir.options = text(entry.options).into_owned();
        if let Some(ptx) = entries.iter().find(|other| other.kind == Kind::PTX) {
            ir.ptxas_options = text(ptx.options).into_owned();
        }
        // Code for another architecture may have been compiled from other declarations.
        let twin =
            |kind| entries.iter().find(|other| other.kind == kind && other.arch.number == entry.arch.number);
        if let Some(ptx) = twin(Kind::PTX) {
            ir.declarations = Declaration::all_in_ptx(&ptx.contents().map_err(|error| source.bad(error))?);
        } else if let Some(cubin) = twin(Kind::CUBIN) {
            let image = cubin.contents().map_err(|error| source.bad(error))?;
            let file = elf::File::parse(&image).map_err(|error| source.bad(error))?;
            let module =
                module::read(&file, Default::default(), &source.name, false, &self.loaded.names, &self.arena);
            ir.declarations =
                Declaration::all_in(&module.map_err(|error| source.refuse(error))?, &self.loaded.names);
        }
        Ok(ir)
    }

    pub(super) fn bare_ir(&self, source: &Source<'_>) -> Result<Piece<'a>, Diagnostic> {
        if !self.takes_ir {
            let problem = catalogue::LTO_NEEDED.with("should only see nvvm files when -lto");
            return Err(problem.note(format!("'{}' holds LTO IR", source.name)));
        }
        Ok(Piece::of(Code::Ir(Ir::new(&source.name, Container::Bare, source.bytes.data.to_vec()))))
    }

    pub(super) fn ptx(&self, source: &Source<'_>, text: &[u8], options: &[u8], arch: Arch) -> Piece<'a> {
        let _span = tracing::info_span!("ptxas", file = source.name).entered();
        let mut options = options.to_vec();
        if let Some(cap) = self.loaded.inputs.lowest_cap {
            options.extend(format!(" -maxrregcount={cap}").bytes());
        }
        let ptx = Ptx { file: &source.name, text, options: &options, arch, is_whole: false, is_alone: false };
        let mut piece = Piece::default();
        let mut compile = || ptx::compile(&ptx, self.loaded.context, &mut piece.diagnostics);
        let image = match self.loaded.inputs.compiled {
            Some(compiled) => compiled.get_or_compile(&ptx, compile),
            None => compile(),
        };
        match image.and_then(|image| self.cubin(source, &image)) {
            Ok(module) => piece.code = Code::Module(module),
            Err(problem) => piece.diagnostics.push(problem),
        }
        piece
    }

    pub(super) fn cubin(&self, source: &Source<'_>, image: &[u8]) -> Result<Program<'a>, Diagnostic> {
        let (name, target) = (&source.name, self.loaded.options.arch);
        let file = elf::File::parse(image).map_err(|error| source.bad(error))?;
        if !file.is_cuda() {
            return Err(source.bad("its fatbin holds an ELF file that is not a cubin"));
        }
        if !matches!(file.file_type(), FileType::RELOCATABLE | FileType::EXTENSIBLE) {
            let problem = catalogue::BAD_INPUT.with(format!("Input file '{name}' is already linked"));
            return Err(problem.cure("only relocatable device code can be linked: compile it with -rdc=true"));
        }
        let arch = file.arch().map_err(|error| source.bad(error))?;
        if !arch.code_fits(target) {
            let problem = catalogue::WRONG_ARCH
                .with(format!("Input file '{name}' arch does not match target '{target}'"));
            return Err(problem.note(format!("it holds code for {arch}")));
        }
        if !(elf::LEGACY_ABI_VERSION..=elf::ABI_VERSION).contains(&file.abi_version()) {
            let (found, known) = (file.abi_version(), elf::ABI_VERSION);
            let problem = format!(
                "Input file '{name}' ABI version '{found}' is incompatible with target ABI version '{known}'"
            );
            return Err(catalogue::UNSUPPORTED.with(problem).unsupported());
        }
        let lasting = self.lasting.find(image).unwrap_or_default();
        let module = module::read(
            &file,
            lasting,
            name,
            self.loaded.format.has_capsule,
            &self.loaded.names,
            &self.arena,
        )
        .map_err(|error| source.refuse(error))?;
        format::check_newer(&module, self.loaded.options.newest_input)?;
        Ok(module)
    }
}

impl<'a> Piece<'a> {
    fn of(code: Code<'a>) -> Self {
        Self { code, ..Self::default() }
    }

    fn failed(problem: Diagnostic) -> Self {
        Self { diagnostics: vec![problem], ..Self::default() }
    }
}

fn no_entry_fits<'a>(
    source: &Source<'_>,
    entries: &[Entry<'_>],
    target: Arch,
) -> Result<Piece<'a>, Diagnostic> {
    let name = &source.name;
    let holds = if entries.is_empty() { "no code".into() } else { pick::describe(entries) };
    if pick::best_ir(entries, target).is_some() {
        let problem = catalogue::LTO_NEEDED.with("LTO objects found, use -dlto");
        return Err(problem.note(format!("'{name}' holds {holds}")));
    }
    let warning = catalogue::NO_CODE_FOR_ARCH.with(format!("SM Arch ('{target}') not found in '{name}'"));
    Ok(Piece::of(Code::Unfit(warning.note(format!("it holds {holds}")))))
}

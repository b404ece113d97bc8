//! Recognises one file or archive member by its contents, and reads the device code in it.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bumpalo_herd::Member;
use cubin::Arch;
use cubin::elf::{self, FileType};
use cubin::fatbin::{self, Entry, Kind};
use cubin::host::DeviceParts;

use super::lto::Ir;
use super::ptx::{self, Ptx};
use super::{Bytes, Storage, archive, format, module, pick};
use crate::diagnostics::{Diagnostic, catalogue, cause, text};
use crate::link::Link;
use crate::model::Program;

/// A file or an archive member.
pub struct Source<'a> {
    /// As messages name it.
    pub name: String,
    pub path: PathBuf,
    pub bytes: Bytes<'a>,
}

pub fn unreadable(name: &str, error: &std::io::Error) -> Diagnostic {
    catalogue::UNREADABLE_INPUT.with(format!("Could not open input file '{name}'")).note(cause(error))
}

impl<'a> Source<'a> {
    pub fn open(storage: &'a Storage, path: &Path, name: String) -> Result<Self, Diagnostic> {
        let bytes = storage.open(path).map_err(|error| unreadable(&name, &error))?;
        Ok(Self { name, path: path.to_owned(), bytes })
    }

    pub fn bad(&self, cause: impl std::fmt::Display) -> Diagnostic {
        catalogue::BAD_INPUT.with(format!("Could not read input file '{}': {cause}", self.name))
    }

    fn has_extension(&self, extension: &str) -> bool {
        self.path.extension().is_some_and(|own| own == extension)
    }

    /// The module id of device code that has no host object: its path, as a C identifier.
    fn path_id(&self) -> String {
        let path = std::env::current_dir().unwrap_or_default().join(&self.path);
        path.as_os_str()
            .as_bytes()
            .iter()
            .map(|&byte| if byte.is_ascii_alphanumeric() { byte as char } else { '_' })
            .collect()
    }
}

/// What one source adds to the link.
#[derive(Default)]
pub struct Unit<'a> {
    pub modules: Vec<Program<'a>>,
    pub module_ids: Vec<String>,
    pub ir: Vec<Ir>,
    pub used_kernels: Vec<Vec<u8>>,
    pub used_variables: Vec<Vec<u8>>,
    /// Whether it is, or belongs to, host code that does not list the kernels it uses.
    pub may_use_any_kernel: bool,
    pub skipped: Option<String>,
    pub diagnostics: Vec<Diagnostic>,
}

impl Unit<'_> {
    pub fn failed(problem: Diagnostic) -> Self {
        Self { diagnostics: vec![problem], ..Self::default() }
    }
}

/// One thread's means of reading sources.
pub struct Reader<'l, 'a> {
    link: &'l Link<'a>,
    arena: Member<'a>,
    /// Whether LTO IR is used in preference to other code.
    takes_ir: bool,
    /// The source that is being read, if it lasts as long as the link. From others, what is needed is copied.
    lasting: Bytes<'a>,
}

type Step = Result<(), Diagnostic>;

impl<'l, 'a> Reader<'l, 'a> {
    pub fn new(link: &'l Link<'a>, takes_ir: bool) -> Self {
        Self { link, arena: link.storage.arena(), takes_ir, lasting: Bytes::default() }
    }

    pub fn read(&mut self, source: &Source<'a>) -> Unit<'a> {
        self.lasting = source.bytes;
        self.unit(source)
    }

    /// For a source whose bytes are about to be overwritten.
    pub fn read_transient(&self, source: &Source<'_>) -> Unit<'a> {
        let unit = self.unit(source);
        let sections = unit.modules.iter().flat_map(|module| &module.sections);
        self.link.storage.count_copied(sections.map(|section| section.contents.len()).sum());
        unit
    }

    fn unit(&self, source: &Source<'_>) -> Unit<'a> {
        let _span = tracing::debug_span!("read", file = source.name).entered();
        let mut unit = Unit::default();
        if let Err(problem) = self.recognise(source, &mut unit) {
            unit.diagnostics.push(problem);
        }
        source.bytes.release();
        unit
    }

    fn recognise(&self, source: &Source<'_>, unit: &mut Unit<'a>) -> Step {
        let data = source.bytes.data;
        let cut_short =
            |magic: &[u8]| !data.is_empty() && data.len() < magic.len() && magic.starts_with(data);
        if data.starts_with(elf::MAGIC) && !elf::File::is_foreign(data) {
            let file = elf::File::parse(data).map_err(|error| source.bad(error))?;
            if !file.is_cuda() {
                return self.host_file(source, &file, unit);
            }
            self.cubin(source, data, unit)?;
        } else if data.starts_with(fatbin::MAGIC) {
            self.fatbins(source, data, unit)?;
        } else if source.has_extension("ptx") {
            let ptx = Ptx {
                file: &source.name,
                text: data,
                options: &[],
                arch: self.link.options.arch,
                is_whole: false,
            };
            self.ptx(source, &ptx, unit)?;
        } else if [elf::MAGIC, fatbin::MAGIC, &object::archive::MAGIC].into_iter().any(cut_short) {
            return Err(source.bad(format!("it is truncated to {} bytes", data.len())));
        } else if let Some(format) =
            ["cubin", "fatbin"].into_iter().find(|format| source.has_extension(format))
        {
            return Err(source.bad(if data.is_empty() {
                "it is empty".into()
            } else {
                format!("it is not a {format}")
            }));
        } else {
            let why = if archive::is_archive(data) {
                "it is an archive within an archive"
            } else {
                "it is not a CUDA object, archive, cubin or fatbin"
            };
            unit.skipped = Some(format!("'{}' was skipped: {why}", source.name));
            return Ok(());
        }
        unit.may_use_any_kernel = true;
        unit.module_ids.push(source.path_id());
        Ok(())
    }

    fn host_file(&self, source: &Source<'_>, file: &elf::File<'_>, unit: &mut Unit<'a>) -> Step {
        let name = &source.name;
        if source.has_extension("cubin") {
            return Err(source.bad("it is a host ELF file, not a cubin"));
        }
        if file.file_type() != FileType::RELOCATABLE {
            unit.skipped =
                Some(format!("'{name}' was skipped: device code in a shared library cannot be linked"));
            return Ok(());
        }
        let parts = DeviceParts::read(file).map_err(|error| source.bad(error))?;
        unit.may_use_any_kernel = parts.used_kernels.is_none();
        unit.used_kernels = parts.used_kernels.into_iter().flatten().map(<[u8]>::to_vec).collect();
        if self.link.options.compilers.lto.is_some() {
            unit.used_variables = parts.used_variables.into_iter().map(<[u8]>::to_vec).collect();
        }
        if parts.fatbins.is_empty() {
            unit.skipped = parts
                .has_whole_program_code
                .then(|| format!("'{name}' was skipped: it was built without -rdc=true"));
            return Ok(());
        }
        for id in parts.module_ids {
            // Ids are pasted into C source.
            if !id.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_') {
                return Err(source.bad(format!("its module id '{}' is not an identifier", text(id))));
            }
            unit.module_ids.push(text(id).into_owned());
        }
        parts.fatbins.into_iter().try_for_each(|section| self.fatbins(source, section, unit))
    }

    fn fatbins(&self, source: &Source<'_>, data: &[u8], unit: &mut Unit<'a>) -> Step {
        let target = self.link.options.arch;
        for entries in fatbin::parse_all(data).map_err(|error| source.bad(error))? {
            if let Some(entry) = pick::best_ir(&entries, target).filter(|_| self.takes_ir) {
                unit.ir.push(Ir {
                    file: source.name.clone(),
                    fatbin: entry.alone(),
                    options: text(entry.options).into_owned(),
                    ptxas_options: entries
                        .iter()
                        .find(|other| other.kind == Kind::PTX)
                        .map(|ptx| text(ptx.options).into_owned())
                        .unwrap_or_default(),
                });
                continue;
            }
            let Some(entry) = pick::best_entry(&entries, target) else {
                self.no_entry_fits(source, &entries, unit)?;
                continue;
            };
            let contents = entry.contents().map_err(|error| source.bad(error))?;
            if entry.kind == Kind::PTX {
                // PTX for an `a` target compiles only for that target, even if -arch leaves the suffix out.
                let arch = if entry.arch.number == target.number { entry.arch.max(target) } else { target };
                self.ptx(
                    source,
                    &Ptx {
                        file: &source.name,
                        text: &contents,
                        options: entry.options,
                        arch,
                        is_whole: false,
                    },
                    unit,
                )?;
            } else {
                self.cubin(source, &contents, unit)?;
            }
        }
        Ok(())
    }

    fn no_entry_fits(&self, source: &Source<'_>, entries: &[Entry<'_>], unit: &mut Unit<'a>) -> Step {
        let (name, target) = (&source.name, self.link.options.arch);
        let holds = pick::describe(entries);
        if pick::best_ir(entries, target).is_some() {
            return Err(catalogue::LTO_NEEDED
                .with("LTO objects found, use -dlto")
                .note(format!("'{name}' holds {holds}")));
        }
        if let Some(entry) =
            entries.iter().find(|entry| entry.kind == Kind::CUBIN && entry.arch.code_fits(target))
        {
            return Err(needs_finalizer(name, entry.arch, target));
        }
        let warning = catalogue::NO_CODE_FOR_ARCH.with(format!("SM Arch ('{target}') not found in '{name}'"));
        unit.diagnostics
            .push(warning.note(format!("it holds {}", if entries.is_empty() { "no code" } else { &holds })));
        unit.skipped = Some(format!("'{name}' was skipped: it has no code for {target}"));
        Ok(())
    }

    fn ptx(&self, source: &Source<'_>, ptx: &Ptx<'_>, unit: &mut Unit<'a>) -> Step {
        let _span = tracing::info_span!("ptxas", file = source.name).entered();
        let image = ptx::compile(ptx, self.link.options, &mut unit.diagnostics)?;
        self.cubin(source, &image, unit)
    }

    fn cubin(&self, source: &Source<'_>, image: &[u8], unit: &mut Unit<'a>) -> Step {
        let (name, target) = (&source.name, self.link.options.arch);
        let file = elf::File::parse(image).map_err(|error| source.bad(error))?;
        if !file.is_cuda() {
            return Err(source.bad("its fatbin holds an ELF file that is not a cubin"));
        }
        if file.file_type() != FileType::RELOCATABLE {
            let problem = catalogue::BAD_INPUT.with(format!("Input file '{name}' is already linked"));
            return Err(problem.note("only relocatable device code can be linked: compile it with -rdc=true"));
        }
        let arch = Arch::plain(file.arch_number());
        if !arch.code_fits(target) {
            let problem = catalogue::WRONG_ARCH
                .with(format!("Input file '{name}' arch does not match target '{target}'"));
            return Err(problem.note(format!("it holds code for {arch}")));
        }
        if arch.needs_finalizer(target) {
            return Err(needs_finalizer(name, arch, target));
        }
        if !(elf::LEGACY_ABI_VERSION..=elf::ABI_VERSION).contains(&file.abi_version()) {
            let (found, known) = (file.abi_version(), elf::ABI_VERSION);
            let problem = format!(
                "Input file '{name}' ABI version '{found}' is incompatible with target ABI version '{known}'"
            );
            return Err(catalogue::UNSUPPORTED.with(problem));
        }
        let module = module::read(
            &file,
            self.lasting.find(image).unwrap_or_default(),
            name,
            self.link.format.has_capsule,
            &self.link.names,
            &self.arena,
        )
        .map_err(|error| source.bad(error))?;
        format::check_newer(&module, self.link.options.newest_input)?;
        unit.modules.push(module);
        Ok(())
    }
}

fn needs_finalizer(file: &str, code: Arch, target: Arch) -> Diagnostic {
    catalogue::NEEDS_FINALIZER
.with(format!("Input file '{file}' has code for {code}, which only NVIDIA's finalizer can turn into code for {target}"))
.note(format!("recompile it for {target}, or with PTX: -gencode arch=compute_{0},code=compute_{0}", code.number))
}

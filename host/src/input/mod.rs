//! The `load` phase: from the paths on the command line to the program model.

mod archive;
mod format;
mod module;
mod pick;
mod ptx;
mod storage;
mod unit;

use std::collections::HashSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use cubin::elf::Home;

pub use module::{MAX_ALIGN, MAX_SIZE};
pub use storage::{Bytes, Storage};
use unit::{Reader, Source, Unit};

use crate::diagnostics::{Diagnostic, Outcome};
use crate::link::Link;
use crate::model::{Program, Provider};
use crate::options::Options;

/// What the inputs say beyond their device code.
#[derive(Default)]
pub struct Inputs {
    /// The ids under which host code registers the modules, in link order.
    pub module_ids: Vec<String>,
    /// Glob patterns for the kernels that host code names. `None` if some input might name any.
    pub used_kernels: Option<Vec<Vec<u8>>>,
    /// Inputs that gave no code, each with the reason. One of them may explain an undefined symbol.
    pub skipped: Vec<String>,
    /// cudadevrt, if it was offered and not needed.
    pub dropped_runtime: Option<PathBuf>,
}

/// Reads all inputs in parallel.
pub fn load(link: &mut Link<'_>) -> Outcome {
    let release = link.options.toolkit.ask_release();
    let mut inputs = Inputs::default();
    let paths = paths(link.options, &mut inputs.skipped);
    let (runtime, ordinary): (Vec<_>, Vec<_>) =
        paths.iter().enumerate().partition(|(_, path)| is_device_runtime(path));
    let mut units = read_files(link, &ordinary);
    inputs.used_kernels = used_kernels(&units);
    // nvlink decides when it comes to cudadevrt. Later inputs can need it too.
    let is_needed = |&(position, _): &(usize, _)| {
        let earlier = &units[..units.partition_point(|&(other, _)| other < position)];
        let leaves_undefined = |units: &[(usize, Unit<'_>)]| {
            leaves_undefined(link, units.iter().flat_map(|(_, unit)| &unit.modules))
        };
        leaves_undefined(earlier) || earlier.len() < units.len() && leaves_undefined(&units)
    };
    if link.options.keep_system_libraries || runtime.first().is_some_and(is_needed) {
        let runtime = read_files(link, &runtime);
        if let Some(patterns) = &mut inputs.used_kernels {
            patterns.extend(used_kernels(&runtime).into_iter().flatten());
        }
        units.extend(runtime);
        units.sort_by_key(|&(position, _)| position);
    } else {
        inputs.dropped_runtime = runtime.first().map(|(_, path)| path.to_path_buf());
    }

    let (mut modules, mut diagnostics) = (Vec::new(), Vec::new());
    for (_, unit) in units {
        modules.extend(unit.modules);
        diagnostics.extend(unit.diagnostics);
        inputs.module_ids.extend(unit.module_ids);
        inputs.skipped.extend(unit.skipped);
    }
    link.program = Program::concat(modules);
    link.inputs = inputs;
    let release = release.answer();
    link.diagnostics.emit_all(diagnostics)?;
    format::settle(link, release);
    Ok(())
}

/// Links one more file for a pass. It has no host code, so it is not registered and leaves the host's
/// lists in force.
pub fn add(link: &mut Link<'_>, path: &Path) -> Result<(), String> {
    let append = |link: &mut Link<'_>, path: &Path| {
        let (mut module_ids, modules_before) = (Vec::new(), link.program.modules.len());
        for (_, unit) in read_files(link, &[(0, &path.to_owned())]) {
            link.diagnostics
                .emit_all(unit.diagnostics)
                .map_err(|_| format!("'{}' cannot be linked", path.display()))?;
            unit.modules.into_iter().for_each(|module| link.program.append(module));
            module_ids.extend(unit.module_ids);
        }
        if link.program.modules.len() == modules_before {
            return Err(format!(
                "'{}' has no relocatable device code for {}",
                path.display(),
                link.options.arch
            ));
        }
        Ok(module_ids)
    };
    append(link, path)?;
    if link.inputs.dropped_runtime.is_some() && leaves_undefined(link, std::iter::once(&link.program)) {
        let runtime = link.inputs.dropped_runtime.take().unwrap_or_default();
        let module_ids = append(link, &runtime)?;
        link.inputs.module_ids.extend(module_ids);
    }
    format::settle(link, Some(link.format.release));
    Ok(())
}

/// The named inputs, then the `-l` libraries. An archive counts once, however often it is named.
fn paths(options: &Options, skipped: &mut Vec<String>) -> Vec<PathBuf> {
    let mut paths = options.inputs.clone();
    for library in &options.libraries {
        let file = format!("lib{library}.a");
        match options.library_paths.iter().map(|folder| folder.join(&file)).find(|path| path.is_file()) {
            Some(path) => paths.push(path),
            None => skipped.push(format!("-l{library} was skipped: no -L folder has {file}")),
        }
    }
    let mut archives = HashSet::new();
    paths.retain(|path| {
        path.extension() != Some("a".as_ref())
            || archives.insert(path.canonicalize().unwrap_or_else(|_| path.clone()))
    });
    paths
}

fn is_device_runtime(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_bytes().starts_with(b"libcudadevrt")) && path.is_file()
}

/// Reads files and then the members of those that are archives. Each unit keeps its file's position.
fn read_files<'a>(link: &Link<'a>, files: &[(usize, &PathBuf)]) -> Vec<(usize, Unit<'a>)> {
    enum Opened<'a> {
        Read(Unit<'a>),
        Archive(Vec<Source<'a>>),
    }
    let reader = || Reader::new(link);
    let open = |reader: &mut Reader<'_, 'a>, path: &Path| -> Result<_, Diagnostic> {
        let source = Source::open(link.storage, path, path.display().to_string())?;
        Ok(match archive::members(link.storage, &source)? {
            Some(members) => Opened::Archive(members),
            None => Opened::Read(reader.read(&source)),
        })
    };
    let opened = link.workers.map_with(files, 2, reader, |reader, (_, path)| {
        open(reader, path).unwrap_or_else(|problem| Opened::Read(Unit::failed(problem)))
    });

    let (mut units, mut members) = (Vec::new(), Vec::new());
    for (&(position, _), opened) in files.iter().zip(opened) {
        match opened {
            Opened::Read(unit) => units.push((position, unit)),
            Opened::Archive(sources) => members.extend(sources.into_iter().map(|source| (position, source))),
        }
    }
    units.extend(
        link.workers
            .map_with(&members, 1, reader, |reader, (position, source)| (*position, reader.read(source))),
    );
    units.sort_by_key(|&(position, _)| position);
    units
}

/// The host's lists decide only if every input has them, and one names a kernel.
fn used_kernels(units: &[(usize, Unit<'_>)]) -> Option<Vec<Vec<u8>>> {
    if units.iter().any(|(_, unit)| unit.may_use_any_kernel) {
        return None;
    }
    let patterns: Vec<_> = units.iter().flat_map(|(_, unit)| unit.used_kernels.iter().cloned()).collect();
    (!patterns.is_empty()).then_some(patterns)
}

/// Whether some name is mentioned that neither these parts nor the driver define.
fn leaves_undefined<'p, 'a: 'p>(
    link: &Link<'_>,
    parts: impl Iterator<Item = &'p Program<'a>> + Clone,
) -> bool {
    let symbols = || parts.clone().flat_map(|part| &part.symbols);
    let mut defined = vec![false; link.names.count()];
    for symbol in symbols().filter(|symbol| symbol.home != Home::Undefined) {
        symbol.key.inspect(|key| defined[key.index()] = true);
    }
    symbols().any(|symbol| {
        symbol.key.is_some_and(|key| !defined[key.index()]) && symbol.provider() == Provider::Nobody
    })
}

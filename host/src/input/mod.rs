//! The `load` phase: from the paths on the command line to the program model.

mod archive;
mod format;
mod lto;
mod module;
mod pick;
mod ptx;
pub mod standalone;
mod storage;
mod unit;
mod unpack;

use std::collections::HashSet;
use std::mem::take;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use cubin::Release;
use cubin::elf::Home;

pub use storage::{Bytes, Storage};
pub use unit::unreadable;
use unit::{Reader, Source, Unit};
pub use unpack::{Packed, cubins};

use crate::diagnostics::{Diagnostic, Outcome, catalogue};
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
    /// The same for variables. Only LTO uses them.
    pub used_variables: Vec<Vec<u8>>,
    /// The output, if LTO has made it and left nothing to link.
    pub finished: Option<Vec<u8>>,
    /// Inputs that gave no code, each with the reason. One of them may explain an undefined symbol.
    pub skipped: Vec<String>,
    /// cudadevrt, if it was offered and not needed.
    pub dropped_runtime: Option<PathBuf>,
    /// The files that passes have added.
    pub added: Vec<PathBuf>,
}

/// Reads all inputs in parallel.
pub fn load(link: &mut Link<'_>) -> Outcome {
    let query = link.options.toolkit.ask_release();
    let paths = paths(link.options, &mut link.inputs.skipped);
    let (runtime, ordinary): (Vec<_>, Vec<_>) =
        paths.iter().enumerate().partition(|(_, path)| is_device_runtime(link, path));
    let mut units = read_files(link, &ordinary, link.options.compilers.lto.is_some());
    let release = query.answer();
    link.inputs.used_kernels = used_kernels(&units);
    link.diagnostics.emit_all(units.iter_mut().flat_map(|(_, unit)| take(&mut unit.diagnostics)))?;
    if link.options.compilers.lto.is_some() {
        optimise(link, &mut units, release.unwrap_or(Release::REFERENCE))?;
    }
    // nvlink decides when it comes to cudadevrt. Later inputs can need it too.
    let is_needed = |&(position, _): &(usize, _)| {
        let earlier = &units[..units.partition_point(|&(other, _)| other < position)];
        let leaves_undefined = |units: &[(usize, Unit<'_>)]| {
            leaves_undefined(link, units.iter().flat_map(|(_, unit)| &unit.modules))
        };
        leaves_undefined(earlier) || earlier.len() < units.len() && leaves_undefined(&units)
    };
    if link.options.keep_system_libraries || runtime.first().is_some_and(is_needed) {
        let runtime = read_files(link, &runtime, false);
        if let Some(patterns) = &mut link.inputs.used_kernels {
            patterns.extend(used_kernels(&runtime).into_iter().flatten());
        }
        units.extend(runtime);
        units.sort_by_key(|&(position, _)| position);
    } else {
        link.inputs.dropped_runtime = runtime.first().map(|(_, path)| path.to_path_buf());
    }

    let (mut modules, mut diagnostics) = (Vec::new(), Vec::new());
    for (_, unit) in units {
        modules.extend(unit.modules);
        diagnostics.extend(unit.diagnostics);
        link.inputs.module_ids.extend(unit.module_ids);
        link.inputs.skipped.extend(unit.skipped);
    }
    if link.inputs.finished.is_some() {
        // nvlink registers a whole program's modules backwards.
        link.inputs.module_ids.reverse();
    } else {
        link.program.append(modules, link.workers);
    }
    let listed = link.program.modules.iter().filter(|_| link.options.list_inputs);
    diagnostics
        .extend(listed.map(|module| catalogue::INPUT_LINKED.with(format!("linking '{}'", module.name))));
    diagnostics.extend(link.inputs.skipped.iter().map(|reason| catalogue::INPUT_SKIPPED.with(reason)));
    link.diagnostics.emit_all(diagnostics)?;
    format::settle(link, release);
    Ok(())
}

/// Compiles the units' LTO IR, and puts the result where the last of it was.
fn optimise<'a>(link: &mut Link<'a>, units: &mut Vec<(usize, Unit<'a>)>, release: Release) -> Outcome {
    let last = units.iter().rposition(|(_, unit)| !unit.ir.is_empty()).unwrap_or(0);
    let ir: Vec<_> = units.iter_mut().flat_map(|(_, unit)| take(&mut unit.ir)).collect();
    link.inputs.used_variables =
        units.iter_mut().flat_map(|(_, unit)| take(&mut unit.used_variables)).collect();
    let others = units.iter().filter_map(|(_, unit)| Some(&unit.modules.first()?.modules[0].name));
    let partial = |name| {
        catalogue::PARTIAL_LTO
            .with(format!("requested LTO but '{name}' not built for LTO so doing partial LTO"))
    };
    let mut messages: Vec<_> = others.map(partial).collect();
    if ir.is_empty() {
        messages.push(if link.options.compilers.emit_ptx {
            catalogue::BAD_OPTION.with("-emit-ptx has nothing to write because no LTO objects found")
        } else {
            catalogue::NO_LTO_INPUT.with("Ignoring -dlto option because no LTO objects found")
        });
        return link.diagnostics.emit_all(messages);
    }
    let is_all_code = messages.is_empty();
    let _span = tracing::info_span!("lto").entered();
    link.diagnostics.progress.begin("link-time optimisation");
    match lto::compile(link, &ir, is_all_code, &mut messages) {
        Ok(lto::Product::Finished(output)) => link.inputs.finished = Some(output),
        Ok(lto::Product::Relocatable(cubin)) => {
            let source =
                Source { name: lto::NAME.into(), path: lto::NAME.into(), bytes: link.storage.keep(cubin) };
            let unit = Unit { module_ids: Vec::new(), ..Reader::new(link, false).read(&source) };
            let is_plain = release.conventions().links_lto_as_plain_cubin;
            link.inputs.used_kernels.take_if(|_| is_plain && !is_all_code);
            let place = if is_plain { 0 } else { last };
            units.insert(place, (units[place].0, unit));
        }
        Err(problem) => messages.push(problem),
    }
    link.diagnostics.emit_all(messages)
}

/// Links one more file for a pass. It has no host code, so it is not registered and leaves the host's
/// lists in force.
pub fn add(link: &mut Link<'_>, path: &Path) -> Result<(), String> {
    let append = |link: &mut Link<'_>, path: &Path| {
        let (mut module_ids, modules_before) = (Vec::new(), link.program.modules.len());
        for (_, unit) in read_files(link, &[(0, &path.to_owned())], false) {
            link.diagnostics
                .emit_all(unit.diagnostics)
                .map_err(|_| format!("'{}' cannot be linked", path.display()))?;
            link.program.append(unit.modules, link.workers);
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
    link.inputs.added.push(path.into());
    append(link, path)?;
    if link.inputs.dropped_runtime.is_some() && leaves_undefined(link, std::iter::once(&link.program)) {
        let runtime = link.inputs.dropped_runtime.take().unwrap_or_default();
        let module_ids = append(link, &runtime)?;
        link.inputs.module_ids.extend(module_ids);
    }
    format::settle(link, Some(link.format.release));
    Ok(())
}

/// Every file that the link reads, in order, with the members of thin archives in their place.
pub fn files(options: &Options) -> Vec<PathBuf> {
    let storage = Storage::default();
    let members = |path: &Path| {
        let source = Source::open(&storage, Some(path).filter(|path| path.is_file())?, String::new()).ok()?;
        let is_thin = source.bytes.data.starts_with(&object::archive::THIN_MAGIC);
        Some(
            archive::members(&storage, is_thin.then_some(&source)?)
                .ok()??
                .into_iter()
                .map(|member| member.path)
                .collect(),
        )
    };
    paths(options, &mut Vec::new())
        .into_iter()
        .flat_map(|path| members(&path).unwrap_or_else(|| vec![path]))
        .collect()
}

/// The file that `-lLIBRARY` stands for.
pub fn find_library(options: &Options, library: &str) -> Option<PathBuf> {
    options
        .library_paths
        .iter()
        .map(|folder| folder.join(format!("lib{library}.a")))
        .find(|path| path.is_file())
}

/// The named inputs, then the `-l` libraries. An archive counts once, however often it is named.
fn paths(options: &Options, skipped: &mut Vec<String>) -> Vec<PathBuf> {
    let mut paths = options.inputs.clone();
    for library in &options.libraries {
        match find_library(options, library) {
            Some(path) => paths.push(path),
            None => skipped.push(format!("-l{library} was skipped: no -L folder has lib{library}.a")),
        }
    }
    let mut archives = HashSet::new();
    paths.retain(|path| {
        path.extension() != Some("a".as_ref())
            || archives.insert(path.canonicalize().unwrap_or_else(|_| path.clone()))
    });
    paths
}

fn is_device_runtime(link: &Link<'_>, path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_bytes().starts_with(b"libcudadevrt"))
        && (link.inputs_in_memory.contains_key(path) || path.is_file())
}

/// Reads files and then the members of those that are archives. Each unit keeps its file's position.
fn read_files<'a>(link: &Link<'a>, files: &[(usize, &PathBuf)], takes_ir: bool) -> Vec<(usize, Unit<'a>)> {
    enum Opened<'a> {
        Read(Unit<'a>),
        Archive(Vec<Source<'a>>),
    }
    let reader = || Reader::new(link, takes_ir);
    let open = |reader: &mut Reader<'_, 'a>, buffer: &mut Vec<u8>, path: &Path| -> Result<_, Diagnostic> {
        let (name, owned) = (path.display().to_string(), path.to_owned());
        let lasting = match link.inputs_in_memory.get(path) {
            Some(&bytes) => Some(bytes.into()),
            None => link.storage.open_or_read(path, buffer).map_err(|error| unreadable(&name, &error))?,
        };
        let Some(bytes) =
            lasting.or_else(|| archive::is_archive(buffer).then(|| link.storage.keep(take(buffer))))
        else {
            return Ok(Opened::Read(reader.read_transient(&Source {
                name,
                path: owned,
                bytes: buffer[..].into(),
            })));
        };
        let source = Source { name, path: owned, bytes };
        Ok(match archive::members(link.storage, &source)? {
            Some(members) => Opened::Archive(members),
            None => Opened::Read(reader.read(&source)),
        })
    };
    let progress = &link.diagnostics.progress;
    progress.expect(files.len());
    let opened = link.workers.map_with(
        files,
        1,
        || (reader(), Vec::new()),
        |(reader, buffer), (_, path)| {
            progress.count(|| {
                open(reader, buffer, path).unwrap_or_else(|problem| Opened::Read(Unit::failed(problem)))
            })
        },
    );

    let (mut units, mut members) = (Vec::new(), Vec::new());
    for (&(position, _), opened) in files.iter().zip(opened) {
        match opened {
            Opened::Read(unit) => units.push((position, unit)),
            Opened::Archive(sources) => members.extend(sources.into_iter().map(|source| (position, source))),
        }
    }
    progress.expect(members.len());
    units.extend(link.workers.map_with(&members, 1, reader, |reader, (position, source)| {
        (*position, progress.count(|| reader.read(source)))
    }));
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

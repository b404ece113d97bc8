//! The `load` phase: from the paths on the command line to the program model.

mod added;
mod archive;
mod device_code;
mod earlier_links;
pub mod files;
mod format;
mod host_object;
pub mod host_symbols;
pub mod listing;
mod loaded;
mod lto;
mod module;
mod parts;
mod pick;
mod ptx;
mod skipped;
mod source;
mod unit;
mod unpack;
pub mod whole_programs;

use std::mem::take;
use std::path::{Path, PathBuf};

use cubin::Release;
use cubin::elf::Home;
use cubin::host::ReferenceList;
use foldhash::{HashMap, HashSet};

pub use added::{Compiled, NewSection};
pub use loaded::{Finished, HostCode, Loaded};
pub use parts::{Part, parts};
pub use skipped::{Skip, Skipped};
use source::Source;
pub use source::unreadable;
use unit::{Code, Reader, Unit};
pub use unpack::{Packed, cubins};

use crate::base::Context;
use crate::base::diagnostics::{Diagnostic, Outcome, catalogue};
use crate::base::storage::Bytes;

use crate::model::{Program, Provider};

/// The file of cudadevrt.
pub const RUNTIME: &str = "libcudadevrt.a";
/// Part of the module id of its one object.
pub const RUNTIME_ID: &str = "_cuda_device_runtime_cu_";
/// So many cubins of this size are not worth a second thread.
const QUICK_COUNT: usize = 8;
const QUICK_SIZE: u64 = 64 << 10;

/// Reads all inputs in parallel. `in_memory` are those that the caller holds, by the names that stand for them.
/// `has_passes` tells LTO that its result has to be linked, and cannot be the output itself.
pub fn load<'a>(
    context: Context<'a>,
    in_memory: HashMap<&'a Path, &'a [u8]>,
    has_passes: bool,
) -> Outcome<Loaded<'a>> {
    let mut loaded = Loaded::empty(context);
    (loaded.inputs.in_memory, loaded.inputs.has_passes) = (in_memory, has_passes);
    read_inputs(&mut loaded, has_passes)?;
    loaded.inputs.first_added = Some(loaded.program.modules.next_idx());
    Ok(loaded)
}

/// Reads one finished cubin, whose layout is fixed. `name` is what messages call it.
pub fn load_finished<'a>(context: Context<'a>, image: Bytes<'a>, name: &str) -> cubin::Result<Loaded<'a>> {
    let file = cubin::elf::File::parse(image.data)?;
    let mut loaded = Loaded::empty(context);
    let (program, finished) =
        module::read_finished(&file, image, name, &loaded.names, &context.storage.arena())?;
    let module = &program.modules[0];
    loaded.format.release = module.note.release;
    loaded.format.is_relocatable = !module.is_linked;
    loaded.format.has_capsule &= file.has_capsule();
    loaded.inputs.first_added = Some(program.modules.next_idx());
    (loaded.program, loaded.finished) = (program, Some(finished));
    Ok(loaded)
}

fn read_inputs(loaded: &mut Loaded<'_>, has_passes: bool) -> Outcome {
    let Context { options, workers, .. } = loaded.context;
    let query = loaded.options.toolkit.ask_release();
    let paths = files::paths(options, &mut loaded.inputs.skipped);
    let (runtime, ordinary): (Vec<_>, Vec<_>) =
        paths.iter().enumerate().partition(|(_, path)| is_device_runtime(loaded, path));
    loaded.inputs.is_runtime_offered = !runtime.is_empty();
    let mut units = read_files(loaded, &ordinary, loaded.options.compilers.lto.is_some());
    let release = query.answer();
    loaded.inputs.references = references(&units);
    let without_lists = units.iter().filter(|unit| unit.may_use_any_kernel);
    loaded.inputs.without_lists = without_lists.map(|unit| unit.name.clone()).collect();

    // Without a registration file no host code follows, and nvlink links each module that it is given.
    let mut linked_ids = HashMap::default();
    if loaded.options.registration_file.is_some() {
        linked_ids = earlier_links::linked_ids(&units);
        earlier_links::leave_out(&mut units, &linked_ids, &mut loaded.inputs.left_out);
        loaded.diagnostics.emit_all(earlier_links::check_shared_libraries(loaded, &units))?;
        loaded.diagnostics.emit_all(earlier_links::register_once(&mut units))?;
    }
    loaded.diagnostics.emit_all(units.iter_mut().flat_map(Unit::take_diagnostics))?;
    report_unfit_members(loaded, &mut units);
    whole_programs::report(loaded, &units);
    if loaded.options.compilers.lto.is_some() {
        optimise(loaded, &mut units, release.unwrap_or(Release::REFERENCE), has_passes)?;
    }

    if loaded.options.keep_system_libraries
        || runtime.first().is_some_and(|&(at, _)| needs_runtime(loaded, &units, at))
    {
        let mut runtime = read_files(loaded, &runtime, false);
        earlier_links::leave_out(&mut runtime, &linked_ids, &mut loaded.inputs.left_out);
        if let Some(patterns) = &mut loaded.inputs.references {
            patterns.extend(references(&runtime).into_iter().flatten());
        }
        units.extend(runtime);
        units.sort_by_key(|unit| unit.position);
    } else {
        loaded.inputs.dropped_runtime = runtime.first().map(|(_, path)| path.to_path_buf());
    }

    let mut diagnostics: Vec<_> = units.iter_mut().flat_map(Unit::take_diagnostics).collect();
    loaded.inputs.skipped.extend(units.iter_mut().filter_map(Unit::take_skipped));
    if loaded.options.registration_file.is_some()
        && release.is_some_and(|release| release.conventions().mentions_bare_inputs)
    {
        diagnostics.extend(units.iter().filter(|unit| unit.lacks_host_code()).map(|unit| {
            catalogue::NO_HOST_CODE.with(format!(
                "Input '{}' has no host code, which could cause later host link error if there is a reference to it",
                unit.name
            ))
        }));
    }
    let (modules, module_ids) = modules_and_ids(units);
    loaded.inputs.module_ids = module_ids;
    if loaded.inputs.lto_output.is_some() {
        // nvlink registers a whole program's modules backwards.
        loaded.inputs.module_ids.reverse();
    } else {
        loaded.program.append(modules, workers);
    }
    let listed = loaded.program.modules.iter().filter(|_| loaded.options.list_inputs);
    diagnostics
        .extend(listed.map(|module| catalogue::INPUT_LINKED.with(format!("linking '{}'", module.name))));
    diagnostics
        .extend(loaded.inputs.skipped.iter().map(|input| catalogue::INPUT_SKIPPED.with(input.to_string())));
    loaded.diagnostics.emit_all(diagnostics)?;
    format::settle(loaded, release);
    Ok(())
}

fn modules_and_ids(units: Vec<Unit<'_>>) -> (Vec<Program<'_>>, Vec<String>) {
    let (mut modules, mut ids, mut included_ids) = (Vec::new(), Vec::new(), Vec::new());
    for piece in units.into_iter().flat_map(|unit| unit.pieces) {
        if piece.is_included {
            included_ids.extend(piece.id);
        } else {
            ids.extend(piece.id);
        }
        if let Code::Module(module) = piece.code {
            modules.push(module);
        }
    }
    // This is nvlink's order.
    ids.extend(included_ids.into_iter().rev());
    (modules, ids)
}

/// nvlink decides when it comes to cudadevrt, which is at `position`. Later inputs can need it too.
fn needs_runtime(loaded: &Loaded<'_>, units: &[Unit<'_>], position: usize) -> bool {
    let earlier = &units[..units.partition_point(|unit| unit.position < position)];
    leaves_undefined(loaded, earlier.iter().flat_map(Unit::modules))
        || earlier.len() < units.len() && leaves_undefined(loaded, units.iter().flat_map(Unit::modules))
}

/// An archive may hold members for other architectures, and nvlink passes over these in silence. That is
/// worth a warning if nothing else is linked, and a mention if the program's host code uses the member.
fn report_unfit_members(loaded: &Loaded<'_>, units: &mut [Unit<'_>]) {
    let (mut unfit, mut has_code) = (Vec::new(), false);
    for unit in units {
        for piece in &mut unit.pieces {
            match &piece.code {
                Code::Unfit(warning) => unfit.push((unit.name.clone(), warning.clone())),
                Code::Module(_) | Code::Ir(_) => has_code = true,
                Code::None => {}
            }
        }
    }
    if unfit.is_empty() || !loaded.diagnostics.shows(&catalogue::NO_CODE_FOR_ARCH) {
        return;
    }
    let names: HashSet<_> = unfit.iter().map(|(name, _)| name.clone()).collect();
    let used = if has_code { host_symbols::used_members(loaded, &names) } else { HashSet::default() };
    for (name, warning) in unfit {
        if !has_code {
            loaded.diagnostics.emit(warning);
        } else if used.contains(&name) {
            loaded.diagnostics.emit(catalogue::MEMBER_WITHOUT_CODE.with(warning.text).notes(warning.notes));
        }
    }
}

/// Compiles the units' LTO IR, and puts the result where the last of it was.
fn optimise<'a>(
    loaded: &mut Loaded<'a>,
    units: &mut Vec<Unit<'a>>,
    release: Release,
    has_passes: bool,
) -> Outcome {
    let (mut ir, mut last, mut messages) = (Vec::new(), 0, Vec::new());
    for (index, unit) in units.iter_mut().enumerate() {
        for piece in &mut unit.pieces {
            match take(&mut piece.code) {
                Code::Ir(module) => {
                    ir.push(module);
                    last = index;
                }
                other => piece.code = other,
            }
        }
        if unit.modules().next().is_some() {
            let text = format!("requested LTO but '{}' not built for LTO so doing partial LTO", unit.name);
            messages.push(catalogue::PARTIAL_LTO.with(text));
        }
    }
    if ir.is_empty() {
        messages.push(if loaded.options.compilers.emit_ptx {
            catalogue::BAD_OPTION.with("-emit-ptx has nothing to write because no LTO objects found")
        } else {
            catalogue::NO_LTO_INPUT.with("Ignoring -dlto option because no LTO objects found")
        });
        return loaded.diagnostics.emit_all(messages);
    }
    let is_all_code = messages.is_empty();
    let _span = tracing::info_span!("lto").entered();
    loaded.diagnostics.progress.begin("link-time optimisation");
    match lto::compile(loaded, &ir, is_all_code, has_passes, &mut messages) {
        Ok(lto::Product::Finished(output)) => loaded.inputs.lto_output = Some(output),
        Ok(lto::Product::Relocatable(cubin)) => {
            let is_plain = release.conventions().links_lto_as_plain_cubin;
            if is_plain && !is_all_code {
                loaded.inputs.references = None;
                loaded.inputs.without_lists.push(lto::NAME.into());
            }
            let place = if is_plain { 0 } else { last };
            let mut unit =
                Reader::new(loaded, false).read(&Source::new(lto::NAME.as_ref(), loaded.storage.keep(cubin)));
            unit.position = units[place].position;
            unit.pieces.retain(|piece| piece.id.is_none());
            units.insert(place, unit);
        }
        Err(problem) => messages.push(problem),
    }
    loaded.diagnostics.emit_all(messages)
}

fn is_device_runtime(loaded: &Loaded<'_>, path: &Path) -> bool {
    path.file_name() == Some(RUNTIME.as_ref())
        && (loaded.inputs.in_memory.contains_key(path) || path.is_file())
}

/// Whether one thread reads them sooner than a second would start. Any file but a cubin may hold PTX to compile.
fn is_quick_to_read(files: &[(usize, &PathBuf)]) -> bool {
    let is_small_cubin = |path: &Path| {
        path.extension() == Some("cubin".as_ref())
            && path.metadata().is_ok_and(|file| file.len() <= QUICK_SIZE)
    };
    files.len() <= QUICK_COUNT && files.iter().all(|(_, path)| is_small_cubin(path))
}

/// Reads files and then the members of those that are archives. Each unit keeps its file's position.
fn read_files<'a>(loaded: &Loaded<'a>, files: &[(usize, &PathBuf)], takes_ir: bool) -> Vec<Unit<'a>> {
    #[expect(clippy::large_enum_variant, reason = "nearly every file is the large one")]
    enum Opened<'a> {
        Read(Unit<'a>),
        Archive(Vec<Source<'a>>),
    }
    let reader = || Reader::new(loaded, takes_ir);
    let open = |reader: &mut Reader<'_, 'a>, buffer: &mut Vec<u8>, path: &Path| -> Result<_, Diagnostic> {
        let lasting = match loaded.inputs.in_memory.get(path) {
            Some(&bytes) => Some(bytes.into()),
            None => loaded
                .storage
                .open_or_read(path, buffer)
                .map_err(|error| unreadable(&path.display().to_string(), &error))?,
        };
        let Some(bytes) =
            lasting.or_else(|| archive::is_archive(buffer).then(|| loaded.storage.keep(take(buffer))))
        else {
            return Ok(Opened::Read(reader.read_transient(&Source::new(path, buffer[..].into()))));
        };
        let source = Source::new(path, bytes);
        Ok(match archive::members(loaded.storage, &source)? {
            Some(members) => Opened::Archive(members),
            None => Opened::Read(reader.read(&source)),
        })
    };
    let progress = &loaded.diagnostics.progress;
    progress.expect(files.len());
    let opened = loaded.workers.map_with(
        files,
        if is_quick_to_read(files) { QUICK_COUNT } else { 1 },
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
            Opened::Read(unit) => units.push(Unit { position, ..unit }),
            Opened::Archive(sources) => members.extend(sources.into_iter().map(|source| (position, source))),
        }
    }
    progress.expect(members.len());
    units.extend(loaded.workers.map_with(&members, 1, reader, |reader, (position, source)| Unit {
        position: *position,
        ..progress.count(|| reader.read(source))
    }));
    units.sort_by_key(|unit| unit.position);
    units
}

/// The host's lists decide only if every input has them, and one names a kernel.
fn references(units: &[Unit<'_>]) -> Option<Vec<(ReferenceList, Vec<u8>)>> {
    if units.iter().any(|unit| unit.may_use_any_kernel) {
        return None;
    }
    let patterns: Vec<_> = units.iter().flat_map(|unit| unit.references.iter().cloned()).collect();
    patterns.iter().any(|(list, _)| list.names_kernels()).then_some(patterns)
}

/// Whether some name is mentioned that neither these parts nor the driver define.
fn leaves_undefined<'p, 'a: 'p>(
    loaded: &Loaded<'_>,
    parts: impl Iterator<Item = &'p Program<'a>> + Clone,
) -> bool {
    let symbols = || parts.clone().flat_map(|part| &part.symbols);
    let mut defined = vec![false; loaded.names.count()];
    for symbol in symbols().filter(|symbol| symbol.home != Home::Undefined) {
        if let Some(key) = symbol.key {
            defined[key.index()] = true;
        }
    }
    symbols().any(|symbol| {
        symbol.key.is_some_and(|key| !defined[key.index()]) && symbol.provider() == Provider::Nobody
    })
}

//! The symbols of the inputs' host code. A link reads them only when something is amiss.

use cubin::host::{self, HostSymbol};
use foldhash::{HashMap, HashSet};

use super::source::Source;
use super::{archive, files};
use crate::input::Loaded;

/// Calls `visit` with the name and the symbols of each host object and shared library on the line.
pub fn for_each_file(loaded: &Loaded<'_>, mut visit: impl FnMut(&str, &[HostSymbol<'_>])) {
    let mut paths = files::paths(loaded.options, &mut Vec::new());
    for library in &loaded.options.libraries {
        if files::find_library(&loaded.options.library_paths, library).is_none() {
            paths.extend(files::find_shared(loaded.options, library));
        }
    }
    for path in paths {
        // Whatever cannot be read has been reported, or is of no concern to a device link.
        let source = match loaded.inputs.in_memory.get(path.as_path()) {
            Some(&bytes) => Source::new(&path, bytes.into()),
            None if !path.is_file() => continue,
            None => match Source::open(loaded.storage, &path) {
                Ok(source) => source,
                Err(_) => continue,
            },
        };
        let members = archive::members(loaded.storage, &source).unwrap_or_default();
        for source in members.unwrap_or_else(|| vec![source]) {
            let is_host_file = cubin::elf::File::parse(source.bytes.data).is_ok_and(|file| !file.is_cuda());
            if is_host_file && let Ok(symbols) = host::symbols(source.bytes.data) {
                visit(&source.name, &symbols);
            }
            source.bytes.release();
        }
    }
}

/// Those of the archive members named `candidates` that define a symbol which some other input uses.
pub fn used_members(loaded: &Loaded<'_>, candidates: &HashSet<String>) -> HashSet<String> {
    let (mut definers, mut used) = (HashMap::default(), HashSet::default());
    for_each_file(loaded, |file, symbols| {
        let is_candidate = candidates.contains(file);
        for symbol in symbols.iter().filter(|symbol| !symbol.is_local) {
            if is_candidate && symbol.is_defined {
                definers.insert(symbol.name.to_vec(), file.to_owned());
            } else if !is_candidate && !symbol.is_defined {
                used.insert(symbol.name.to_vec());
            }
        }
    });
    definers.into_iter().filter(|(name, _)| used.contains(name)).map(|(_, file)| file).collect()
}

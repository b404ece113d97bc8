//! Which files the command line stands for.

use std::collections::HashSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::archive;
use super::skipped::{Skip, Skipped};
use super::source::Source;
use crate::base::options::Options;
use crate::base::storage::{Access, Storage};

fn find_in(folders: &[PathBuf], name: &str) -> Option<PathBuf> {
    folders.iter().map(|folder| folder.join(name)).find(|path| path.is_file())
}

/// The file that `-lLIBRARY` stands for.
pub fn find_library(folders: &[PathBuf], library: &str) -> Option<PathBuf> {
    find_in(folders, &format!("lib{library}.a"))
}

/// The shared library that it stands for in a host link.
pub fn find_shared(options: &Options, library: &str) -> Option<PathBuf> {
    find_in(&options.library_paths, &format!("lib{library}.so"))
}

/// The named inputs, then the `-l` libraries. An archive counts once, however often it is named.
pub fn paths(options: &Options, skipped: &mut Vec<Skipped>) -> Vec<PathBuf> {
    let mut paths = options.inputs.clone();
    for library in &options.libraries {
        match find_library(&options.library_paths, library) {
            Some(path) => paths.push(path),
            None => {
                let why = Skip::MissingLibrary { shared: find_shared(options, library) };
                skipped.push(Skipped { name: library.clone(), why });
            }
        }
    }
    let mut archives = HashSet::new();
    paths.retain(|path| {
        path.extension() != Some("a".as_ref())
            || archives.insert(path.canonicalize().unwrap_or_else(|_| path.clone()))
    });
    paths
}

/// The files that a thin archive names. `None` for any other file.
pub fn thin_members(path: &Path) -> Option<Vec<PathBuf>> {
    // A pipe can be read only once.
    if !path.is_file() {
        return None;
    }
    let mut magic = [0; object::archive::THIN_MAGIC.len()];
    File::open(path).ok()?.read_exact(&mut magic).ok()?;
    if magic != object::archive::THIN_MAGIC {
        return None;
    }
    let storage = Storage::new(Access::Read);
    let source = Source::open(&storage, path).ok()?;
    Some(archive::members(&storage, &source).ok()??.into_iter().map(|member| member.path).collect())
}

/// Every file that the link reads, in order, with the members of thin archives in their place.
pub fn all(options: &Options) -> Vec<PathBuf> {
    let paths = paths(options, &mut Vec::new());
    paths.into_iter().flat_map(|path| thin_members(&path).unwrap_or_else(|| vec![path])).collect()
}

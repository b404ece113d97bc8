//! Finds the cubins in any file that can hold some.

use std::path::Path;

use cubin::elf;
use cubin::fatbin::{self, Entry, Kind};

use super::source::Source;
use super::{Loaded, archive};
use crate::base::Context;
use crate::base::diagnostics::{Diagnostic, catalogue};
use crate::base::storage::{Bytes, Storage};

/// A cubin, which may still be compressed.
pub struct Packed<'a> {
    /// Of the file or archive member that holds it.
    pub name: String,
    pub arch_number: u32,
    file: Bytes<'a>,
    entry: Option<Entry<'a>>,
}

impl<'a> Packed<'a> {
    pub fn unpack<'s>(&self, storage: &'s Storage) -> cubin::Result<Bytes<'s>>
    where
        'a: 's,
    {
        self.entry.as_ref().map_or(Ok(self.file), |entry| Ok(storage.keep_part(self.file, entry.contents()?)))
    }

    /// Reads it as a finished cubin.
    pub fn load<'l>(&self, context: Context<'l>) -> Result<Loaded<'l>, Diagnostic>
    where
        'a: 'l,
    {
        let loaded =
            self.unpack(context.storage).and_then(|image| super::load_finished(context, image, &self.name));
        loaded.map_err(|why| {
            catalogue::BAD_INPUT.with(format!("Could not read input file '{}': {why}", self.name))
        })
    }
}

/// Those of a cubin, a fatbin, a host object, a program, a shared library or an archive.
pub fn cubins<'a>(storage: &'a Storage, path: &Path) -> Result<Vec<Packed<'a>>, Diagnostic> {
    let source = Source::open(storage, path)?;
    let mut found = Vec::new();
    for source in archive::members(storage, &source)?.unwrap_or(vec![source]) {
        let packed =
            |arch_number, entry| Packed { name: source.name.clone(), arch_number, file: source.bytes, entry };
        let mut read = |data: &'a [u8]| {
            let fatbins = match elf::File::parse(data) {
                _ if data.starts_with(fatbin::MAGIC) => vec![data],
                _ if !data.starts_with(elf::MAGIC) => Vec::new(),
                Ok(file) if file.is_cuda() => {
                    found.push(packed(file.arch_number(), None));
                    Vec::new()
                }
                file => cubin::host::all_fatbins(&file?)?,
            };
            for section in fatbins {
                let entries = fatbin::parse_all(section)?
                    .into_iter()
                    .flatten()
                    .filter(|entry| entry.kind == Kind::CUBIN);
                found.extend(entries.map(|entry| packed(entry.arch.number, Some(entry))));
            }
            Ok(())
        };
        read(source.bytes.data).map_err(|error: cubin::Error| source.bad(error))?;
    }
    Ok(found)
}

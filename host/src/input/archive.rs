//! Static libraries. Every member is linked, so the archive's index is never read.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use object::archive::{MAGIC, THIN_MAGIC};
use object::read::archive::ArchiveFile;

use super::source::{Source, unreadable};
use crate::base::diagnostics::Diagnostic;
use crate::base::storage::Storage;

pub fn is_archive(data: &[u8]) -> bool {
    data.starts_with(&MAGIC) || data.starts_with(&THIN_MAGIC)
}

/// The members of `source`, or `None` if it is not an archive.
pub fn members<'a>(storage: &'a Storage, source: &Source<'a>) -> Result<Option<Vec<Source<'a>>>, Diagnostic> {
    let data = source.bytes.data;
    if !is_archive(data) {
        return Ok(None);
    }
    let damaged = |error: object::Error| source.bad(format!("the archive is truncated or damaged ({error})"));
    let archive = ArchiveFile::parse(data).map_err(damaged)?;
    let mut members = Vec::new();
    for member in archive.members() {
        let nesting = "a thin archive cannot hold the members of an ordinary one; name that one itself";
        let member =
            member.map_err(|error| damaged(error).notes(archive.is_thin().then(|| nesting.into())))?;
        let file = Path::new(OsStr::from_bytes(member.name()));
        let name = format!("{}:{}", source.name, file.display());
        let (path, bytes) = if member.is_thin() {
            let path = source.path.with_file_name(file);
            let bytes = storage.open(&path).map_err(|error| unreadable(&name, &error))?;
            (path, bytes)
        } else {
            (source.path.join(file), source.bytes.part(member.data(data).map_err(damaged)?))
        };
        members.push(Source { name, path, bytes, is_member: true });
    }
    // A file that is cut between two members still parses, but its index points past the end.
    if let Some(symbol) = archive.symbols().map_err(damaged)?.and_then(Iterator::last) {
        archive.member(symbol.map_err(damaged)?.offset()).map_err(damaged)?;
    }
    source.bytes.release();
    Ok(Some(members))
}

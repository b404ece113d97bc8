//! Takes an archive apart, for those who look at files and do not link them.

use std::path::Path;

use super::archive;
use super::source::Source;
use crate::base::diagnostics::Diagnostic;
use crate::base::storage::Storage;

/// A file, or a member of an archive.
pub struct Part<'a> {
    /// As messages name it.
    pub name: String,
    pub is_member: bool,
    pub bytes: &'a [u8],
}

/// The members of an archive, or else the file itself.
pub fn parts<'a>(storage: &'a Storage, path: &Path) -> Result<Vec<Part<'a>>, Diagnostic> {
    let source = Source::open(storage, path)?;
    let sources = archive::members(storage, &source)?.unwrap_or(vec![source]);
    let part =
        |Source { name, is_member, bytes, .. }: Source<'a>| Part { name, is_member, bytes: bytes.data };
    Ok(sources.into_iter().map(part).collect())
}

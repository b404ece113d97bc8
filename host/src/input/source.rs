//! A file or an archive member, before its contents are known.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::base::diagnostics::{Diagnostic, catalogue, cause};
use crate::base::storage::{Bytes, Storage};

pub struct Source<'a> {
    /// As messages name it.
    pub name: String,
    pub path: PathBuf,
    pub bytes: Bytes<'a>,
    pub is_member: bool,
}

pub fn unreadable(name: &str, error: &std::io::Error) -> Diagnostic {
    catalogue::UNREADABLE_INPUT.with(format!("Could not open input file '{name}'")).note(cause(error))
}

impl<'a> Source<'a> {
    pub fn new(path: &Path, bytes: Bytes<'a>) -> Self {
        Self { name: path.display().to_string(), path: path.to_owned(), bytes, is_member: false }
    }

    pub fn open(storage: &'a Storage, path: &Path) -> Result<Self, Diagnostic> {
        let bytes = storage.open(path).map_err(|error| unreadable(&path.display().to_string(), &error))?;
        Ok(Self::new(path, bytes))
    }

    pub fn bad(&self, cause: impl std::fmt::Display) -> Diagnostic {
        catalogue::BAD_INPUT.with(format!("Could not read input file '{}': {cause}", self.name))
    }

    /// Like [`Source::bad`], for a fault that may be warpld's and not the file's.
    pub fn refuse(&self, error: cubin::Error) -> Diagnostic {
        match error {
            cubin::Error::Malformed(cause) => self.bad(cause),
            cubin::Error::Unknown(cause) => self.bad(cause).unsupported().cure(catalogue::UNSUPPORTED.cure),
        }
    }

    pub fn has_extension(&self, extension: &str) -> bool {
        self.path.extension().is_some_and(|actual| actual == extension)
    }

    /// The module id of device code that has no host object: its path, as a C identifier.
    pub fn path_id(&self) -> String {
        let path = std::env::current_dir().unwrap_or_default().join(&self.path);
        path.as_os_str()
            .as_bytes()
            .iter()
            .map(|&byte| if byte.is_ascii_alphanumeric() { byte as char } else { '_' })
            .collect()
    }
}

//! Output files that appear whole or not at all.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::diagnostics::{Diagnostic, catalogue, cause};

/// The most symbolic links that Linux follows in one path.
const MAX_LINKS: usize = 40;

/// A file that is being written. Dropping it leaves the target as it was.
pub struct StagedFile {
    /// As the user named it.
    name: PathBuf,
    stage: Stage,
}

enum Stage {
    /// A new file beside the target, to be renamed over it.
    Beside { file: NamedTempFile, target: PathBuf },
    /// A device or a pipe, which cannot be replaced and may not be able to seek.
    Direct(File),
}

/// Where writing to `path` would put the data, even if nothing is there yet.
fn follow_links(path: &Path) -> PathBuf {
    let next = |path: &PathBuf| Some(path.with_file_name(fs::read_link(path).ok()?));
    std::iter::successors(Some(path.to_owned()), next).take(MAX_LINKS).last().unwrap_or_default()
}

impl Stage {
    fn new(path: &Path) -> io::Result<Self> {
        if fs::metadata(path).is_ok_and(|found| !found.is_file()) {
            return File::options().write(true).open(path).map(Self::Direct);
        }
        let target = follow_links(path);
        let folder =
            target.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let mut builder = tempfile::Builder::new();
        let file = builder.prefix(".warpld-").permissions(Permissions::from_mode(0o666)).tempfile_in(folder);
        // The kind alone, since the temporary name would only confuse.
        Ok(Self::Beside { file: file.map_err(|error| error.kind())?, target })
    }
}

impl StagedFile {
    pub fn create(path: &Path) -> Result<Self, Diagnostic> {
        match Stage::new(path) {
            Ok(stage) => Ok(Self { name: path.to_owned(), stage }),
            Err(error) => Err(failure("open", path, &error)),
        }
    }

    /// Whether ranges may be written in any order. If not, they must follow one another.
    pub fn is_seekable(&self) -> bool {
        matches!(self.stage, Stage::Beside { .. })
    }

    /// Sets the room aside in one step. Without this, ext4 starts writing to disk during the rename.
    pub fn reserve(&self, size: u64) {
        if let Stage::Beside { file, .. } = &self.stage {
            // Not every file system can; if the disk is full, a write will say so.
            let _ = rustix::fs::fallocate(file, rustix::fs::FallocateFlags::empty(), 0, size);
        }
    }

    pub fn write_at(&self, offset: u64, bytes: &[u8]) -> Result<(), Diagnostic> {
        let written = match &self.stage {
            Stage::Beside { file, .. } => file.as_file().write_all_at(bytes, offset),
            Stage::Direct(file) => (&*file).write_all(bytes),
        };
        written.map_err(|error| failure("write", &self.name, &error))
    }

    /// Puts the file in its target's place.
    pub fn commit(self) -> Result<(), Diagnostic> {
        match self.stage {
            Stage::Beside { file, target } => {
                file.persist(target).map(drop).map_err(|error| failure("write", &self.name, &error.error))
            }
            Stage::Direct(_) => Ok(()),
        }
    }
}

fn failure(verb: &str, path: &Path, error: &io::Error) -> Diagnostic {
    catalogue::UNWRITABLE_OUTPUT
        .with(format!("Could not {verb} output file '{}'", path.display()))
        .note(cause(error))
}

//! Output files that appear whole or not at all.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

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
    /// For a device or a pipe, which cannot be replaced and may not be able to seek, and for a file that
    /// is not to touch the disk yet.
    Memory(Mutex<Vec<u8>>),
}

/// Where writing to `path` would put the data, even if nothing is there yet.
fn follow_links(path: &Path) -> PathBuf {
    let next = |path: &PathBuf| Some(path.with_file_name(fs::read_link(path).ok()?));
    std::iter::successors(Some(path.to_owned()), next).take(MAX_LINKS).last().unwrap_or_default()
}

fn is_special(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|found| !found.is_file())
}

impl StagedFile {
    pub fn create(path: &Path) -> Result<Self, Diagnostic> {
        if is_special(path) {
            return Ok(Self::in_memory(path));
        }
        let target = follow_links(path);
        let folder =
            target.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let mut builder = tempfile::Builder::new();
        let file = builder.prefix(".warpld-").permissions(Permissions::from_mode(0o666)).tempfile_in(folder);
        // The kind alone, since the temporary name would only confuse.
        let file = file.map_err(|error| failure("open", path, &error.kind().into()))?;
        Ok(Self { name: path.to_owned(), stage: Stage::Beside { file, target } })
    }

    pub fn in_memory(path: &Path) -> Self {
        Self::holding(path, Vec::new())
    }

    pub fn holding(path: &Path, contents: Vec<u8>) -> Self {
        Self { name: path.to_owned(), stage: Stage::Memory(Mutex::new(contents)) }
    }

    /// What has been written, if the file is in memory.
    pub fn contents(&self) -> Vec<u8> {
        match &self.stage {
            Stage::Memory(buffer) => buffer.lock().unwrap_or_else(PoisonError::into_inner).clone(),
            Stage::Beside { .. } => Vec::new(),
        }
    }

    /// Sets the room aside in one step. Without this, ext4 starts writing to disk during the rename.
    pub fn reserve(&self, size: u64) {
        if let Stage::Beside { file, .. } = &self.stage {
            // Not every file system can; if the disk is full, a write will say so.
            let _ = rustix::fs::fallocate(file, rustix::fs::FallocateFlags::empty(), 0, size);
        }
    }

    pub fn write_at(&self, offset: u64, bytes: &[u8]) -> Result<(), Diagnostic> {
        match &self.stage {
            Stage::Beside { file, .. } => file
                .as_file()
                .write_all_at(bytes, offset)
                .map_err(|error| failure("write", &self.name, &error)),
            Stage::Memory(buffer) => {
                let mut buffer = buffer.lock().unwrap_or_else(PoisonError::into_inner);
                let (start, end) = (offset as usize, offset as usize + bytes.len());
                if buffer.len() < end {
                    buffer.resize(end, 0);
                }
                buffer[start..end].copy_from_slice(bytes);
                Ok(())
            }
        }
    }

    /// Does all that is likely to fail: afterwards only a rename is left.
    pub fn flush(self) -> Result<Self, Diagnostic> {
        if matches!(self.stage, Stage::Beside { .. }) {
            return Ok(self);
        }
        if is_special(&self.name) {
            let mut device = File::options()
                .write(true)
                .open(&self.name)
                .map_err(|error| failure("open", &self.name, &error))?;
            device.write_all(&self.contents()).map_err(|error| failure("write", &self.name, &error))?;
            return Ok(self);
        }
        let on_disk = Self::create(&self.name)?;
        on_disk.write_at(0, &self.contents())?;
        Ok(on_disk)
    }

    /// Puts a flushed file in its target's place.
    pub fn commit(self) -> Result<(), Diagnostic> {
        match self.stage {
            Stage::Beside { file, target } => {
                file.persist(target).map(drop).map_err(|error| failure("write", &self.name, &error.error))
            }
            Stage::Memory(_) => Ok(()),
        }
    }
}

fn failure(verb: &str, path: &Path, error: &io::Error) -> Diagnostic {
    catalogue::UNWRITABLE_OUTPUT
        .with(format!("Could not {verb} output file '{}'", path.display()))
        .note(cause(error))
}

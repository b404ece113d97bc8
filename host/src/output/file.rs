//! Output files that appear whole or not at all.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use rustix::fs::{AtFlags, CWD, Mode, OFlags};
use tempfile::TempPath;

use crate::base::diagnostics::{Diagnostic, catalogue, cause};

/// The most symbolic links that Linux follows in one path.
const MAX_LINKS: usize = 40;
/// Before the umask.
const MODE: u32 = 0o666;

/// A file that is being written. Dropping it leaves the target as it was.
pub struct StagedFile {
    /// As the user named it.
    name: PathBuf,
    stage: Stage,
}

enum Stage {
    /// A new file beside the target, to be renamed over it. Where the file system allows, it has no name until
    /// then, so that not even a kill leaves it behind.
    Beside { file: File, temporary_name: Option<TempPath>, target: PathBuf },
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

fn folder_of(target: &Path) -> &Path {
    target.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn temporary() -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(".warpld-");
    builder
}

/// The path through which a nameless file can be given a name.
fn handle_path(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

fn create_nameless(folder: &Path) -> Option<File> {
    let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
    Some(rustix::fs::open(folder, flags, Mode::from_raw_mode(MODE)).ok()?.into())
        .filter(|file| handle_path(file).exists())
}

fn give_name(file: &File, folder: &Path) -> io::Result<TempPath> {
    let link =
        |name: &Path| Ok(rustix::fs::linkat(CWD, handle_path(file), CWD, name, AtFlags::SYMLINK_FOLLOW)?);
    Ok(temporary().make_in(folder, link)?.into_temp_path())
}

impl StagedFile {
    pub fn create(path: &Path) -> Result<Self, Diagnostic> {
        if is_special(path) {
            return Ok(Self::in_memory(path));
        }
        let target = follow_links(path);
        let (file, temporary_name) = match create_nameless(folder_of(&target)) {
            Some(file) => (file, None),
            None => {
                let named =
                    temporary().permissions(Permissions::from_mode(MODE)).tempfile_in(folder_of(&target));
                // tempfile's error would name the temporary file, which only confuses.
                let plain =
                    |error: io::Error| fs::metadata(folder_of(&target)).err().unwrap_or(error.kind().into());
                let (file, name) = named.map_err(|error| failure("open", path, &plain(error)))?.into_parts();
                (file, Some(name))
            }
        };
        Ok(Self { name: path.to_owned(), stage: Stage::Beside { file, temporary_name, target } })
    }

    pub fn in_memory(path: &Path) -> Self {
        Self::holding(path, Vec::new())
    }

    pub fn holding(path: &Path, contents: Vec<u8>) -> Self {
        Self { name: path.to_owned(), stage: Stage::Memory(Mutex::new(contents)) }
    }

    /// Writes a whole file in one go.
    pub fn save(path: &Path, contents: Vec<u8>) -> Result<(), Diagnostic> {
        Self::holding(path, contents).flush()?.commit()
    }

    /// All files are complete before any replaces an older one.
    pub fn commit_all(files: impl Iterator<Item = Self>) -> Result<(), Diagnostic> {
        let flushed: Vec<_> = files.map(Self::flush).collect::<Result<_, _>>()?;
        flushed.into_iter().try_for_each(Self::commit)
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

    pub fn set_permissions(&self, permissions: Permissions) -> Result<(), Diagnostic> {
        let Stage::Beside { file, .. } = &self.stage else { return Ok(()) };
        file.set_permissions(permissions).map_err(|error| failure("write", &self.name, &error))
    }

    pub fn write_at(&self, offset: u64, bytes: &[u8]) -> Result<(), Diagnostic> {
        match &self.stage {
            Stage::Beside { file, .. } => {
                file.write_all_at(bytes, offset).map_err(|error| failure("write", &self.name, &error))
            }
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
            Stage::Beside { file, temporary_name, target } => temporary_name
                .map_or_else(|| give_name(&file, folder_of(&target)), Ok)
                .and_then(|name| name.persist(&target).map_err(|error| error.error))
                .map_err(|error| failure("write", &self.name, &error)),
            Stage::Memory(_) => Ok(()),
        }
    }
}

fn failure(verb: &str, path: &Path, error: &io::Error) -> Diagnostic {
    catalogue::UNWRITABLE_OUTPUT
        .with(format!("Could not {verb} output file '{}'", path.display()))
        .note(cause(error))
}

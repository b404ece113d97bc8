//! Remembers what each ptxas has said of its release, since starting it takes longer than a small link.
//!
//! Each answer is a symbolic link in the user's cache, whose name identifies the program's file and whose target is the
//! release. A link is made and read in one step, so builds that run side by side need no lock.

use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::{env, fs};

use cubin::Release;

/// A smaller ptxas is a wrapper, whose answer can change while its file does not.
const REAL_SIZE: u64 = 1 << 20;

/// The place of the answer of one ptxas.
pub struct Record(PathBuf);

impl Record {
    pub fn of(ptxas: &Path) -> Option<Self> {
        let file = ptxas.metadata().ok().filter(|file| file.len() >= REAL_SIZE)?;
        let folder = |variable| env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
        let cache = folder("XDG_CACHE_HOME").or_else(|| Some(folder("HOME")?.join(".cache")))?;
        // Unlike the time of modification, that of the last change cannot be set.
        let name = format!("{}-{}-{}.{}", file.ino(), file.len(), file.ctime(), file.ctime_nsec());
        Some(Self(cache.join("warpld/releases").join(name)))
    }

    pub fn read(&self) -> Option<Release> {
        Release::parse(fs::read_link(&self.0).ok()?.to_str()?)
    }

    /// Where that fails, ptxas is asked again next time.
    pub fn write(&self, release: Release) {
        let _ = fs::create_dir_all(self.0.with_file_name(""))
            .and_then(|()| symlink(release.to_string(), &self.0));
    }
}

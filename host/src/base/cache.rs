//! `--cache`: a folder that keeps what NVIDIA's compilers have made.
//!
//! Each entry is a file that is named after the hash of all that went into a compilation. It appears by a rename and
//! starts with a checksum, so builds share the folder without locks, and a damaged entry is only a miss.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use super::diagnostics::{Diagnostic, catalogue, cause};

/// It changes whenever the form of keys or entries does.
const FORMAT: &str = "warpld cache 1";
/// An entry's name is its key in hexadecimal, and this. One that is being written has more after it.
const SUFFIX: &str = ".warpld";
/// Before the umask.
const MODE: u32 = 0o666;

pub struct Cache {
    folder: PathBuf,
    /// In bytes.
    limit: u64,
    has_grown: AtomicBool,
    first_failure: OnceLock<String>,
}

/// What a compiler has made, and what it said on the way.
pub struct Compiled {
    pub product: Vec<u8>,
    pub remarks: Vec<String>,
}

/// All that decides the result of a compilation.
pub struct Key(blake3::Hasher);

impl Key {
    /// `None` if the result cannot be kept, because an option names a file that the compiler might read or write.
    pub fn new(compiler: &Path, options: &[impl AsRef<OsStr>]) -> Option<Self> {
        let mut key = Self(blake3::Hasher::new_derive_key(FORMAT));
        let (path, file) = (compiler.canonicalize().ok()?, compiler.metadata().ok()?);
        key.add(path.as_os_str().as_bytes());
        key.add(
            format!("{} {}.{} {}", file.len(), file.mtime(), file.mtime_nsec(), options.len()).as_bytes(),
        );
        for option in options {
            let option = option.as_ref().as_bytes();
            let mut parts = option.split(|byte| b"=,@".contains(byte));
            if parts.any(|part| Path::new(OsStr::from_bytes(part)).is_file()) {
                return None;
            }
            key.add(option);
        }
        Some(key)
    }

    pub fn add(&mut self, part: &[u8]) {
        self.0.update(&(part.len() as u64).to_le_bytes()).update(part);
    }
}

impl Cache {
    pub fn new(folder: PathBuf, limit: u64) -> Self {
        Self { folder, limit, has_grown: AtomicBool::new(false), first_failure: OnceLock::new() }
    }

    /// The entry for `key`, or else the result of `compile`, which becomes that entry.
    pub fn fetch<E>(&self, key: &Key, compile: impl FnOnce() -> Result<Compiled, E>) -> Result<Compiled, E> {
        let key = key.0.finalize();
        let name = format!("{key}{SUFFIX}");
        if let Some(found) = read(&self.folder.join(&name), &key) {
            tracing::info!("the cache has {name}");
            return Ok(found);
        }
        let compiled = compile()?;
        match self.write(&name, &key, &compiled) {
            Ok(()) => self.has_grown.store(true, Ordering::Relaxed),
            Err(error) => _ = self.first_failure.set(cause(&error)),
        }
        Ok(compiled)
    }

    fn write(&self, name: &str, key: &blake3::Hash, compiled: &Compiled) -> io::Result<()> {
        // JSON has no line break within it.
        let remarks = serde_json::to_vec(&compiled.remarks)?;
        let body = [&remarks[..], b"\n", &compiled.product].concat();
        fs::create_dir_all(&self.folder)?;
        let mut builder = tempfile::Builder::new();
        let file = builder.prefix(name).permissions(Permissions::from_mode(MODE)).tempfile_in(&self.folder);
        // tempfile's error would name the temporary file.
        let mut file = file.map_err(|error| io::Error::from(error.kind()))?;
        file.as_file_mut().write_all(blake3::keyed_hash(key.as_bytes(), &body).as_bytes())?;
        file.as_file_mut().write_all(&body)?;
        match file.persist(self.folder.join(name)) {
            // Unless another link has made room by removing it.
            Err(failure) if failure.error.kind() != io::ErrorKind::NotFound => Err(failure.error),
            _ => Ok(()),
        }
    }

    /// Brings the folder back within its limit. Returns a warning if anything has failed.
    pub fn close(&self) -> Option<Diagnostic> {
        let trimmed = if self.has_grown.load(Ordering::Relaxed) { self.trim() } else { Ok(()) };
        let why = self.first_failure.get().cloned().or(trimmed.err().map(|error| cause(&error)))?;
        let text = format!("Could not write to the cache '{}'", self.folder.display());
        Some(catalogue::CACHE_UNWRITABLE.with(text).note(why))
    }

    /// Removes the entries that have gone unused for longest. Other links may be doing the same.
    fn trim(&self) -> io::Result<()> {
        let mut entries = Vec::new();
        for entry in fs::read_dir(&self.folder)? {
            let entry = entry?;
            let name = entry.file_name();
            let key = name.to_str().and_then(|name| Some(name.split_once(SUFFIX)?.0));
            if key.is_some_and(|key| blake3::Hash::from_hex(key).is_ok())
                && let Ok(file) = entry.metadata()
                && file.is_file()
            {
                entries.push((file.modified()?, file.len(), entry.path()));
            }
        }
        entries.sort_unstable();
        let mut total: u64 = entries.iter().map(|(_, size, _)| size).sum();
        for (_, size, path) in entries {
            if total <= self.limit {
                break;
            }
            match fs::remove_file(path) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                _ => total -= size,
            }
        }
        Ok(())
    }
}

fn read(path: &Path, key: &blake3::Hash) -> Option<Compiled> {
    let mut file = File::open(Some(path).filter(|path| path.is_file())?).ok()?;
    let (mut checksum, mut body) = ([0; blake3::OUT_LEN], Vec::new());
    file.read_exact(&mut checksum).and_then(|()| file.read_to_end(&mut body)).ok()?;
    if blake3::keyed_hash(key.as_bytes(), &body) != checksum {
        return None;
    }
    // The time tells `trim` of this use. A cache that can only be read serves all the same.
    let _ = file.set_modified(SystemTime::now());
    let product = body.split_off(memchr::memchr(b'\n', &body)? + 1);
    Some(Compiled { product, remarks: serde_json::from_slice(&body).ok()? })
}

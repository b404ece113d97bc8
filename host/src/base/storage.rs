//! Owns the memory that the program model points into.

use std::borrow::Cow;
use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use bumpalo_herd::{Herd, Member};
use memmap2::{Mmap, MmapOptions, UncheckedAdvice};
use rustix::buffer::spare_capacity;

use crate::base::diagnostics::{Diagnostic, catalogue, last_words};

/// This much of the inputs is never released. A release interrupts every other thread, which costs
/// more than the memory is worth in a small link.
const RESIDENT_SIZE: usize = 16 << 20;

/// Up to this size, reading a file and copying what the link needs of it is quicker than mapping it.
const SMALL_SIZE: u64 = 512 << 10;
/// Copies cannot be released, so once they add up to this, all files are mapped.
const COPIED_SIZE: usize = 64 << 20;

/// Mapped files, decompressed images and copied names. Nothing is freed until the link ends.
pub struct Storage {
    access: Access,
    maps: boxcar::Vec<MappedFile>,
    buffers: boxcar::Vec<Vec<u8>>,
    arenas: Herd,
    mapped_size: AtomicUsize,
    copied_size: AtomicUsize,
}

/// How large files get into memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// Quicker, but a file that shrinks meanwhile raises a signal. This is for warpld's own process.
    Map,
    /// For a program that uses warpld as a library, and has to survive whatever happens to the files.
    Read,
}

struct MappedFile {
    map: Mmap,
    path: PathBuf,
    version: Version,
}

/// Tells whether a file was written to.
#[derive(PartialEq)]
struct Version {
    identity: (u64, u64),
    size: u64,
    modified: (i64, i64),
}

impl Version {
    fn of(file: &Metadata) -> Self {
        Self {
            identity: (file.dev(), file.ino()),
            size: file.len(),
            modified: (file.mtime(), file.mtime_nsec()),
        }
    }
}

fn changed(path: &Path) -> Diagnostic {
    catalogue::UNREADABLE_INPUT
        .with(format!("Input file '{}' changed while it was being read", path.display()))
        .note("another step of the build may be writing it")
}

/// Some or all of an input.
#[derive(Clone, Copy, Default)]
pub struct Bytes<'a> {
    pub data: &'a [u8],
    /// The mapping that `data` lies in, if its pages are to be released.
    map: Option<&'a Mmap>,
}

impl Storage {
    pub fn new(access: Access) -> Self {
        Self {
            access,
            maps: boxcar::Vec::new(),
            buffers: boxcar::Vec::new(),
            arenas: Herd::new(),
            mapped_size: AtomicUsize::new(0),
            copied_size: AtomicUsize::new(0),
        }
    }

    pub fn open(&self, path: &Path) -> io::Result<Bytes<'_>> {
        let file = File::open(path)?;
        self.map(path, &file.metadata()?, file)
    }

    /// Like [`Storage::open`], but puts a small file in `buffer` and returns `None`.
    pub fn open_or_read(&self, path: &Path, buffer: &mut Vec<u8>) -> io::Result<Option<Bytes<'_>>> {
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        if !(1..=SMALL_SIZE).contains(&metadata.len())
            || self.copied_size.load(Ordering::Relaxed) > COPIED_SIZE
        {
            return self.map(path, &metadata, file).map(Some);
        }
        buffer.clear();
        buffer.reserve(metadata.len() as usize);
        // Not `read_to_end`, which takes three more system calls.
        while (buffer.len() as u64) < metadata.len() {
            if rustix::io::retry_on_intr(|| rustix::io::read(&file, spare_capacity(buffer)))? == 0 {
                break;
            }
        }
        Ok(None)
    }

    /// Notes that this much of a small file has been copied.
    pub fn count_copied(&self, size: usize) {
        self.copied_size.fetch_add(size, Ordering::Relaxed);
    }

    /// Reads the file if it is not to be mapped or cannot be, because it is a pipe or mappings have run out.
    fn map(&self, path: &Path, metadata: &Metadata, mut file: File) -> io::Result<Bytes<'_>> {
        let version = Version::of(metadata);
        let mut map = None;
        if self.access == Access::Map && version.size != 0 {
            // SAFETY: the mapping is read-only. Nothing can keep another process from changing the file, but
            // `last_words` and `check_unchanged` keep the link from going on as if that had not happened.
            #[expect(unsafe_code)]
            let mapped = unsafe { MmapOptions::new().len(version.size as usize).map(&file) };
            map = mapped.ok();
        }
        let Some(map) = map else {
            let mut buffer = Vec::new();
            file.read_to_end(&mut buffer)?;
            return Ok(self.keep(buffer));
        };
        last_words::watch(&map, changed(path));
        let map = &self.maps[self.maps.push(MappedFile { map, path: path.to_owned(), version })].map;
        let total = self.mapped_size.fetch_add(map.len(), Ordering::Relaxed) + map.len();
        Ok(Bytes { data: map, map: (total > RESIDENT_SIZE).then_some(map) })
    }

    /// Fails if a mapped file was written to. One that was removed or replaced is still mapped as it was.
    pub fn check_unchanged(&self) -> Result<(), Diagnostic> {
        let has_changed = |file: &&MappedFile| {
            let now = file.path.metadata().map(|now| Version::of(&now));
            now.is_ok_and(|now| now.identity == file.version.identity && now != file.version)
        };
        self.maps
            .iter()
            .map(|(_, file)| file)
            .find(has_changed)
            .map_or(Ok(()), |file| Err(changed(&file.path)))
    }

    pub fn keep(&self, buffer: Vec<u8>) -> Bytes<'_> {
        Bytes { data: &self.buffers[self.buffers.push(buffer)], map: None }
    }

    /// Keeps `contents`, which either lie in `container` or were unpacked from it.
    pub fn keep_part<'a>(&'a self, container: Bytes<'a>, contents: Cow<'a, [u8]>) -> Bytes<'a> {
        match contents {
            Cow::Borrowed(part) => container.part(part),
            Cow::Owned(buffer) => self.keep(buffer),
        }
    }

    /// An allocator for one thread.
    pub fn arena(&self) -> Member<'_> {
        self.arenas.get()
    }
}

impl<'a> From<&'a [u8]> for Bytes<'a> {
    fn from(data: &'a [u8]) -> Self {
        Self { data, map: None }
    }
}

impl<'a> Bytes<'a> {
    /// `part`, which is a slice of these bytes.
    pub fn part(self, part: &'a [u8]) -> Self {
        Self { data: part, ..self }
    }

    /// `part`, if it is a slice of these bytes.
    pub fn find(self, part: &[u8]) -> Option<Self> {
        let start = self.data.element_offset(part.first()?)?;
        Some(self.part(&self.data[start..start + part.len()]))
    }

    /// Gives the pages back to the system. They are read in again if they are used again.
    pub fn release(self) {
        let Some(map) = self.map else { return };
        let Some(start) = self.data.first().and_then(|first| map.element_offset(first)) else { return };
        // SAFETY: the mapping is a read-only view of a file, so dropped pages come back unchanged.
        // Failure only means that they stay in memory.
        #[expect(unsafe_code)]
        let _ = unsafe { map.unchecked_advise_range(UncheckedAdvice::DontNeed, start, self.data.len()) };
    }
}

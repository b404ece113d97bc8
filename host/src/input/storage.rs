//! Owns the memory that the program model points into.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use bumpalo_herd::{Herd, Member};
use memmap2::{Mmap, UncheckedAdvice};

/// This much of the inputs is never released. A release interrupts every other thread, which costs
/// more than the memory is worth in a small link.
const RESIDENT_SIZE: usize = 32 << 20;

/// Mapped files, decompressed images and copied names. Nothing is freed until the link ends.
#[derive(Default)]
pub struct Storage {
    maps: boxcar::Vec<Mmap>,
    buffers: boxcar::Vec<Vec<u8>>,
    arenas: Herd,
    mapped_size: AtomicUsize,
}

/// Some or all of an input.
#[derive(Clone, Copy, Default)]
pub struct Bytes<'a> {
    pub data: &'a [u8],
    /// The mapping that `data` lies in, if its pages are to be released.
    map: Option<&'a Mmap>,
}

impl Storage {
    /// Maps a file, or reads it if it cannot be mapped: it is a pipe, or mappings have run out.
    pub fn open(&self, path: &Path) -> io::Result<Bytes<'_>> {
        let mut file = File::open(path)?;
        // SAFETY: the mapping is read-only. As with every linker that maps its inputs, no other
        // process may change them during the link.
        #[expect(unsafe_code)]
        match unsafe { Mmap::map(&file) } {
            Ok(map) if !map.is_empty() => {
                let map = &self.maps[self.maps.push(map)];
                let total = self.mapped_size.fetch_add(map.len(), Ordering::Relaxed) + map.len();
                Ok(Bytes { data: map, map: (total > RESIDENT_SIZE).then_some(map) })
            }
            _ => {
                let mut buffer = Vec::new();
                file.read_to_end(&mut buffer)?;
                Ok(self.keep(buffer))
            }
        }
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

impl<'a> Bytes<'a> {
    /// `part`, which is a slice of these bytes.
    pub fn part(self, part: &'a [u8]) -> Self {
        Self { data: part, ..self }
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

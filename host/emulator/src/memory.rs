//! Global memory: the regions that have been allocated or mapped. Kernels can reach nothing else.

use std::collections::BTreeMap;
use std::ops::{DerefMut, Range};

use memmap2::MmapMut;

/// The bytes behind a region.
pub type Storage = Box<dyn DerefMut<Target = [u8]> + Send + Sync>;

/// Where allocations start. Linux puts nothing of a process here unless it is asked to.
const FIRST_ADDRESS: u64 = 0x2000_0000_0000;
/// No address is used twice, and an unmapped gap of at least this size follows each allocation.
const GAP: u64 = 4096;
/// Larger allocations come straight from the system, which can refuse them.
const LARGEST_ON_HEAP: u64 = 1 << 16;

struct Region {
    bytes: Storage,
    /// Whether kernels may write to it. The host always may.
    is_writable: bool,
}

/// A region's address and bytes.
#[derive(Clone, Copy, Default)]
pub struct Window<'m> {
    pub start: u64,
    pub bytes: &'m [u8],
    pub is_writable: bool,
}

impl<'m> Window<'m> {
    #[inline]
    pub fn get(self, address: u64, size: usize) -> Option<&'m [u8]> {
        self.bytes.get(address.wrapping_sub(self.start) as usize..)?.get(..size)
    }
}

/// The address space of a device.
pub struct Memory {
    regions: BTreeMap<u64, Region>,
    next_address: u64,
}

impl Memory {
    pub(crate) fn new() -> Self {
        Self { regions: BTreeMap::new(), next_address: FIRST_ADDRESS }
    }

    /// Whether `address` lies where allocations are made, so that it cannot be one of the host's.
    pub fn is_own_address(address: u64) -> bool {
        (FIRST_ADDRESS..crate::run::SHARED_WINDOW).contains(&address)
    }

    /// The address of `size` new zero bytes, or `None` if the system has no room for them.
    pub fn allocate(&mut self, size: u64) -> Option<u64> {
        let bytes: Storage = if size <= LARGEST_ON_HEAP {
            Box::new(vec![0; size as usize])
        } else {
            Box::new(MmapMut::map_anon(size as usize).ok()?)
        };
        Some(self.add(Region { bytes, is_writable: true }))
    }

    /// The address of bytes that kernels can only read.
    pub(crate) fn add_constants(&mut self, bytes: Vec<u8>) -> u64 {
        self.add(Region { bytes: Box::new(bytes), is_writable: false })
    }

    fn add(&mut self, region: Region) -> u64 {
        let address = self.next_address;
        self.next_address += (region.bytes.len() as u64).next_multiple_of(GAP) + GAP;
        self.regions.insert(address, region);
        address
    }

    /// Puts the caller's bytes at `address`. Returns false if something lies there already.
    pub fn map(&mut self, address: u64, bytes: Storage) -> bool {
        let Some(end) = address.checked_add(bytes.len() as u64) else { return false };
        let last = self.regions.range(..end).next_back();
        let is_free = last.is_none_or(|(&start, region)| start + region.bytes.len() as u64 <= address);
        if is_free {
            self.regions.insert(address, Region { bytes, is_writable: true });
        }
        is_free
    }

    /// Removes the region that starts at `address`. Returns false if there is none.
    pub fn free(&mut self, address: u64) -> bool {
        self.regions.remove(&address).is_some()
    }

    /// The addresses of the region that holds `address`.
    pub fn region(&self, address: u64) -> Option<Range<u64>> {
        let window = self.window(address);
        window.get(address, 1).map(|_| window.start..window.start + window.bytes.len() as u64)
    }

    /// The last region that starts at or below `address`. It is empty if there is none.
    #[inline]
    pub(crate) fn window(&self, address: u64) -> Window<'_> {
        match self.regions.range(..=address).next_back() {
            Some((&start, region)) => Window { start, bytes: &region.bytes, is_writable: region.is_writable },
            None => Window::default(),
        }
    }

    /// `None` unless the bytes all lie in one region.
    pub fn bytes(&self, address: u64, size: usize) -> Option<&[u8]> {
        self.window(address).get(address, size)
    }

    /// `None` unless the bytes all lie in one region.
    pub fn bytes_mut(&mut self, address: u64, size: usize) -> Option<&mut [u8]> {
        let (start, region) = self.regions.range_mut(..=address).next_back()?;
        region.bytes.get_mut((address - start) as usize..)?.get_mut(..size)
    }

    /// Like [`Memory::bytes_mut`], for a kernel.
    pub(crate) fn writable(&mut self, address: u64, size: usize) -> Option<&mut [u8]> {
        let (start, bytes) = self.writable_region(address);
        bytes.get_mut((address - start) as usize..)?.get_mut(..size)
    }

    /// Like [`Memory::window`]. It is also empty if kernels may not write to it.
    pub(crate) fn writable_region(&mut self, address: u64) -> (u64, &mut [u8]) {
        match self.regions.range_mut(..=address).next_back() {
            Some((&start, region)) if region.is_writable => (start, &mut region.bytes),
            _ => (0, &mut []),
        }
    }

    /// Says why a kernel cannot access `address`.
    pub(crate) fn explain(&self, address: u64, size: usize) -> String {
        let window = self.window(address);
        let (offset, length) = (address - window.start, window.bytes.len() as u64);
        if window.get(address, size).is_some() {
            "that is constant memory".into()
        } else if window.start != 0 && offset < length + GAP {
            format!("that is at offset {offset} of an allocation of {length} bytes")
        } else {
            "no allocation holds that address: it may be null, freed, or the host's".into()
        }
    }
}

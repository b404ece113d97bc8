//! The command's allocator.
//!
//! The inner one sets itself up with huge pages, and clearing these takes a fifth of a small link. So the first
//! requests are served one after another from a fixed stretch, which a small link never leaves.

#![expect(unsafe_code, reason = "an allocator hands out raw memory")]

use std::alloc::{GlobalAlloc, Layout};
use std::cell::UnsafeCell;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::diagnostics::last_words;

const FIRST_SIZE: usize = 1 << 20;
const PAGE_SIZE: usize = 4096;

#[repr(align(4096))]
struct Stretch(UnsafeCell<[u8; FIRST_SIZE]>);

// SAFETY: `USED` gives each byte to one owner at a time.
unsafe impl Sync for Stretch {}

static FIRST: Stretch = Stretch(UnsafeCell::new([0; FIRST_SIZE]));
/// The bytes from here on are free.
static USED: AtomicUsize = AtomicUsize::new(0);

/// Starts quickly, and ends the process with a message when memory runs out.
pub struct Allocator<A>(pub A);

/// Asks for the pages that any link uses in one call, which is quicker than a fault for each.
pub fn prepare() {
    const ALWAYS_USED: usize = 320 << 10;
    // SAFETY: it changes no contents. A kernel that does not know the advice refuses it, which does no harm.
    unsafe { libc::madvise(FIRST.0.get().cast(), ALWAYS_USED, libc::MADV_POPULATE_WRITE) };
}

fn or_exit(memory: *mut u8) -> *mut u8 {
    if memory.is_null() { last_words::out_of_memory() } else { memory }
}

/// `None` if the memory is the inner allocator's.
fn offset_in_first(memory: *mut u8) -> Option<usize> {
    Some(memory.addr().wrapping_sub(FIRST.0.get().addr())).filter(|&offset| offset < FIRST_SIZE)
}

fn take_from_first(layout: Layout) -> Option<*mut u8> {
    let mut start = 0;
    let advance = |used: usize| {
        start = used.next_multiple_of(layout.align());
        Some(start + layout.size()).filter(|&end| end <= FIRST_SIZE && layout.align() <= PAGE_SIZE)
    };
    USED.fetch_update(Ordering::AcqRel, Ordering::Relaxed, advance).ok()?;
    Some(FIRST.0.get().cast::<u8>().wrapping_add(start))
}

/// Moves the end of a block, which works only for the last one.
fn move_end(old: usize, new: usize) -> bool {
    new <= FIRST_SIZE && USED.compare_exchange(old, new, Ordering::AcqRel, Ordering::Relaxed).is_ok()
}

// SAFETY: blocks of the first stretch are aligned and do not overlap. All other requests go to the inner allocator.
unsafe impl<A: GlobalAlloc> GlobalAlloc for Allocator<A> {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as the caller promised.
        take_from_first(layout).unwrap_or_else(|| or_exit(unsafe { self.0.alloc(layout) }))
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as the caller promised, and the block has the layout's size.
        unsafe {
            let Some(memory) = take_from_first(layout) else { return or_exit(self.0.alloc_zeroed(layout)) };
            memory.write_bytes(0, layout.size());
            memory
        }
    }

    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        let Some(offset) = offset_in_first(memory) else {
            // SAFETY: as the caller promised.
            return or_exit(unsafe { self.0.realloc(memory, layout, size) });
        };
        if move_end(offset + layout.size(), offset + size) || size <= layout.size() {
            return memory;
        }
        // SAFETY: the caller promised that the size fits a layout, and the new block is the larger one.
        unsafe {
            let larger = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            larger.copy_from_nonoverlapping(memory, layout.size());
            larger
        }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        match offset_in_first(memory) {
            Some(offset) => _ = move_end(offset + layout.size(), offset),
            // SAFETY: as the caller promised.
            None => unsafe { self.0.dealloc(memory, layout) },
        }
    }
}

//! Lines that are prepared for when the process cannot go on: a plugin has crashed, or memory has run out.
//!
//! Only the `warpld` command enables them. A program that uses the library keeps its own signal handlers.

#![expect(unsafe_code, reason = "these faults are only seen by a signal handler and the allocator")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Mutex, Once};

use super::{Diagnostic, Renderer, catalogue};

const SIGNALS: [libc::c_int; 5] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGABRT];

static RENDERER: Mutex<Option<Renderer>> = Mutex::new(None);
static CRASH: Line = Line::new();
static OUT_OF_MEMORY: Line = Line::new();

struct Line(AtomicPtr<String>);

impl Line {
    const fn new() -> Self {
        Self(AtomicPtr::new(std::ptr::null_mut()))
    }

    fn prepare(&self, renderer: Renderer, diagnostic: Diagnostic) {
        // Never freed, since another thread may be reading it.
        self.0.store(Box::leak(Box::new(renderer.render_as_is(diagnostic))), Ordering::Release);
    }

    /// Neither allocates nor locks.
    fn print(&self) {
        // SAFETY: the pointer is null or leaked, and `write` is signal-safe.
        unsafe {
            if let Some(line) = self.0.load(Ordering::Acquire).as_ref() {
                libc::write(libc::STDERR_FILENO, line.as_ptr().cast(), line.len());
            }
        }
    }
}

pub fn enable(renderer: Renderer) {
    if let Ok(mut current) = RENDERER.lock() {
        *current = Some(renderer);
    }
    OUT_OF_MEMORY.prepare(renderer, catalogue::OUT_OF_MEMORY.with("Out of memory"));
}

/// While this lives, a crash is a plugin's.
pub struct Blame;

pub fn blame(text: &str) -> Blame {
    static INSTALL: Once = Once::new();
    let Some(renderer) = RENDERER.lock().ok().and_then(|renderer| *renderer) else { return Blame };
    INSTALL.call_once(|| {
        for signal in SIGNALS {
            // SAFETY: all zeros is a valid action, and the handler makes only signal-safe calls.
            unsafe {
                let mut action: libc::sigaction = std::mem::zeroed();
                action.sa_sigaction = on_crash as *const () as usize;
                // The alternate stack that Rust gives each thread lets it report a stack overflow.
                action.sa_flags = libc::SA_ONSTACK;
                libc::sigaction(signal, &action, std::ptr::null_mut());
            }
        }
    });
    CRASH.prepare(renderer, catalogue::PLUGIN_CRASHED.with(text));
    Blame
}

impl Drop for Blame {
    fn drop(&mut self) {
        CRASH.0.store(std::ptr::null_mut(), Ordering::Release);
    }
}

extern "C" fn on_crash(signal: libc::c_int) {
    CRASH.print();
    // SAFETY: both calls are signal-safe.
    unsafe {
        // Only now, or a crash on another thread could end the process before the line is out.
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}

/// The command's allocator. When memory runs out it says so and exits as after any fatal error.
pub struct Allocator;

fn or_exit(memory: *mut u8) -> *mut u8 {
    static FIRST: Once = Once::new();
    if memory.is_null() {
        FIRST.call_once(|| OUT_OF_MEMORY.print());
        // SAFETY: unlike `exit`, this runs no code that could allocate.
        unsafe { libc::_exit(1) }
    }
    memory
}

// SAFETY: each request goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as the caller promised.
        or_exit(unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as the caller promised.
        or_exit(unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as the caller promised.
        or_exit(unsafe { System.realloc(memory, layout, size) })
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: as the caller promised.
        unsafe { System.dealloc(memory, layout) }
    }
}

//! Lines that are prepared for when the process cannot go on: a plugin has crashed, a mapped input has
//! shrunk, or memory has run out.
//!
//! Only the `warpld` command enables them. A program that uses the library keeps its own signal handlers.

#![expect(unsafe_code, reason = "these faults are only seen by a signal handler")]

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering};
use std::sync::{Mutex, Once};

use super::{Diagnostic, Renderer, catalogue};

const SIGNALS: [c_int; 5] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGABRT];

static RENDERER: Mutex<Option<Renderer>> = Mutex::new(None);
static CRASH: Line = Line::new();
static OUT_OF_MEMORY: Line = Line::new();
/// The addresses of each mapped input, and what to say if they cannot be read. A later mapping may reuse them.
static MAPPINGS: boxcar::Vec<(Range<usize>, String)> = boxcar::Vec::new();

struct Line(AtomicPtr<String>);

impl Line {
    const fn new() -> Self {
        Self(AtomicPtr::new(std::ptr::null_mut()))
    }

    fn prepare(&self, renderer: Renderer, diagnostic: Diagnostic) {
        // Never freed, since another thread may be reading it.
        self.0.store(Box::leak(Box::new(renderer.render_as_is(diagnostic))), Ordering::Release);
    }

    fn get(&self) -> &'static str {
        // SAFETY: the pointer is null or leaked.
        unsafe { self.0.load(Ordering::Acquire).as_ref() }.map_or("", String::as_str)
    }
}

/// Neither allocates nor locks.
fn print(line: &str) {
    // SAFETY: the bytes are valid, and `write` is signal-safe.
    unsafe { libc::write(libc::STDERR_FILENO, line.as_ptr().cast(), line.len()) };
}

/// Ends the process as after any fatal error. If threads fail together, one speaks for all.
fn exit_with(line: &str) -> ! {
    static IS_ENDING: AtomicBool = AtomicBool::new(false);
    while IS_ENDING.swap(true, Ordering::Relaxed) {
        std::thread::yield_now();
    }
    print(line);
    // SAFETY: unlike `exit`, this runs no code that could allocate or lock.
    unsafe { libc::_exit(1) }
}

fn renderer() -> Option<Renderer> {
    RENDERER.lock().ok().and_then(|renderer| *renderer)
}

pub fn enable(renderer: Renderer) {
    if let Ok(mut current) = RENDERER.lock() {
        *current = Some(renderer);
    }
    OUT_OF_MEMORY.prepare(renderer, catalogue::OUT_OF_MEMORY.with("Out of memory"));
    handle(libc::SIGBUS);
    // SAFETY: no handler is involved. A write past the limit on file sizes now fails like any other.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
}

fn handle(signal: c_int) {
    // SAFETY: all zeros is a valid action, and the handler makes only signal-safe calls.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = on_signal as *const () as usize;
        // The alternate stack that Rust gives each thread lets it report a stack overflow.
        action.sa_flags = libc::SA_ONSTACK | libc::SA_SIGINFO;
        libc::sigaction(signal, &action, std::ptr::null_mut());
    }
}

/// Prepares `problem` for when `mapping` cannot be read.
pub fn watch(mapping: &[u8], problem: Diagnostic) {
    if let Some(renderer) = renderer() {
        let Range { start, end } = mapping.as_ptr_range();
        MAPPINGS.push((start.addr()..end.addr(), renderer.render_as_is(problem)));
    }
}

/// While this lives, a crash is a plugin's.
pub struct Blame;

/// `text` says what has crashed, and `culprit` is such as "pass 'x' of plugin 'y'".
pub fn blame(text: &str, culprit: &str) -> Blame {
    static INSTALL: Once = Once::new();
    if let Some(renderer) = renderer() {
        INSTALL.call_once(|| SIGNALS.into_iter().for_each(handle));
        let crash = catalogue::PLUGIN_CRASHED.with(text);
        let cure = format!("leave out the {culprit}, and send its author an archive from --repro");
        CRASH.prepare(renderer, crash.cure(cure));
    }
    Blame
}

impl Drop for Blame {
    fn drop(&mut self) {
        CRASH.0.store(std::ptr::null_mut(), Ordering::Release);
    }
}

extern "C" fn on_signal(signal: c_int, info: &libc::siginfo_t, _: *mut c_void) {
    // SAFETY: the field is plain data, and for a fault it is the address.
    let address = unsafe { info.si_addr() }.addr();
    let mapping = MAPPINGS.iter().filter(|(_, (addresses, _))| addresses.contains(&address)).last();
    if let (libc::SIGBUS, Some((_, (_, line)))) = (signal, mapping) {
        exit_with(line);
    }
    print(CRASH.get());
    // SAFETY: both calls are signal-safe.
    unsafe {
        // Only now, or a crash on another thread could end the process before the line is out.
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}

/// For the allocator.
pub fn out_of_memory() -> ! {
    exit_with(OUT_OF_MEMORY.get())
}

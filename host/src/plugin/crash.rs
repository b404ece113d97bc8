//! If a plugin crashes the process, the last line of output names it.

#![expect(unsafe_code, reason = "a crash is only seen by a signal handler")]

use std::sync::Once;
use std::sync::atomic::{AtomicPtr, Ordering};

use crate::diagnostics::{Printer, catalogue};

const SIGNALS: [libc::c_int; 5] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGABRT];

static LAST_WORDS: AtomicPtr<String> = AtomicPtr::new(std::ptr::null_mut());

/// While this lives, a crash is a plugin's.
pub struct Blame;

pub fn blame(text: &str) -> Blame {
    static INSTALL: Once = Once::new();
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
    // Never freed, since a handler on another thread may be reading it.
    let line =
        Box::leak(Box::new(Printer::for_process().render_as_is(&catalogue::PLUGIN_CRASHED.with(text))));
    LAST_WORDS.store(line, Ordering::Release);
    Blame
}

impl Drop for Blame {
    fn drop(&mut self) {
        LAST_WORDS.store(std::ptr::null_mut(), Ordering::Release);
    }
}

extern "C" fn on_crash(signal: libc::c_int) {
    // SAFETY: the pointer is null or leaked, and these calls are signal-safe.
    unsafe {
        if let Some(line) = LAST_WORDS.load(Ordering::Acquire).as_ref() {
            libc::write(libc::STDERR_FILENO, line.as_ptr().cast(), line.len());
        }
        // Only now, or a crash on another thread could end the process before the line is out.
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}

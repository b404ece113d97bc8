//! A line on the terminal that says what a slow link is doing.

use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// A quicker link shows nothing.
const DELAY: Duration = Duration::from_secs(2);
const INTERVAL: Duration = Duration::from_millis(250);
const ERASE_LINE: &str = "\r\x1b[K";

#[derive(Default)]
pub struct Progress {
    line: Mutex<Line>,
    inputs: AtomicUsize,
    inputs_done: AtomicUsize,
}

#[derive(Default)]
struct Line {
    step: String,
    is_shown: bool,
}

impl Progress {
    fn line(&self) -> MutexGuard<'_, Line> {
        self.line.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn begin(&self, step: &str) {
        step.clone_into(&mut self.line().step);
    }

    /// This many more inputs are going to be read.
    pub fn expect(&self, inputs: usize) {
        self.inputs.fetch_add(inputs, Relaxed);
    }

    /// Counts one input once it is read.
    pub fn count<R>(&self, read: impl FnOnce() -> R) -> R {
        let result = read();
        self.inputs_done.fetch_add(1, Relaxed);
        result
    }

    /// Writes to standard error in place of the line, which comes back below.
    pub fn print(&self, text: &str) {
        let mut line = self.line();
        let erase = if std::mem::take(&mut line.is_shown) { ERASE_LINE } else { "" };
        // With nowhere to write, the exit status is all that can be reported.
        let _ = std::io::stderr().write_all([erase, text].concat().as_bytes());
    }

    fn draw(&self, program: &str, elapsed: Duration) {
        let (mut line, done, all) = (self.line(), self.inputs_done.load(Relaxed), self.inputs.load(Relaxed));
        let count = if done < all { format!(", {done} of {all} inputs") } else { String::new() };
        let text = format!("{ERASE_LINE}{program}: {}{count} ({} s)", line.step, elapsed.as_secs());
        line.is_shown = std::io::stderr().write_all(text.as_bytes()).is_ok();
    }

    /// Keeps the line current while `work` runs.
    pub fn show_during<R>(&self, program: &str, work: impl FnOnce() -> R) -> R {
        let (start, (is_working, has_ended)) = (Instant::now(), mpsc::channel::<()>());
        let show = move || {
            let mut wait = DELAY;
            while has_ended.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
                self.draw(program, start.elapsed());
                wait = INTERVAL;
            }
            self.print("");
        };
        std::thread::scope(|scope| {
            let _is_working = is_working;
            // The link matters more than the line.
            let _ = std::thread::Builder::new().spawn_scoped(scope, show);
            work()
        })
    }
}

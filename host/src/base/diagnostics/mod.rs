//! The one handle through which every message goes.
//!
//! Parallel work returns its diagnostics as values and the phase emits them afterwards, so their
//! order does not depend on the number of threads.

pub mod catalogue;
pub mod last_words;
mod message;
mod names;
mod policy;
mod progress;
mod render;

use std::fs::File;
use std::io::Write;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub use message::{Descriptor, Diagnostic, Message, Severity, SourceLine};
pub use names::{
    brief, cause, demangled, family, is_file_scoped, nearest, printable, qualified, readable, text,
};
pub use policy::{DEFAULT_ERROR_LIMIT, Policy};
use progress::Progress;
pub use render::{Format, Renderer, terminal_has_color};

/// An explanation may take a sweep over the program, so only this many of one code get one.
pub const EXPLAINED: usize = 30;

/// Proof that a failure has been reported, and how the run ends.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Failure {
    Errors,
    Fatal,
    /// For a subcommand whose exit status is its answer.
    Status(u8),
}

/// The result of work that reports its own problems.
pub type Outcome<T = ()> = Result<T, Failure>;

/// Applies the policy to each message, hands it to the sinks, and remembers whether the link has failed.
pub struct Diagnostics<'s> {
    pub policy: Policy,
    pub renderer: Renderer,
    /// Gets the messages in place of standard error.
    pub callback: Option<&'s (dyn Fn(&Message) + Sync)>,
    /// Gets them too, without colour.
    pub file: Option<File>,
    pub progress: Progress,
    tally: Mutex<Tally>,
}

#[derive(Default)]
struct Tally {
    worst: Option<Severity>,
    /// How many messages of each code the policy has let through, in order of the first.
    counts: Vec<(&'static Descriptor, usize)>,
}

impl Diagnostics<'_> {
    pub fn new(renderer: Renderer) -> Self {
        Self {
            policy: Policy::default(),
            renderer,
            callback: None,
            file: None,
            progress: Progress::default(),
            tally: Mutex::default(),
        }
    }

    fn tally(&self) -> MutexGuard<'_, Tally> {
        self.tally.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Starts afresh, for a caller who goes on after an error.
    pub fn forget(&self) {
        *self.tally() = Tally::default();
    }

    /// Whether it is worth looking for messages of this kind.
    pub fn shows(&self, descriptor: &Descriptor) -> bool {
        self.policy.severity(descriptor).is_some()
    }

    pub fn emit(&self, diagnostic: Diagnostic) {
        self.emit_explained(diagnostic, |diagnostic| diagnostic);
    }

    /// `explain` adds the notes, and is called only if they will be shown.
    pub fn emit_explained(&self, diagnostic: Diagnostic, explain: impl FnOnce(Diagnostic) -> Diagnostic) {
        let Some(severity) = self.policy.severity(diagnostic.descriptor) else { return };
        let count = self.tally().add(diagnostic.descriptor, severity);
        if self.excess(severity, count) == 0 {
            self.deliver(&if count <= EXPLAINED { explain(diagnostic) } else { diagnostic }.at(severity));
        }
    }

    /// How many of `count` messages are past the limit.
    fn excess(&self, severity: Severity, count: usize) -> usize {
        let limit = self.policy.error_limit.filter(|_| severity >= Severity::DeferredError);
        limit.map_or(0, |limit| count.saturating_sub(limit.get()))
    }

    fn deliver(&self, message: &Message) {
        if let Some(mut file) = self.file.as_ref() {
            let _ = file.write_all(Renderer { has_color: false, ..self.renderer }.render(message).as_bytes());
        }
        match self.callback {
            Some(callback) => callback(message),
            None => self.progress.print(&self.renderer.render(message)),
        }
    }

    /// Runs `work` with diagnostics of the same policy, and returns their messages in place of showing them.
    pub fn held_back<R>(&self, work: impl FnOnce(&Diagnostics<'_>) -> R) -> (R, Vec<Message>) {
        let messages = Mutex::new(Vec::new());
        let keep =
            |message: &Message| messages.lock().unwrap_or_else(PoisonError::into_inner).push(message.clone());
        let inner = Diagnostics {
            policy: self.policy.clone(),
            callback: Some(&keep),
            ..Diagnostics::new(self.renderer)
        };
        let result = work(&inner);
        inner.report_omissions();
        (result, messages.into_inner().unwrap_or_else(PoisonError::into_inner))
    }

    /// Shows messages that other diagnostics with the same policy have held back.
    pub fn replay(&self, messages: &[Message]) {
        for message in messages {
            let mut tally = self.tally();
            tally.worst = tally.worst.max(Some(message.severity));
            drop(tally);
            self.deliver(message);
        }
    }

    /// Runs `work`, and shows its progress if a person is watching.
    pub fn with_progress<R>(&self, work: impl FnOnce() -> R) -> R {
        let is_watched =
            self.callback.is_none() && self.renderer.format == Format::Text && render::has_terminal();
        if is_watched { self.progress.show_during(self.renderer.program, work) } else { work() }
    }

    /// Emits a message that ends the run.
    pub fn fatal(&self, diagnostic: Diagnostic) -> Failure {
        self.emit(diagnostic);
        Failure::Fatal
    }

    /// Emits each message, and then ends the run if one was fatal.
    pub fn emit_all(&self, diagnostics: impl IntoIterator<Item = Diagnostic>) -> Outcome {
        for diagnostic in diagnostics {
            self.emit(diagnostic);
        }
        self.stop_at(Severity::Fatal)
    }

    /// Ends the run if a message this serious has been emitted.
    pub fn stop_at(&self, severity: Severity) -> Outcome {
        match self.tally().worst.filter(|&worst| worst >= severity) {
            None => Ok(()),
            Some(Severity::Fatal) => Err(Failure::Fatal),
            Some(_) => Err(Failure::Errors),
        }
    }

    /// Whether an error has left the model unfit for later steps.
    pub fn has_errors(&self) -> bool {
        self.stop_at(Severity::Error).is_err()
    }

    /// Says how many errors the limit has hidden.
    pub fn report_omissions(&self) {
        let counts = self.tally().counts.clone();
        for (descriptor, count) in counts {
            let excess = self.policy.severity(descriptor).map_or(0, |severity| self.excess(severity, count));
            if excess != 0 {
                let text =
                    format!("{excess} more of '{}' not shown; --error-limit 0 shows all", descriptor.code);
                self.emit(catalogue::ERRORS_OMITTED.with(text));
            }
        }
    }
}

impl Tally {
    /// Returns how many of its kind there now are.
    fn add(&mut self, descriptor: &'static Descriptor, severity: Severity) -> usize {
        self.worst = self.worst.max(Some(severity));
        let place =
            self.counts.iter().position(|(other, _)| other.code == descriptor.code).unwrap_or_else(|| {
                self.counts.push((descriptor, 0));
                self.counts.len() - 1
            });
        self.counts[place].1 += 1;
        self.counts[place].1
    }
}

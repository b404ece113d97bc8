//! The one handle through which every message goes.
//!
//! Parallel work returns its diagnostics as values and the phase emits them afterwards, so their
//! order does not depend on the number of threads.

pub mod catalogue;
mod render;

use std::sync::atomic::{AtomicBool, Ordering};

pub use render::{Printer, printable};

/// How serious a message is.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub enum Severity {
    Info,
    Warning,
    /// The link fails, but goes on as far as it can to find more errors.
    Error,
    /// The link stops.
    Fatal,
}

/// A kind of message.
#[derive(PartialEq, Eq, Debug)]
pub struct Descriptor {
    pub code: &'static str,
    pub severity: Severity,
}

impl Descriptor {
    /// A message of this kind. Where nvlink has the same message, `text` is nvlink's.
    pub fn with(&'static self, text: impl Into<String>) -> Diagnostic {
        Diagnostic { descriptor: self, text: text.into(), notes: Vec::new() }
    }
}

/// One message, with the lines that explain it.
#[derive(Clone, Debug)]
#[must_use]
pub struct Diagnostic {
    pub descriptor: &'static Descriptor,
    pub text: String,
    pub notes: Vec<String>,
}

impl Diagnostic {
    /// Adds a line of explanation.
    pub fn note(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }

    /// Adds several.
    pub fn notes(mut self, notes: impl IntoIterator<Item = String>) -> Self {
        self.notes.extend(notes);
        self
    }
}

/// Which messages are hidden or promoted.
#[derive(Default)]
pub struct Policy {
    pub hide_infos: bool,
    pub hide_warnings: bool,
    pub warnings_are_errors: bool,
    pub suppressed: Vec<&'static Descriptor>,
}

impl Policy {
    /// The severity at which a message is shown, if it is shown. Errors cannot be hidden.
    fn severity(&self, descriptor: &Descriptor) -> Option<Severity> {
        match descriptor.severity {
            Severity::Info if self.hide_infos => None,
            Severity::Warning if self.hide_warnings || self.suppressed.contains(&descriptor) => None,
            Severity::Warning if self.warnings_are_errors => Some(Severity::Error),
            severity => Some(severity),
        }
    }
}

/// Proof that a failure has been reported, and how the run ends.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Failure {
    Errors,
    Fatal,
}

/// The result of work that reports its own problems.
pub type Outcome<T = ()> = Result<T, Failure>;

/// Applies the policy to each message, prints it, and remembers whether the link has failed.
pub struct Diagnostics {
    policy: Policy,
    printer: Printer,
    failed: AtomicBool,
}

impl Diagnostics {
    pub fn new(policy: Policy, printer: Printer) -> Self {
        Self { policy, printer, failed: AtomicBool::new(false) }
    }

    pub fn emit(&self, diagnostic: Diagnostic) {
        if let Some(severity) = self.policy.severity(diagnostic.descriptor) {
            self.failed.fetch_or(severity >= Severity::Error, Ordering::Relaxed);
            self.printer.print(severity, &diagnostic);
        }
    }

    /// Emits a message that ends the run.
    pub fn fatal(&self, diagnostic: Diagnostic) -> Failure {
        self.emit(diagnostic);
        Failure::Fatal
    }

    /// Emits each message, and then ends the run if one was fatal.
    pub fn emit_all(&self, diagnostics: impl IntoIterator<Item = Diagnostic>) -> Outcome {
        let mut outcome = Ok(());
        for diagnostic in diagnostics {
            if diagnostic.descriptor.severity == Severity::Fatal {
                outcome = Err(Failure::Fatal);
            }
            self.emit(diagnostic);
        }
        outcome
    }

    /// Ends the run if an error has been emitted.
    pub fn stop_on_errors(&self) -> Outcome {
        if self.failed.load(Ordering::Relaxed) { Err(Failure::Errors) } else { Ok(()) }
    }
}

/// A name from an input, as text for a message.
pub fn text(name: &[u8]) -> std::borrow::Cow<'_, str> {
    String::from_utf8_lossy(name)
}

/// A C++ name as its source spells it, and any other name as it is.
pub fn demangled(name: &[u8]) -> String {
    let symbol = name.starts_with(b"_Z").then(|| cpp_demangle::Symbol::new(name).ok()).flatten();
    symbol.and_then(|symbol| symbol.demangle().ok()).unwrap_or_else(|| text(name).into_owned())
}

/// The cause of an I/O error, without the error number that Rust appends.
pub fn cause(error: &std::io::Error) -> String {
    let text = error.to_string();
    text.split(" (os error").next().unwrap_or_default().to_owned()
}

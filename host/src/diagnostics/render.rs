//! Messages as text, in nvlink's form.

use std::io::Write;

use cubin::Arch;

use super::{Diagnostic, Severity};

/// Prints messages to standard error.
#[derive(Clone)]
pub struct Printer {
    /// The word that starts each line.
    pub program: &'static str,
    /// Named after each message, for builds that link for several targets.
    pub target: Option<Arch>,
}

impl Printer {
    /// Starts each line with `nvlink` if the process runs under that name.
    pub fn for_process() -> Self {
        let program = std::path::PathBuf::from(std::env::args_os().next().unwrap_or_default());
        Self {
            program: if program.file_stem() == Some("nvlink".as_ref()) { "nvlink" } else { "warpld" },
            target: None,
        }
    }

    /// The message's text, for one that no policy applies to.
    pub fn render_as_is(&self, diagnostic: &Diagnostic) -> String {
        self.render(diagnostic.descriptor.severity, diagnostic)
    }
    pub(super) fn print(&self, severity: Severity, diagnostic: &Diagnostic) {
        // With standard error closed, the exit status is all that can be reported.
        let _ = std::io::stderr().write_all(self.render(severity, diagnostic).as_bytes());
    }

    fn render(&self, severity: Severity, diagnostic: &Diagnostic) -> String {
        let label = match severity {
            Severity::Info => "info",
            Severity::Warning => "warning",
            Severity::Error => "error",
            Severity::Fatal => "fatal",
        };
        let target = self.target.map(|arch| format!(" (target: {arch})")).unwrap_or_default();
        let mut lines = format!("{} {label:8}: {}{target}\n", self.program, printable(&diagnostic.text));
        for note in &diagnostic.notes {
            lines += &format!("{} {:8}. {}\n", self.program, "", printable(note));
        }
        lines
    }
}

/// Escapes control characters, so that a name cannot forge a line or drive the terminal.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() {
            safe.extend(character.escape_default());
        } else {
            safe.push(character);
        }
    }
    safe
}

//! Messages as text in nvlink's form, or as JSON lines.

use std::io::IsTerminal;

use clap::builder::styling::{AnsiColor, Style};
use cubin::Arch;
use serde_json::json;

use super::{Diagnostic, Message, Severity, printable};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Default, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    /// One object on each line
    Json,
}

#[derive(Clone, Copy)]
pub struct Renderer {
    /// The word that starts each line.
    pub program: &'static str,
    /// Named after each message, for builds that link for several targets.
    pub target: Option<Arch>,
    pub format: Format,
    pub has_color: bool,
}

/// Whether standard error is a terminal that understands escape sequences.
pub fn has_terminal() -> bool {
    std::io::stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|value| value != "dumb")
}

/// Whether standard error wants colour, when no option says.
pub fn terminal_has_color() -> bool {
    has_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

impl Renderer {
    pub fn plain(program: &'static str) -> Self {
        Self { program, target: None, format: Format::Text, has_color: false }
    }

    /// For a message that no policy applies to.
    pub fn render_as_is(&self, diagnostic: Diagnostic) -> String {
        let severity = diagnostic.descriptor.severity;
        self.render(&diagnostic.at(severity))
    }

    pub fn render(&self, message: &Message) -> String {
        match self.format {
            Format::Text => self.text(message),
            Format::Json => self.json(message),
        }
    }

    fn text(&self, message: &Message) -> String {
        let color = match message.severity {
            Severity::Note | Severity::Remark | Severity::Info => AnsiColor::Cyan,
            Severity::Warning => AnsiColor::Yellow,
            Severity::DeferredError | Severity::Error | Severity::Fatal => AnsiColor::Red,
        };
        let style = if self.has_color { color.on_default().bold() } else { Style::new() };
        let target = self.target.map(|arch| format!(" (target: {arch})")).unwrap_or_default();
        let (program, label) = (self.program, message.severity.label());
        let mut lines =
            format!("{program} {style}{label:8}{style:#}: {}{target}\n", printable(&message.text));
        let mut notes: Vec<_> = message.notes.iter().map(|note| printable(note)).collect();
        // The first line stays as nvlink has it, for the tools that read it.
        if message.severity >= Severity::Warning {
            match notes.last_mut() {
                Some(last) => *last += &format!(" [{}]", message.code),
                // A warning that is complete in one line stays so.
                None if message.severity == Severity::Warning => {}
                None => notes.push(format!("[{}]", message.code)),
            }
        }
        lines.extend(notes.iter().map(|note| format!("{program} {:8}. {note}\n", "")));
        lines
    }

    fn json(&self, message: &Message) -> String {
        let object = json!({
            "severity": message.severity.label(),
            "code": message.code,
            "message": message.text,
            "notes": message.notes,
            "file": message.source.as_ref().map(|source| source.file.to_string_lossy()),
            "line": message.source.as_ref().map(|source| source.line),
            "target": self.target.map(|arch| arch.to_string()),
        });
        format!("{object}\n")
    }
}

//! Kinds of message, and the messages themselves.

/// How serious a message is.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
#[non_exhaustive]
pub enum Severity {
    /// A detail, shown only with `--notes`.
    Note,
    /// A finding that depends on optimisation, shown only with `--remarks`.
    Remark,
    /// What was asked for, or is worth knowing.
    Info,
    /// The output is written, but may not be what was meant.
    Warning,
    /// `error*`: no output is written, but every phase and pass still runs.
    DeferredError,
    /// No output is written. Phases go on to find more errors, and passes do not run.
    Error,
    /// The link stops at once.
    Fatal,
}

impl Severity {
    pub(crate) const ALL: [Self; 7] =
        [Self::Note, Self::Remark, Self::Info, Self::Warning, Self::DeferredError, Self::Error, Self::Fatal];

    /// The word by which messages and pipeline files name it.
    pub fn label(self) -> &'static str {
        match self {
            Self::Note => "note",
            Self::Remark => "remark",
            Self::Info => "info",
            Self::Warning => "warning",
            Self::DeferredError => "error*",
            Self::Error => "error",
            Self::Fatal => "fatal",
        }
    }
}

/// A kind of message.
#[derive(PartialEq, Eq, Debug)]
pub struct Descriptor {
    pub code: &'static str,
    pub severity: Severity,
    /// What `warpld explain` prints.
    pub explanation: &'static str,
    /// What the user can change, unless a message knows better. It may be empty.
    pub cure: &'static str,
}

impl Descriptor {
    /// A message of this kind. Where nvlink has the same message, `text` is nvlink's.
    pub fn with(&'static self, text: impl Into<String>) -> Diagnostic {
        Diagnostic {
            descriptor: self,
            text: text.into(),
            notes: Vec::new(),
            cure: None,
            source: None,
            is_unsupported: false,
        }
    }
}

/// A message to which the policy has not been applied.
#[derive(Clone, Debug)]
#[must_use]
pub struct Diagnostic {
    pub descriptor: &'static Descriptor,
    pub text: String,
    pub notes: Vec<String>,
    /// The last note, in place of the descriptor's.
    pub cure: Option<Box<str>>,
    /// The first source line that the notes show.
    pub source: Option<Box<SourceLine>>,
    /// Whether the fault is warpld's lack of a feature, so that nvlink may do better.
    pub is_unsupported: bool,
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

    /// Says what the user can change.
    pub fn cure(self, cure: impl Into<String>) -> Self {
        Self { cure: Some(cure.into().into()), ..self }
    }

    /// Marks it as one after which `--nvlink=fallback` hands the link over.
    pub fn unsupported(self) -> Self {
        Self { is_unsupported: true, ..self }
    }

    /// With the severity of its kind.
    pub fn into_message(self) -> Message {
        let severity = self.descriptor.severity;
        self.at(severity)
    }

    pub(super) fn at(self, severity: Severity) -> Message {
        let Self { descriptor, text, mut notes, cure, source, is_unsupported } = self;
        let cure = cure.as_deref().unwrap_or(descriptor.cure);
        if !cure.is_empty() {
            notes.push(cure.into());
        }
        let source = source.map(|line| *line);
        Message { severity, code: descriptor.code, text, notes, source, is_unsupported }
    }
}

/// A line of the program's source.
#[derive(Clone, PartialEq, Eq, Debug)]
#[non_exhaustive]
pub struct SourceLine {
    /// As the compiler recorded it.
    pub file: std::path::PathBuf,
    /// From 1.
    pub line: u32,
}

/// A message as the user gets it.
#[derive(Clone, PartialEq, Eq, Debug)]
#[non_exhaustive]
pub struct Message {
    /// With the link's options applied.
    pub severity: Severity,
    /// The stable name of its kind, which `warpld explain` describes.
    pub code: &'static str,
    /// One line, in nvlink's words where nvlink has the same message.
    pub text: String,
    /// Further lines that explain it. The last of an error says what to change.
    pub notes: Vec<String>,
    /// The line that it is about, if the inputs have line tables.
    pub source: Option<SourceLine>,
    pub(crate) is_unsupported: bool,
}

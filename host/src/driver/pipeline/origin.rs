//! Where a piece of the configuration came from, so that an error can point there.

use std::path::Path;

use crate::base::diagnostics::{Diagnostic, catalogue, nearest};
use crate::base::text;

#[derive(Clone)]
pub enum Origin {
    Flag(&'static str),
    File { place: String, line: String, column: usize },
}

#[derive(Clone)]
pub struct Located<T> {
    pub value: T,
    pub origin: Origin,
}

impl Origin {
    /// Byte `offset` of a file's text.
    pub fn in_file(path: &Path, text: &str, offset: usize) -> Self {
        let before = &text[..text.floor_char_boundary(offset)];
        let start = before.rfind('\n').map_or(0, |newline| newline + 1);
        let column = before[start..].chars().count();
        let place = format!("{}:{}:{}", path.display(), before.matches('\n').count() + 1, column + 1);
        Self::File {
            place,
            line: text[start..].lines().next().unwrap_or_default().replace('\t', " "),
            column,
        }
    }

    pub fn with<T>(&self, value: T) -> Located<T> {
        Located { value, origin: self.clone() }
    }

    pub fn error(&self, text: impl std::fmt::Display) -> Diagnostic {
        match self {
            Self::Flag(flag) => catalogue::BAD_PIPELINE.with(format!("{flag}: {text}")),
            Self::File { place, line, column } => catalogue::BAD_PIPELINE
                .with(format!("{place}: {text}"))
                .note(line)
                .note(format!("{:column$}^", ""))
                .notes(look_alike_in(line)),
        }
    }

    /// An error for a name that is not among the `known` ones.
    pub fn unknown<'k>(&self, what: &str, name: &str, known: impl Iterator<Item = &'k str>) -> Diagnostic {
        match nearest(name, known) {
            Some(nearest) => self.error(format!("unknown {what} '{name}'; the nearest is '{nearest}'")),
            None => self.error(format!("unknown {what} '{name}'; there are none")),
        }
    }
}

/// A note on the first character before any comment that is not what it seems.
fn look_alike_in(line: &str) -> Option<String> {
    for (column, character) in line.chars().take_while(|&character| !"#\r".contains(character)).enumerate() {
        if let Some((name, cure)) = text::look_alike(character) {
            return Some(format!(
                "column {} has {name} (U+{:04X}): {cure}",
                column + 1,
                u32::from(character)
            ));
        }
    }
    None
}

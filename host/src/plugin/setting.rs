//! The options and knobs that passes declare.

use std::fmt;
use std::path::PathBuf;

/// An option or a knob.
pub struct Setting {
    pub name: String,
    pub help: String,
    pub kind: Type,
    pub default: Option<Value>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Type {
    Bool,
    Integer,
    String,
    Path,
    Paths,
}

#[derive(Clone)]
pub enum Value {
    Bool(bool),
    Integer(i64),
    String(String),
    Path(PathBuf),
    Paths(Vec<PathBuf>),
}

impl Type {
    /// Reads a value as it is typed on the command line.
    pub fn parse(self, text: &str) -> Option<Value> {
        match self {
            Self::Bool => match &*text.to_ascii_lowercase() {
                "true" | "1" => Some(Value::Bool(true)),
                "false" | "0" => Some(Value::Bool(false)),
                _ => None,
            },
            Self::Integer => text
                .strip_prefix("0x")
                .map_or_else(|| text.parse(), |hex| i64::from_str_radix(hex, 16))
                .ok()
                .map(Value::Integer),
            Self::String => Some(Value::String(text.into())),
            Self::Path => Some(Value::Path(text.into())),
            Self::Paths => Some(Value::Paths(text.split_terminator(':').map(PathBuf::from).collect())),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Bool => "true or false",
            Self::Integer => "an integer",
            Self::String => "a string",
            Self::Path => "a path",
            Self::Paths => "one or more paths",
        })
    }
}

impl fmt::Display for Value {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(value) => value.fmt(out),
            Self::Integer(value) => value.fmt(out),
            Self::String(value) => value.fmt(out),
            Self::Path(value) => value.display().fmt(out),
            Self::Paths(paths) => {
                paths.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>().join(":").fmt(out)
            }
        }
    }
}

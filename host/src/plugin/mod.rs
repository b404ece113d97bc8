//! The host's side of the plugin ABI. Built-in passes go through it just as loaded ones do.

mod decoded;
mod descriptors;
mod edits;
mod excess;
mod ledger;
mod registry;
mod run;
mod services;
mod timed;
pub mod view;

use std::fmt;
use std::path::PathBuf;

use warpld_plugin::abi;

pub use ledger::Ledger;
pub use registry::Registry;
pub use run::{FactStore, Invocation, run};

use crate::diagnostics::Descriptor;

/// The stages' names, in the order of their codes.
pub const STAGES: [&str; 8] =
    ["loaded", "resolved", "pruned", "code", "resources", "laid-out", "relocated", "final"];

/// A pass that a pipeline can name.
pub struct Pass {
    pub name: String,
    pub summary: String,
    /// `None` if it is built in.
    pub file: Option<PathBuf>,
    pub default_stage: u32,
    /// One bit for each stage at which it may run.
    pub stages: u32,
    /// One bit for each later stage at which it runs again.
    pub repeats: u32,
    pub runs_per_function: bool,
    pub options: Vec<Setting>,
    pub knobs: Vec<Setting>,
    pub required: Vec<Fact>,
    pub provided: Vec<Fact>,
    pub invalidated: Vec<Fact>,
    pub consulted: Vec<Fact>,
    /// Those of `provided` that an edit drops.
    pub assumed: Vec<Fact>,
    pub descriptors: Vec<&'static Descriptor>,
    run: unsafe extern "C" fn(*const abi::Context) -> i32,
}

impl Pass {
    /// The pass and its plugin, as messages name them.
    pub fn describe(&self) -> String {
        match &self.file {
            Some(file) => format!("pass '{}' of plugin '{}'", self.name, file.display()),
            None => format!("built-in pass '{}'", self.name),
        }
    }

    pub fn allowed_stages(&self) -> impl Iterator<Item = u32> {
        (0..STAGES.len() as u32).filter(|stage| self.stages >> stage & 1 != 0)
    }
}

/// Whether a pass or a code may be called this.
fn is_plain_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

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

/// Names data that one pass hands to later ones.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Fact {
    pub name: String,
    pub version: u32,
}

impl From<abi::Fact<'_>> for Fact {
    fn from(fact: abi::Fact<'_>) -> Self {
        Self { name: fact.name.to_string(), version: fact.version }
    }
}

impl fmt::Display for Fact {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "'{}' version {}", self.name, self.version)
    }
}

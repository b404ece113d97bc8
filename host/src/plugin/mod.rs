//! The host's side of the plugin ABI. Built-in passes go through it just as loaded ones do.

mod cache;
mod call;
mod codes;
mod decoded;
mod descriptors;
mod excess;
mod facts;
mod registry;
mod requests;
mod run;
mod services;
mod setting;
mod timed;
mod view;

use std::path::PathBuf;

use warpld_plugin::abi;

pub use facts::Fact;
pub use registry::Registry;
pub use run::{Invocation, Memory, run};
pub use setting::{Setting, Type, Value};
pub use view::View;

use crate::base::diagnostics::{Descriptor, Outcome};
use crate::edit::Editor;
use crate::link::Stage;

/// A pass that a pipeline can name.
pub struct Pass {
    pub name: String,
    pub summary: String,
    /// `None` if it is built in.
    pub file: Option<PathBuf>,
    pub default_stage: Stage,
    /// Those at which it may run, in their order.
    pub stages: Vec<Stage>,
    /// Those at which it runs again, if they are later than its place.
    pub repeats: Vec<Stage>,
    pub runs_per_function: bool,
    /// Whether it has no meaning for a finished cubin.
    pub needs_link: bool,
    pub options: Vec<Setting>,
    pub knobs: Vec<Setting>,
    pub required: Vec<Fact>,
    pub provided: Vec<Fact>,
    pub invalidated: Vec<Fact>,
    pub consulted: Vec<Fact>,
    /// Those of `provided` that an edit drops.
    pub assumed: Vec<Fact>,
    pub descriptors: Vec<&'static Descriptor>,
    run: Entry,
}

/// Code of the host's that edits the link itself.
pub type Script = Box<dyn Fn(&mut Editor<'_, '_>, &mut Memory) -> Outcome + Send + Sync>;

enum Entry {
    Abi(unsafe extern "C" fn(*const abi::Context) -> i32),
    Script(Script),
}

impl Pass {
    /// One that runs once, and has no settings or facts.
    pub fn scripted(name: String, stage: Stage, script: Script) -> Self {
        Self {
            name,
            summary: "A function of the calling program".into(),
            file: None,
            default_stage: stage,
            stages: vec![stage],
            repeats: Vec::new(),
            runs_per_function: false,
            needs_link: false,
            options: Vec::new(),
            knobs: Vec::new(),
            required: Vec::new(),
            provided: Vec::new(),
            invalidated: Vec::new(),
            consulted: Vec::new(),
            assumed: Vec::new(),
            descriptors: Vec::new(),
            run: Entry::Script(script),
        }
    }

    /// The pass and its plugin, as messages name them.
    pub fn describe(&self) -> String {
        match &self.file {
            Some(file) => format!("pass '{}' of plugin '{}'", self.name, file.display()),
            None => format!("built-in pass '{}'", self.name),
        }
    }
}

/// Whether a pass or a code may be called this.
fn is_plain_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

//! The phases between reading the inputs and writing the output.

pub mod graph;
mod kernel_filter;
pub mod layout;
pub mod prune;
pub mod relocate;
pub mod resolve;
pub mod resources;

use foldhash::{HashMap, HashSet};

use crate::diagnostics::Diagnostics;
use crate::input::{Inputs, Storage};
use crate::model::{Names, Program, SymbolId};
use crate::options::Options;
use crate::output::Outputs;
use crate::workers::Workers;

/// The CUDA version whose conventions the output follows, as notes write it.
pub const TOOLKIT_VERSION: u32 = 130;

/// The state of one link. Each phase fills the fields named after it and only reads earlier ones.
pub struct Link<'a> {
    pub options: &'a Options,
    pub diagnostics: &'a Diagnostics,
    pub storage: &'a Storage,
    pub workers: Workers,

    pub names: Names<'a>,
    pub inputs: Inputs,
    pub program: Program<'a>,
    pub resolution: resolve::Resolution,
    pub live: prune::Live,
    pub resources: resources::Resources,
    pub layout: layout::Layout<'a>,
    pub fixups: relocate::AllFixups,
    pub outputs: Outputs,

    pub requests: Requests,
}

/// What passes have asked of phases that are still to come.
#[derive(Default)]
pub struct Requests {
    pub roots: Vec<SymbolId>,
    /// Resolved symbols whose every use was redirected, so that they need no definition.
    pub unused: HashSet<SymbolId>,
    pub shared_offsets: HashMap<SymbolId, u64>,
}

impl<'a> Link<'a> {
    pub fn new(options: &'a Options, diagnostics: &'a Diagnostics, storage: &'a Storage) -> Self {
        Self {
            options,
            diagnostics,
            storage,
            workers: Workers::new(options.threads),
            names: Names::default(),
            inputs: Inputs::default(),
            program: Program::default(),
            resolution: resolve::Resolution::default(),
            live: prune::Live::default(),
            resources: resources::Resources::default(),
            layout: layout::Layout::default(),
            fixups: relocate::AllFixups::default(),
            outputs: Outputs::default(),
            requests: Requests::default(),
        }
    }
}

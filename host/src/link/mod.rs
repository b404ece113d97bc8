//! The phases between reading the inputs and writing the output.

mod cautions;
pub mod graph;
mod kernel_filter;
pub mod layout;
pub mod prune;
pub mod relocate;
pub mod resolve;
pub mod resources;

use std::path::Path;

use cubin::{Format, Release};
use foldhash::{HashMap, HashSet};

use crate::diagnostics::{Diagnostics, catalogue};
use crate::input::{Inputs, Storage};
use crate::model::{Names, Program, SymbolId};
use crate::options::{BinaryKind, Options};
use crate::output::Outputs;
use crate::plugin::Ledger;
use crate::workers::Workers;

const PARALLEL_SYMBOLS: usize = 4096;

/// The state of one link. Each phase fills the fields named after it and only reads earlier ones.
pub struct Link<'a> {
    pub options: &'a Options,
    pub diagnostics: &'a Diagnostics<'a>,
    pub storage: &'a Storage,
    pub workers: Workers,
    /// Inputs that the caller holds, by the names that stand for them.
    pub inputs_in_memory: HashMap<&'a Path, &'a [u8]>,

    /// Whether the program is a finished cubin whose code is being rewritten.
    pub is_rewrite: bool,
    /// Whether code for an earlier GPU is being scheduled for the target. Its capsule stays true of it.
    pub is_porting: bool,
    pub format: Format,
    pub names: Names<'a>,
    pub inputs: Inputs,
    pub program: Program<'a>,
    pub resolution: resolve::Resolution,
    pub live: prune::Live,
    pub resources: resources::Resources,
    pub layout: layout::Layout<'a>,
    pub fixups: relocate::AllFixups<'a>,
    pub outputs: Outputs,

    pub requests: Requests,
    pub ledger: Ledger,
}

/// What passes have asked of phases that are still to come.
#[derive(Default)]
pub struct Requests {
    /// Whether any pass is going to run.
    pub has_passes: bool,
    pub roots: Vec<SymbolId>,
    /// Resolved symbols whose every use was redirected, so that they need no definition.
    pub unused: HashSet<SymbolId>,
    pub shared_offsets: HashMap<SymbolId, u64>,
}

impl<'a> Link<'a> {
    pub fn new(options: &'a Options, diagnostics: &'a Diagnostics<'a>, storage: &'a Storage) -> Self {
        Self {
            options,
            diagnostics,
            storage,
            workers: Workers::or_all(options.threads),
            inputs_in_memory: HashMap::default(),
            is_rewrite: false,
            is_porting: false,
            format: Format {
                arch: options.arch,
                release: Release::REFERENCE,
                has_capsule: options.arch.is_mercury() && options.binary_kind != Some(BinaryKind::Sass),
                is_relocatable: options.relocatable,
            },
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
            ledger: Ledger::default(),
        }
    }

    /// Runs both, at once if the link is large enough to pay for a thread.
    pub fn join<A, B: Send>(&self, first: impl FnOnce() -> A, second: impl FnOnce() -> B + Send) -> (A, B) {
        self.workers.join(self.program.symbols.len() >= PARALLEL_SYMBOLS, first, second)
    }

    /// Whether the output lists the relocations that the linker applied.
    pub fn lists_applied_relocations(&self) -> bool {
        self.options.preserve_relocations && !self.format.has_capsule
    }

    /// Whether all code stays, used or not.
    pub fn keeps_dead_code(&self) -> bool {
        self.options.is_inspectable() || self.options.relocatable
    }

    /// Whether a second name of a live function stays.
    pub fn keeps_alias(&self, alias: SymbolId) -> bool {
        self.live.needed[alias] || self.keeps_dead_code()
    }

    /// Leaves the Mercury image out. `cause` completes "due to". This must come before `layout`.
    pub fn drop_capsule(&mut self, cause: &str) {
        if !std::mem::take(&mut self.format.has_capsule) {
            return;
        }
        self.diagnostics.emit(match self.options.binary_kind {
            Some(_) => {
                catalogue::CAPSULE_REQUIRED.with(format!("Cannot write --binary-kind=capmerc due to {cause}"))
            }
            None => catalogue::NO_CAPSULE
                .with(format!(
                    "Output is limited to run on SM Arch '{}' only due to {cause}",
                    self.options.arch.number
                ))
                .cure("it has no Mercury capsule; pass --binary-kind=sass to ask for that"),
        });
    }
}

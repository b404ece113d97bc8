//! The link as passes see it: rows of plain data, made when first asked for.

mod code;
mod program;
mod results;

use std::collections::HashMap;
use std::sync::{Mutex, OnceLock};

use cubin::debug::source::SourceMap;
use index_vec::{Idx, IndexVec};
use warpld_plugin::abi::{self, NONE};

use super::cache::Cache;
use crate::edit::{Editor, Ledger};
use crate::input::Loaded;
use crate::link::layout::shared::Placed;
use crate::link::{Decisions, Results, Stage};
use crate::model::{FunctionId, ModuleId, NameId, SymbolId};
use crate::output::Outputs;

/// An error says what the pass did wrong, as a phrase that follows its name.
pub type Answer<T> = Result<T, String>;

pub struct View<'v, 'a> {
    stage: Stage,
    pub(super) arch: String,
    pub(super) loaded: &'v Loaded<'a>,
    pub(super) ledger: &'v Ledger,
    results: Results<'v, 'a>,
    decisions: &'v Decisions,
    outputs: Option<&'v Outputs>,
    /// `None` if no pass is looking.
    cache: Option<&'v Cache>,
    tables: Tables<'v>,
}

#[derive(Default)]
struct Tables<'v> {
    modules: OnceLock<Vec<abi::Module<'v>>>,
    symbols: OnceLock<Vec<abi::Symbol<'v>>>,
    sections: OnceLock<Vec<abi::Section<'v>>>,
    functions: OnceLock<Vec<abi::Function<'v>>>,
    by_name: OnceLock<HashMap<&'v [u8], SymbolId>>,
    by_prototype: OnceLock<HashMap<NameId, Vec<SymbolId>>>,
    sources: OnceLock<IndexVec<ModuleId, OnceLock<SourceMap>>>,
    /// For each source file, whether it is the toolkit's. Finding out means looking at the disk.
    toolkit_files: Mutex<HashMap<Vec<u8>, bool>>,
    spare_registers: OnceLock<abi::Registers>,
    definitions: OnceLock<Vec<u32>>,
    fates: OnceLock<Vec<u32>>,
    placements: OnceLock<Vec<abi::Placement>>,
    kernels: OnceLock<Vec<abi::Kernel>>,
    shared: OnceLock<Vec<Placed>>,
    shared_variables: OnceLock<Vec<abi::SharedVariable>>,
    output_sections: OnceLock<Vec<abi::OutputSection<'v>>>,
    image: OnceLock<Vec<u8>>,
}

/// Checks an id from a pass.
pub fn checked<I: Idx, T>(id: u32, rows: &IndexVec<I, T>, what: &str) -> Answer<I> {
    if id as usize >= rows.len() {
        return Err(format!("named {what} {id}, but there are only {}", rows.len()));
    }
    Ok(I::from_usize(id as usize))
}

fn raw(id: Option<impl Idx>) -> u32 {
    id.map_or(NONE, |id| id.index() as u32)
}

impl<'v, 'a> View<'v, 'a> {
    pub fn new(editor: &'v Editor<'_, 'a>) -> Self {
        Self {
            stage: editor.stage,
            arch: editor.loaded.options.arch.to_string(),
            loaded: editor.loaded,
            ledger: editor.ledger,
            results: editor.results,
            decisions: editor.decisions,
            outputs: None,
            cache: None,
            tables: Tables::default(),
        }
    }

    pub(super) fn with_cache(
        editor: &'v Editor<'_, 'a>,
        outputs: Option<&'v Outputs>,
        cache: &'v Cache,
    ) -> Self {
        Self { outputs, cache: Some(cache), ..Self::new(editor) }
    }

    /// `result`, which exists from the stage `first` on.
    fn since<T>(&self, first: Stage, what: &str, result: Option<T>) -> Answer<T> {
        let too_early = || format!("asked for {what} at the {} stage, before the {first} stage", self.stage);
        result.filter(|_| self.stage >= first).ok_or_else(too_early)
    }

    /// `result`, which is only of use at one stage.
    fn only_at<T>(&self, stage: Stage, what: &str, result: Option<T>) -> Answer<T> {
        let misplaced =
            || format!("asked for {what} at the {} stage, and not at the {stage} stage", self.stage);
        result.filter(|_| self.stage == stage).ok_or_else(misplaced)
    }

    pub fn function_id(&self, id: u32) -> Answer<FunctionId> {
        checked(id, &self.loaded.program.functions, "function")
    }

    pub fn function_or_none(&self, id: u32) -> Answer<Option<FunctionId>> {
        if id == NONE { Ok(None) } else { self.function_id(id).map(Some) }
    }

    /// In the order of the output. None before the pruned stage.
    pub fn live_functions(&self) -> &'v [FunctionId] {
        self.results.live.map_or(&[], |live| self.decisions.layout.function_order(live))
    }
}

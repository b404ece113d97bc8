//! The one checked way to change a program, or what has been decided about it.
//!
//! The edits of one pass are applied together. A refused edit ends the link, so none is ever undone.

mod additions;
pub mod code;
mod decisions;
pub mod family;
mod ledger;
pub mod listing;
mod redirect;
mod selection;
mod unloaded;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use cubin::elf::Space;
use cubin::info::{Attribute, Records};

pub use additions::{NewVariable, Pointer};
pub use ledger::Ledger;
pub use selection::Selection;
pub use unloaded::NewContents;

use crate::input::{HostCode, Loaded};
use crate::link::{Decisions, Phase, Pruned, Resolved, Results, Stage};
use crate::model::{FunctionId, SymbolId};
use code::{Change, Plan};
use redirect::Redirect;

/// Its ids are in range, and nothing else about it has been checked.
pub enum Edit {
    AddInput(PathBuf),
    AddInputBytes {
        name: String,
        contents: Vec<u8>,
        registers: Option<u32>,
    },
    AddData(NewVariable),
    WriteData {
        symbol: SymbolId,
        offset: u64,
        bytes: Vec<u8>,
    },
    AddHostCode(HostCode),
    ExportVariable(SymbolId),
    AddSection {
        name: Vec<u8>,
        contents: Vec<u8>,
    },
    SetSection(NewContents),
    SetData {
        symbol: SymbolId,
        contents: Vec<u8>,
        pointers: Vec<Pointer>,
    },
    Redirect {
        from: SymbolId,
        to: SymbolId,
        exempt: Vec<FunctionId>,
    },
    /// `record` is encoded.
    SetAttribute {
        function: FunctionId,
        attribute: Attribute,
        record: Vec<u8>,
    },
    Code(FunctionId, Change),

    // These amend the decision of a phase that is still to come.
    ChooseDefinition(SymbolId),
    AddRoot(SymbolId),
    Keep(SymbolId),
    Discard(SymbolId),
    Fold {
        symbol: SymbolId,
        stand_in: SymbolId,
    },
    OrderFunctions(Vec<FunctionId>),
    Place {
        symbol: SymbolId,
        offset: u64,
    },
    SetSharedOffset {
        symbol: SymbolId,
        offset: u64,
    },
}

/// An error says why the edit was refused.
pub type Applied<T = ()> = Result<T, String>;

/// What edits may read and change at one stage.
pub struct Editor<'e, 'a> {
    pub stage: Stage,
    pub loaded: &'e mut Loaded<'a>,
    pub results: Results<'e, 'a>,
    pub decisions: &'e mut Decisions,
    pub ledger: &'e mut Ledger,
}

impl Edit {
    /// Its name in the ABI, and the stages at which no finished phase depends on what it changes.
    fn rule(&self) -> (&'static str, RangeInclusive<Stage>) {
        use Stage::{Code, LaidOut, Loaded, Pruned, Resolved, Resources};
        match self {
            Self::AddInput(_) => ("add_input", Loaded..=Loaded),
            Self::AddInputBytes { .. } => ("add_input_bytes", Loaded..=Loaded),
            Self::WriteData { .. } => ("write_data", Resolved..=LaidOut),
            Self::AddHostCode(_) => ("add_host_code", Loaded..=LaidOut),
            Self::ExportVariable(_) => ("export_variable", Pruned..=LaidOut),
            Self::AddData(_) => ("add_data", Loaded..=Loaded),
            Self::AddSection { .. } => ("add_section", Loaded..=Resources),
            Self::SetSection(_) => ("set_section", Pruned..=Resources),
            Self::SetData { .. } => ("set_data", Resolved..=Resources),
            Self::Redirect { .. } => ("redirect", Resolved..=Resolved),
            Self::SetAttribute { .. } => ("set_attribute", Loaded..=Code),
            Self::Code(_, change) => (change.name(), Code..=Code),
            Self::ChooseDefinition(_) => ("choose_definition", Loaded..=Loaded),
            Self::AddRoot(_) => ("add_root", Loaded..=Resolved),
            Self::Keep(_) => ("keep", Resolved..=Resolved),
            Self::Discard(_) => ("discard", Resolved..=Resolved),
            Self::Fold { .. } => ("fold", Resolved..=Resolved),
            Self::OrderFunctions(_) => ("order_functions", Pruned..=Resources),
            Self::Place { .. } => ("place", Resources..=Resources),
            Self::SetSharedOffset { .. } => ("set_shared_offset", Resources..=Resources),
        }
    }
}

impl<'a> Editor<'_, 'a> {
    fn resolved(&self) -> Resolved<'_, 'a> {
        self.results.resolved(self.loaded).expect("the edit's rule asks for the resolved stage")
    }

    fn pruned(&self) -> Pruned<'_, 'a> {
        self.results.pruned(self.loaded).expect("the edit's rule asks for the pruned stage")
    }

    fn check_stage(&self, edit: &Edit) -> Applied {
        let (name, stages) = edit.rule();
        if !stages.contains(&self.stage) {
            let allowed = Stage::list(Stage::ALL.into_iter().filter(|stage| stages.contains(stage)), ", ");
            return Err(format!(
                "{name} is too early or too late at the {} stage; it works at: {allowed}",
                self.stage
            ));
        }
        Ok(())
    }

    /// The name of the first of these edits that only a link can make, if this is a rewrite.
    pub fn first_needing_link(&self, edits: &[Edit]) -> Option<&'static str> {
        let loaded = &*self.loaded;
        loaded.finished.as_ref()?;
        // Offsets in shared memory, in banks and within a kernel are part of finished code.
        let is_built_in = |id: SymbolId| {
            let (id, program) =
                (self.results.resolution.map_or(id, |resolution| resolution.of(id)), &loaded.program);
            let has_offset =
                program.role_of(id).is_some_and(|role| role.is_shared() || role.bank().is_some());
            loaded.is_fixed(program.symbols[id].module) && has_offset || loaded.is_subroutine(id)
        };
        let needs_link = |edit: &&Edit| match **edit {
            Edit::Code(..) | Edit::SetAttribute { .. } => false,
            _ if loaded.format.is_relocatable => true,
            // The cubin is marked with the host code that it has once its inputs are complete.
            Edit::AddHostCode(_) => self.stage != Stage::Loaded,
            Edit::Redirect { from, to, .. } => is_built_in(from) || is_built_in(to),
            Edit::Discard(symbol) | Edit::Fold { symbol, .. } => {
                let symbol = &loaded.program.symbols[symbol];
                loaded.is_fixed(symbol.module) || symbol.flags.space() == Space::CONSTANT
            }
            // The driver gives code the addresses of global variables.
            Edit::Place { symbol, .. } => loaded.program.symbols[symbol].flags.space() != Space::GLOBAL,
            Edit::ChooseDefinition(_) | Edit::OrderFunctions(_) | Edit::SetSharedOffset { .. } => true,
            _ => false,
        };
        edits.iter().find(needs_link).map(|edit| edit.rule().0)
    }

    /// Applies the edits of one pass. If that pass `replaces` a phase, they must be the phase's whole decision.
    pub fn apply(&mut self, edits: Vec<Edit>, replaces: Option<Phase>) -> Applied {
        if edits.is_empty() && replaces.is_none() {
            return Ok(());
        }
        // Edits of these kinds are gathered, since each kind takes a sweep over much of the link.
        let (mut redirects, mut plans) = (Vec::new(), BTreeMap::<FunctionId, Plan>::new());
        let mut mentioned = decisions::Mentioned::default();
        for edit in edits {
            self.check_stage(&edit)?;
            match edit {
                Edit::AddInput(path) => self.loaded.add_file(&path)?,
                Edit::AddInputBytes { name, contents, registers } => {
                    self.loaded.add_bytes(name, contents, registers)?
                }
                Edit::WriteData { symbol, offset, bytes } => self.write_data(symbol, offset, &bytes)?,
                Edit::AddHostCode(code) => self.add_host_code(code),
                Edit::ExportVariable(symbol) => self.export_variable(symbol)?,
                Edit::AddData(variable) => self.add_data(variable)?,
                Edit::AddSection { name, contents } => self.add_section(name, contents)?,
                Edit::SetSection(contents) => self.set_section(contents)?,
                Edit::SetData { symbol, contents, pointers } => self.set_data(symbol, contents, &pointers)?,
                Edit::Redirect { from, to, exempt } => {
                    redirects.push(Redirect::check(&self.resolved(), from, to, &exempt)?);
                }
                Edit::SetAttribute { function, attribute, record } => {
                    self.set_attribute(function, attribute, &record)?
                }
                Edit::Code(function, change) => plans.entry(function).or_default().add(change),
                Edit::ChooseDefinition(symbol) => self.choose_definition(symbol, &mut mentioned)?,
                Edit::AddRoot(symbol) => self.add_root(symbol)?,
                Edit::Keep(symbol) => self.keep(symbol, &mut mentioned)?,
                Edit::Discard(symbol) => self.discard(symbol, &mut mentioned)?,
                Edit::Fold { symbol, stand_in } => {
                    redirects.push(Redirect::check(&self.resolved(), symbol, stand_in, &[])?);
                    self.discard(symbol, &mut mentioned)?;
                }
                Edit::OrderFunctions(functions) => self.order_functions(&functions, &mut mentioned)?,
                Edit::Place { symbol, offset } => self.place(symbol, offset, &mut mentioned),
                Edit::SetSharedOffset { symbol, offset } => {
                    self.place_shared(symbol, offset, &mut mentioned)?
                }
            }
        }
        self.redirect(&redirects)?;
        self.change_code(plans)?;
        if let Some(phase) = replaces {
            self.take_as_whole(phase, &mentioned)?;
        }
        self.check_decisions()
    }

    fn set_attribute(&mut self, id: FunctionId, attribute: Attribute, record: &[u8]) -> Applied {
        if attribute.names_symbols() {
            return Err(format!("attribute {:#x} is the linker's to set, or does not exist", attribute.0));
        }
        let storage = self.loaded.storage;
        let function = &mut self.loaded.program.functions[id];
        for records in [&mut function.attributes, &mut function.mercury_attributes] {
            let mut bytes = records.unwrap_or_default().replacing(attribute, None);
            bytes.extend(record);
            *records = Some(Records::parse(storage.keep(bytes).data).map_err(|error| error.to_string())?);
        }
        self.ledger.may_raise_needs = true;
        Ok(())
    }
}

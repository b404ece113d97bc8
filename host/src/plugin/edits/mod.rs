//! Checks and applies the edits of one pass. A refused edit ends the link, so none is ever undone.

mod additions;
mod code;
mod redirect;
mod splices;

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use warpld_plugin::abi::{self, Word};

use super::STAGES;
use super::view::checked;
use crate::input;
use crate::link::Link;
use crate::link::layout::shared;
use crate::model::{FunctionId, SymbolId, SymbolKind};

/// As the pass gave it: no id in it has been checked.
pub enum Edit {
    AddInput(PathBuf),
    AddData { name: Vec<u8>, space: u32, size: u64, align: u64, contents: Vec<u8> },
    AddSection { name: Vec<u8>, contents: Vec<u8> },
    SetData { symbol: u32, contents: Vec<u8>, pointers: Vec<abi::Pointer> },
    AddRoot(u32),
    Redirect { from: u32, to: u32, exempt: Vec<u32> },
    SetAttribute { function: u32, attribute: u32, format: u32, number: u32, payload: Vec<u8> },
    OrderFunctions(Vec<u32>),
    SetSharedOffset { symbol: u32, offset: u64 },
    ReplaceWord { function: u32, index: u32, word: Word },
    Insert { function: u32, index: u32, place: u32, instructions: Vec<abi::NewInstruction> },
    Remove { function: u32, index: u32 },
    SetControls { function: u32, controls: Vec<abi::Control> },
    ReserveStack { function: u32, size: u32 },
}

/// An error says why the edit was refused.
type Applied<T = ()> = Result<T, String>;

impl Edit {
    /// Its name in the ABI, and the stages at which no finished phase depends on what it changes.
    fn rule(&self) -> (&'static str, RangeInclusive<u32>) {
        use abi::{
            STAGE_CODE as CODE, STAGE_LOADED as LOADED, STAGE_RESOLVED as RESOLVED,
            STAGE_RESOURCES as RESOURCES,
        };
        match self {
            Self::AddInput(_) => ("add_input", LOADED..=LOADED),
            Self::AddData { .. } => ("add_data", LOADED..=LOADED),
            Self::AddSection { .. } => ("add_section", LOADED..=RESOURCES),
            Self::SetData { .. } => ("set_data", RESOLVED..=RESOURCES),
            Self::AddRoot(_) => ("add_root", LOADED..=RESOLVED),
            Self::Redirect { .. } => ("redirect", RESOLVED..=RESOLVED),
            Self::SetAttribute { .. } => ("set_attribute", LOADED..=CODE),
            Self::OrderFunctions(_) => ("order_functions", abi::STAGE_PRUNED..=RESOURCES),
            Self::SetSharedOffset { .. } => ("set_shared_offset", RESOURCES..=RESOURCES),
            Self::ReplaceWord { .. } => ("replace_word", CODE..=CODE),
            Self::Insert { .. } => ("insert", CODE..=CODE),
            Self::Remove { .. } => ("remove", CODE..=CODE),
            Self::SetControls { .. } => ("set_controls", CODE..=CODE),
            Self::ReserveStack { .. } => ("reserve_stack", CODE..=CODE),
        }
    }
}

fn symbol_id(link: &Link<'_>, id: u32) -> Applied<SymbolId> {
    checked(id, &link.program.symbols, "symbol").map_err(|fault| format!("it {fault}"))
}

fn function_id(link: &Link<'_>, id: u32) -> Applied<FunctionId> {
    checked(id, &link.program.functions, "function").map_err(|fault| format!("it {fault}"))
}

pub fn apply(link: &mut Link<'_>, stage: u32, edits: Vec<Edit>) -> Applied {
    // Edits of these kinds are gathered, since each kind takes a sweep over much of the link.
    let (mut redirects, mut words, mut shared_offsets) = (Vec::new(), Vec::new(), Vec::new());
    let (mut splices, mut fields) = (splices::Splices::default(), Vec::new());
    for edit in edits {
        let (name, stages) = edit.rule();
        if !stages.contains(&stage) {
            let allowed: Vec<_> = stages.map(|stage| STAGES[stage as usize]).collect();
            return Err(format!(
                "{name} is too early or too late at the {} stage; it works at: {}",
                STAGES[stage as usize],
                allowed.join(", ")
            ));
        }
        match edit {
            Edit::AddSection { .. } | Edit::OrderFunctions(_) if link.is_rewrite => {
                return Err(format!("{name} needs a link, and this is a rewrite"));
            }
            Edit::Insert { function, index, place, instructions } => {
                splices.insert(link, function, index, place, &instructions)?
            }
            Edit::Remove { function, index } => splices.remove(link, function, index)?,
            Edit::SetControls { function, controls } => fields.push((function_id(link, function)?, controls)),
            Edit::ReserveStack { function, size } => {
                crate::code::reserve_stack(link, function_id(link, function)?, size)?
            }
            Edit::AddInput(path) => input::add(link, &path)?,
            Edit::AddData { name, space, size, align, contents } => {
                additions::data(link, &name, space, size, align, contents)?
            }
            Edit::AddSection { name, contents } => additions::section(link, name, contents)?,
            Edit::SetData { symbol, contents, pointers } => {
                additions::set_data(link, symbol, contents, &pointers)?
            }
            Edit::AddRoot(symbol) => add_root(link, symbol)?,
            Edit::Redirect { from, to, exempt } => redirects.push(redirect::check(link, from, to, &exempt)?),
            Edit::SetAttribute { function, attribute, format, number, payload } => {
                code::set_attribute(link, function, attribute, format, number, &payload)?;
            }
            Edit::OrderFunctions(functions) => order_functions(link, &functions)?,
            Edit::SetSharedOffset { symbol, offset } => {
                shared_offsets.push((link.resolution.of(symbol_id(link, symbol)?), offset))
            }
            Edit::ReplaceWord { function, index, word } => {
                words.push((function_id(link, function)?, index, word))
            }
        }
    }
    redirect::apply(link, redirects)?;
    code::replace_words(link, words)?;
    code::set_controls(link, &fields)?;
    splices.apply(link)?;
    move_shared(link, shared_offsets)
}

fn add_root(link: &mut Link<'_>, id: u32) -> Applied {
    let id = symbol_id(link, id)?;
    let symbol = &link.program.symbols[id];
    match symbol.kind {
        SymbolKind::Function => link.requests.roots.push(id),
        // Variables always stay.
        SymbolKind::Variable => {}
        _ => return Err(format!("the root '{}' is neither a function nor a variable", symbol.text())),
    }
    Ok(())
}

fn order_functions(link: &mut Link<'_>, first: &[u32]) -> Applied {
    let mut places = HashMap::new();
    for (place, &id) in first.iter().enumerate() {
        let function = function_id(link, id)?;
        if !link.live.contains(function) || places.insert(function, place).is_some() {
            return Err(format!(
                "'{}' is not live, or is in the order twice",
                link.program.function_symbol(function).text()
            ));
        }
    }
    link.live.functions.sort_by_key(|function| places.get(function).copied().unwrap_or(usize::MAX));
    Ok(())
}

fn move_shared(link: &mut Link<'_>, offsets: Vec<(SymbolId, u64)>) -> Applied {
    if offsets.is_empty() {
        return Ok(());
    }
    if let Some((_, offset)) = offsets.iter().find(|&&(_, offset)| offset > u32::MAX.into()) {
        return Err(format!("the offset {offset:#x} is beyond any shared memory"));
    }
    link.requests.shared_offsets.extend(offsets.iter().copied());
    let placed = shared::preview(link);
    let movable: std::collections::HashSet<_> = placed.iter().map(|placed| placed.variable.symbol).collect();
    match offsets.iter().find(|(symbol, _)| !movable.contains(symbol)) {
        Some(&(symbol, _)) => Err(format!(
            "'{}' is not a shared variable that gets an offset",
            link.program.symbols[symbol].text()
        )),
        None => shared::check(link, &placed),
    }
}

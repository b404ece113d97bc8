//! Applies the insertions and removals of one pass.

use std::collections::BTreeMap;

use cubin::elf::Relocation;
use cubin::info::Records;

use super::references::{self, Maps};
use super::{Code, cover, isa};
use crate::link::Link;
use crate::model::{FunctionId, ModuleId, SymbolId};

/// Where inserted code runs, in the order in which it lies.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    /// When the function is called.
    Entry,
    /// Whenever the instruction is about to run. Branches to it land here.
    Before,
    /// When execution goes on from the instruction to the next.
    After,
}

pub struct Inserted {
    pub word: u128,
    /// The old instruction that it is to branch to.
    pub target: Option<usize>,
    pub relocation: Option<Relocation<SymbolId>>,
}

pub struct Insertion {
    pub index: usize,
    pub place: Place,
    pub instructions: Vec<Inserted>,
}

/// What is to change in one function. All indices are those from before, and are in range.
#[derive(Default)]
pub struct Plan {
    pub insertions: Vec<Insertion>,
    pub removed: Vec<usize>,
}

/// An error says which function's code cannot move, and why.
pub fn apply(link: &mut Link<'_>, plans: Vec<(FunctionId, Plan)>) -> Result<(), String> {
    let Some(&(first, _)) = plans.first() else { return Ok(()) };
    let (isa, program) = (isa(link.options.arch.number)?, &link.program);
    let spliced = link.workers.map(&plans, 16, |(id, plan)| {
        let refusal =
            |why| format!("the code of '{}' cannot be moved: {why}", program.function_symbol(*id).text());
        Code::new(program, *id, isa).splice(isa, plan).map_err(refusal)
    });
    let mut maps: BTreeMap<ModuleId, Maps> = BTreeMap::new();
    let mut banks: BTreeMap<_, Vec<u8>> = BTreeMap::new();
    for ((id, plan), spliced) in plans.iter().zip(spliced) {
        let (spliced, program) = (spliced?, &mut link.program);
        let function = &mut program.functions[*id];
        let attributes =
            Records::parse(link.storage.keep(spliced.attributes).data).map_err(|error| error.to_string())?;
        function.attributes = function.attributes.map(|_| attributes);
        let section = &mut program.sections[function.code];
        section.contents =
            link.storage.keep(spliced.words.iter().flat_map(|word| word.to_le_bytes()).collect()).data;
        (section.size, section.relocations) = (section.contents.len() as u64, spliced.relocations);
        maps.entry(section.module).or_default().insert(*id, spliced.map);
        for (bank, offset, entries) in spliced.tables {
            banks.entry(bank).or_insert_with(|| program.sections[bank].contents.to_vec())[offset..]
                [..entries.len()]
                .copy_from_slice(&entries);
        }
        cover(
            link,
            isa,
            *id,
            plan.insertions.iter().flat_map(|insertion| &insertion.instructions).map(|new| new.word),
        )?;
    }
    banks
        .into_iter()
        .for_each(|(bank, bytes)| link.program.sections[bank].contents = link.storage.keep(bytes).data);
    for (module, maps) in maps {
        references::mend(&mut link.program, link.storage, module, &maps).map_err(|why| {
            format!("the code in '{}' cannot be moved: {why}", link.program.modules[module].name)
        })?;
    }
    link.drop_capsule(&format!(
        "a pass's edit to the code of '{}'",
        link.program.function_symbol(first).text()
    ));
    Ok(())
}

//! The `relocate` phase: decides what becomes of each relocation.
//!
//! The linker knows offsets in shared memory, constant banks and debug sections. The addresses of
//! code and global data are the driver's to fill in when it loads the cubin.

use cubin::elf::{Bank, Home, Relocation, names};
use cubin::reloc::{Action, Field, Patch};
use index_vec::IndexVec;

use super::Link;
use super::resolve::Standing;
use crate::diagnostics::{Diagnostic, Outcome, catalogue, text};
use crate::model::{Provider, Role, Section, SectionId, SymbolId, SymbolKind};

/// What nvlink writes where there is no offset, as for shared memory that no kernel reaches.
const NO_OFFSET: u64 = u64::MAX;

pub type AllFixups = IndexVec<SectionId, Fixups>;

/// The fate of one input section's relocations. Offsets are within that section.
#[derive(Default)]
pub struct Fixups {
    pub patches: Vec<(u64, Patch)>,
    /// Against resolved symbols.
    pub for_driver: Vec<Relocation<SymbolId>>,
}

enum Fate {
    Dropped,
    Patched(Patch),
    ForDriver(Relocation<SymbolId>),
}

pub fn run(link: &mut Link<'_>) -> Outcome {
    // Past a limit, offsets overflow their fields, and each would only repeat that error.
    if link.diagnostics.stop_on_errors().is_err() {
        return Ok(());
    }
    let sections: Vec<_> = link.program.sections.indices().collect();
    let results = link.workers.map(&sections, 1024, |&section| relocate(link, section));
    let report = |problem: Box<Diagnostic>| {
        link.diagnostics.emit(*problem);
        Fixups::default()
    };
    link.fixups = results.into_iter().map(|result| result.unwrap_or_else(report)).collect();
    Ok(())
}

fn relocate(link: &Link<'_>, id: SectionId) -> Result<Fixups, Box<Diagnostic>> {
    let mut fixups = Fixups::default();
    if link.layout.section_offsets[id].is_none() {
        return Ok(fixups);
    }
    let section = &link.program.sections[id];
    for relocation in link.resolution.surviving_relocations(&link.program, id) {
        match fate(link, section, relocation).map_err(|cause| refusal(link, section, relocation, &cause))? {
            Fate::Dropped => {}
            Fate::Patched(patch) => fixups.patches.push((relocation.offset, patch)),
            Fate::ForDriver(relocation) => fixups.for_driver.push(relocation),
        }
    }
    Ok(fixups)
}

fn fate(link: &Link<'_>, section: &Section<'_>, relocation: &Relocation<SymbolId>) -> Result<Fate, String> {
    let program = &link.program;
    let target = link.resolution.of(relocation.symbol);
    let (symbol, role) = (&program.symbols[target], program.role_of(target));
    let is_debug = matches!(section.role, Role::Debug(_));
    if is_debug && describes_loser(link, section, relocation) {
        return Ok(Fate::Dropped);
    }
    let is_removed = program.function_of(target).is_some_and(|function| !link.live.contains(function));

    let field = match relocation.kind.action() {
        Some(Action::ClearIfUnused(field)) if is_removed => {
            return Ok(Fate::Patched(field.cleared()));
        }
        Some(Action::ClearIfUnused(_) | Action::Hint) => return Ok(Fate::Dropped),
        _ if is_debug && is_removed => return Ok(Fate::Dropped),
        _ if is_removed => {
            return Err("the call graph does not list this use, so the function was removed".into());
        }
        Some(Action::Fill(field)) => Some(field),
        _ => None,
    };
    let fill = |offset: Option<u64>, bank: Option<Bank>| match (field, offset) {
        (Some(field), Some(offset)) => patch(section, relocation, field, offset, bank),
        _ if is_debug => Ok(Fate::Dropped),
        _ => Err("this type of relocation cannot refer to that symbol".into()),
    };
    let offset = || link.layout.offset(program, target);
    let for_driver = || for_driver(link, relocation, target);

    match (symbol.home, role) {
        (Home::Undefined, _) => match (symbol.provider(), symbol.kind) {
            (Provider::Driver, SymbolKind::Image(_)) if field.is_some() && !is_debug => {
                fill(offset(), Some(Bank::PARAMETERS))
            }
            (Provider::Driver, SymbolKind::Function) if !link.live.needed[target] => fill(None, None),
            (Provider::Driver, _) => for_driver(),

            (Provider::DynamicShared, _) => {
                let user =
                    section.role.owner().and_then(|function| link.layout.dynamic_shared.get(&function));
                let elsewhere = if link.options.debug { offset().unwrap_or(0) } else { NO_OFFSET };
                fill(Some(user.copied().unwrap_or(elsewhere)), None)
            }
            (Provider::UserBankSize, _) => {
                fill(Some(link.layout.size(Role::UserConstants).unwrap_or(NO_OFFSET)), None)
            }
            // Without tables, a call through a pointer needs no offset into one.
            (Provider::UnifiedTables, _) if symbol.name.ends_with(b"_OFFSET") => Ok(Fate::Dropped),
            _ if is_debug => Ok(Fate::Dropped),
            _ => Err("nothing defines that symbol".into()),
        },
        (_, None | Some(Role::Code(_) | Role::Global | Role::GlobalInit)) => for_driver(),
        // A generic pointer to a `__constant__` variable is an address, not an offset.
        (_, Some(Role::UserConstants)) if field.is_none() => for_driver(),
        (_, Some(role)) => fill(offset(), role.bank()),
    }
}

/// Whether a relocation in debug information is about the module's own copy of a function, and goes
/// because that copy lost. nvlink keeps some of a replaced copy's, which then lead to the winner.
fn describes_loser(link: &Link<'_>, section: &Section<'_>, relocation: &Relocation<SymbolId>) -> bool {
    let program = &link.program;
    program.function_of(relocation.symbol).is_some_and(|copy| {
        match link.resolution.standing(relocation.symbol) {
            Standing::Chosen => false,
            Standing::Replaced => {
                relocation.addend.is_some()
                    && !program.sections[program.functions[copy].code].relocations.is_empty()
            }
            Standing::LostToWeak | Standing::LostToStrong => {
                names::BY_FUNCTION.map(|name| Role::Debug(name.as_bytes())).contains(&section.role)
            }
        }
    })
}

fn patch(
    section: &Section<'_>,
    relocation: &Relocation<SymbolId>,
    field: Field,
    offset: u64,
    bank: Option<Bank>,
) -> Result<Fate, String> {
    if field.has_bank() && bank.is_none() {
        return Err("that symbol is not in a constant bank".into());
    }
    let addend =
        relocation.addend.unwrap_or_else(|| field.addend(&section.contents[relocation.offset as usize..]));
    let value = addend.wrapping_add_unsigned(offset);
    let patch = field.encode(value, bank.unwrap_or_default());
    patch.map(Fate::Patched).ok_or_else(|| format!("the value {value:#x} does not fit the field"))
}

fn for_driver(link: &Link<'_>, relocation: &Relocation<SymbolId>, target: SymbolId) -> Result<Fate, String> {
    let mut kept = Relocation {
        kind: relocation.kind.without_tables(),
        ..relocation.against(link.program.unaliased(target))
    };
    if link.program.symbols[target].kind == SymbolKind::Section {
        // The output has one symbol for the whole section, so the addend must reach this part of it.
        match (link.layout.offset(&link.program, target).unwrap_or(0), &mut kept.addend) {
            (0, _) => {}
            (start, Some(addend)) => *addend = addend.wrapping_add_unsigned(start),
            (_, None) => {
                return Err("a REL relocation cannot follow its section's data to another offset".into());
            }
        }
    }
    Ok(Fate::ForDriver(kept))
}

fn refusal(
    link: &Link<'_>,
    section: &Section<'_>,
    relocation: &Relocation<SymbolId>,
    cause: &str,
) -> Box<Diagnostic> {
    let program = &link.program;
    let (symbol, file) = (program.symbols[relocation.symbol].text(), &program.modules[section.module].name);
    let place = match section.role {
        Role::Debug(name) => text(name),
        role => role.owner().map_or("data".into(), |function| program.function_symbol(function).text()),
    };
    let problem = catalogue::BAD_RELOCATION
        .with(format!("Cannot relocate the reference to '{symbol}' in '{file}': {cause}"));
    Box::new(
        problem.note(format!(
            "the relocation is {} at offset {:#x} of {place}",
            relocation.kind, relocation.offset
        )),
    )
}

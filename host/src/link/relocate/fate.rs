//! Decides what becomes of one relocation.
//!
//! The linker knows offsets in shared memory, constant banks and debug sections. The addresses of
//! code and global data are the driver's to fill in when it loads the cubin.

use std::borrow::Cow;

use cubin::Image;
use cubin::elf::{Bank, Home, Relocation, names};
use cubin::reloc::{Action, Field, Patch, RelocationType};

use crate::base::diagnostics::{Diagnostic, catalogue, text};
use crate::link::LaidOut;
use crate::link::resolve::Standing;
use crate::model::{Provider, Role, Section, SymbolId, SymbolKind};

/// What nvlink writes where there is no offset, as for shared memory that no kernel reaches.
const NO_OFFSET: u64 = u64::MAX;

pub enum Fate {
    Dropped,
    /// It describes a function that was removed.
    Cleared(Patch),
    Patched {
        patch: Patch,
        addend: i64,
    },
    /// It stays, for the driver or a later link. Its field may have to change too.
    Kept(Relocation<SymbolId>, Option<Patch>),
}

/// A section whose relocations are being decided.
#[derive(Clone, Copy)]
pub struct Site<'l, 'a> {
    pub link: &'l LaidOut<'l, 'a>,
    pub section: &'l Section<'a>,
    pub image: Image,
}

impl Site<'_, '_> {
    /// An error says why the relocation cannot be linked.
    pub fn fate(&self, relocation: &Relocation<SymbolId>) -> Result<Fate, String> {
        let Self { link, section, image } = *self;
        let program = &link.program;
        let target = link.resolution.of(relocation.symbol);
        if let Some(finished) = link.finished.as_ref().filter(|_| link.is_fixed(section.module)) {
            // Only those that passes have inserted into its code are still open.
            let is_inserted = matches!(section.role, Role::Code(_))
                && !finished.left_to_driver.contains(&(relocation.kind, relocation.symbol));
            if !is_inserted || link.format.is_relocatable {
                return Ok(Fate::Kept(*relocation, None));
            }
        }
        let is_debug = matches!(section.role, Role::Debug(_));
        if is_debug && self.describes_loser(relocation) {
            return Ok(Fate::Dropped);
        }
        let is_removed = program.function_of(target).is_some_and(|function| !link.live.contains(function));

        let field = match relocation.kind.action() {
            Some(Action::ClearIfUnused(field)) if is_removed => return Ok(Fate::Cleared(field.cleared())),
            Some(Action::ClearIfUnused(_) | Action::Hint) => return Ok(Fate::Dropped),
            Some(Action::Fill(field)) => Some(field),
            _ => None,
        };
        if is_removed && is_debug {
            return Ok(Fate::Dropped);
        }
        if is_removed {
            return Err("the call graph does not list this use, so the function was removed".into());
        }
        // Most references are to code, and for those the large tables need not be read.
        if program.function_of(target).is_some() {
            return self.keep(relocation, target);
        }
        let (symbol, role) = (&program.symbols[target], program.role_of(target));
        let fill = |offset: Option<u64>, bank: Option<Bank>| match (field, offset) {
            (Some(field), Some(offset)) => self.patch(relocation, field, offset, bank),
            _ if is_debug => Ok(Fate::Dropped),
            _ => Err("this type of relocation cannot refer to that symbol".into()),
        };
        let offset = || link.layout.offset(program, target, image);
        let for_driver = || self.keep(relocation, target);
        // Offsets in banks, shared memory and debug sections all move in the final link. nvlink fills them in
        // regardless, and that link then gives wrong code.
        let is_final = role == Some(Role::Debug(names::DEBUG_FRAME.as_bytes()))
            || !symbol.is_defined() && symbol.provider() == Provider::UnifiedTables;
        if link.format.is_relocatable && !is_final {
            return for_driver();
        }

        match (symbol.home, role) {
            (Home::Undefined, _) => match (symbol.provider(), symbol.kind) {
                (Provider::Driver, _) if super::slots::is_indexed(self, relocation) => {
                    fill(offset().map(|offset| offset - link.layout.slots_start), None)
                }
                (Provider::Driver, SymbolKind::Image(_)) if field.is_some() && !is_debug => {
                    fill(offset(), Some(Bank::PARAMETERS))
                }
                (Provider::Driver, SymbolKind::Function) if !link.live.needed[target] => fill(None, None),
                (Provider::Driver, _) => for_driver(),
                (Provider::DynamicShared, _) => {
                    let user =
                        section.role.owner().and_then(|function| link.layout.dynamic_shared.get(&function));
                    let elsewhere =
                        if link.options.is_inspectable() { offset().unwrap_or(0) } else { NO_OFFSET };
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
            // A driver that regenerates the code also moves line programs and reserved variables.
            (_, Some(Role::Debug(_))) if image == Image::Mercury && field.is_none() => for_driver(),
            (_, Some(Role::ReservedShared)) if image == Image::Mercury => for_driver(),
            (_, Some(role)) => fill(offset(), role.bank()),
        }
    }

    /// Whether a relocation in debug information is about the module's own copy of a function, and goes
    /// because that copy lost. nvlink keeps some of a replaced copy's, which then lead to the winner.
    fn describes_loser(&self, relocation: &Relocation<SymbolId>) -> bool {
        let program = &self.link.program;
        program.function_of(relocation.symbol).is_some_and(|copy| {
            match self.link.resolution.standing(relocation.symbol) {
                Standing::Chosen => false,
                Standing::Replaced => {
                    relocation.addend.is_some()
                        && !program.sections[program.functions[copy].code]
                            .relocations_in(self.image)
                            .is_empty()
                }
                Standing::LostToWeak | Standing::LostToStrong => {
                    names::BY_FUNCTION.map(|name| Role::Debug(name.as_bytes())).contains(&self.section.role)
                }
            }
        })
    }

    fn patch(
        &self,
        relocation: &Relocation<SymbolId>,
        field: Field,
        offset: u64,
        bank: Option<Bank>,
    ) -> Result<Fate, String> {
        if field.has_bank() && bank.is_none() {
            return Err("that symbol is not in a constant bank".into());
        }
        let bytes = || &self.section.contents_in(self.image)[relocation.offset as usize..];
        // The variable may have 32 bits, whatever the type says, and what follows it must stay. The upper
        // half of a 64-bit one is zero already.
        let may_be_narrow = relocation.kind.may_be_narrow() && self.section.role.holds_initial_values();
        let low = if may_be_narrow { Field::WORD } else { field };
        let addend = relocation.addend.unwrap_or_else(|| low.addend(bytes()));
        let value = addend.wrapping_add_unsigned(offset);
        let is_narrow = may_be_narrow && (u32::try_from(value).is_ok() || bytes().len() < size_of::<u64>());
        let field = if is_narrow { Field::WORD } else { field };
        let patch = field.encode(value, bank.unwrap_or_default());
        patch
            .map(|patch| Fate::Patched { patch, addend })
            .ok_or_else(|| format!("the value {value:#x} does not fit the field"))
    }

    fn keep(&self, relocation: &Relocation<SymbolId>, target: SymbolId) -> Result<Fate, String> {
        let (program, layout, format) = (&self.link.program, self.link.layout, self.link.format);
        let kind = if format.is_relocatable { relocation.kind } else { relocation.kind.without_tables() };
        let mut kept = Relocation { kind, ..relocation.against(program.unaliased(target)) };
        if self.link.options.force_rela && kept.addend.is_none() {
            let field = if let Some(Action::Fill(field)) = kind.action() { Some(field) } else { None };
            kept.addend = Some(
                field.map_or(0, |field| field.addend(&self.section.contents[relocation.offset as usize..])),
            );
        }
        if program.function_named_by(target).is_some() || program.symbols[target].kind != SymbolKind::Section
        {
            return Ok(Fate::Kept(kept, None));
        }
        // The output has one symbol for the whole section, so the addend must reach this part of it.
        let start = |image| layout.offset(program, target, image).unwrap_or(0);
        let refilled = |field, image| match self.patch(relocation, field, start(image), None)? {
            Fate::Patched { patch, .. } => Ok::<_, String>(Some(patch)),
            _ => Ok(None),
        };
        let patch = match (start(self.image), &mut kept.addend, relocation.kind.action()) {
            (0, ..) => None,
            (start, Some(addend), _) => {
                *addend = addend.wrapping_add_unsigned(start);
                let is_preset = kind == RelocationType::MERCURY_PROG_REL32
                    && format.conventions().presets_line_offsets
                    && matches!(self.section.role, Role::Debug(_));
                if is_preset { refilled(Field::WORD, Image::Sass)? } else { None }
            }
            (_, None, Some(Action::Fill(field))) => refilled(field, self.image)?,
            (_, None, _) => {
                return Err("a REL relocation cannot follow its section's data to another offset".into());
            }
        };
        Ok(Fate::Kept(kept, patch))
    }

    /// The section, as a message names it.
    pub fn place(&self) -> Cow<'_, str> {
        match self.section.role {
            Role::Debug(name) => text(name),
            role => role
                .owner()
                .map_or("data".into(), |function| self.link.program.function_symbol(function).text()),
        }
    }

    pub fn refusal(&self, relocation: &Relocation<SymbolId>, cause: &str) -> Box<Diagnostic> {
        let program = &self.link.program;
        let (symbol, file) =
            (program.symbols[relocation.symbol].text(), &program.modules[self.section.module].name);
        let problem = catalogue::BAD_RELOCATION
            .with(format!("Cannot relocate the reference to '{symbol}' in '{file}': {cause}"));
        Box::new(problem.note(format!(
            "the relocation is {} at offset {:#x} of {}",
            relocation.kind,
            relocation.offset,
            self.place()
        )))
    }
}

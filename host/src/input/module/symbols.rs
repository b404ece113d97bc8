//! A module's symbols.

use cubin::elf::{self, Binding, Home, Space, SymbolType};
use cubin::{Release, Result, limits, malformed};

use super::{Reader, alignment};
use crate::model::{ModuleId, NameId, Role, Section, Symbol, SymbolId, SymbolKind};

const RESERVED_START_ALIAS: &[u8] = b"__nv_reservedSMEM_offset_0_alias";

impl<'a> Reader<'_, 'a> {
    pub(super) fn symbols(&mut self) -> Result<()> {
        self.program.reserve_symbols(self.table.count() as usize);
        for index in 0..self.table.count() {
            let symbol = self.symbol(self.table.get(index)?)?;
            self.program.add_symbol(symbol);
        }
        Ok(())
    }

    fn symbol(&self, raw: elf::Symbol) -> Result<Symbol<'a>> {
        let kind = match raw.kind {
            // A partial link gives the compiler's markers this type.
            SymbolType::CUDA_OBJECT if raw.home == Home::Undefined && raw.flags.space() == Space::NONE => {
                SymbolKind::Other(SymbolType::OBJECT)
            }
            SymbolType::FUNCTION => SymbolKind::Function,
            SymbolType::CUDA_OBJECT => SymbolKind::Variable,
            SymbolType::OBJECT if raw.home != Home::Undefined => SymbolKind::Variable,
            SymbolType::TEXTURE | SymbolType::SAMPLER | SymbolType::SURFACE => SymbolKind::Image(raw.kind),
            SymbolType::SECTION => SymbolKind::Section,
            other => SymbolKind::Other(other),
        };
        let (name, key) = match (kind, raw.binding) {
            // A listing shows the names of section symbols, and a link has no use for them.
            (SymbolKind::Section, _) if !self.is_finished => (&[][..], None),
            (SymbolKind::Section, _) | (_, Binding::LOCAL) => {
                (&*self.arena.alloc_slice_copy(self.table.string(raw.name)?), None)
            }
            (_, Binding::GLOBAL | Binding::WEAK) => {
                let key = self.intern(raw.name)?;
                (self.names.text(key), Some(key))
            }
            (_, other) => malformed!("a symbol has the unknown binding {other}"),
        };
        let home = match raw.home {
            // nvlink's partial links list `extern __shared__` names under a section.
            Home::Section(_)
                if kind == SymbolKind::Variable
                    && raw.flags.space() == Space::SHARED
                    && raw.size == 0
                    && key.is_some() =>
            {
                Home::Undefined
            }
            // A whole program marks the start of its reserved variables, even if it has none.
            Home::Section(_) if name == RESERVED_START_ALIAS => Home::Undefined,
            Home::Section(index) => match self.section_id(index) {
                Some(section) => Home::Section(section),
                None if kind == SymbolKind::Section || self.is_finished => Home::Undefined,
                None => malformed!(
                    "'{}' lies in section {index}, which holds neither code nor data",
                    crate::base::diagnostics::text(name)
                ),
            },
            Home::Common => Home::Common,
            Home::Undefined => Home::Undefined,
        };
        let mut symbol = Symbol {
            name,
            key,
            module: ModuleId::new(0),
            kind,
            binding: raw.binding,
            flags: raw.flags,
            home,
            value: raw.value,
            size: raw.size,
            prototype: None,
            address_taken_as: None,
        };
        if !self.is_finished {
            self.check_placement(&mut symbol)?;
        }
        Ok(symbol)
    }

    fn check_placement(&self, symbol: &mut Symbol<'a>) -> Result<()> {
        let section = match symbol.home {
            Home::Undefined => return Ok(()),
            Home::Common => None,
            Home::Section(id) => Some(&self.program.sections[id]),
        };
        let role = section.map(|section| section.role);
        let has_offsets = |section: &&Section<'_>| !section.role.is_shared() || self.has_fixed_offsets();
        let fits = match (symbol.kind, section.filter(has_offsets)) {
            (SymbolKind::Section, _) => section.is_some(),
            _ if symbol.flags.space() == Space::RESERVED_SHARED && role != Some(Role::ReservedShared) => {
                false
            }
            (SymbolKind::Image(_), _) => false,
            (SymbolKind::Function, _) if !matches!(role, Some(Role::Code(_))) => false,
            (_, Some(section)) => {
                symbol.value.checked_add(symbol.size).is_some_and(|end| end <= section.size)
            }
            // The linker chooses the place of common and shared variables.
            (kind, None) => {
                symbol.value = alignment(symbol.value)?;
                kind == SymbolKind::Variable && symbol.size <= limits::SIZE
            }
        };
        if !fits {
            malformed!("'{}' does not fit the section that defines it", symbol.text());
        }
        Ok(())
    }

    /// The value of an `extern __shared__` name is its alignment. Before that counted, it could be anything.
    pub(super) fn check_dynamic_alignments(&mut self, release: Release) -> Result<()> {
        for symbol in self.program.symbols.iter_mut().filter(|symbol| symbol.is_dynamic_shared()) {
            match alignment(symbol.value) {
                Err(error) if release.conventions().aligns_dynamic_shared => return Err(error),
                Err(_) => symbol.value = 1,
                Ok(_) => {}
            }
        }
        Ok(())
    }

    pub(super) fn intern(&self, string: u32) -> Result<NameId> {
        Ok(self.names.intern(self.table.string(string)?, self.arena))
    }

    pub(super) fn symbol_id(&self, index: u32) -> Result<SymbolId> {
        self.table.get(index).map(|_| SymbolId::from_raw(index))
    }

    pub(super) fn function_id(&self, index: u32) -> Result<SymbolId> {
        match self.table.get(index)?.kind {
            SymbolType::FUNCTION => Ok(SymbolId::from_raw(index)),
            _ => malformed!("its call graph names symbol {index}, which is not a function"),
        }
    }
}

//! The symbols of a finished cubin, and those that join them.

use cubin::elf::{self, Binding, Home, SymbolType};
use cubin::{Image, Result};

use super::Writer;
use crate::model::{Role, SymbolId, SymbolKind};
use crate::output::section_name;

impl Writer<'_, '_> {
    /// Follows code that has moved, and lists the functions and variables that passes have added.
    pub(super) fn update_symbols(&mut self) -> Result<()> {
        let (link, program) = (self.link, &self.link.program);
        for (id, symbol) in program.symbols.iter_enumerated() {
            if link.is_fixed(symbol.module) {
                self.new.set_extent(id.index(), symbol.value, symbol.size);
                continue;
            }
            let is_wanted = match symbol.kind {
                SymbolKind::Function => {
                    program.function_named_by(id).is_some_and(|function| link.live.contains(function))
                }
                SymbolKind::Variable => {
                    symbol.home == Home::Common || program.role_of(id).is_some_and(Role::holds_variables)
                }
                _ => false,
            };
            if is_wanted && link.resolution.of(id) == id {
                self.symbol_index(id)?;
            }
        }
        Ok(())
    }

    /// The index in the file of what `id` stands for. A symbol that is not there yet is added.
    pub(super) fn symbol_index(&mut self, id: SymbolId) -> Result<u32> {
        let (link, program) = (self.link, &self.link.program);
        let is_fixed = |id: SymbolId| link.is_fixed(program.symbols[id].module);
        let resolved = link.resolution.of(id);
        if is_fixed(resolved) {
            return Ok(if is_fixed(id) { id.raw() } else { resolved.raw() });
        }
        if let Some(&index) = self.added_symbols.get(&resolved) {
            return Ok(index);
        }
        let symbol = &program.symbols[resolved];
        let section = match symbol.home {
            Home::Section(section) => self.indices[section],
            Home::Common => self.index_of_zeros(),
            Home::Undefined => None,
        };
        let kind = match (symbol.kind, section, program.role_of(resolved)) {
            (SymbolKind::Section, Some(section), Some(role)) => return self.section_symbol(section, role),
            (SymbolKind::Section, ..) => SymbolType::SECTION,
            (SymbolKind::Function, ..) => SymbolType::FUNCTION,
            (SymbolKind::Variable, ..) => SymbolType::OBJECT,
            (SymbolKind::Image(kind) | SymbolKind::Other(kind), ..) => kind,
        };
        let entry = elf::Symbol {
            name: 0,
            kind,
            binding: symbol.binding,
            flags: symbol.flags.without_space(),
            home: section.map_or(Home::Undefined, Home::Section),
            value: link.layout.offset(program, resolved, Image::Sass).unwrap_or(0),
            size: symbol.size,
        };
        let index = self.new.add_symbol(symbol.name, entry)?;
        self.added_symbols.insert(resolved, index);
        Ok(index)
    }

    fn index_of_zeros(&self) -> Option<u32> {
        Some(self.outputs[self.link.layout.find(Role::Global)?])
    }

    fn section_symbol(&mut self, section: u32, role: Role<'_>) -> Result<u32> {
        if let Some(&index) = self.section_symbols.get(&section) {
            return Ok(index);
        }
        let (kind, binding, home) = (SymbolType::SECTION, Binding::LOCAL, Home::Section(section));
        let name = section_name(&self.link.program, role);
        let index = self.new.add_symbol(&name, elf::Symbol { kind, binding, home, ..Default::default() })?;
        self.section_symbols.insert(section, index);
        Ok(index)
    }
}

//! What only a finished cubin needs of the reader.

use cubin::elf::{SectionHeader, SectionType, Space, flags, names};
use cubin::{Image, Result};
use foldhash::{HashMap, HashSet};

use super::{Reader, is_code};
use crate::input::Finished;
use crate::model::{Role, SymbolKind};

impl<'a> Reader<'_, 'a> {
    /// A link gives all code and data the same few section types, so only names and flags tell them apart.
    /// `None` for code, which is read already, and for tables.
    pub(super) fn role_by_name(&self, header: &SectionHeader) -> Result<Option<Role<'a>>> {
        if is_code(header) || header.image() == Image::Mercury {
            return Ok(None);
        }
        let name = self.file.name(header)?;
        if header.flags & flags::ALLOC == 0 {
            let is_plain = header.flags == 0 && header.kind == SectionType::PROGBITS;
            return Ok(is_plain.then(|| Role::Debug(self.keep(name))));
        }
        let is_named = |prefix: &str| name.starts_with(prefix.as_bytes());
        if let Ok(owner) = self.owner(header) {
            if is_named(names::POOL) {
                return Ok(Some(Role::Pool(owner)));
            } else if is_named(names::PARAMETERS) {
                return Ok(Some(Role::Parameters(owner)));
            } else if is_named(names::KERNEL_SHARED) {
                return Ok(Some(Role::KernelShared(owner)));
            }
        }
        Ok(Some(if header.flags & flags::WRITE == 0 {
            Role::UserConstants
        } else if !header.is_zero_filled() {
            Role::GlobalInit
        } else if is_named(names::GLOBAL) {
            Role::Global
        } else {
            Role::OtherShared
        }))
    }

    /// A finished cubin no longer records the spaces of variables, and a whole program makes all their names local. Passes
    /// and added code get to see them as in a link.
    pub(super) fn complete_variables(&mut self) {
        let program = &mut self.program;
        let mut counts: HashMap<&[u8], usize> = HashMap::default();
        for symbol in &program.symbols {
            *counts.entry(symbol.name).or_default() += 1;
        }
        for id in program.symbols.indices() {
            let space = match program.role_of(id) {
                Some(Role::Global | Role::GlobalInit) => Space::GLOBAL,
                Some(Role::UserConstants) => Space::CONSTANT,
                Some(Role::KernelShared(_) | Role::OtherShared) => Space::SHARED,
                _ => continue,
            };
            let symbol = &mut program.symbols[id];
            if symbol.kind != SymbolKind::Variable || symbol.flags.space() != Space::NONE {
                continue;
            }
            symbol.flags.0 |= space.0;
            if symbol.key.is_none() && space != Space::SHARED && counts[symbol.name] == 1 {
                symbol.key = Some(self.names.intern(symbol.name, self.arena));
            }
        }
    }

    pub(super) fn finished(&mut self) -> Finished {
        let (mut other_banks, mut left_to_driver) = (Vec::new(), HashSet::default());
        for (header, &id) in self.file.sections().zip(&self.section_ids) {
            let Some(id) = id else { continue };
            let section = &self.program.sections[id];
            match section.role {
                Role::UserConstants if !self.file.name_has_shape(&header, names::USER_CONSTANTS, 0) => {
                    other_banks.push(id)
                }
                Role::Code(_) => {
                    left_to_driver.extend(section.relocations.iter().map(|entry| (entry.kind, entry.symbol)))
                }
                _ => {}
            }
        }
        Finished { sections: std::mem::take(&mut self.section_ids), other_banks, left_to_driver }
    }

    /// Without a call graph, each kernel has to count as calling every function.
    pub(super) fn complete_call_graph(&mut self) {
        if self.file.sections().any(|header| header.kind == SectionType::CALLGRAPH) {
            return;
        }
        let program = &mut self.program;
        let (kernels, others): (Vec<_>, Vec<_>) =
            program.functions.indices().partition(|&id| program.is_kernel(id));
        let callees: Vec<_> = others.into_iter().map(|id| program.functions[id].symbol).collect();
        for kernel in kernels {
            program.functions[kernel].calls.extend(&callees);
        }
    }
}

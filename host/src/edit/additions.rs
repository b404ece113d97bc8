//! What a pass adds. Each variable and section gets a module of its own, after the inputs.

use cubin::arch::BANK_SIZE;
use cubin::elf::{Binding, Home, Relocation, Space, SymbolFlags, names};
use cubin::reloc::RelocationType;

use super::{Applied, Editor};
use crate::base::diagnostics::{catalogue, text};
use crate::input::{HostCode, NewSection};
use crate::model::{ModuleId, Role, SectionId, Symbol, SymbolId, SymbolKind, Twin};

/// What messages call such a module.
const MODULE_NAME: &str = "<added by a pass>";
const POINTER_SIZE: u64 = 8;
/// Initial values are kept in memory, so they have a lower limit than zero-filled data.
const MOST_CONTENTS: u64 = u32::MAX as u64;

pub struct NewVariable {
    pub name: Vec<u8>,
    pub space: Space,
    pub size: u64,
    pub align: u64,
    /// Zeros follow these.
    pub contents: Vec<u8>,
}

/// Eight bytes of data that the driver fills with the address of a global variable.
pub struct Pointer {
    pub offset: u64,
    pub target: SymbolId,
}

fn check_name(name: &[u8]) -> Applied {
    if name.is_empty() || name.contains(&0) {
        return Err(format!("'{}' cannot be a name", text(name)));
    }
    Ok(())
}

impl Editor<'_, '_> {
    pub(super) fn add_data(
        &mut self,
        NewVariable { name, space, size, align, mut contents }: NewVariable,
    ) -> Applied {
        check_name(&name)?;
        let (role, limit) = match space {
            Space::GLOBAL if contents.is_empty() => (Role::Global, cubin::limits::SIZE),
            Space::GLOBAL => (Role::GlobalInit, MOST_CONTENTS),
            Space::CONSTANT => (Role::UserConstants, BANK_SIZE),
            _ => return Err(format!("'{}' must be in the global or the constant space", text(&name))),
        };
        let fits = (contents.len().max(1) as u64..=limit).contains(&size);
        if !fits || !align.is_power_of_two() || align > cubin::limits::ALIGN {
            let (name, count) = (text(&name), contents.len());
            return Err(format!(
                "'{name}' cannot have size {size}, alignment {align} and {count} bytes of contents"
            ));
        }
        if role.holds_initial_values() {
            contents.resize(size as usize, 0);
        }
        let key = self.loaded.names.intern(&name, &self.loaded.storage.arena());
        let symbol = Symbol {
            name: self.loaded.names.text(key),
            key: Some(key),
            module: ModuleId::new(0),
            kind: SymbolKind::Variable,
            binding: Binding::GLOBAL,
            flags: SymbolFlags(space.0),
            home: Home::Section(SectionId::new(0)),
            value: 0,
            size,
            prototype: None,
            address_taken_as: None,
        };
        self.loaded.add_section(MODULE_NAME, NewSection { role, size, align, contents }, Some(symbol));
        Ok(())
    }

    pub(super) fn set_data(&mut self, symbol: SymbolId, contents: Vec<u8>, pointers: &[Pointer]) -> Applied {
        let link = self.resolved();
        let (program, id, size) = (&link.program, link.resolution.of(symbol), contents.len() as u64);
        let name = program.symbols[id].text();
        let is_added = program.role_of(id) == Some(Role::GlobalInit) && program.file_of(id) == MODULE_NAME;
        let (Home::Section(section), true, 1..=MOST_CONTENTS) = (program.symbols[id].home, is_added, size)
        else {
            return Err(format!(
                "'{name}' is not a global variable that a pass added with contents, or cannot have {size} bytes"
            ));
        };
        let mut relocations = Vec::new();
        for &Pointer { offset, target } in pointers {
            let target = link.resolution.of(target);
            let fits = offset.is_multiple_of(POINTER_SIZE)
                && offset.saturating_add(POINTER_SIZE) <= size
                && program.sections[section].align >= POINTER_SIZE;
            let is_global = program.symbols[target].kind == SymbolKind::Variable
                && matches!(program.role_of(target), Some(Role::Global | Role::GlobalInit));
            let stays = !self.decisions.prune.discarded.contains(&target);
            if !(fits && is_global && stays) {
                let target = program.symbols[target].text();
                return Err(format!("'{name}' cannot have a pointer to '{target}' at {offset:#x}"));
            }
            relocations.push(Relocation {
                offset,
                kind: RelocationType::G64,
                symbol: target,
                addend: Some(0),
            });
        }
        let of_twin =
            |relocation: &Relocation<_>| Relocation { kind: RelocationType::MERCURY_G64, ..*relocation };
        let contents = self.loaded.storage.keep(contents).data;
        let section = &mut self.loaded.program.sections[section];
        section.twin =
            Some(Box::new(Twin { contents, relocations: relocations.iter().map(of_twin).collect() }));
        (section.size, section.contents, section.relocations) = (size, contents, relocations);
        self.loaded.program.symbols[id].size = size;
        Ok(())
    }

    /// Changes bytes of a variable that a pass has added. That needs no new layout.
    pub(super) fn write_data(&mut self, symbol: SymbolId, offset: u64, bytes: &[u8]) -> Applied {
        let link = self.resolved();
        let (program, id) = (&link.program, link.resolution.of(symbol));
        let symbol = &program.symbols[id];
        let is_added = program.role_of(id) == Some(Role::GlobalInit) && program.file_of(id) == MODULE_NAME;
        let fits = offset.saturating_add(bytes.len() as u64) <= symbol.size;
        let (Home::Section(section), true) = (symbol.home, is_added && fits) else {
            let (name, count) = (symbol.text(), bytes.len());
            return Err(format!(
                "'{name}' is not a global variable that a pass added with contents, or has no {count} bytes at {offset:#x}"
            ));
        };
        let mut contents = program.sections[section].contents.to_vec();
        contents[(symbol.value + offset) as usize..][..bytes.len()].copy_from_slice(bytes);
        let contents = self.loaded.storage.keep(contents).data;
        let section = &mut self.loaded.program.sections[section];
        section.contents = contents;
        if let Some(twin) = &mut section.twin {
            twin.contents = contents;
        }
        Ok(())
    }

    /// Gives a finished cubin the variable by which its tools' host code knows it. That code must be complete.
    pub fn add_host_mark(&mut self) -> Applied {
        if self.loaded.inputs.host_code.is_empty() {
            return Ok(());
        }
        let name = self.loaded.host_mark().into_bytes();
        self.add_data(NewVariable { name, space: Space::GLOBAL, size: 1, align: 1, contents: vec![0] })
    }

    pub(super) fn add_host_code(&mut self, code: HostCode) {
        if self.loaded.options.registration_file.is_none() && self.loaded.finished.is_none() {
            let text = format!(
                "The host code '{}' is left out, since this link writes no registration file",
                code.name
            );
            self.loaded.diagnostics.emit(catalogue::HOST_CODE_LEFT_OUT.with(text));
        }
        self.loaded.inputs.host_code.push(code);
    }

    pub(super) fn export_variable(&mut self, symbol: SymbolId) -> Applied {
        let link = self.pruned();
        let (program, id) = (&link.program, link.resolution.of(symbol));
        let symbol = &program.symbols[id];
        let is_global = symbol.kind == SymbolKind::Variable
            && symbol.flags.space() == Space::GLOBAL
            && symbol.key.is_some();
        let is_plain = symbol.name.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_$".contains(byte));
        let stays = symbol.is_defined() && !link.live.discarded.contains(&id);
        if !(is_global && is_plain && stays) || symbol.flags.is_managed() {
            return Err(format!(
                "'{}' is not a __device__ variable of the output that has external linkage",
                symbol.text()
            ));
        }
        if !self.loaded.inputs.exported.contains(&id) {
            self.loaded.inputs.exported.push(id);
        }
        Ok(())
    }

    pub(super) fn add_section(&mut self, name: Vec<u8>, contents: Vec<u8>) -> Applied {
        check_name(&name)?;
        if names::RESERVED.iter().any(|prefix| name.starts_with(prefix.as_bytes())) {
            return Err(format!("the section name '{}' means something to the driver", text(&name)));
        }
        let role = Role::Debug(self.loaded.storage.keep(name).data);
        let section = NewSection { role, size: contents.len() as u64, align: 1, contents };
        self.loaded.add_section(MODULE_NAME, section, None);
        Ok(())
    }
}

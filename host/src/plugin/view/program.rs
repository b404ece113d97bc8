//! The program's modules, symbols, sections and functions.

use std::collections::HashMap;

use cubin::elf::{Binding, Home};
use cubin::info::Value;
use cubin::{Arch, Image};
use warpld_plugin::abi::{self, Bytes, NO_OFFSET, NONE};

use super::{Answer, View, checked, raw};
use crate::model::{Role, Section, SymbolId};
use crate::plugin::codes;

impl<'v> View<'v, '_> {
    fn definition(&self, symbol: SymbolId) -> Option<SymbolId> {
        self.results.resolution.map(|resolution| resolution.of(symbol))
    }

    fn is_discarded(&self, definition: SymbolId) -> bool {
        self.decisions.prune.discarded.contains(&definition)
    }

    fn flags(&self, id: SymbolId) -> u32 {
        let program = &self.loaded.program;
        let (symbol, function) = (&program.symbols[id], program.function_of(id));
        let is_live = function.zip(self.results.live).is_some_and(|(function, live)| live.contains(function));
        // For earlier targets, ptxas schedules for all chips that can load its code.
        let compiled_for = Arch::plain(program.modules[symbol.module].arch_number);
        let is_for_another_chip =
            compiled_for.is_mercury() && compiled_for.number != self.loaded.options.arch.number;
        codes::bits([
            (symbol.is_defined(), abi::IS_DEFINED),
            (symbol.binding == Binding::LOCAL, abi::IS_LOCAL),
            (symbol.binding == Binding::WEAK, abi::IS_WEAK),
            (symbol.flags.is_kernel(), abi::IS_KERNEL),
            (symbol.flags.is_managed(), abi::IS_MANAGED),
            (symbol.address_taken_as.is_some(), abi::IS_ADDRESS_TAKEN),
            (is_live, abi::IS_LIVE),
            (self.decisions.prune.discards(program, id), abi::IS_DISCARDED),
            (self.loaded.is_added_module(symbol.module), abi::IS_ADDED),
            (self.loaded.is_fixed(symbol.module), abi::IS_FIXED),
            (
                function
                    .zip(self.ledger.selection.as_ref())
                    .is_some_and(|(id, chosen)| chosen.leaves_out(id)),
                abi::IS_LEFT_OUT,
            ),
            (function.is_some_and(|function| self.ledger.edits(function) != 0), abi::IS_EDITED),
            (function.is_some() && is_for_another_chip, abi::IS_FOR_ANOTHER_CHIP),
        ])
    }

    pub fn modules(&self) -> Answer<&[abi::Module<'v>]> {
        let program = &self.loaded.program;
        let mut end = 0;
        let rows = program.modules.iter().map(|module| {
            let first_function = end;
            let is_here = |function: &&crate::model::Function<'_>| module.symbols.contains(&function.symbol);
            end += program.functions.raw[end..].iter().take_while(is_here).count();
            abi::Module {
                name: Bytes::new(module.name.as_bytes()),
                virtual_arch: module.note.virtual_arch.into(),
                toolkit: module.note.release.0,
                first_function: first_function as u32,
                function_count: (end - first_function) as u32,
            }
        });
        Ok(self.tables.modules.get_or_init(|| rows.collect()))
    }

    pub fn symbols(&self) -> Answer<&[abi::Symbol<'v>]> {
        let (link, program) = (self.loaded, &self.loaded.program);
        let offset = |id| {
            let definition = self.definition(id).filter(|definition| !self.is_discarded(*definition))?;
            self.results.layout?.offset(program, definition, Image::Sass)
        };
        let rows = program.symbols.iter_enumerated().map(|(id, symbol)| abi::Symbol {
            name: Bytes::new(symbol.name),
            prototype: symbol
                .prototype
                .or(symbol.address_taken_as)
                .map_or(Bytes::EMPTY, |name| Bytes::new(link.names.text(name))),
            module: symbol.module.raw(),
            kind: codes::symbol_kind(symbol.kind),
            space: codes::space(symbol.flags.space()),
            flags: self.flags(id),
            section: if let Home::Section(section) = symbol.home { section.raw() } else { NONE },
            function: raw(program.function_of(id)),
            definition: raw(self.definition(id)),
            value: symbol.value,
            size: symbol.size,
            offset: offset(id).unwrap_or(NO_OFFSET),
        });
        Ok(self.tables.symbols.get_or_init(|| rows.collect()))
    }

    pub fn sections(&self) -> Answer<&[abi::Section<'v>]> {
        let rows = self.loaded.program.sections.iter_enumerated().map(|(id, section)| abi::Section {
            name: if let Role::Debug(name) = section.role { Bytes::new(name) } else { Bytes::EMPTY },
            contents: Bytes::new(section.contents),
            module: section.module.raw(),
            kind: codes::section_kind(section.role),
            function: raw(section.role.owner()),
            size: section.size,
            align: section.align,
            offset: self.results.layout.and_then(|layout| layout.section_offsets[id]).unwrap_or(NO_OFFSET),
        });
        Ok(self.tables.sections.get_or_init(|| rows.collect()))
    }

    pub fn functions(&self) -> Answer<&[abi::Function<'v>]> {
        let rows = self.loaded.program.functions.iter().map(|function| abi::Function {
            name: Bytes::new(self.loaded.program.symbols[function.symbol].name),
            symbol: function.symbol.raw(),
            section: function.code.raw(),
            flags: self.flags(function.symbol),
            registers: function.registers,
            frame_size: function.stack_size(),
            reserved_stack: function.reserved_stack,
        });
        Ok(self.tables.functions.get_or_init(|| rows.collect()))
    }

    pub fn find_symbol(&self, name: &[u8]) -> u32 {
        let symbols = &self.loaded.program.symbols;
        let by_name = self.tables.by_name.get_or_init(|| {
            // Later entries replace earlier ones, which leaves the first definition if there is one.
            let globals = || symbols.iter_enumerated().rev().filter(|(_, symbol)| symbol.key.is_some());
            globals()
                .chain(globals().filter(|(_, symbol)| symbol.is_defined()))
                .map(|(id, symbol)| (symbol.name, id))
                .collect()
        });
        raw(by_name.get(name).map(|&id| self.definition(id).unwrap_or(id)))
    }

    pub fn link_flags(&self) -> u32 {
        codes::bits([
            (self.loaded.format.is_relocatable, abi::LINK_IS_PARTIAL),
            (self.loaded.keeps_dead_code(), abi::LINK_KEEPS_ALL_CODE),
        ])
    }

    /// `None` if the output lacks that image.
    fn section_in(&self, section: u32, code: u32) -> Answer<Option<(&'v Section<'v>, Image)>> {
        let sections = &self.loaded.program.sections;
        let section = &sections[checked(section, sections, "section")?];
        let image = codes::image_of(code).ok_or_else(|| format!("named the unknown image {code}"))?;
        Ok(self.loaded.format.images().contains(&image).then_some((section, image)))
    }

    pub fn contents_in(&self, section: u32, image: u32) -> Answer<&'v [u8]> {
        Ok(self.section_in(section, image)?.map_or(&[], |(section, image)| section.contents_in(image)))
    }

    pub fn relocations(&self, section: u32) -> Answer<Vec<abi::Relocation>> {
        self.relocations_in(section, abi::IMAGE_MACHINE_CODE)
    }

    pub fn relocations_in(&self, section: u32, image: u32) -> Answer<Vec<abi::Relocation>> {
        let Some((section, image)) = self.section_in(section, image)? else { return Ok(Vec::new()) };
        let rows = section.relocations_in(image).iter().map(|relocation| abi::Relocation {
            offset: relocation.offset,
            addend: relocation.addend.unwrap_or(0),
            kind: relocation.kind.0,
            symbol: relocation.symbol.raw(),
            has_addend: relocation.addend.is_some().into(),
        });
        Ok(rows.collect())
    }

    pub fn attributes(&self, function: u32) -> Answer<Vec<abi::Attribute<'v>>> {
        let rows = self.loaded.program.functions[self.function_id(function)?].records().map(|record| {
            let (format, number, payload) = match record.value {
                Value::Flag => (abi::FORMAT_FLAG, 0, Bytes::EMPTY),
                Value::Byte(number) => (abi::FORMAT_BYTE, number.into(), Bytes::EMPTY),
                Value::Half(number) => (abi::FORMAT_HALF, number.into(), Bytes::EMPTY),
                Value::Bytes(payload) => (abi::FORMAT_BYTES, 0, Bytes::new(payload)),
            };
            abi::Attribute { attribute: record.attribute.0.into(), format, number, payload }
        });
        Ok(rows.collect())
    }

    pub fn calls(&self, function: u32) -> Answer<Vec<abi::Call>> {
        let (link, function) = (self.loaded, &self.loaded.program.functions[self.function_id(function)?]);
        let by_prototype = self.tables.by_prototype.get_or_init(|| {
            let mut targets: HashMap<_, Vec<_>> = HashMap::new();
            for &id in self.results.resolution.into_iter().flat_map(|resolution| &resolution.symbols) {
                if let Some(prototype) = link.program.symbols[id].address_taken_as
                    && !self.decisions.prune.discards(&link.program, id)
                {
                    targets.entry(prototype).or_default().push(id);
                }
            }
            targets
        });
        let indirect =
            function.indirect_calls.iter().filter_map(|prototype| by_prototype.get(prototype)).flatten();
        let edges = (function.calls.iter().map(|&id| (abi::CALL_DIRECT, id)))
            .chain(indirect.map(|&id| (abi::CALL_INDIRECT, id)))
            .chain(function.address_uses.iter().map(|&id| (abi::CALL_ADDRESS_USE, id)));
        let mut edges: Vec<_> =
            edges.map(|(kind, id)| (kind, self.definition(id).unwrap_or(id).raw())).collect();
        edges.sort_unstable();
        edges.dedup();
        Ok(edges.into_iter().map(|(kind, symbol)| abi::Call { kind, symbol }).collect())
    }
}

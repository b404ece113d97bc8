//! The link as passes see it: rows of plain data, made when first asked for.

use std::collections::HashMap;
use std::sync::OnceLock;

use cubin::debug::source::{self, SourceMap};
use cubin::elf::{Binding, Home, Space};
use cubin::info::Value;
use index_vec::{Idx, IndexVec};
use warpld_plugin::abi::{self, Bytes, NO_OFFSET, NONE, Word};

use sass::timing::Model;

use super::{STAGES, decoded, ledger, timed};
use crate::code::{self, Code};
use crate::link::Link;
use crate::link::layout::shared::{self, Placed};
use crate::model::{FunctionId, ModuleId, NameId, Role, SymbolId, SymbolKind};
use crate::output;

/// An error says what the pass did wrong, as a phrase that follows its name.
type Answer<T> = Result<T, String>;

pub struct View<'v, 'a> {
    pub(super) link: &'v Link<'a>,
    stage: u32,
    pub arch: String,
    modules: OnceLock<Vec<abi::Module<'v>>>,
    symbols: OnceLock<Vec<abi::Symbol<'v>>>,
    sections: OnceLock<Vec<abi::Section<'v>>>,
    functions: OnceLock<Vec<abi::Function<'v>>>,
    kernels: OnceLock<Vec<abi::Kernel>>,
    shared: OnceLock<Vec<Placed>>,
    shared_variables: OnceLock<Vec<abi::SharedVariable>>,
    output_sections: OnceLock<Vec<abi::OutputSection<'v>>>,
    by_name: OnceLock<HashMap<&'v [u8], SymbolId>>,
    by_prototype: OnceLock<HashMap<NameId, Vec<SymbolId>>>,
    image: OnceLock<Vec<u8>>,
    sources: OnceLock<IndexVec<ModuleId, OnceLock<SourceMap>>>,
}

/// Checks an id from a pass.
pub fn checked<I: Idx, T>(id: u32, rows: &IndexVec<I, T>, what: &str) -> Answer<I> {
    let count = rows.len();
    ((id as usize) < count)
        .then(|| I::from_usize(id as usize))
        .ok_or_else(|| format!("named {what} {id}, but there are only {count}"))
}

fn raw(id: Option<impl Idx>) -> u32 {
    id.map_or(NONE, |id| id.index() as u32)
}

fn section_kind(role: Role<'_>) -> u32 {
    match role {
        Role::Code(_) => abi::SECTION_CODE,
        Role::Parameters(_) => abi::SECTION_PARAMETERS,
        Role::Pool(_) => abi::SECTION_POOL,
        Role::KernelShared(_) | Role::OtherShared | Role::ReservedShared => abi::SECTION_SHARED,
        Role::UserConstants => abi::SECTION_CONSTANT,
        Role::GlobalInit | Role::Global => abi::SECTION_GLOBAL,
        Role::Debug(_) => abi::SECTION_UNLOADED,
    }
}

impl<'v, 'a> View<'v, 'a> {
    pub fn new(link: &'v Link<'a>, stage: u32) -> Self {
        Self {
            link,
            stage,
            arch: link.options.arch.to_string(),
            modules: OnceLock::new(),
            symbols: OnceLock::new(),
            sections: OnceLock::new(),
            functions: OnceLock::new(),
            kernels: OnceLock::new(),
            shared: OnceLock::new(),
            shared_variables: OnceLock::new(),
            output_sections: OnceLock::new(),
            by_name: OnceLock::new(),
            by_prototype: OnceLock::new(),
            image: OnceLock::new(),
            sources: OnceLock::new(),
        }
    }

    fn require(&self, stage: u32, what: &str) -> Answer<()> {
        let (now, first) = (STAGES[self.stage as usize], STAGES[stage as usize]);
        if self.stage >= stage {
            Ok(())
        } else {
            Err(format!("asked for {what} at the {now} stage, before the {first} stage"))
        }
    }

    pub fn function_id(&self, id: u32) -> Answer<FunctionId> {
        checked(id, &self.link.program.functions, "function")
    }

    pub fn isa(&self) -> Answer<&'static sass::Isa> {
        code::isa(self.link.options.arch.number).map_err(|why| format!("asked about instructions, but {why}"))
    }

    pub fn code(&self, function: u32) -> Answer<Code<'v, 'a>> {
        Ok(Code::new(&self.link.program, self.function_id(function)?, self.isa()?))
    }

    fn entry(&self, function: u32) -> Answer<&'v ledger::Entry> {
        self.require(abi::STAGE_CODE, "a function's flow or timing")?;
        Ok(&self.link.ledger.functions[self.function_id(function)?])
    }

    pub fn blocks(&self, function: u32) -> Answer<&'v [sass::Block]> {
        let (entry, id, isa) = (self.entry(function)?, self.function_id(function)?, self.isa()?);
        Ok(entry.blocks.get_or_init(|| Code::new(&self.link.program, id, isa).graph().blocks))
    }

    fn model(&self) -> Answer<&'static Model> {
        let number = self.link.options.arch.number;
        Model::of(number).ok_or_else(|| format!("asked about timing, but warpld has no model of sm_{number}"))
    }

    pub(super) fn timed(&self, function: u32) -> Answer<&'v timed::Timed> {
        let (entry, id, isa, model) =
            (self.entry(function)?, self.function_id(function)?, self.isa()?, self.model()?);
        Ok(entry
            .timed
            .get_or_init(|| timed::describe(model, &Code::new(&self.link.program, id, isa).instructions)))
    }

    pub fn latencies(&self) -> Answer<&[abi::Latency]> {
        let cells = self.model()?.latencies.cells.iter().copied();
        Ok(self.link.ledger.latencies.get_or_init(|| cells.map(timed::latency).collect()))
    }

    pub fn orders(&self) -> Answer<&[abi::Order]> {
        let orders = self.model()?.orders.iter().copied();
        Ok(self.link.ledger.orders.get_or_init(|| orders.map(timed::order).collect()))
    }

    pub fn controls(&self, function: u32) -> Answer<Vec<abi::Control>> {
        let program = &self.link.program;
        let code = program.sections[program.functions[self.function_id(function)?].code].contents;
        Ok(sass::words(code).map(decoded::control).collect())
    }

    pub fn locate(&self, function: u32, offset: u64) -> Answer<String> {
        let (program, id) = (&self.link.program, self.function_id(function)?);
        let module = program.function_symbol(id).module;
        let maps = self.sources.get_or_init(|| program.modules.iter().map(|_| OnceLock::new()).collect());
        let frames = maps[module]
            .get_or_init(|| program.source_map(module))
            .frames(source::address(id.index(), offset));
        Ok(frames
            .first()
            .map(|frame| format!("{}:{}", String::from_utf8_lossy(&frame.file.path), frame.line))
            .unwrap_or_default())
    }

    fn definition(&self, symbol: SymbolId) -> Option<SymbolId> {
        (self.stage >= abi::STAGE_RESOLVED).then(|| self.link.resolution.of(symbol))
    }

    fn flags(&self, id: SymbolId) -> u32 {
        let (link, symbol) = (self.link, &self.link.program.symbols[id]);
        let is_live = self.stage >= abi::STAGE_PRUNED
            && link.program.function_of(id).is_some_and(|function| link.live.contains(function));
        // Before sm_100, ptxas schedules for all chips that can load its code.
        let compiled_for = link.program.modules[symbol.module].arch_number;
        let is_for_another_chip = link.program.function_of(id).is_some()
            && compiled_for >= 100
            && compiled_for != link.options.arch.number;
        let flags = [
            (symbol.is_defined(), abi::IS_DEFINED),
            (symbol.binding == Binding::LOCAL, abi::IS_LOCAL),
            (symbol.binding == Binding::WEAK, abi::IS_WEAK),
            (symbol.flags.is_kernel(), abi::IS_KERNEL),
            (symbol.flags.is_managed(), abi::IS_MANAGED),
            (symbol.address_taken_as.is_some(), abi::IS_ADDRESS_TAKEN),
            (is_live, abi::IS_LIVE),
            (
                link.program.function_of(id).is_some_and(|function| link.ledger.is_edited(function)),
                abi::IS_EDITED,
            ),
            (is_for_another_chip, abi::IS_FOR_ANOTHER_CHIP),
        ];
        flags.into_iter().filter_map(|(holds, flag)| holds.then_some(flag)).sum()
    }

    pub fn modules(&self) -> Answer<&[abi::Module<'v>]> {
        let program = &self.link.program;
        let mut end = 0;
        let rows = program.modules.iter().map(|module| {
            let first_function = end;
            let is_own = |function: &&crate::model::Function<'_>| module.symbols.contains(&function.symbol);
            end += program.functions.raw[end..].iter().take_while(is_own).count();
            abi::Module {
                name: Bytes::new(module.name.as_bytes()),
                virtual_arch: module.note.virtual_arch.into(),
                toolkit: module.note.release.0,
                first_function: first_function as u32,
                function_count: (end - first_function) as u32,
            }
        });
        Ok(self.modules.get_or_init(|| rows.collect()))
    }

    pub fn symbols(&self) -> Answer<&[abi::Symbol<'v>]> {
        let (link, program) = (self.link, &self.link.program);
        let offset = |id| {
            link.layout.offset(
                program,
                self.definition(id).filter(|_| self.stage >= abi::STAGE_LAID_OUT)?,
                cubin::Image::Sass,
            )
        };
        let rows = program.symbols.iter_enumerated().map(|(id, symbol)| abi::Symbol {
            name: Bytes::new(symbol.name),
            prototype: symbol
                .prototype
                .or(symbol.address_taken_as)
                .map_or(Bytes::EMPTY, |name| Bytes::new(link.names.text(name))),
            module: symbol.module.raw(),
            kind: match symbol.kind {
                SymbolKind::Function => abi::SYMBOL_FUNCTION,
                SymbolKind::Variable => abi::SYMBOL_VARIABLE,
                SymbolKind::Image(_) => abi::SYMBOL_IMAGE,
                SymbolKind::Section => abi::SYMBOL_SECTION,
                SymbolKind::Other(_) => abi::SYMBOL_OTHER,
            },
            space: match symbol.flags.space() {
                Space::GLOBAL => abi::SPACE_GLOBAL,
                Space::SHARED => abi::SPACE_SHARED,
                Space::CONSTANT => abi::SPACE_CONSTANT,
                _ => abi::SPACE_NONE,
            },
            flags: self.flags(id),
            section: if let Home::Section(section) = symbol.home { section.raw() } else { NONE },
            function: raw(program.function_of(id)),
            definition: raw(self.definition(id)),
            value: symbol.value,
            size: symbol.size,
            offset: offset(id).unwrap_or(NO_OFFSET),
        });
        Ok(self.symbols.get_or_init(|| rows.collect()))
    }

    pub fn sections(&self) -> Answer<&[abi::Section<'v>]> {
        let rows = self.link.program.sections.iter_enumerated().map(|(id, section)| abi::Section {
            name: if let Role::Debug(name) = section.role { Bytes::new(name) } else { Bytes::EMPTY },
            contents: Bytes::new(section.contents),
            module: section.module.raw(),
            kind: section_kind(section.role),
            function: raw(section.role.owner()),
            size: section.size,
            align: section.align,
            offset: self.link.layout.section_offsets.get(id).copied().flatten().unwrap_or(NO_OFFSET),
        });
        Ok(self.sections.get_or_init(|| rows.collect()))
    }

    pub fn functions(&self) -> Answer<&[abi::Function<'v>]> {
        let rows = self.link.program.functions.iter().map(|function| abi::Function {
            name: Bytes::new(self.link.program.symbols[function.symbol].name),
            symbol: function.symbol.raw(),
            section: function.code.raw(),
            flags: self.flags(function.symbol),
            registers: function.registers,
            frame_size: function.frame_size,
        });
        Ok(self.functions.get_or_init(|| rows.collect()))
    }

    pub fn find_symbol(&self, name: &[u8]) -> u32 {
        let symbols = &self.link.program.symbols;
        let by_name = self.by_name.get_or_init(|| {
            // Later entries replace earlier ones, which leaves the first definition if there is one.
            let globals = || symbols.iter_enumerated().rev().filter(|(_, symbol)| symbol.key.is_some());
            globals()
                .chain(globals().filter(|(_, symbol)| symbol.is_defined()))
                .map(|(id, symbol)| (symbol.name, id))
                .collect()
        });
        raw(by_name.get(name).map(|&id| self.definition(id).unwrap_or(id)))
    }

    pub fn relocations(&self, section: u32) -> Answer<Vec<abi::Relocation>> {
        let sections = &self.link.program.sections;
        let rows = sections[checked(section, sections, "section")?].relocations.iter().map(|relocation| {
            abi::Relocation {
                offset: relocation.offset,
                addend: relocation.addend.unwrap_or(0),
                kind: relocation.kind.0,
                symbol: relocation.symbol.raw(),
            }
        });
        Ok(rows.collect())
    }

    pub fn attributes(&self, function: u32) -> Answer<Vec<abi::Attribute<'v>>> {
        let rows = self.link.program.functions[self.function_id(function)?].records().map(|record| {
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
        let (link, function) = (self.link, &self.link.program.functions[self.function_id(function)?]);
        let by_prototype = self.by_prototype.get_or_init(|| {
            let mut targets: HashMap<_, Vec<_>> = HashMap::new();
            for &id in &link.resolution.symbols {
                link.program.symbols[id]
                    .address_taken_as
                    .inspect(|&prototype| targets.entry(prototype).or_default().push(id));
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

    pub fn words(&self, function: u32) -> Answer<Vec<Word>> {
        let program = &self.link.program;
        Ok(sass::words(program.sections[program.functions[self.function_id(function)?].code].contents)
            .map(Word::from)
            .collect())
    }

    pub fn kernels(&self) -> Answer<&[abi::Kernel]> {
        self.require(abi::STAGE_RESOURCES, "the kernels' resources")?;
        let link = self.link;
        let shared = |kernel| {
            link.layout
                .size(Role::KernelShared(kernel))
                .map_or(0, |size| size - link.options.arch.reserved_shared())
        };
        let rows =
            link.live.kernels.iter().zip(&link.resources.kernels).map(|(&kernel, needs)| abi::Kernel {
                function: kernel.raw(),
                registers: needs.registers,
                barriers: needs.barriers,
                stack: needs.stack,
                shared: if self.stage >= abi::STAGE_LAID_OUT { shared(kernel) } else { NO_OFFSET },
            });
        Ok(self.kernels.get_or_init(|| rows.collect()))
    }

    fn shared(&self) -> Answer<&[Placed]> {
        self.require(abi::STAGE_RESOURCES, "the shared variables")?;
        Ok(self.shared.get_or_init(|| shared::preview(self.link)))
    }

    pub fn shared_variables(&self) -> Answer<&[abi::SharedVariable]> {
        let rows = self.shared()?.iter().map(|placed| abi::SharedVariable {
            symbol: placed.variable.symbol.raw(),
            size: placed.variable.size,
            align: placed.variable.align,
            offset: placed.offset,
        });
        Ok(self.shared_variables.get_or_init(|| rows.collect()))
    }

    pub fn shared_users(&self, row: u32) -> Answer<Vec<u32>> {
        let shared = self.shared()?;
        let placed = shared
            .get(row as usize)
            .ok_or_else(|| format!("named shared variable {row}, but there are only {}", shared.len()))?;
        Ok(placed.kernels.iter().collect())
    }

    pub fn output_sections(&self) -> Answer<&[abi::OutputSection<'v>]> {
        self.require(abi::STAGE_LAID_OUT, "the output's sections")?;
        let link = self.link;
        let rows = link.layout.sections.iter().map(|section| abi::OutputSection {
            name: Bytes::new(link.storage.keep(output::section_name(&link.program, section.role)).data),
            kind: section_kind(section.role),
            function: raw(section.role.owner()),
            size: section.size,
            align: section.align,
        });
        Ok(self.output_sections.get_or_init(|| rows.collect()))
    }

    pub fn image(&self) -> Answer<&[u8]> {
        self.require(abi::STAGE_FINAL, "the cubin")?;
        Ok(self.image.get_or_init(|| self.link.outputs.image()))
    }
}

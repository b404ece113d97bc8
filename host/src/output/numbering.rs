//! Which symbols the output has, and their indices. Both images number them alike, in nvlink's order.

use cubin::Image;
use cubin::elf::{Binding, Home, Space};
use index_vec::{IndexVec, index_vec};

use crate::link::Linked;
use crate::link::layout::OutputId;
use crate::model::{Provider, Role, SymbolId, SymbolKind};

/// The tables that have a section symbol.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Table {
    ToolNote,
    CudaNote,
    CallGraph,
    Prototypes,
    RelocationActions,
}

/// What a symbol of the output stands for.
#[derive(Clone, Copy)]
pub enum Entry {
    Null,
    Section(OutputId),
    Table(Table),
    Named(SymbolId),
}

pub struct SymbolNumbers {
    pub entries: Vec<Entry>,
    /// How many of them the Mercury image has. It lacks those of parameter banks, which come last.
    pub common_count: usize,
    pub has_prototypes: bool,
    of_section: IndexVec<OutputId, u32>,
    of_symbol: IndexVec<SymbolId, u32>,
}

/// Whether a resolved symbol is in the output.
fn is_kept(link: &Linked<'_, '_>, id: SymbolId) -> bool {
    let symbol = &link.program.symbols[id];
    match (symbol.home, link.program.role_of(id)) {
        (Home::Undefined | Home::Common, _) if link.format.is_relocatable => !symbol.name.is_empty(),
        (Home::Section(section), _) if link.format.is_relocatable => {
            link.layout.section_offsets[section].is_some()
        }
        (Home::Undefined, _) if symbol.kind == SymbolKind::Function => link.live.needed[id],
        _ if symbol.flags.space() == Space::SHARED => {
            (link.options.debug || link.options.preserve_relocations && symbol.is_defined())
                && link.layout.shared_homes.contains_key(&id)
        }
        (Home::Undefined, _) => symbol.provider() == Provider::Driver,
        (_, Some(Role::Parameters(_) | Role::Pool(_))) if !link.options.preserve_relocations => false,
        (_, Some(role @ Role::Pool(_))) if link.layout.find(role).is_none() => false,
        _ if link.program.is_alias(id) => link.keeps_alias(id),
        _ => link.layout.offset(&link.program, id, Image::Sass).is_some(),
    }
}

/// Whether it is a global shared variable that has become part of the only kernel that reaches it.
fn is_localised(link: &Linked<'_, '_>, id: SymbolId) -> bool {
    let symbol = &link.program.symbols[id];
    symbol.flags.space() == Space::SHARED
        && symbol.key.is_some()
        && link.format.conventions().localises_shared
        && matches!(link.layout.shared_homes.get(&id), Some(Role::KernelShared(_)))
}

pub fn binding(link: &Linked<'_, '_>, id: SymbolId) -> Binding {
    let symbol = &link.program.symbols[id];
    if is_localised(link, id) {
        return Binding::LOCAL;
    }
    let is_weak_function = symbol.kind == SymbolKind::Function && symbol.binding == Binding::WEAK;
    // The driver has to supply whatever else is still undefined.
    if symbol.is_defined() || is_weak_function { symbol.binding } else { Binding::GLOBAL }
}

impl SymbolNumbers {
    pub fn new(link: &Linked<'_, '_>) -> Self {
        let (program, format) = (&link.program, link.format);
        let mut numbers = Self {
            entries: vec![Entry::Null],
            common_count: 0,
            has_prototypes: false,
            of_section: index_vec![0; link.layout.sections.len()],
            of_symbol: index_vec![0; program.symbols.len()],
        };
        if format.conventions().has_cuda_note {
            numbers.entries.extend([Table::ToolNote, Table::CudaNote].map(Entry::Table));
        }
        let is_global = |&id: &SymbolId| {
            (binding(link, id) != Binding::LOCAL || is_localised(link, id)) && is_kept(link, id)
        };
        let of_section = |id: SymbolId| {
            (program.symbols[id].kind == SymbolKind::Section).then(|| Some((id, program.role_of(id)?)))?
        };
        let ((), (globals, section_symbols)): ((), (Vec<_>, Vec<_>)) = link.join(
            || numbers.add_locals(link),
            || {
                let globals = link.resolution.symbols.iter().copied().filter(is_global).collect();
                (globals, program.symbols.indices().filter_map(of_section).collect())
            },
        );

        let locals = numbers
            .entries
            .iter()
            .filter_map(|entry| if let Entry::Named(id) = entry { Some(id) } else { None });
        numbers.has_prototypes =
            locals.chain(&globals).any(|&id| program.symbols[id].listed_prototype().is_some());
        let tables = [
            (Table::CallGraph, true),
            (Table::Prototypes, numbers.has_prototypes),
            (Table::RelocationActions, format.has_relocation_actions()),
        ];
        numbers
            .entries
            .extend(tables.into_iter().filter(|&(_, exists)| exists).map(|(table, _)| Entry::Table(table)));
        for id in link.layout.sections.indices().filter(|&id| !is_last(link, id)) {
            numbers.add_section(link, id);
        }
        let (localised, globals): (Vec<_>, Vec<_>) = globals
            .into_iter()
            .partition(|&id| format.conventions().sorts_localised_shared && is_localised(link, id));
        for id in localised.into_iter().chain(globals) {
            numbers.add_named(id);
        }
        numbers.common_count = numbers.entries.len();
        for id in link.layout.sections.indices() {
            numbers.add_section(link, id);
        }
        numbers.add_mentions(link, &section_symbols);
        numbers
    }

    /// Module by module: each function with its sections, then the other symbols.
    fn add_locals(&mut self, link: &Linked<'_, '_>) {
        let program = &link.program;
        let add_section = |numbers: &mut Self, role| {
            if let Some(id) = link.layout.find(role).filter(|&id| !is_last(link, id)) {
                numbers.add_section(link, id);
            }
        };
        let is_local = |id: SymbolId| {
            program.symbols[id].key.is_none() && binding(link, id) == Binding::LOCAL && is_kept(link, id)
        };
        for module in &program.modules {
            for id in module.symbol_ids().filter(|&id| program.symbols[id].kind == SymbolKind::Function) {
                if is_local(id) {
                    self.add_named(id);
                }
                let function =
                    link.resolution.function(program, id).filter(|_| program.symbols[id].is_defined());
                if let Some(function) = function.filter(|&function| link.live.contains(function)) {
                    add_section(self, Role::Code(function));
                    if program.is_kernel(function) {
                        add_section(self, Role::KernelShared(function));
                    }
                }
            }
            for id in module.symbol_ids() {
                match (program.symbols[id].kind, program.role_of(id)) {
                    (SymbolKind::Function, _) => continue,
                    // A section of data comes with its first variable.
                    (SymbolKind::Section, Some(role @ (Role::Debug(_) | Role::Parameters(_))))
                    | (SymbolKind::Variable, Some(role)) => add_section(self, role),
                    _ => {}
                }
                if program.symbols[id].kind != SymbolKind::Section && is_local(id) {
                    self.add_named(id);
                }
            }
        }
    }

    fn add_section(&mut self, link: &Linked<'_, '_>, id: OutputId) {
        let section = &link.layout.sections[id];
        // The finalizer adds the reserved bytes only after the symbols are made.
        let is_shared = matches!(section.role, Role::KernelShared(_) | Role::OtherShared);
        let added_late = if link.format.has_capsule && !link.format.is_relocatable && is_shared {
            link.options.arch.reserved_shared()
        } else {
            0
        };
        if self.of_section[id] == 0 && section.size > added_late {
            self.of_section[id] = self.entries.len() as u32;
            self.entries.push(Entry::Section(id));
        }
    }

    fn add_named(&mut self, id: SymbolId) {
        self.of_symbol[id] = self.entries.len() as u32;
        self.entries.push(Entry::Named(id));
    }

    /// Gives each mention the index of what it resolves to.
    fn add_mentions<'a>(&mut self, link: &Linked<'_, 'a>, section_symbols: &[(SymbolId, Role<'a>)]) {
        for id in link.program.symbols.indices() {
            self.of_symbol[id] = self.of_symbol[link.resolution.of(id)];
        }
        for &(id, role) in section_symbols {
            self.of_symbol[id] = link.layout.find(role).map_or(0, |output| self.of_section[output]);
        }
    }

    /// The index of whatever a symbol resolves to, or 0 if that is not in the output.
    pub fn index(&self, id: SymbolId) -> u32 {
        self.of_symbol[id]
    }
}

/// Whether a section has no place in the Mercury image, so that it and its symbol follow all others.
pub fn is_last(link: &Linked<'_, '_>, id: OutputId) -> bool {
    let section = &link.layout.sections[id];
    link.format.has_capsule && matches!(section.role, Role::Parameters(_)) && !section.has_slots
}

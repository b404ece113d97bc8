//! Which symbols the output has, and their indices.

use cubin::elf::{self, Binding, Home, Space, SymbolType, write};
use index_vec::{IndexVec, index_vec};

use super::strings::{Name, StringTable};
use crate::link::Link;
use crate::link::layout::OutputId;
use crate::model::{Provider, Role, SymbolId, SymbolKind};

/// The symbol table's order: the null symbol, those of the code and data sections, those of the
/// tables, the other local symbols, and the global ones.
pub struct SymbolNumbers {
    of_section: IndexVec<OutputId, u32>,
    of_symbol: IndexVec<SymbolId, u32>,
    /// The symbols that are not a section's.
    named: Vec<SymbolId>,
    pub first_global: u32,
    pub count: u32,
}

/// The contents of the symbol table and of its table of extended section indices.
pub struct SymbolTable {
    pub entries: Vec<u8>,
    pub section_indices: Vec<u8>,
}

/// Whether a resolved symbol is in the output.
pub fn is_kept(link: &Link<'_>, id: SymbolId) -> bool {
    let symbol = &link.program.symbols[id];
    match (symbol.home, link.program.role_of(id)) {
        (Home::Undefined, _) if symbol.kind == SymbolKind::Function => link.live.needed[id],
        _ if symbol.flags.space() == Space::SHARED => {
            link.options.debug && link.layout.shared_homes.contains_key(&id)
        }
        (Home::Undefined, _) => symbol.provider() == Provider::Driver,
        (_, Some(Role::Parameters(_) | Role::Pool(_))) => false,
        _ if link.program.is_alias(id) => link.live.needed[id] || link.options.debug,
        _ => link.layout.offset(&link.program, id).is_some(),
    }
}

fn value(link: &Link<'_>, id: SymbolId) -> u64 {
    let (symbol, layout) = (&link.program.symbols[id], &link.layout);
    match symbol.flags.space() {
        Space::SHARED => layout.debug_address(link.options.arch, id),
        _ => layout.offset(&link.program, id).filter(|_| symbol.is_defined()).unwrap_or(symbol.value),
    }
}

fn binding(link: &Link<'_>, id: SymbolId) -> Binding {
    let symbol = &link.program.symbols[id];
    // The driver has to supply whatever is still undefined.
    if symbol.is_defined() { symbol.binding } else { Binding::GLOBAL }
}

impl SymbolNumbers {
    /// `table_count` tables get a section symbol.
    pub fn new(link: &Link<'_>, table_count: usize) -> Self {
        let mut count = 1;
        let mut next = || {
            count += 1;
            count - 1
        };
        let of_section =
            link.layout.sections.iter().map(|section| if section.size == 0 { 0 } else { next() }).collect();
        (0..table_count).for_each(|_| _ = next());
        let kept = link.resolution.symbols.iter().copied().filter(|&id| is_kept(link, id));
        let (mut named, globals): (Vec<_>, Vec<_>) =
            kept.partition(|&id| binding(link, id) == Binding::LOCAL);
        let global_count = globals.len() as u32;
        named.extend(globals);
        let mut of_symbol = index_vec![0; link.program.symbols.len()];
        named.iter().for_each(|&id| of_symbol[id] = next());
        Self { of_section, of_symbol, named, first_global: count - global_count, count }
    }

    /// The index of whatever a symbol resolves to, or 0 if that is not in the output.
    pub fn index(&self, link: &Link<'_>, id: SymbolId) -> u32 {
        match link.program.symbols[id].kind {
            SymbolKind::Section => link
                .program
                .role_of(id)
                .and_then(|role| link.layout.find(role))
                .map_or(0, |output| self.of_section[output]),
            _ => self.of_symbol[link.resolution.of(id)],
        }
    }

    /// Encodes the table, given the section index of each code and data section and of each table.
    pub fn encode<'a>(
        &self,
        link: &Link<'a>,
        section_indices: &IndexVec<OutputId, u32>,
        tables: &[(Name<'a>, u32)],
        strings: &mut StringTable<'a>,
    ) -> SymbolTable {
        let (program, layout) = (&link.program, &link.layout);
        let mut table = SymbolTable {
            entries: Vec::with_capacity(self.count as usize * write::size::SYMBOL as usize),
            section_indices: Vec::with_capacity(self.count as usize * write::size::SECTION_INDEX as usize),
        };
        let mut add = |symbol: elf::Symbol| {
            table.section_indices.extend(write::symbol(&mut table.entries, &symbol).to_le_bytes())
        };
        let of_section = |name, index| elf::Symbol {
            name,
            kind: SymbolType::SECTION,
            home: Home::Section(index),
            ..Default::default()
        };

        add(elf::Symbol::default());
        // A function's name is the tail of its code section's.
        let mut function_names = index_vec![None; program.functions.len()];
        for (id, section) in layout.sections.iter_enumerated().filter(|&(id, _)| self.of_section[id] != 0) {
            let name = Name::of_section(program, section.role);
            let offset = strings.add(name);
            if let Role::Code(function) = section.role {
                function_names[function] = Some((offset + name.prefix.len() as u32, section_indices[id]));
            }
            add(of_section(offset, section_indices[id]));
        }
        tables.iter().for_each(|&(name, index)| add(of_section(strings.add(name), index)));

        for &id in &self.named {
            let symbol = &program.symbols[id];
            let (name, home) =
                match program.function_named_by(id).and_then(|function| function_names[function]) {
                    Some((name, section)) => (name, Home::Section(section)),
                    None => {
                        let section = output_role(link, id).and_then(|role| layout.find(role));
                        (
                            strings.add(Name::plain(symbol.name)),
                            section.map_or(Home::Undefined, |id| Home::Section(section_indices[id])),
                        )
                    }
                };
            add(elf::Symbol {
                name,
                kind: match symbol.kind {
                    SymbolKind::Function => SymbolType::FUNCTION,
                    SymbolKind::Variable => SymbolType::OBJECT,
                    SymbolKind::Section => SymbolType::SECTION,
                    SymbolKind::Image(kind) | SymbolKind::Other(kind) => kind,
                },
                binding: binding(link, id),
                flags: symbol.flags.without_space(),
                home,
                value: value(link, id),
                size: symbol.size,
            });
        }
        table
    }
}

/// The role of the output section that a symbol is listed under.
fn output_role<'a>(link: &Link<'a>, id: SymbolId) -> Option<Role<'a>> {
    match link.layout.shared_homes.get(&id) {
        Some(&role) => Some(role),
        None if link.program.symbols[id].home == Home::Common => Some(Role::Global),
        None => link.program.role_of(id),
    }
}

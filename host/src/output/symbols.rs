//! The output's symbol tables.

use std::ops::Range;

use cubin::Image;
use cubin::elf::{self, Binding, Home, Space, SymbolType, names, write};
use foldhash::HashMap;
use index_vec::{IndexVec, index_vec};

use super::numbering::{Entry, SymbolNumbers, Table, binding};
use super::strings::{Name, StringTable};
use crate::link::Linked;
use crate::link::layout::OutputId;
use crate::model::{Role, SymbolId, SymbolKind};

/// Where one image's sections are in the section table. Zero stands for none.
#[derive(Default)]
pub struct SectionIndices {
    pub outputs: IndexVec<OutputId, u32>,
    pub tables: HashMap<Table, u32>,
}

/// Part of a symbol table and of its table of extended section indices.
#[derive(Default)]
pub struct SymbolTable {
    pub entries: Vec<u8>,
    pub section_indices: Vec<u8>,
    /// One more than the index of the last local symbol.
    pub locals_end: u32,
}

impl Table {
    pub fn name(self, link: &Linked<'_, '_>) -> Name<'static> {
        Name::fixed(match self {
            Self::ToolNote => names::TOOL_NOTE,
            Self::CudaNote if link.format.conventions().has_cuda_note => names::CUDA_NOTE,
            Self::CudaNote => names::LEGACY_CUDA_NOTE,
            Self::CallGraph => names::CALLGRAPH,
            Self::Prototypes => names::PROTOTYPE,
            Self::RelocationActions => names::RELOCATION_ACTIONS,
        })
    }
}

/// Adds the symbols' names to `strings`, and returns their offsets for each image.
pub fn add_names<'a>(
    link: &Linked<'_, 'a>,
    numbers: &SymbolNumbers,
    strings: &mut StringTable<'a>,
) -> Vec<Vec<u32>> {
    let (program, layout) = (&link.program, &link.layout);
    // A function's name is the tail of its code section's, unless prototypes follow the names: then
    // the Mercury call tables are the same as nvlink's only if each name is there once, and whole.
    let is_plain = link.format.has_capsule && !link.format.conventions().prototypes_come_first;
    let mut seen = HashMap::default();
    let mut add_name = |name: Name<'a>| {
        if is_plain { *seen.entry(name).or_insert_with(|| strings.add(name)) } else { strings.add(name) }
    };
    let mut tails = index_vec![None; program.functions.len()];
    let mut add = |entry: &Entry| match *entry {
        Entry::Null => 0,
        Entry::Table(table) => add_name(table.name(link)),
        Entry::Section(id) => {
            let role = layout.sections[id].role;
            let image = if is_plain && matches!(role, Role::Pool(_)) { Image::Mercury } else { Image::Sass };
            let name = Name::of_section_symbol(program, role, image);
            let offset = add_name(name);
            if let (Role::Code(function), false) = (role, is_plain) {
                tails[function] = Some(offset + name.prefix.len() as u32);
            }
            offset
        }
        Entry::Named(id) => program
            .function_named_by(id)
            .and_then(|function| tails[function])
            .unwrap_or_else(|| add_name(Name::plain(program.symbols[id].name))),
    };
    let mut offsets = vec![numbers.entries.iter().map(&mut add).collect::<Vec<_>>()];
    if link.format.has_capsule {
        let rename = |(entry, &offset): (&Entry, &u32)| match *entry {
            Entry::Section(id) if layout.sections[id].role.bank().is_some() => {
                add_name(Name::of_section_symbol(program, layout.sections[id].role, Image::Mercury))
            }
            _ => offset,
        };
        offsets.push(numbers.entries[..numbers.common_count].iter().zip(&offsets[0]).map(rename).collect());
    }
    offsets
}

/// Encodes a `range` of the symbols. `indices` has an entry for each image. A section without a twin serves both.
pub fn encode(
    link: &Linked<'_, '_>,
    numbers: &SymbolNumbers,
    names: &[u32],
    range: Range<usize>,
    indices: &[SectionIndices],
    image: Image,
) -> SymbolTable {
    let (of_image, machine) = (&indices[image as usize], &indices[Image::Sass as usize]);
    let of_output =
        |id: OutputId| if of_image.outputs[id] == 0 { machine.outputs[id] } else { of_image.outputs[id] };
    let of_section =
        |index| elf::Symbol { kind: SymbolType::SECTION, home: Home::Section(index), ..Default::default() };
    // Only the finalizer counts the shared variables that the linker has made local.
    let counts_localised = link.format.has_capsule && link.format.conventions().sorts_localised_shared;
    let mut table = SymbolTable {
        entries: Vec::with_capacity(range.len() * write::size::SYMBOL as usize),
        section_indices: Vec::with_capacity(range.len() * write::size::SECTION_INDEX as usize),
        locals_end: 0,
    };
    for ((end, entry), &name) in
        (range.start as u32 + 1..).zip(&numbers.entries[range.clone()]).zip(&names[range])
    {
        let symbol = match *entry {
            Entry::Null => elf::Symbol::default(),
            Entry::Section(id) => of_section(of_output(id)),
            Entry::Table(table) => {
                of_section(*of_image.tables.get(&table).unwrap_or(&machine.tables[&table]))
            }
            Entry::Named(id) => {
                let otherwise = if link.program.symbols[id].home == Home::Common {
                    Home::Common
                } else {
                    Home::Undefined
                };
                let section = output_role(link, id).and_then(|role| link.layout.find(role));
                elf::Symbol {
                    home: section.map_or(otherwise, |id| Home::Section(of_output(id))),
                    ..named(link, numbers, id, image)
                }
            }
        };
        let is_local = match *entry {
            Entry::Named(id) if !counts_localised && link.program.symbols[id].key.is_some() => false,
            Entry::Named(id) => binding(link, id) == Binding::LOCAL,
            _ => true,
        };
        if is_local
            && (end as usize <= numbers.common_count || link.format.conventions().counts_trailing_locals)
        {
            table.locals_end = end;
        }
        table
            .section_indices
            .extend(write::symbol(&mut table.entries, &elf::Symbol { name, ..symbol }).to_le_bytes());
    }
    table
}

/// All of a symbol but its name and home.
fn named(link: &Linked<'_, '_>, numbers: &SymbolNumbers, id: SymbolId, image: Image) -> elf::Symbol {
    let (symbol, layout) = (&link.program.symbols[id], &link.layout);
    let (own_value, mut size) = link.program.extent(id, image);
    let function = link.program.unaliased(id);
    if link.format.has_capsule
        && image == Image::Sass
        && link.format.conventions().sizes_first_alias
        && numbers.index(id) < numbers.index(function)
    {
        size = link.program.symbols[function].size;
    }
    let keeps_space = image == Image::Mercury || link.format.is_relocatable;
    let kind = match symbol.kind {
        SymbolKind::Function => SymbolType::FUNCTION,
        SymbolKind::Variable if keeps_space => SymbolType::CUDA_OBJECT,
        SymbolKind::Other(SymbolType::OBJECT) if link.format.has_capsule => SymbolType::CUDA_OBJECT,
        SymbolKind::Variable => SymbolType::OBJECT,
        SymbolKind::Section => SymbolType::SECTION,
        SymbolKind::Image(kind) | SymbolKind::Other(kind) => kind,
    };
    let value = match (symbol.flags.space(), image) {
        (Space::SHARED | Space::RESERVED_SHARED, _) if link.format.is_relocatable => own_value,
        (Space::SHARED, Image::Sass) => layout.debug_address(link.format, id),
        (Space::SHARED, Image::Mercury) => layout.offset(&link.program, id, image).unwrap_or(0),
        _ => layout.offset(&link.program, id, image).filter(|_| symbol.is_defined()).unwrap_or(own_value),
    };
    let flags = if keeps_space { symbol.flags } else { symbol.flags.without_space() };
    let flags = if symbol.flags.space() == Space::SHARED && !link.options.debug && !link.format.is_relocatable
    {
        flags.internal()
    } else {
        flags
    };
    elf::Symbol { kind, binding: binding(link, id), flags, value, size, ..Default::default() }
}

/// The role of the output section that a symbol is listed under.
fn output_role<'a>(link: &Linked<'_, 'a>, id: SymbolId) -> Option<Role<'a>> {
    match link.layout.shared_homes.get(&id) {
        Some(&role) => Some(role),
        None if link.program.symbols[id].home == Home::Common && !link.format.is_relocatable => {
            Some(Role::Global)
        }
        None => match link.program.role_of(id)? {
            Role::Parameters(copy) => link
                .resolution
                .function(&link.program, link.program.functions[copy].symbol)
                .map(Role::Parameters),
            role => Some(role),
        },
    }
}

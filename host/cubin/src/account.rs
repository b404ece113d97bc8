//! Says what each byte of a cubin is, and which function or variable it is there for.

use std::ops::Range;

use crate::elf::write::size;
use crate::elf::{File, Home, SectionHeader, SectionType, SymbolType, flags, names};
use crate::{Image, Result};

/// How the names start of the sections that hold the PTX for debuggers.
pub const EMBEDDED_PTX: &str = ".nv_debug_ptx_txt";
/// The name of a function follows these in the names of its sections.
const OF_FUNCTION: [&str; 7] = [
    names::CODE,
    names::FUNCTION_INFO,
    names::PARAMETERS,
    names::POOL,
    names::KERNEL_SHARED,
    names::MERCURY_POOL,
    names::MERCURY_IMAGE_SLOTS,
];

/// What bytes are.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
#[allow(missing_docs)]
pub enum Kind {
    Code,
    Capsule,
    Data,
    Constants,
    Parameters,
    EmbeddedPtx,
    Lines,
    Frames,
    OtherDebug,
    Relocations,
    Symbols,
    Names,
    Attributes,
    Headers,
    Padding,
    Other,
}

/// What they are there for.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Owner<'a> {
    /// A function or variable.
    Symbol(&'a [u8]),
    /// The module whose PTX is in the section of this name.
    Ptx(&'a [u8]),
    /// The cubin as a whole.
    None,
}

/// Some bytes of the file.
#[allow(missing_docs)]
pub struct Item<'a> {
    pub kind: Kind,
    pub owner: Owner<'a>,
    pub size: u64,
}

/// A function or variable that the cubin defines.
#[allow(missing_docs)]
pub struct Definition<'a> {
    pub name: &'a [u8],
    pub size: u64,
    /// Whether it is a global variable that starts as zeros, and so has no bytes in the file.
    pub is_zero_filled: bool,
}

/// All of a cubin.
pub struct Account<'a> {
    /// Their sizes add up to the file's.
    pub items: Vec<Item<'a>>,
    #[allow(missing_docs)]
    pub definitions: Vec<Definition<'a>>,
}

/// The bytes that something says are its own. Claims may overlap.
struct Claim<'a> {
    range: Range<u64>,
    kind: Kind,
    owner: Owner<'a>,
}

/// Reads a cubin.
pub fn of<'a>(file: &File<'a>) -> Result<Account<'a>> {
    file.check_extent()?;
    let sections: Vec<_> = file.sections().collect();
    // The bytes that no precise claim takes go to a broad one, and failing that they are padding.
    let (mut precise, mut broad, mut definitions) = (Vec::new(), Vec::new(), Vec::new());
    let tables = file.tables();
    for range in [0..size::FILE_HEADER, tables.segments] {
        broad.push(Claim { range, kind: Kind::Headers, owner: Owner::None });
    }
    for (header_start, section) in (tables.sections..).step_by(size::SECTION_HEADER as usize).zip(&sections) {
        let name = file.name(section)?;
        let (kind, owner) = (kind_of(section, name), owner_of(name));
        precise.push(Claim {
            range: header_start..header_start + size::SECTION_HEADER,
            kind: Kind::Headers,
            owner,
        });
        precise.push(name_claim(tables.section_names + u64::from(section.name), name, owner));
        if section.kind != SectionType::NULL {
            let size = file.contents(section)?.len() as u64;
            broad.push(Claim { range: section.offset..section.offset.saturating_add(size), kind, owner });
        }
    }
    for (index, table) in (0..).zip(&sections) {
        if !matches!(table.kind, SectionType::SYMTAB | SectionType::MERCURY_SYMTAB) {
            continue;
        }
        let (symbols, strings) = (file.symbols_to_copy(index)?, file.section(table.link)?);
        for number in 0..symbols.count() {
            let symbol = symbols.get(number)?;
            let name = symbols.string(symbol.name)?;
            let Home::Section(home) = symbol.home else { continue };
            let home = file.section(home)?;
            let holder = owner_of(file.name(&home)?);
            let is_named = holder == Owner::None && symbol.kind != SymbolType::SECTION;
            let owner = if is_named { Owner::Symbol(name) } else { holder };
            let entry = table.offset + u64::from(number) * size::SYMBOL;
            precise.push(Claim { range: entry..entry + size::SYMBOL, kind: Kind::Symbols, owner });
            precise.push(name_claim(strings.offset.saturating_add(symbol.name.into()), name, owner));
            if table.kind != SectionType::SYMTAB || owner != Owner::Symbol(name) {
                continue;
            }
            let is_zero_filled = file.name_has_shape(&home, names::GLOBAL, 0);
            definitions.push(Definition { name, size: symbol.size, is_zero_filled });
            let end = symbol.value.saturating_add(symbol.size);
            if is_named && end <= file.contents(&home)?.len() as u64 && !home.is_zero_filled() {
                let kind = kind_of(&home, file.name(&home)?);
                precise.push(Claim { range: home.offset + symbol.value..home.offset + end, kind, owner });
            }
        }
    }
    Ok(Account { items: settle(precise, broad, file.size() as u64), definitions })
}

fn name_claim<'a>(start: u64, name: &[u8], owner: Owner<'a>) -> Claim<'a> {
    Claim { range: start..start.saturating_add(name.len() as u64 + 1), kind: Kind::Names, owner }
}

/// Gives each byte to the claim that starts first.
fn without_overlap(mut claims: Vec<Claim<'_>>, file_size: u64) -> Vec<Claim<'_>> {
    claims.sort_by_key(|claim| claim.range.start);
    let mut end = 0;
    claims.retain_mut(|claim| {
        claim.range = claim.range.start.max(end)..claim.range.end.min(file_size);
        if !claim.range.is_empty() {
            end = claim.range.end;
        }
        !claim.range.is_empty()
    });
    claims
}

fn settle<'a>(precise: Vec<Claim<'a>>, broad: Vec<Claim<'a>>, file_size: u64) -> Vec<Item<'a>> {
    let precise = without_overlap(precise, file_size);
    let mut items = Vec::new();
    for Claim { range, kind, owner } in without_overlap(broad, file_size) {
        let later = &precise[precise.partition_point(|claim| claim.range.end <= range.start)..];
        let mut size = range.end - range.start;
        for claim in later.iter().take_while(|claim| claim.range.start < range.end) {
            size -= claim.range.end.min(range.end) - claim.range.start.max(range.start);
        }
        items.push(Item { kind, owner, size });
    }
    for Claim { range, kind, owner } in precise {
        items.push(Item { kind, owner, size: range.end - range.start });
    }
    let size = file_size - items.iter().map(|item| item.size).sum::<u64>();
    items.push(Item { kind: Kind::Padding, owner: Owner::None, size });
    items
}

/// The name of the machine code's section that this one is the twin of, or has the relocations of.
fn stem(mut name: &[u8]) -> &[u8] {
    for prefix in [names::MERCURY, names::CAPSULE, names::RESOLVED_RELA, names::RELA, names::REL] {
        name = name.strip_prefix(prefix.as_bytes()).unwrap_or(name);
    }
    name
}

fn owner_of(section: &[u8]) -> Owner<'_> {
    let stem = stem(section);
    if stem.starts_with(EMBEDDED_PTX.as_bytes()) {
        return Owner::Ptx(stem);
    }
    let function = OF_FUNCTION.iter().find_map(|prefix| stem.strip_prefix(prefix.as_bytes()));
    function.filter(|_| stem != names::RESERVED_SHARED.as_bytes()).map_or(Owner::None, Owner::Symbol)
}

fn kind_of(section: &SectionHeader, name: &[u8]) -> Kind {
    use SectionType as Type;
    let starts_with = |prefix: &str| stem(name).starts_with(prefix.as_bytes());
    match section.kind {
        Type::REL | Type::RELA | Type::MERCURY_RELA | Type::RESOLVED_RELA | Type::RELOCATION_ACTIONS => {
            Kind::Relocations
        }
        Type::SYMTAB | Type::MERCURY_SYMTAB | Type::SYMTAB_SHNDX => Kind::Symbols,
        Type::STRTAB => Kind::Names,
        Type::INFO | Type::MERCURY_INFO | Type::COMPAT | Type::NOTE => Kind::Attributes,
        Type::CALLGRAPH | Type::MERCURY_CALLGRAPH | Type::PROTOTYPE | Type::MERCURY_PROTOTYPE => {
            Kind::Attributes
        }
        Type::CAPSULE => Kind::Capsule,
        _ if section.flags & flags::EXECUTE != 0 && section.image() == Image::Sass => Kind::Code,
        _ if starts_with(names::PARAMETERS) => Kind::Parameters,
        _ if starts_with(".nv.constant") => Kind::Constants,
        _ if starts_with(names::GLOBAL) => Kind::Data,
        _ if starts_with(EMBEDDED_PTX) => Kind::EmbeddedPtx,
        _ if starts_with(names::DEBUG_LINE) || starts_with(names::SASS_LINE) => Kind::Lines,
        _ if starts_with(names::DEBUG_FRAME) => Kind::Frames,
        _ if starts_with(".debug_") || starts_with(".nv_debug") => Kind::OtherDebug,
        _ => Kind::Other,
    }
}

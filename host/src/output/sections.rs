//! The output's section table: what each section is called, what it links to and what fills it.

use cubin::elf::write::{self, size};
use cubin::elf::{CodeInfo, Relocation, SectionHeader, SectionType, SymbolType, flags, names};
use cubin::note::{self, CudaNote};
use cubin::reloc::{ACTION_TABLE, RelocationType};
use cubin::{callgraph, compat};
use index_vec::{IndexVec, index_vec};

use super::attributes::Attributes;
use super::call_tables;
use super::strings::{Name, StringTable};
use super::symbols::SymbolNumbers;
use crate::diagnostics::{Diagnostic, catalogue};
use crate::link::layout::{OutputId, OutputSection};
use crate::link::{Link, TOOLKIT_VERSION};
use crate::model::{Role, SymbolKind};

pub const SECTION_NAMES: u32 = 1;
const STRINGS: u32 = 2;
const SYMBOLS: u32 = 3;
const WORD_ALIGN: u64 = 4;

/// Every section, in file order. Only file offsets are still to be decided.
pub struct Plan<'a> {
    /// Row 0 is the null section.
    pub rows: Vec<Row<'a>>,
    pub cuda_note: u32,
}

pub struct Row<'a> {
    pub header: SectionHeader,
    pub body: Body<'a>,
}

/// Where a section's bytes come from.
pub enum Body<'a> {
    Bytes(Vec<u8>),
    Strings(Vec<Name<'a>>),
    /// The input sections that the layout puts in it.
    Parts(OutputId),
}

/// The tables that go with one code or data section.
#[derive(Default)]
struct Companions {
    attributes: Option<Vec<u8>>,
    rel: Vec<u8>,
    rela: Vec<u8>,
}

struct Planner<'p, 'a> {
    link: &'p Link<'a>,
    numbers: &'p SymbolNumbers,
    rows: Vec<Row<'a>>,
    section_names: StringTable<'a>,
    /// Each code and data section's index, and its name's offset once another name ends in it.
    indices: IndexVec<OutputId, u32>,
    name_offsets: IndexVec<OutputId, Option<u32>>,
    /// Rows whose `sh_info` is to be a code or data section's index.
    info_links: Vec<(u32, OutputId)>,
    /// The tables that have a section symbol.
    named_tables: Vec<(Name<'a>, u32)>,
}

/// Sections are grouped by this rank, so that each segment is one run of them.
fn rank(role: Role<'_>) -> u8 {
    match role {
        Role::Debug(_) => 0,
        Role::Parameters(_) | Role::Pool(_) | Role::UserConstants => 1,
        Role::Code(_) => 2,
        Role::GlobalInit => 3,
        Role::KernelShared(_) | Role::OtherShared | Role::Global => 4,
    }
}

pub fn plan<'a>(link: &Link<'a>) -> Result<Plan<'a>, Diagnostic> {
    let sections = &link.layout.sections;
    let has_prototypes = call_tables::has_prototypes(link);
    let numbers = SymbolNumbers::new(link, 4 + usize::from(has_prototypes));
    let attributes = Attributes::new(link, &numbers);
    let mut order: Vec<_> = sections.indices().collect();
    order.sort_by_key(|&id| rank(sections[id].role));
    let mut companions =
        link.workers.map(&order, 512, |&id| companions(link, &numbers, &attributes, &sections[id]));
    let (debug, loaded) =
        order.split_at(order.partition_point(|&id| matches!(sections[id].role, Role::Debug(_))));

    let mut planner = Planner::new(link, &numbers);
    debug.iter().for_each(|&id| planner.add_output(id));
    let cuda_note = planner.add_notes();
    if let Some(bytes) = attributes.of_program() {
        planner.add_table(Name::fixed(names::INFO), symbol_table_header(SectionType::INFO, 0), bytes);
    }
    planner.add_compat(cuda_note);
    for (&id, companions) in order.iter().zip(&mut companions) {
        companions.attributes.take().into_iter().for_each(|bytes| planner.add_attributes(id, bytes));
    }
    let mut strings = StringTable::new();
    planner.add_call_tables(&mut strings, has_prototypes);
    for (&id, companions) in order.iter().zip(companions) {
        planner.add_relocations(id, SectionType::REL, companions.rel);
        planner.add_relocations(id, SectionType::RELA, companions.rela);
    }
    loaded.iter().for_each(|&id| planner.add_output(id));
    Ok(Plan { rows: planner.finish(strings)?, cuda_note })
}

fn companions(
    link: &Link<'_>,
    numbers: &SymbolNumbers,
    attributes: &Attributes<'_, '_>,
    section: &OutputSection<'_>,
) -> Companions {
    let (program, layout) = (&link.program, &link.layout);
    let mut companions = Companions::default();
    if let Role::Code(function) = section.role {
        companions.attributes = attributes.of_function(function);
    }
    for &part in &section.parts {
        let start = layout.section_offsets[part].unwrap_or(0);
        for relocation in link.fixups[part].for_driver.iter().rev() {
            let table = if relocation.addend.is_some() { &mut companions.rela } else { &mut companions.rel };
            let moved = Relocation {
                offset: start + relocation.offset,
                ..relocation.against(numbers.index(link, relocation.symbol))
            };
            write::relocation(table, &moved);
        }
    }
    for &image in layout.images.iter().filter(|_| section.has_slots) {
        let kind = match program.symbols[image].kind {
            SymbolKind::Image(SymbolType::SURFACE) => RelocationType::SURF_HEADER_INDEX,
            SymbolKind::Image(SymbolType::SAMPLER) => RelocationType::SAMP_HEADER_INDEX,
            _ => RelocationType::TEX_HEADER_INDEX,
        };
        let offset = layout.offset(program, image).unwrap_or(0);
        write::relocation(
            &mut companions.rel,
            &Relocation { offset, kind, symbol: numbers.index(link, image), addend: None },
        );
    }
    companions
}

/// The header of a table whose entries name symbols.
fn symbol_table_header(kind: SectionType, entry_size: u64) -> SectionHeader {
    SectionHeader { kind, link: SYMBOLS, align: WORD_ALIGN, entry_size, ..SectionHeader::default() }
}

impl<'p, 'a> Planner<'p, 'a> {
    /// Starts with the string and symbol tables, which [`Planner::finish`] fills.
    fn new(link: &'p Link<'a>, numbers: &'p SymbolNumbers) -> Self {
        let count = link.layout.sections.len();
        let mut planner = Self {
            link,
            numbers,
            rows: Vec::with_capacity(3 * count + 16),
            section_names: StringTable::new(),
            indices: index_vec![0; count],
            name_offsets: index_vec![None; count],
            info_links: Vec::new(),
            named_tables: Vec::new(),
        };
        planner.rows.push(Row { header: SectionHeader::default(), body: Body::Bytes(Vec::new()) });
        let strings = SectionHeader { kind: SectionType::STRTAB, align: 1, ..SectionHeader::default() };
        planner.add_table(Name::fixed(names::SECTION_NAMES), strings, Vec::new());
        planner.add_table(Name::fixed(names::STRINGS), strings, Vec::new());
        let symbols = symbol_table_header(SectionType::SYMTAB, size::SYMBOL);
        let symbols =
            SectionHeader { link: STRINGS, info: numbers.first_global, align: write::TABLE_ALIGN, ..symbols };
        planner.add_table(Name::fixed(names::SYMBOLS), symbols, Vec::new());
        planner
    }

    fn add_row(&mut self, header: SectionHeader, body: Body<'a>) -> u32 {
        self.rows.push(Row { header, body });
        self.rows.len() as u32 - 1
    }

    fn add_table(&mut self, name: Name<'a>, header: SectionHeader, bytes: Vec<u8>) -> u32 {
        let header = SectionHeader { name: self.section_names.add(name), size: bytes.len() as u64, ..header };
        self.add_row(header, Body::Bytes(bytes))
    }

    fn add_named_table(&mut self, name: &'static str, header: SectionHeader, bytes: Vec<u8>) -> u32 {
        let index = self.add_table(Name::fixed(name), header, bytes);
        self.named_tables.push((Name::fixed(name), index));
        index
    }

    /// Returns the index of the CUDA note.
    fn add_notes(&mut self) -> u32 {
        let (modules, arch) = (&self.link.program.modules, self.link.options.arch);
        let mut tools = note::tool_note(
            "warpld",
            concat!("warpld ", env!("CARGO_PKG_VERSION")),
            "",
            &format!("-arch {arch}"),
        );
        modules.iter().for_each(|module| tools.extend(module.tool_notes));
        let header =
            SectionHeader { kind: SectionType::NOTE, align: note::ALIGN, ..SectionHeader::default() };
        let tools = self.add_named_table(
            names::TOOL_NOTE,
            SectionHeader { flags: flags::TOOL_NOTE, ..header },
            tools,
        );

        let virtual_arch =
            modules.iter().map(|module| module.note.virtual_arch).min().unwrap_or(arch.number as u16);
        let note = CudaNote { virtual_arch, toolkit: TOOLKIT_VERSION }.to_bytes();
        self.add_named_table(
            names::CUDA_NOTE,
            SectionHeader { flags: flags::CUDA_NOTE, link: tools, ..header },
            note,
        )
    }

    fn add_compat(&mut self, cuda_note: u32) {
        let arch = self.link.options.arch;
        if arch.has_compat() {
            let bytes = compat::merge(arch, self.link.program.modules.iter().map(|module| module.compat));
            let header =
                SectionHeader { kind: SectionType::COMPAT, align: WORD_ALIGN, ..SectionHeader::default() };
            let index = self.add_table(Name::fixed(names::COMPAT), header, bytes);
            let note = &mut self.rows[cuda_note as usize].header;
            (note.flags, note.info) = (note.flags | flags::INFO_LINK, index);
        }
    }

    fn add_attributes(&mut self, code: OutputId, bytes: Vec<u8>) {
        let name = Name { prefix: names::FUNCTION_INFO, ..self.name(code) };
        let index = self.add_table(
            name,
            SectionHeader { flags: flags::INFO_LINK, ..symbol_table_header(SectionType::INFO, 0) },
            bytes,
        );
        self.info_links.push((index, code));
    }

    fn add_call_tables(&mut self, strings: &mut StringTable<'a>, has_prototypes: bool) {
        let tables = call_tables::build(self.link, self.numbers, strings);
        self.add_named_table(
            names::CALLGRAPH,
            symbol_table_header(SectionType::CALLGRAPH, callgraph::ROW_SIZE),
            tables.graph,
        );
        if has_prototypes {
            self.add_named_table(
                names::PROTOTYPE,
                symbol_table_header(SectionType::PROTOTYPE, callgraph::ROW_SIZE),
                tables.prototypes,
            );
        }
        let header = SectionHeader {
            kind: SectionType::RELOCATION_ACTIONS,
            align: 8,
            entry_size: 8,
            ..SectionHeader::default()
        };
        self.add_named_table(names::RELOCATION_ACTIONS, header, ACTION_TABLE.to_vec());
    }

    fn add_relocations(&mut self, target: OutputId, kind: SectionType, bytes: Vec<u8>) {
        if bytes.is_empty() {
            return;
        }
        let (outer, entry_size) =
            if kind == SectionType::REL { (names::REL, size::REL) } else { (names::RELA, size::RELA) };
        // nvlink leaves the flag off the relocations that it makes for image slots.
        let flags = if self.link.layout.sections[target].has_slots { 0 } else { flags::INFO_LINK };
        let header =
            SectionHeader { flags, align: write::TABLE_ALIGN, ..symbol_table_header(kind, entry_size) };
        let index = self.add_table(Name { outer, ..self.name(target) }, header, bytes);
        self.name_offsets[target] = Some(self.rows[index as usize].header.name + outer.len() as u32);
        self.info_links.push((index, target));
    }

    fn name(&self, id: OutputId) -> Name<'a> {
        Name::of_section(&self.link.program, self.link.layout.sections[id].role)
    }

    fn add_output(&mut self, id: OutputId) {
        let (link, section) = (self.link, &self.link.layout.sections[id]);
        let (kind, flags) = match section.role {
            Role::Debug(_) => (SectionType::PROGBITS, 0),
            Role::Parameters(_) | Role::Pool(_) | Role::UserConstants => {
                (SectionType::PROGBITS, flags::ALLOC)
            }
            Role::Code(_) => (SectionType::PROGBITS, flags::ALLOC | flags::EXECUTE),
            Role::GlobalInit => (SectionType::PROGBITS, flags::ALLOC | flags::WRITE),
            Role::KernelShared(_) | Role::OtherShared | Role::Global => {
                (SectionType::NOBITS, flags::ALLOC | flags::WRITE)
            }
        };
        let name = self.name_offsets[id].unwrap_or_else(|| self.section_names.add(self.name(id)));
        let mut header = SectionHeader {
            name,
            kind,
            flags,
            size: section.size,
            align: section.align,
            ..SectionHeader::default()
        };
        if let Role::Code(function) = section.role {
            let function = &link.program.functions[function];
            header.link = SYMBOLS;
            header.info = CodeInfo {
                symbol: self.numbers.index(link, function.symbol),
                registers: function.header_registers,
            }
            .pack();
        } else if let Some(code) =
            section.role.owner().and_then(|kernel| link.layout.find(Role::Code(kernel)))
        {
            header.flags |= flags::INFO_LINK;
            self.info_links.push((self.rows.len() as u32, code));
        }
        self.indices[id] = self.add_row(header, Body::Parts(id));
    }

    /// Fills in what depends on the sections' indices.
    fn finish(mut self, mut strings: StringTable<'a>) -> Result<Vec<Row<'a>>, Diagnostic> {
        for &(row, target) in &self.info_links {
            self.rows[row as usize].header.info = self.indices[target];
        }
        let symbols = self.numbers.encode(self.link, &self.indices, &self.named_tables, &mut strings);
        if self.rows.len() as u32 >= write::EXTENDED_SECTION_COUNT {
            let header = symbol_table_header(SectionType::SYMTAB_SHNDX, size::SECTION_INDEX);
            self.add_table(Name::fixed(names::SYMBOL_SECTIONS), header, symbols.section_indices);
        }
        if !strings.fits() || !self.section_names.fits() || self.numbers.count > CodeInfo::MAX_SYMBOL {
            let problem = catalogue::UNWRITABLE_OUTPUT.with("The program is too large for a cubin");
            return Err(
                problem.note(format!("the format holds {} symbols and 4 GiB of names", CodeInfo::MAX_SYMBOL))
            );
        }
        let mut fill = |index: u32, size, body| {
            let row = &mut self.rows[index as usize];
            (row.header.size, row.body) = (size, body);
        };
        fill(SECTION_NAMES, self.section_names.size, Body::Strings(self.section_names.names));
        fill(STRINGS, strings.size, Body::Strings(strings.names));
        fill(SYMBOLS, symbols.entries.len() as u64, Body::Bytes(symbols.entries));
        Ok(self.rows)
    }
}

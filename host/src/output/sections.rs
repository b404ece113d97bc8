//! The output's section table: what each section is called, what it links to and what fills it.

use cubin::elf::write::{self, size};
use cubin::elf::{CodeInfo, SectionHeader, SectionType, flags, names};
use cubin::reloc::ACTION_TABLE;
use cubin::{Image, callgraph, capsule, note};
use index_vec::{IndexVec, index_vec};

use super::attributes::Attributes;
use super::call_tables::{self, CallTables};
use super::numbering::{SymbolNumbers, Table, is_last};
use super::strings::{Name, StringTable};
use super::symbols::{self, SectionIndices};
use super::{notes, relocations};
use crate::diagnostics::{Diagnostic, catalogue};
use crate::link::Link;
use crate::link::layout::OutputId;
use crate::model::{Role, SectionId};

pub const SECTION_NAMES: u32 = 1;
const STRINGS: u32 = 2;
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
    /// The input sections that the layout puts in it, or their twins.
    Parts(OutputId, Image),
    /// The twin of `code`, whose own index it has to name.
    Capsule {
        code: SectionId,
        index: u32,
    },
    /// It lies on top of the section with this index.
    SameAs(u32),
}

struct Planner<'p, 'a> {
    link: &'p Link<'a>,
    numbers: &'p SymbolNumbers,
    rows: Vec<Row<'a>>,
    section_names: StringTable<'a>,
    /// For each image so far.
    indices: Vec<SectionIndices>,

    /// The image being planned, and its symbol table.
    image: Image,
    symbols: u32,
    /// The offset of each section's name, once another name ends in it.
    name_offsets: IndexVec<OutputId, Option<u32>>,
    /// Rows whose `sh_info` is to be a code or data section's index.
    info_links: Vec<(u32, OutputId)>,
}

/// Sections are grouped by this rank, so that each segment is one run of them.
fn rank(link: &Link<'_>, id: OutputId) -> u8 {
    match link.layout.sections[id].role {
        Role::Debug(_) => 0,
        _ if is_last(link, id) => 5,
        Role::Parameters(_) | Role::Pool(_) | Role::UserConstants => 1,
        Role::Code(_) => 2,
        Role::GlobalInit => 3,
        Role::KernelShared(_) | Role::OtherShared | Role::ReservedShared | Role::Global => 4,
    }
}

pub fn plan<'a>(link: &Link<'a>) -> Result<Plan<'a>, Diagnostic> {
    let numbers = SymbolNumbers::new(link);
    let mut strings = StringTable::new();
    let early = link
        .format
        .conventions()
        .prototypes_come_first
        .then(|| call_tables::build(link, &numbers, &mut strings));
    let symbol_names = symbols::add_names(link, &numbers, &mut strings);
    let calls = early.unwrap_or_else(|| call_tables::build(link, &numbers, &mut strings));

    let mut order: Vec<_> = link.layout.sections.indices().collect();
    order.sort_by_cached_key(|&id| rank(link, id));
    let mut planner = Planner::new(link, &numbers);
    let mut symbol_tables = Vec::new();
    for &image in link.format.images() {
        order.retain(|&id| image == Image::Sass || link.layout.sections[id].twin_size.is_some());
        symbol_tables.push(planner.add_image(image, &order, &calls));
    }
    for ((&image, row), names) in link.format.images().iter().zip(symbol_tables).zip(symbol_names) {
        planner.fill_symbols(image, row, &names);
    }
    planner.finish(strings)
}

impl<'p, 'a> Planner<'p, 'a> {
    /// Starts with the string tables, which [`Planner::finish`] fills.
    fn new(link: &'p Link<'a>, numbers: &'p SymbolNumbers) -> Self {
        let mut planner = Self {
            link,
            numbers,
            rows: Vec::with_capacity((3 * link.layout.sections.len() + 16) * link.format.images().len()),
            section_names: StringTable::new(),
            indices: Vec::new(),
            image: Image::Sass,
            symbols: 0,
            name_offsets: IndexVec::new(),
            info_links: Vec::new(),
        };
        planner.rows.push(Row { header: SectionHeader::default(), body: Body::Bytes(Vec::new()) });
        let strings = SectionHeader { kind: SectionType::STRTAB, align: 1, ..SectionHeader::default() };
        planner.add_table(Name::fixed(names::SECTION_NAMES), strings, Vec::new());
        planner.add_table(Name::fixed(names::STRINGS), strings, Vec::new());
        planner
    }

    /// Returns the row of the image's symbol table, which is filled once all sections have indices.
    fn add_image(&mut self, image: Image, order: &[OutputId], calls: &CallTables) -> u32 {
        let (link, numbers, sections) = (self.link, self.numbers, &self.link.layout.sections);
        (self.image, self.name_offsets) = (image, index_vec![None; sections.len()]);
        self.indices.push(SectionIndices { outputs: index_vec![0; sections.len()], ..Default::default() });
        let attributes = Attributes::new(link, numbers, image);
        let mut companions = link.workers.map(order, 512, |&id| {
            let records = if let Role::Code(function) = sections[id].role {
                attributes.of_function(function)
            } else {
                None
            };
            (records, relocations::build(link, numbers, &sections[id], image))
        });
        let (debug, loaded) =
            order.split_at(order.partition_point(|&id| matches!(sections[id].role, Role::Debug(_))));

        let header = SectionHeader {
            link: STRINGS,
            align: write::TABLE_ALIGN,
            ..self.header(SectionType::SYMTAB, size::SYMBOL)
        };
        self.symbols = self.add_table(Name::fixed(names::SYMBOLS).within(image), header, Vec::new());
        debug.iter().for_each(|&id| self.add_output(id));
        if image == Image::Sass && !link.format.is_legacy() {
            self.add_notes();
        }
        if let Some(bytes) = attributes.of_program() {
            self.add_table(Name::fixed(names::INFO).within(image), self.header(SectionType::INFO, 0), bytes);
        }
        for (&id, (records, _)) in order.iter().zip(&mut companions) {
            records.take().into_iter().for_each(|bytes| self.add_attributes(id, bytes));
        }
        self.add_call_tables(calls);
        for (&id, (_, tables)) in order.iter().zip(companions) {
            // The finalizer fills in a jump table only if the machine code's image has a table for that.
            let is_expected = link.format.has_capsule
                && sections[id]
                    .parts
                    .iter()
                    .any(|&part| !link.fixups.of(part, Image::Mercury).for_driver.is_empty());
            for (kind, bytes) in [
                (SectionType::REL, tables.rel),
                (SectionType::RELA, tables.rela),
                (SectionType::RESOLVED_RELA, tables.resolved),
            ] {
                if !bytes.is_empty() || kind == SectionType::RELA && is_expected {
                    self.add_relocations(id, kind, bytes);
                }
            }
        }
        loaded.iter().for_each(|&id| self.add_output(id));
        for (row, target) in self.info_links.drain(..) {
            self.rows[row as usize].header.info = self.indices[image as usize].outputs[target];
        }
        self.symbols
    }

    /// The header of a table whose entries name symbols.
    fn header(&self, kind: SectionType, entry_size: u64) -> SectionHeader {
        SectionHeader {
            kind: kind.within(self.image),
            link: self.symbols,
            align: WORD_ALIGN,
            entry_size,
            ..SectionHeader::default()
        }
    }

    fn add_row(&mut self, mut header: SectionHeader, body: Body<'a>) -> u32 {
        header.flags |= if self.image == Image::Mercury { flags::MERCURY } else { 0 };
        self.rows.push(Row { header, body });
        self.rows.len() as u32 - 1
    }

    fn add_table(&mut self, name: Name<'a>, header: SectionHeader, bytes: Vec<u8>) -> u32 {
        let header = SectionHeader { name: self.section_names.add(name), size: bytes.len() as u64, ..header };
        self.add_row(header, Body::Bytes(bytes))
    }

    fn add_named_table(&mut self, table: Table, header: SectionHeader, bytes: Vec<u8>) -> u32 {
        let index = self.add_table(table.name(self.link).within(self.image), header, bytes);
        self.indices[self.image as usize].tables.insert(table, index);
        index
    }

    fn add_notes(&mut self) {
        let link = self.link;
        let header =
            SectionHeader { kind: SectionType::NOTE, align: note::ALIGN, ..SectionHeader::default() };
        let tools = self.add_named_table(
            Table::ToolNote,
            SectionHeader { flags: flags::TOOL_NOTE, ..header },
            notes::tools(link),
        );
        let cuda = self.add_named_table(
            Table::CudaNote,
            SectionHeader { flags: flags::CUDA_NOTE, link: tools, ..header },
            notes::cuda(link),
        );
        if link.format.has_compat() {
            let header =
                SectionHeader { kind: SectionType::COMPAT, align: WORD_ALIGN, ..SectionHeader::default() };
            let index = self.add_table(Name::fixed(names::COMPAT), header, notes::compat(link));
            let note = &mut self.rows[cuda as usize].header;
            (note.flags, note.info) = (note.flags | flags::INFO_LINK, index);
        }
    }

    fn add_attributes(&mut self, code: OutputId, bytes: Vec<u8>) {
        let name = Name { prefix: names::FUNCTION_INFO, ..self.name(code) }.within(self.image);
        let index = self.add_table(
            name,
            SectionHeader { flags: flags::INFO_LINK, ..self.header(SectionType::INFO, 0) },
            bytes,
        );
        self.info_links.push((index, code));
    }

    fn add_call_tables(&mut self, calls: &CallTables) {
        let format = self.link.format;
        if self.image == Image::Mercury && !format.conventions().has_mercury_call_tables {
            return;
        }
        self.add_named_table(
            Table::CallGraph,
            self.header(SectionType::CALLGRAPH, callgraph::ROW_SIZE),
            calls.graph.clone(),
        );
        if self.numbers.has_prototypes {
            self.add_named_table(
                Table::Prototypes,
                self.header(SectionType::PROTOTYPE, callgraph::ROW_SIZE),
                calls.prototypes.clone(),
            );
        }
        if format.has_relocation_actions() {
            let header = SectionHeader {
                kind: SectionType::RELOCATION_ACTIONS,
                align: 8,
                entry_size: 8,
                ..SectionHeader::default()
            };
            self.add_named_table(Table::RelocationActions, header, ACTION_TABLE.to_vec());
        }
    }

    fn add_relocations(&mut self, target: OutputId, kind: SectionType, bytes: Vec<u8>) {
        let (outer, entry_size) = match (kind, self.image) {
            (SectionType::REL, _) => (names::REL, size::REL),
            (SectionType::RELA, Image::Sass) => (names::RELA, size::RELA),
            (SectionType::RELA, Image::Mercury) => (names::MERCURY_RELA, size::RELA),
            _ => (names::RESOLVED_RELA, size::RELA),
        };
        // nvlink leaves the flag off the relocations that it makes for image slots.
        let is_for_slots = kind == SectionType::REL && self.link.layout.sections[target].has_slots;
        let flags = if is_for_slots { 0 } else { flags::INFO_LINK };
        let header = SectionHeader { flags, align: write::TABLE_ALIGN, ..self.header(kind, entry_size) };
        let index = self.add_table(Name { outer, ..self.name(target) }, header, bytes);
        if self.image == Image::Sass {
            self.name_offsets[target] = Some(self.rows[index as usize].header.name + outer.len() as u32);
        }
        self.info_links.push((index, target));
    }

    fn name(&self, id: OutputId) -> Name<'a> {
        Name::of_section(&self.link.program, self.link.layout.sections[id].role, self.image)
    }

    fn add_output(&mut self, id: OutputId) {
        let (link, image, section) = (self.link, self.image, &self.link.layout.sections[id]);
        let (kind, flags) = kind_and_flags(link, section.role, image);
        let name = self.name_offsets[id].unwrap_or_else(|| self.section_names.add(self.name(id)));
        let size = section.twin_size.filter(|_| image == Image::Mercury).unwrap_or(section.size);
        let mut header =
            SectionHeader { name, kind, flags, size, align: section.align, ..SectionHeader::default() };
        if let Role::Code(id) = section.role {
            let function = &link.program.functions[id];
            header.link = self.symbols;
            header.info = CodeInfo {
                symbol: self.numbers.index(link, function.symbol),
                registers: function.header_registers,
            }
            .pack();
            if link.format.is_legacy() {
                header.flags |= flags::of_barriers(link.resources.barriers(link, id));
            }
        } else if let Some(code) =
            section.role.owner().and_then(|kernel| link.layout.find(Role::Code(kernel)))
        {
            header.flags |= flags::INFO_LINK;
            self.info_links.push((self.rows.len() as u32, code));
        }
        let machine = self.indices[Image::Sass as usize].outputs[id];
        let body = match (image, section.role) {
            (Image::Sass, _) => Body::Parts(id, image),
            (_, Role::Code(function)) => {
                header.align = capsule::ALIGN;
                Body::Capsule { code: link.program.functions[function].code, index: machine }
            }
            (_, Role::Parameters(_) | Role::ReservedShared) => Body::Bytes(Vec::new()),
            (_, Role::UserConstants | Role::GlobalInit) => Body::SameAs(machine),
            (_, Role::Debug(_)) if section.parts.iter().all(|&part| is_same_in_both(link, part)) => {
                Body::SameAs(machine)
            }
            _ => Body::Parts(id, image),
        };
        self.indices[image as usize].outputs[id] = self.add_row(header, body);
    }

    fn fill_symbols(&mut self, image: Image, row: u32, names: &[u32]) {
        (self.image, self.symbols) = (image, row);
        let table = symbols::encode(self.link, self.numbers, names, &self.indices, image);
        if self.rows.len() as u32 >= write::EXTENDED_SECTION_COUNT {
            let header = self.header(SectionType::SYMTAB_SHNDX, size::SECTION_INDEX);
            self.add_table(Name::fixed(names::SYMBOL_SECTIONS).within(image), header, table.section_indices);
        }
        let row = &mut self.rows[row as usize];
        (row.header.info, row.header.size) = (table.locals_end, table.entries.len() as u64);
        row.body = Body::Bytes(table.entries);
    }

    fn finish(mut self, strings: StringTable<'a>) -> Result<Plan<'a>, Diagnostic> {
        if !strings.fits()
            || !self.section_names.fits()
            || self.numbers.entries.len() > CodeInfo::MAX_SYMBOL as usize
        {
            let problem = catalogue::UNWRITABLE_OUTPUT.with("The program is too large for a cubin");
            return Err(
                problem.note(format!("the format holds {} symbols and 4 GiB of names", CodeInfo::MAX_SYMBOL))
            );
        }
        for (index, table) in [(SECTION_NAMES, self.section_names), (STRINGS, strings)] {
            let row = &mut self.rows[index as usize];
            (row.header.size, row.body) = (table.size, Body::Strings(table.names));
        }
        let cuda_note = self.indices[Image::Sass as usize].tables.get(&Table::CudaNote).copied().unwrap_or(0);
        Ok(Plan { rows: self.rows, cuda_note })
    }
}

fn is_same_in_both(link: &Link<'_>, id: SectionId) -> bool {
    let section = &link.program.sections[id];
    std::ptr::eq(section.contents, section.contents_in(Image::Mercury))
        && link.fixups.of(id, Image::Sass).patches == link.fixups.of(id, Image::Mercury).patches
}

fn kind_and_flags(link: &Link<'_>, role: Role<'_>, image: Image) -> (SectionType, u64) {
    use SectionType as Type;
    const DATA: u64 = flags::ALLOC | flags::WRITE;
    let bank = Type::of_bank(role.bank().unwrap_or_default());
    // The types in a linked cubin, in a relocatable one and in the Mercury image.
    let (linked, relocatable, twin, flags) = match role {
        Role::Debug(_) => (Type::PROGBITS, Type::PROGBITS, Type::PROGBITS, 0),
        Role::Code(_) if image == Image::Mercury => return (Type::CAPSULE, 0),
        Role::Code(_) => return (Type::PROGBITS, flags::ALLOC | flags::EXECUTE),
        Role::Parameters(_) => (Type::PROGBITS, bank, Type::MERCURY_IMAGE_SLOTS, flags::ALLOC),
        Role::Pool(_) => (Type::PROGBITS, bank, Type::MERCURY_POOL, flags::ALLOC),
        Role::UserConstants => (Type::PROGBITS, bank, Type::MERCURY_USER_CONSTANTS, flags::ALLOC),
        Role::GlobalInit => (Type::PROGBITS, Type::GLOBAL_INIT, Type::GLOBAL_INIT, DATA),
        Role::Global => (Type::NOBITS, Type::GLOBAL, Type::GLOBAL, DATA),
        Role::KernelShared(_) | Role::OtherShared => (Type::NOBITS, Type::SHARED, Type::SHARED, DATA),
        Role::ReservedShared => (Type::NOBITS, Type::RESERVED_SHARED, Type::RESERVED_SHARED, DATA),
    };
    match image {
        Image::Mercury => (twin, flags),
        Image::Sass if link.format.is_relocatable => (relocatable, flags),
        Image::Sass => (linked, flags),
    }
}

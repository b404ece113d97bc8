//! The output's section table: what each section is called, what it links to and what fills it.

use cubin::elf::write::{self, size};
use cubin::elf::{CodeInfo, SectionHeader, SectionType, flags, names};
use cubin::reloc::ACTION_TABLE;
use cubin::{Image, callgraph, capsule, note};
use index_vec::{IndexVec, index_vec};

use super::call_tables::{self, CallTables};
use super::companions::{Companions, RELOCATION_KINDS};
use super::numbering::{SymbolNumbers, Table};
use super::strings::{Name, StringTable};
use super::symbols::{self, SectionIndices};
use super::{notes, relocations};
use crate::base::diagnostics::{Diagnostic, catalogue};
use crate::link::Linked;
use crate::link::layout::OutputId;
use crate::model::{Role, SectionId};

pub const SECTION_NAMES: u32 = 1;
const STRINGS: u32 = 2;
const WORD_ALIGN: u64 = 4;
const SYMBOLS_PER_CHUNK: usize = 2048;

/// Every section, in file order. Only file offsets are still to be decided.
pub struct Plan<'a> {
    /// Row 0 is the null section.
    pub rows: Vec<Row<'a>>,
    pub cuda_note: u32,
    pub numbers: SymbolNumbers,
}

pub struct Row<'a> {
    pub header: SectionHeader,
    pub body: Body<'a>,
}

/// Where a section's bytes come from.
pub enum Body<'a> {
    Bytes(Vec<u8>),
    /// Bytes that several threads have made.
    Chunks(Vec<Vec<u8>>),
    Strings(Vec<Name<'a>>),
    Relocations(relocations::Table),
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
    link: &'p Linked<'p, 'a>,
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

pub fn plan<'a>(link: &Linked<'_, 'a>) -> Result<Plan<'a>, Diagnostic> {
    let numbers = SymbolNumbers::new(link);
    let companions: Vec<_> =
        link.format.images().iter().map(|&image| Companions::new(link, &numbers, image)).collect();
    let mut planner = Planner::new(link, &numbers);
    let add_images = || Vec::from_iter(companions.into_iter().map(|image| planner.add_image(image)));
    let add_strings = || {
        let mut strings = StringTable::new();
        let come_first = link.format.conventions().prototypes_come_first;
        let early = come_first.then(|| call_tables::build(link, &numbers, &mut strings));
        let symbol_names = symbols::add_names(link, &numbers, &mut strings);
        let calls = early.unwrap_or_else(|| call_tables::build(link, &numbers, &mut strings));
        (strings, symbol_names, calls)
    };
    let (symbol_tables, (strings, symbol_names, calls)) = link.join(add_images, add_strings);
    for ((&image, row), names) in link.format.images().iter().zip(symbol_tables).zip(symbol_names) {
        planner.fill_call_tables(image, &calls);
        planner.fill_symbols(image, row, &names);
    }
    let cuda_note = planner.indices[Image::Sass as usize].tables.get(&Table::CudaNote).copied().unwrap_or(0);
    Ok(Plan { rows: planner.finish(strings)?, cuda_note, numbers })
}

impl<'p, 'a> Planner<'p, 'a> {
    /// Starts with the string tables, which [`Planner::finish`] fills.
    fn new(link: &'p Linked<'p, 'a>, numbers: &'p SymbolNumbers) -> Self {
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
    fn add_image(&mut self, Companions { image, order, of_program, mut of_sections }: Companions) -> u32 {
        let (link, sections) = (self.link, &self.link.layout.sections);
        (self.image, self.name_offsets) = (image, index_vec![None; sections.len()]);
        self.indices.push(SectionIndices { outputs: index_vec![0; sections.len()], ..Default::default() });
        let (debug, loaded) =
            order.split_at(order.partition_point(|&id| matches!(sections[id].role, Role::Debug(_))));

        let header = SectionHeader {
            link: STRINGS,
            align: write::TABLE_ALIGN,
            ..self.header(SectionType::SYMTAB, size::SYMBOL)
        };
        self.symbols = self.add_table(Name::fixed(names::SYMBOLS).within(image), header, Vec::new());
        for &id in debug.iter() {
            self.add_output(id);
        }
        if image == Image::Sass && !link.format.is_legacy() {
            self.add_notes();
        }
        if of_program.iter().any(|bytes| !bytes.is_empty()) {
            let row = self.add_table(
                Name::fixed(names::INFO).within(image),
                self.header(SectionType::INFO, 0),
                Vec::new(),
            );
            self.fill(row, of_program);
        }
        for (&id, (records, _)) in order.iter().zip(&mut of_sections) {
            if let Some(bytes) = records.take() {
                self.add_attributes(id, bytes);
            }
        }
        self.add_call_tables();
        for (&target, (_, sizes)) in order.iter().zip(of_sections) {
            // The finalizer fills in a jump table only if the machine code's image has a table for that.
            let is_expected = || {
                let mut twins =
                    sections[target].parts.iter().map(|&part| link.fixups.of(part, Image::Mercury));
                link.format.has_capsule
                    && twins.any(|fixups| !fixups.rel.is_empty() || !fixups.rela.is_empty())
            };
            for (kind, size) in RELOCATION_KINDS.into_iter().zip(sizes) {
                if size != 0 || kind == SectionType::RELA && is_expected() {
                    self.add_relocations(relocations::Table { target, image, kind }, size);
                }
            }
        }
        for &id in loaded.iter() {
            self.add_output(id);
        }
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

    fn add_call_tables(&mut self) {
        let format = self.link.format;
        if self.image == Image::Mercury && !format.conventions().has_mercury_call_tables {
            return;
        }
        self.add_named_table(
            Table::CallGraph,
            self.header(SectionType::CALLGRAPH, callgraph::ROW_SIZE),
            Vec::new(),
        );
        if self.numbers.has_prototypes {
            self.add_named_table(
                Table::Prototypes,
                self.header(SectionType::PROTOTYPE, callgraph::ROW_SIZE),
                Vec::new(),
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

    fn fill_call_tables(&mut self, image: Image, calls: &CallTables) {
        for (table, bytes) in [(Table::CallGraph, &calls.graph), (Table::Prototypes, &calls.prototypes)] {
            if let Some(&row) = self.indices[image as usize].tables.get(&table) {
                self.fill(row, vec![bytes.clone()]);
            }
        }
    }

    fn fill(&mut self, row: u32, chunks: Vec<Vec<u8>>) {
        let row = &mut self.rows[row as usize];
        row.header.size = chunks.iter().map(|chunk| chunk.len() as u64).sum();
        row.body = Body::Chunks(chunks);
    }

    fn add_relocations(&mut self, table: relocations::Table, size: u64) {
        let relocations::Table { target, image, kind } = table;
        let outer = match (kind, image) {
            (SectionType::REL, _) => names::REL,
            (SectionType::RELA, Image::Sass) => names::RELA,
            (SectionType::RELA, Image::Mercury) => names::MERCURY_RELA,
            _ => names::RESOLVED_RELA,
        };
        // nvlink leaves the flag off the relocations that it makes for image slots.
        let is_for_slots = kind == SectionType::REL && self.link.layout.sections[target].has_slots;
        let flags = if is_for_slots { 0 } else { flags::INFO_LINK };
        let name = self.section_names.add(Name { outer, ..self.name(target) });
        let header = SectionHeader {
            name,
            flags,
            size,
            align: write::TABLE_ALIGN,
            ..self.header(kind, table.entry_size())
        };
        let index = self.add_row(header, Body::Relocations(table));
        if image == Image::Sass {
            self.name_offsets[target] = Some(name + outer.len() as u32);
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
                symbol: self.numbers.index(function.symbol),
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
        let (link, starts) = (self.link, Vec::from_iter((0..names.len()).step_by(SYMBOLS_PER_CHUNK)));
        let chunks = link.workers.map(&starts, 1, |&start| {
            let range = start..names.len().min(start + SYMBOLS_PER_CHUNK);
            symbols::encode(link, self.numbers, names, range, &self.indices, image)
        });
        self.rows[row as usize].header.info = chunks.iter().map(|chunk| chunk.locals_end).max().unwrap_or(0);
        let (entries, section_indices) =
            chunks.into_iter().map(|chunk| (chunk.entries, chunk.section_indices)).unzip();
        self.fill(row, entries);
        if self.rows.len() as u32 >= write::EXTENDED_SECTION_COUNT {
            let header = self.header(SectionType::SYMTAB_SHNDX, size::SECTION_INDEX);
            let row = self.add_table(Name::fixed(names::SYMBOL_SECTIONS).within(image), header, Vec::new());
            self.fill(row, section_indices);
        }
    }

    fn finish(mut self, strings: StringTable<'a>) -> Result<Vec<Row<'a>>, Diagnostic> {
        self.section_names.add(Name::fixed(crate::base::STAMP));
        if !strings.fits()
            || !self.section_names.fits()
            || self.numbers.entries.len() > CodeInfo::MAX_SYMBOL as usize
        {
            let problem = catalogue::UNWRITABLE_OUTPUT.with("The program is too large for a cubin");
            return Err(problem
                .note(format!("the format holds {} symbols and 4 GiB of names", CodeInfo::MAX_SYMBOL))
                .cure("split it into several device links"));
        }
        for (index, table) in [(SECTION_NAMES, self.section_names), (STRINGS, strings)] {
            let row = &mut self.rows[index as usize];
            (row.header.size, row.body) = (table.size, Body::Strings(table.names));
        }
        Ok(self.rows)
    }
}

fn is_same_in_both(link: &Linked<'_, '_>, id: SectionId) -> bool {
    let section = &link.program.sections[id];
    std::ptr::eq(section.contents, section.contents_in(Image::Mercury))
        && link.fixups.of(id, Image::Sass).patches == link.fixups.of(id, Image::Mercury).patches
}

pub fn kind_and_flags(link: &Linked<'_, '_>, role: Role<'_>, image: Image) -> (SectionType, u64) {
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

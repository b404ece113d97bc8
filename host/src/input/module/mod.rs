//! Turns one cubin into the model.
//!
//! Every index, size and alignment is checked here, so later phases can trust the model. An input of a link must be
//! understood in full. A finished cubin may hold anything, since all but its code is carried through as it is.

mod finished;
mod mercury;
mod symbols;
mod tables;

use bumpalo_herd::Member;
use cubin::elf::{self, Bank, CodeInfo, Home, SectionHeader, SectionType, SymbolType, flags, names};
use cubin::{Image, Result, limits, malformed, unknown};
use index_vec::IndexVec;

use super::Finished;
use crate::base::storage::Bytes;
use crate::model::{Function, FunctionId, ModuleId, NameId, Names, Program, Role, Section, SectionId};

/// A program of this one module. `image` is the file's bytes if they last, and otherwise empty. Its
/// Mercury image is read only if `wants_capsule`.
pub fn read<'a>(
    file: &elf::File<'_>,
    image: Bytes<'a>,
    name: &str,
    wants_capsule: bool,
    names: &Names<'a>,
    arena: &Member<'a>,
) -> Result<Program<'a>> {
    let mut reader = Reader::new(file, image, false, names, arena)?;
    reader.functions()?;
    reader.data_sections()?;
    reader.symbols()?;
    reader.check_section_names()?;
    let mut module = reader.tables(name)?;
    reader.check_dynamic_alignments(module.note.release)?;
    if wants_capsule && file.has_capsule() {
        module.mercury = Some(reader.mercury()?);
    }
    reader.program.modules.push(module);
    Ok(reader.program)
}

/// Like [`read`], for any cubin whose code is to be printed or edited in place.
pub fn read_finished<'a>(
    file: &elf::File<'_>,
    image: Bytes<'a>,
    name: &str,
    names: &Names<'a>,
    arena: &Member<'a>,
) -> Result<(Program<'a>, Finished)> {
    if !file.is_cuda() {
        malformed!("it is not a cubin");
    }
    let mut reader = Reader::new(file, image, true, names, arena)?;
    reader.functions()?;
    reader.data_sections()?;
    reader.symbols()?;
    let module = reader.tables(name)?;
    reader.complete_call_graph();
    reader.complete_variables();
    reader.program.modules.push(module);
    let finished = reader.finished();
    Ok((reader.program, finished))
}

struct Reader<'r, 'a> {
    is_finished: bool,
    file: &'r elf::File<'r>,
    image: Bytes<'a>,
    /// Each section's contents, in the file.
    originals: IndexVec<SectionId, &'r [u8]>,
    table: elf::Symbols<'r>,
    names: &'r Names<'a>,
    arena: &'r Member<'a>,
    program: Program<'a>,
    /// The model's section for each ELF section. Tables have none.
    section_ids: Vec<Option<SectionId>>,
    /// The prototypes met so far, with their offsets in the string table.
    prototypes: Vec<(u32, NameId)>,
}

fn is_code(section: &SectionHeader) -> bool {
    section.kind == SectionType::PROGBITS && section.flags & flags::EXECUTE != 0
}

fn alignment(align: u64) -> Result<u64> {
    if align > limits::ALIGN || !align.max(1).is_power_of_two() {
        malformed!("it asks for the impossible alignment {align:#x}");
    }
    Ok(align.max(1))
}

impl<'r, 'a> Reader<'r, 'a> {
    fn new(
        file: &'r elf::File<'r>,
        image: Bytes<'a>,
        is_finished: bool,
        names: &'r Names<'a>,
        arena: &'r Member<'a>,
    ) -> Result<Self> {
        file.check_extent()?;
        let Some(table) = file.sections().position(|section| section.kind == SectionType::SYMTAB) else {
            malformed!("it has no symbol table");
        };
        Ok(Self {
            is_finished,
            file,
            image,
            originals: IndexVec::with_capacity(file.sections().len() / 2),
            table: file.symbols_to_copy(table as u32)?,
            names,
            arena,
            program: Program::default(),
            prototypes: Vec::new(),
            section_ids: vec![None; file.sections().len()],
        })
    }

    fn has_fixed_offsets(&self) -> bool {
        self.file.file_type() == elf::FileType::EXTENSIBLE
    }

    fn keep(&self, contents: &[u8]) -> &'a [u8] {
        self.image.find(contents).map_or_else(|| &*self.arena.alloc_slice_copy(contents), |found| found.data)
    }

    fn add_section(&mut self, index: usize, header: &SectionHeader, role: Role<'a>) -> Result<SectionId> {
        if header.size > limits::SIZE {
            malformed!("{} has the impossible size {:#x}", self.file.describe(header), header.size);
        }
        let contents = self.file.contents(header)?;
        self.originals.push(contents);
        let id = self.program.sections.push(Section {
            module: ModuleId::new(0),
            role,
            align: alignment(header.align)?,
            size: header.size,
            contents: self.keep(contents),
            relocations: Vec::new(),
            twin: None,
            is_vacated: false,
        });
        self.section_ids[index] = Some(id);
        Ok(id)
    }

    /// Functions are numbered in the order of their symbols, which is the order that nvlink writes them in.
    /// Those of a finished cubin keep the order that they have.
    fn functions(&mut self) -> Result<()> {
        let mut code: Vec<_> =
            self.file.sections().enumerate().filter(|(_, section)| is_code(section)).collect();
        if !self.is_finished {
            code.sort_by_key(|(_, section)| CodeInfo::unpack(section.info).symbol);
        }
        self.program.functions.reserve(code.len());
        self.program.sections.reserve(self.originals.raw.capacity());
        for (index, header) in code {
            let info = CodeInfo::unpack(header.info);
            let symbol = self.table.get(info.symbol)?;
            if symbol.kind != SymbolType::FUNCTION || symbol.home != Home::Section(index as u32) {
                malformed!("{} does not name its function", self.file.describe(&header));
            }
            let code = self.add_section(index, &header, Role::Code(self.program.functions.next_idx()))?;
            self.program.functions.push(Function::new(info, code));
        }
        Ok(())
    }

    fn section_id(&self, index: u32) -> Option<SectionId> {
        *self.section_ids.get(index as usize)?
    }

    /// The function whose code section `header` links to.
    fn owner(&self, header: &SectionHeader) -> Result<FunctionId> {
        match self.section_id(header.info).map(|id| self.program.sections[id].role) {
            Some(Role::Code(function)) => Ok(function),
            _ => malformed!("{} belongs to no function", self.file.describe(header)),
        }
    }

    fn data_sections(&mut self) -> Result<()> {
        for (index, header) in self.file.sections().enumerate() {
            let role = if self.is_finished { self.role_by_name(&header)? } else { self.role(&header)? };
            let Some(role) = role else { continue };
            let id = self.add_section(index, &header, role)?;
            let Some(owner) = role.owner() else { continue };
            let is_kernel = self.table.get(self.program.functions[owner].symbol.raw())?.flags.is_kernel();
            let function = &mut self.program.functions[owner];
            let slot = match role {
                Role::Pool(_) => &mut function.pool,
                Role::Parameters(_) if is_kernel => &mut function.parameters,
                Role::KernelShared(_) if is_kernel => &mut function.shared,
                _ if self.is_finished => continue,
                _ => malformed!("{} belongs to a function that is not a kernel", self.file.describe(&header)),
            };
            if slot.replace(id).is_some() {
                malformed!("{} is there twice", self.file.describe(&header));
            }
        }
        Ok(())
    }

    /// `None` for code, which is read already, and for tables.
    fn role(&self, header: &SectionHeader) -> Result<Option<Role<'a>>> {
        use SectionType as Type;
        let is_owned = header.info != 0;
        Ok(Some(match (header.kind, header.kind.bank()) {
            _ if is_code(header) || header.image() == Image::Mercury => return Ok(None),
            (Type::NULL | Type::SYMTAB | Type::SYMTAB_SHNDX | Type::STRTAB | Type::REL | Type::RELA, _) => {
                return Ok(None);
            }
            (Type::NOTE | Type::INFO | Type::CALLGRAPH | Type::PROTOTYPE | Type::COMPAT, _) => {
                return Ok(None);
            }
            (Type::RELOCATION_ACTIONS | Type::RESOLVED_RELA, _) => return Ok(None),
            (Type::RESERVED_SHARED, _) if self.file.name_has_shape(header, names::RESERVED_SHARED, 0) => {
                Role::ReservedShared
            }
            (Type::GLOBAL, _) => Role::Global,
            (Type::GLOBAL_INIT, _) => Role::GlobalInit,
            (Type::SHARED, _) if is_owned => Role::KernelShared(self.owner(header)?),
            (Type::SHARED, _) => Role::OtherShared,
            (_, Some(Bank::PARAMETERS)) => Role::Parameters(self.owner(header)?),
            (_, Some(Bank::POOL)) => Role::Pool(self.owner(header)?),
            (_, Some(Bank::USER)) if !is_owned => Role::UserConstants,
            (Type::PROGBITS, _) if header.flags == 0 => {
                let name = self.file.name(header)?;
                limits::check("bytes in the name of a debug section", name.len() as u64, limits::DEBUG_NAME)?;
                Role::Debug(self.arena.alloc_slice_copy(name))
            }
            (kind, _) => {
                unknown!("warpld does not know how to link {} of type {kind}", self.file.describe(header))
            }
        }))
    }

    /// The output names a function's sections after the function, so the input must do the same.
    fn check_section_names(&self) -> Result<()> {
        for (header, id) in self.file.sections().zip(&self.section_ids) {
            let (prefix, owner) = match id.map(|id| self.program.sections[id].role) {
                Some(Role::Code(owner)) => (names::CODE, owner),
                Some(Role::Parameters(owner)) => (names::PARAMETERS, owner),
                Some(Role::Pool(owner)) => (names::POOL, owner),
                Some(Role::KernelShared(owner)) => (names::KERNEL_SHARED, owner),
                _ => continue,
            };
            if !self.file.name_has_shape(&header, prefix, self.program.function_symbol(owner).name.len()) {
                malformed!("{} is not named after its function", self.file.describe(&header));
            }
        }
        Ok(())
    }
}

//! Turns one relocatable cubin into the model.
//!
//! Every index, size and alignment is checked here, so later phases can trust the model.

use bumpalo_herd::Member;
use cubin::callgraph::{self, Part};
use cubin::elf::{self, Bank, Binding, CodeInfo, Home, SectionHeader, SectionType, SymbolType, flags, names};
use cubin::info::{Attribute, Records};
use cubin::note::CudaNote;
use cubin::{Result, malformed};

use super::Bytes;
use crate::model::{
    Function, FunctionId, Module, ModuleId, NameId, Names, Program, Role, Section, SectionId, Symbol,
    SymbolId, SymbolKind,
};

/// Far above any real alignment, and low enough that padding cannot exhaust memory.
pub const MAX_ALIGN: u64 = 1 << 24;
/// More than any GPU has, and low enough that sums of sizes cannot overflow.
pub const MAX_SIZE: u64 = 1 << 40;

/// A program of this one module.
pub fn read<'a>(
    file: &elf::File<'a>,
    image: Bytes<'a>,
    name: &str,
    names: &Names<'a>,
    arena: &Member<'a>,
) -> Result<Program<'a>> {
    let Some(table) = file.sections().position(|section| section.kind == SectionType::SYMTAB) else {
        malformed!("it has no symbol table");
    };
    let mut reader = Reader {
        file,
        table: file.symbols(table as u32)?,
        names,
        arena,
        program: Program::default(),
        section_ids: vec![None; file.sections().len()],
    };
    reader.functions()?;
    reader.data_sections()?;
    reader.symbols()?;
    reader.check_section_names()?;
    let module = reader.tables(image, name)?;
    reader.program.modules.push(module);
    Ok(reader.program)
}

struct Reader<'r, 'a> {
    file: &'r elf::File<'a>,
    table: elf::Symbols<'a>,
    names: &'r Names<'a>,
    arena: &'r Member<'a>,
    program: Program<'a>,
    /// The model's section for each ELF section. Tables have none.
    section_ids: Vec<Option<SectionId>>,
}

fn is_code(section: &SectionHeader) -> bool {
    section.kind == SectionType::PROGBITS && section.flags & flags::EXECUTE != 0
}

fn alignment(align: u64) -> Result<u64> {
    if align > MAX_ALIGN || !align.max(1).is_power_of_two() {
        malformed!("it asks for the impossible alignment {align:#x}");
    }
    Ok(align.max(1))
}

impl<'a> Reader<'_, 'a> {
    fn add_section(&mut self, index: usize, header: &SectionHeader, role: Role<'a>) -> Result<SectionId> {
        if header.size > MAX_SIZE {
            malformed!("{} has the impossible size {:#x}", self.file.describe(header), header.size);
        }
        let id = self.program.sections.push(Section {
            module: ModuleId::new(0),
            role,
            align: alignment(header.align)?,
            size: header.size,
            contents: self.file.contents(header)?,
            relocations: Vec::new(),
        });
        self.section_ids[index] = Some(id);
        Ok(id)
    }

    /// Functions are numbered in the order of their symbols, which is the order that nvlink writes them in.
    fn functions(&mut self) -> Result<()> {
        let mut code: Vec<_> =
            self.file.sections().enumerate().filter(|(_, section)| is_code(section)).collect();
        code.sort_by_key(|(_, section)| CodeInfo::unpack(section.info).symbol);
        self.program.functions.reserve(code.len());
        for (index, header) in code {
            let info = CodeInfo::unpack(header.info);
            let symbol = self.table.get(info.symbol)?;
            if symbol.kind != SymbolType::FUNCTION || symbol.home != Home::Section(index as u32) {
                malformed!("{} does not name its function", self.file.describe(&header));
            }
            let code = self.add_section(index, &header, Role::Code(self.program.functions.next_idx()))?;
            self.program.functions.push(Function {
                symbol: SymbolId::from_raw(info.symbol),
                code,
                parameters: None,
                pool: None,
                shared: None,
                header_registers: info.registers,
                registers: info.registers.into(),
                frame_size: 0,
                attributes: None,
                calls: Vec::new(),
                indirect_calls: Vec::new(),
                address_uses: Vec::new(),
            });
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
            let Some(role) = self.role(&header)? else { continue };
            let id = self.add_section(index, &header, role)?;
            let Some(owner) = role.owner() else { continue };
            let is_kernel = self.table.get(self.program.functions[owner].symbol.raw())?.flags.is_kernel();
            let function = &mut self.program.functions[owner];
            let slot = match role {
                Role::Pool(_) => &mut function.pool,
                Role::Parameters(_) if is_kernel => &mut function.parameters,
                Role::KernelShared(_) if is_kernel => &mut function.shared,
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
            _ if is_code(header) => return Ok(None),
            (Type::NULL | Type::SYMTAB | Type::SYMTAB_SHNDX | Type::STRTAB | Type::REL | Type::RELA, _) => {
                return Ok(None);
            }
            (Type::NOTE | Type::INFO | Type::CALLGRAPH | Type::PROTOTYPE | Type::COMPAT, _) => {
                return Ok(None);
            }
            (Type::RELOCATION_ACTIONS, _) => return Ok(None),
            (Type::GLOBAL, _) => Role::Global,
            (Type::GLOBAL_INIT, _) => Role::GlobalInit,
            (Type::SHARED, _) if is_owned => Role::KernelShared(self.owner(header)?),
            (Type::SHARED, _) => Role::OtherShared,
            (_, Some(Bank::PARAMETERS)) => Role::Parameters(self.owner(header)?),
            (_, Some(Bank::POOL)) => Role::Pool(self.owner(header)?),
            (_, Some(Bank::USER)) if !is_owned => Role::UserConstants,
            (Type::PROGBITS, _) if header.flags == 0 => {
                Role::Debug(self.arena.alloc_slice_copy(self.file.name(header)?))
            }
            (kind, _) => {
                malformed!("warpld does not know how to link {} of type {kind}", self.file.describe(header))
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

    fn symbols(&mut self) -> Result<()> {
        self.program.symbols.reserve(self.table.count() as usize);
        for index in 0..self.table.count() {
            let symbol = self.symbol(self.table.get(index)?)?;
            self.program.symbols.push(symbol);
        }
        Ok(())
    }

    fn symbol(&self, raw: elf::Symbol) -> Result<Symbol<'a>> {
        let kind = match raw.kind {
            SymbolType::FUNCTION => SymbolKind::Function,
            SymbolType::CUDA_OBJECT => SymbolKind::Variable,
            SymbolType::OBJECT if raw.home != Home::Undefined => SymbolKind::Variable,
            SymbolType::TEXTURE | SymbolType::SAMPLER | SymbolType::SURFACE => SymbolKind::Image(raw.kind),
            SymbolType::SECTION => SymbolKind::Section,
            other => SymbolKind::Other(other),
        };
        let (name, key) = match (kind, raw.binding) {
            (SymbolKind::Section, _) => (&[][..], None),
            (_, Binding::LOCAL) => (&*self.arena.alloc_slice_copy(self.table.string(raw.name)?), None),
            (_, Binding::GLOBAL | Binding::WEAK) => {
                let key = self.intern(raw.name)?;
                (self.names.text(key), Some(key))
            }
            (_, other) => malformed!("a symbol has the unknown binding {other}"),
        };
        let home = match raw.home {
            Home::Section(index) => match self.section_id(index) {
                Some(section) => Home::Section(section),
                None if kind == SymbolKind::Section => Home::Undefined,
                None => malformed!(
                    "'{}' lies in section {index}, which holds neither code nor data",
                    crate::diagnostics::text(name)
                ),
            },
            Home::Common => Home::Common,
            Home::Undefined => Home::Undefined,
        };
        let mut symbol = Symbol {
            name,
            key,
            module: ModuleId::new(0),
            kind,
            binding: raw.binding,
            flags: raw.flags,
            home,
            value: raw.value,
            size: raw.size,
            prototype: None,
            address_taken_as: None,
        };
        self.check_placement(&mut symbol)?;
        Ok(symbol)
    }

    fn check_placement(&self, symbol: &mut Symbol<'a>) -> Result<()> {
        let section = match symbol.home {
            Home::Undefined => return Ok(()),
            Home::Common => None,
            Home::Section(id) => Some(&self.program.sections[id]),
        };
        let in_code = section.is_some_and(|section| matches!(section.role, Role::Code(_)));
        let fits = match (symbol.kind, section.filter(|section| !section.role.is_shared())) {
            (SymbolKind::Section, _) => section.is_some(),
            (SymbolKind::Image(_), _) => false,
            (SymbolKind::Function, _) if !in_code => false,
            (_, Some(section)) => {
                symbol.value.checked_add(symbol.size).is_some_and(|end| end <= section.size)
            }
            // The linker chooses the place of common and shared variables.
            (kind, None) => {
                symbol.value = alignment(symbol.value)?;
                kind == SymbolKind::Variable && symbol.size <= MAX_SIZE
            }
        };
        if !fits {
            malformed!("'{}' does not fit the section that defines it", symbol.text());
        }
        Ok(())
    }

    fn intern(&self, string: u32) -> Result<NameId> {
        Ok(self.names.intern(self.table.string(string)?, self.arena))
    }

    fn symbol_id(&self, index: u32) -> Result<SymbolId> {
        self.table.get(index).map(|_| SymbolId::from_raw(index))
    }

    fn function_id(&self, index: u32) -> Result<SymbolId> {
        match self.table.get(index)?.kind {
            SymbolType::FUNCTION => Ok(SymbolId::from_raw(index)),
            _ => malformed!("its call graph names symbol {index}, which is not a function"),
        }
    }

    fn copied(&self, header: &SectionHeader) -> Result<&'a [u8]> {
        Ok(self.arena.alloc_slice_copy(self.file.contents(header)?))
    }

    fn tables(&mut self, image: Bytes<'a>, name: &str) -> Result<Module<'a>> {
        let (mut note, mut tool_notes, mut attributes, mut compat) =
            (None, &[][..], Records::default(), Records::default());
        for header in self.file.sections() {
            match header.kind {
                SectionType::REL | SectionType::RELA => self.relocations(&header)?,
                SectionType::CALLGRAPH => self.call_graph(&header)?,
                SectionType::PROTOTYPE => self.prototypes(&header)?,
                SectionType::INFO if header.info == 0 => attributes = self.module_attributes(&header)?,
                SectionType::INFO => {
                    let owner = self.owner(&header)?;
                    self.program.functions[owner].attributes = Some(self.attributes(&header)?);
                }
                SectionType::COMPAT => compat = Records::parse(self.copied(&header)?)?,
                SectionType::NOTE if header.flags & flags::TOOL_NOTE != 0 => {
                    tool_notes = self.copied(&header)?
                }
                SectionType::NOTE if header.flags & flags::CUDA_NOTE != 0 => {
                    note = Some(CudaNote::parse(self.file.contents(&header)?)?);
                }
                SectionType::NOTE => {
                    malformed!("warpld does not know how to link {}", self.file.describe(&header))
                }
                _ => {}
            }
        }
        let Some(note) = note else { malformed!("it has no {} section", names::CUDA_NOTE) };
        let symbols = SymbolId::new(0)..self.program.symbols.next_idx();
        Ok(Module { name: name.to_owned(), image, symbols, note, tool_notes, attributes, compat })
    }

    fn attributes(&self, header: &SectionHeader) -> Result<Records<'a>> {
        let records = Records::parse(self.copied(header)?)?;
        for record in records {
            let externs = record.words().take_while(|_| record.attribute == Attribute::EXTERNS);
            externs.chain(record.subject()).try_for_each(|index| self.symbol_id(index).map(drop))?;
        }
        Ok(records)
    }

    fn module_attributes(&mut self, header: &SectionHeader) -> Result<Records<'a>> {
        let records = self.attributes(header)?;
        for record in records {
            let subject =
                record.subject().and_then(|index| self.program.function_of(SymbolId::from_raw(index)));
            match (subject, record.attribute) {
                (Some(function), Attribute::REGCOUNT) => {
                    self.program.functions[function].registers = record.number()
                }
                (Some(function), Attribute::FRAME_SIZE) => {
                    self.program.functions[function].frame_size = record.number()
                }
                _ => {}
            }
        }
        Ok(records)
    }

    fn relocations(&mut self, header: &SectionHeader) -> Result<()> {
        let Some(target) = self.section_id(header.info) else {
            malformed!(
                "{} applies to a section that holds neither code nor data",
                self.file.describe(header)
            );
        };
        let (entries, symbols) = (self.file.relocations(header)?, self.table.count());
        let section = &mut self.program.sections[target];
        section.relocations.reserve_exact(entries.size_hint().0);
        for entry in entries {
            let place = || format!("at offset {:#x} in {}", entry.offset, self.file.describe(header));
            let Some(action) = entry.kind.action() else {
                malformed!("it has the unknown relocation type {} {}", entry.kind.0, place());
            };
            if entry.offset.saturating_add(action.extent()) > section.contents.len() as u64 {
                malformed!("the relocation {} lies outside its section", place());
            }
            if entry.symbol >= symbols {
                malformed!(
                    "the relocation {} names symbol {}, but there are only {symbols}",
                    place(),
                    entry.symbol
                );
            }
            section.relocations.push(entry.against(SymbolId::from_raw(entry.symbol)));
        }
        Ok(())
    }

    fn call_graph(&mut self, header: &SectionHeader) -> Result<()> {
        callgraph::read(self.file.contents(header)?, |part, [left, right]| {
            let subject = self.function_id(left)?;
            match (part, self.program.function_of(subject)) {
                (Part::AddressTaken, _) => {
                    self.program.symbols[subject].address_taken_as = Some(self.intern(right)?)
                }
                (_, None) => malformed!(
                    "its call graph has calls from the undefined '{}'",
                    self.program.symbols[subject].text()
                ),
                // An alias is listed as calling the function that it names.
                (Part::Calls, Some(_)) if self.program.is_alias(subject) => {}
                (Part::Calls, Some(caller)) => {
                    let callee = self.function_id(right)?;
                    self.program.functions[caller].calls.push(callee);
                }
                (Part::IndirectCalls, Some(caller)) => {
                    let prototype = self.intern(right)?;
                    self.program.functions[caller].indirect_calls.push(prototype);
                }
                (Part::AddressUses, Some(user)) => {
                    let used = self.function_id(right)?;
                    self.program.functions[user].address_uses.push(used);
                }
            }
            Ok(())
        })
    }

    fn prototypes(&mut self, header: &SectionHeader) -> Result<()> {
        for [function, prototype] in callgraph::pairs(self.file.contents(header)?)? {
            let function = self.function_id(function)?;
            self.program.symbols[function].prototype = Some(self.intern(prototype)?);
        }
        Ok(())
    }
}

//! Reads any one cubin, linked or not, for printing or editing its code.
//!
//! Unlike an input of a link it may hold anything, since all but its code is carried through as it is.

use bumpalo_herd::Member;
use cubin::elf::{self, Binding, CodeInfo, Home, SectionHeader, SectionType, SymbolType, flags, names};
use cubin::info::{Attribute, Records};
use cubin::note::CudaNote;
use cubin::{Image, Release, Result, malformed};

use super::Bytes;
use crate::model::{
    Function, FunctionId, Module, ModuleId, Names, Program, Role, Section, SectionId, Symbol, SymbolId,
    SymbolKind,
};

/// A program of one module. Its symbols have the file's indices.
pub struct Standalone<'a> {
    pub program: Program<'a>,
    /// The model's section for each of the file's. Tables and the Mercury image have none.
    pub sections: Vec<Option<SectionId>>,
}

pub fn read<'a>(
    image: Bytes<'a>,
    name: &str,
    names: &Names<'a>,
    arena: &Member<'a>,
) -> Result<Standalone<'a>> {
    let file = elf::File::parse(image.data)?;
    if !file.is_cuda() {
        malformed!("it is not a cubin");
    }
    file.check_extent()?;
    let mut cubin = Standalone { program: Program::default(), sections: vec![None; file.sections().len()] };
    let own = || file.sections().enumerate().filter(|(_, header)| header.image() == Image::Sass);
    let (code, others): (Vec<_>, Vec<_>) = own().partition(|(_, header)| header.flags & flags::EXECUTE != 0);
    for (index, header) in code.into_iter().chain(others) {
        cubin.add_section(&file, index, &header)?;
    }
    if let Some((index, _)) = own().find(|(_, header)| header.kind == SectionType::SYMTAB) {
        cubin.add_symbols(&file.symbols_to_copy(index as u32)?, names, arena)?;
    }
    let program = &cubin.program;
    let is_own = |(id, function): (FunctionId, &Function<'_>)| {
        program.symbols.get(function.symbol).is_some() && program.function_of(function.symbol) == Some(id)
    };
    if !program.functions.iter_enumerated().all(is_own) {
        malformed!("one of its code sections does not name its function");
    }
    let mut attributes = Records::default();
    for (_, header) in own() {
        match (header.kind, cubin.function(&header)) {
            (SectionType::REL | SectionType::RELA, _) => cubin.add_relocations(&file, &header)?,
            (SectionType::INFO, Some(owner)) => {
                cubin.program.functions[owner].attributes = Some(Records::parse(file.contents(&header)?)?)
            }
            (SectionType::INFO, None) => attributes = Records::parse(file.contents(&header)?)?,
            _ => {}
        }
    }
    let program = &mut cubin.program;
    for record in attributes {
        let subject = record.subject().map(SymbolId::from_raw).filter(|&id| id < program.symbols.next_idx());
        match (record.attribute, subject.and_then(|id| program.function_named_by(id))) {
            (Attribute::REGCOUNT, Some(function)) => program.functions[function].registers = record.number(),
            (Attribute::FRAME_SIZE, Some(function)) => {
                program.functions[function].frame_size = record.number()
            }
            _ => {}
        }
    }
    let arch_number = file.arch_number();
    let note =
        own().find(|(_, header)| header.kind == SectionType::NOTE && header.flags & flags::CUDA_NOTE != 0);
    let note = note
        .and_then(|(_, header)| CudaNote::parse(file.contents(&header).ok()?, &[]).ok())
        .or(file.legacy_note());
    program.modules.push(Module {
        name: name.into(),
        image,
        size: file.size(),
        is_linked: file.file_type() != elf::FileType::RELOCATABLE,
        has_fixed_offsets: false,
        symbols: SymbolId::new(0)..program.symbols.next_idx(),
        arch_number,
        note: note.unwrap_or(CudaNote { virtual_arch: arch_number as u16, release: Release::REFERENCE }),
        tool_notes: &[],
        attributes,
        compat: Records::default(),
        prototypes: Vec::new(),
        mercury: None,
    });
    Ok(cubin)
}

impl<'a> Standalone<'a> {
    pub fn section(&self, index: u32) -> Option<SectionId> {
        *self.sections.get(index as usize)?
    }

    /// The function whose code a section links to.
    pub fn function(&self, header: &SectionHeader) -> Option<FunctionId> {
        if let Role::Code(function) = self.program.sections[self.section(header.info)?].role {
            Some(function)
        } else {
            None
        }
    }

    fn add_section(&mut self, file: &elf::File<'a>, index: usize, header: &SectionHeader) -> Result<()> {
        let (name, id) = (file.name(header)?, self.program.sections.next_idx());
        let is = |prefix: &str| name.starts_with(prefix.as_bytes());
        let role = match self.function(header) {
            _ if header.flags & flags::EXECUTE != 0 => {
                let info = CodeInfo::unpack(header.info);
                Role::Code(self.program.functions.push(Function::new(info, id)))
            }
            _ if header.flags == 0 && header.kind == SectionType::PROGBITS => Role::Debug(name),
            _ if header.flags & flags::ALLOC == 0 => return Ok(()),
            Some(owner) if is(names::POOL) => {
                self.program.functions[owner].pool = Some(id);
                Role::Pool(owner)
            }
            Some(owner) if is(names::PARAMETERS) => Role::Parameters(owner),
            Some(owner) if is(names::KERNEL_SHARED) => Role::KernelShared(owner),
            _ if header.flags & flags::WRITE == 0 => Role::UserConstants,
            _ if !header.is_zero_filled() => Role::GlobalInit,
            _ if is(names::GLOBAL) => Role::Global,
            _ => Role::OtherShared,
        };
        let (module, contents) = (ModuleId::new(0), file.contents(header)?);
        let (align, size) = (header.align.max(1), header.size);
        self.sections[index] = Some(self.program.sections.push(Section {
            module,
            role,
            align,
            size,
            contents,
            relocations: Vec::new(),
            twin: None,
        }));
        Ok(())
    }

    fn add_symbols(&mut self, table: &elf::Symbols<'a>, names: &Names<'a>, arena: &Member<'a>) -> Result<()> {
        for index in 0..table.count() {
            let raw = table.get(index)?;
            let name = table.string(raw.name)?;
            let kind = match raw.kind {
                SymbolType::FUNCTION => SymbolKind::Function,
                SymbolType::OBJECT | SymbolType::CUDA_OBJECT => SymbolKind::Variable,
                SymbolType::SECTION => SymbolKind::Section,
                other => SymbolKind::Other(other),
            };
            let section = if let Home::Section(index) = raw.home { self.section(index) } else { None };
            self.program.add_symbol(Symbol {
                name,
                key: (raw.binding != Binding::LOCAL).then(|| names.intern(name, arena)),
                module: ModuleId::new(0),
                kind,
                binding: raw.binding,
                flags: raw.flags,
                home: section.map_or(Home::Undefined, Home::Section),
                value: raw.value,
                size: raw.size,
                prototype: None,
                address_taken_as: None,
            });
        }
        Ok(())
    }

    fn add_relocations(&mut self, file: &elf::File<'a>, header: &SectionHeader) -> Result<()> {
        let Some(target) = self.section(header.info) else { return Ok(()) };
        let section = &mut self.program.sections[target];
        for entry in file.relocations(header)? {
            let end = entry.offset.checked_add(entry.kind.action().map_or(0, |action| action.extent()));
            if entry.symbol as usize >= self.program.symbols.len()
                || end.is_none_or(|end| end > section.contents.len() as u64)
            {
                malformed!(
                    "the relocation at offset {:#x} in {} is out of range",
                    entry.offset,
                    file.describe(header)
                );
            }
            section.relocations.push(entry.against(SymbolId::from_raw(entry.symbol)));
        }
        Ok(())
    }
}

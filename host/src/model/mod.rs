//! The program being linked: every input's sections, symbols and functions under dense ids.
//!
//! Only section contents point into the input files. All else is copied out as an input is read.

mod code;
mod join;
mod names;
mod symbol;

use std::ops::Range;

use cubin::Image;
use cubin::debug::source::{self, SourceMap};
use cubin::elf::{Bank, CodeInfo, Home, Relocation};
use cubin::info::Records;
use cubin::note::{CudaNote, ToolNote};
use index_vec::{IndexVec, define_index_type};

pub use code::{Code, index_at, isa, offset_of};
pub use names::{NameId, Names};
pub use symbol::{Provider, Symbol, SymbolKind, is_driver_function};

use crate::base::storage::Bytes;

define_index_type! { pub struct ModuleId = u32; }
define_index_type! { pub struct SectionId = u32; }
define_index_type! {
    /// One entry of one module's symbol table. A name has as many ids as it has mentions.
    pub struct SymbolId = u32;
}
define_index_type! { pub struct FunctionId = u32; }

/// Modules in link order, and their parts in the same order.
#[derive(Default)]
pub struct Program<'a> {
    pub modules: IndexVec<ModuleId, Module<'a>>,
    pub sections: IndexVec<SectionId, Section<'a>>,
    pub symbols: IndexVec<SymbolId, Symbol<'a>>,
    pub functions: IndexVec<FunctionId, Function<'a>>,
    /// Asked for most references, and small enough to stay in cache. [`Program::add_symbol`] fills it.
    places: IndexVec<SymbolId, InCode>,
}

/// How a symbol relates to the function in whose code it is defined.
#[derive(Clone, Copy, PartialEq)]
enum InCode {
    No,
    Own(FunctionId),
    Alias(FunctionId),
    Within(FunctionId),
}

/// One relocatable cubin.
pub struct Module<'a> {
    /// As messages name it: `a.o` or `libx.a:a.o`.
    pub name: String,
    /// Its file, if its sections' contents still lie there.
    pub image: Bytes<'a>,
    /// That of its file, or 0 if a pass made it.
    pub size: usize,
    /// Whether a linker or a whole-program compiler has finished it, so that it is not relocatable.
    pub is_linked: bool,
    /// Whether `nvcc -ewp` made it. Its code then has offsets in shared memory and banks built in.
    pub has_fixed_offsets: bool,
    pub symbols: Range<SymbolId>,
    /// The architecture that its code was compiled for.
    pub arch_number: u32,
    pub note: CudaNote,
    pub tool_notes: &'a [u8],
    /// `.nv.info`. Symbol indices in all records are the module's own.
    pub attributes: Records<'a>,
    pub compat: Records<'a>,
    /// The prototypes in its call tables, in file order.
    pub prototypes: Vec<NameId>,
    pub mercury: Option<MercuryTables<'a>>,
}

/// What a module's Mercury image has beside the [twins](Twin) of its sections.
#[derive(Clone, Copy, Default)]
pub struct MercuryTables<'a> {
    pub attributes: Records<'a>,
    /// Each symbol's value and size, by its index in the module.
    pub extents: &'a [(u64, u64)],
}

impl<'a> Module<'a> {
    /// `.nv.info`, or its twin.
    pub fn records(&self, image: Image) -> Records<'a> {
        match image {
            Image::Sass => self.attributes,
            Image::Mercury => self.mercury.unwrap_or_default().attributes,
        }
    }

    /// The note of the linker that made the module, if it comes from a partial link.
    pub fn linker(&self) -> Option<ToolNote<'a>> {
        ToolNote::first(self.tool_notes).filter(|note| matches!(note.tool, b"nvlink" | b"warpld"))
    }

    /// The symbol that an attribute record names by `index`.
    pub fn symbol(&self, index: u32) -> SymbolId {
        self.symbols.start + index as usize
    }

    pub fn symbol_ids(&self) -> impl Iterator<Item = SymbolId> + use<> {
        (self.symbols.start.index()..self.symbols.end.index()).map(SymbolId::new)
    }
}

/// An input section that holds code, data or debug information.
pub struct Section<'a> {
    pub module: ModuleId,
    pub role: Role<'a>,
    pub align: u64,
    pub size: u64,
    /// Empty if the section is zero-filled.
    pub contents: &'a [u8],
    pub relocations: Vec<Relocation<SymbolId>>,
    pub twin: Option<Box<Twin<'a>>>,
    /// Whether its variables have moved to another section or a pass has emptied it, so that the output has no place
    /// for it.
    pub is_vacated: bool,
}

/// A section as the Mercury image has it. That of code is a capsule.
pub struct Twin<'a> {
    pub contents: &'a [u8],
    pub relocations: Vec<Relocation<SymbolId>>,
}

impl<'a> Section<'a> {
    pub fn contents_in(&self, image: Image) -> &'a [u8] {
        match image {
            Image::Sass => self.contents,
            Image::Mercury => self.twin.as_ref().map_or(&[], |twin| twin.contents),
        }
    }

    pub fn relocations_in(&self, image: Image) -> &[Relocation<SymbolId>] {
        match image {
            Image::Sass => &self.relocations,
            Image::Mercury => self.twin.as_ref().map_or(&[], |twin| &twin.relocations),
        }
    }

    /// The relocations of both images.
    pub fn all_relocations(&mut self) -> impl Iterator<Item = &mut Relocation<SymbolId>> {
        self.relocations.iter_mut().chain(self.twin.iter_mut().flat_map(|twin| &mut twin.relocations))
    }
}

/// What a section is for.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Role<'a> {
    Code(FunctionId),
    /// A kernel's constant bank 0.
    Parameters(FunctionId),
    /// A function's literals and jump tables.
    Pool(FunctionId),
    /// A kernel's own shared variables.
    KernelShared(FunctionId),
    /// Shared variables that belong to no kernel.
    OtherShared,
    /// What the compiler keeps in the part of shared memory that belongs to the system.
    ReservedShared,
    UserConstants,
    GlobalInit,
    Global,
    /// Bytes that are not loaded, under this section name. They are joined without being understood.
    Debug(&'a [u8]),
}

impl Role<'_> {
    /// The function with which the section stays or goes.
    pub fn owner(self) -> Option<FunctionId> {
        match self {
            Self::Code(owner) | Self::Parameters(owner) | Self::Pool(owner) | Self::KernelShared(owner) => {
                Some(owner)
            }
            _ => None,
        }
    }

    pub fn bank(self) -> Option<Bank> {
        match self {
            Self::Parameters(_) => Some(Bank::PARAMETERS),
            Self::Pool(_) => Some(Bank::POOL),
            Self::UserConstants => Some(Bank::USER),
            _ => None,
        }
    }

    /// Whether it is code or data, and not information about these.
    pub fn is_loaded(self) -> bool {
        !matches!(self, Self::Debug(_))
    }

    /// Whether it has the bytes that variables start with.
    pub fn holds_initial_values(self) -> bool {
        matches!(self, Self::UserConstants | Self::GlobalInit)
    }

    /// Whether it holds global or constant variables, each at the offset that its symbol gives.
    pub fn holds_variables(self) -> bool {
        matches!(self, Self::UserConstants | Self::GlobalInit | Self::Global)
    }

    /// Whether the linker places each variable, whose value is then its alignment.
    pub fn is_shared(self) -> bool {
        matches!(self, Self::KernelShared(_) | Self::OtherShared | Self::ReservedShared)
    }
}

/// One definition of a function or kernel.
pub struct Function<'a> {
    pub symbol: SymbolId,
    pub code: SectionId,
    pub parameters: Option<SectionId>,
    pub pool: Option<SectionId>,
    pub shared: Option<SectionId>,
    /// The register count in the code section's header.
    pub header_registers: u8,
    pub registers: u32,
    /// As compiled.
    pub frame_size: u32,
    /// The bytes below that frame which passes have reserved.
    pub reserved_stack: u32,
    /// Whether it can run in place of one of the driver's functions, whose callers count on all registers from R16 on.
    pub stands_in_for_driver: bool,
    /// For each instruction, whether a pass has inserted it. Empty until its code is first moved.
    pub is_inserted: Vec<bool>,
    /// `.nv.info.NAME`, where the function has one.
    pub attributes: Option<Records<'a>>,
    pub mercury_attributes: Option<Records<'a>>,
    pub calls: Vec<SymbolId>,
    /// The prototypes of the pointers that it calls through.
    pub indirect_calls: Vec<NameId>,
    /// The functions whose addresses it uses.
    pub address_uses: Vec<SymbolId>,
}

impl<'a> Function<'a> {
    /// With what the header of its code section says.
    pub fn new(info: CodeInfo, code: SectionId) -> Self {
        Self {
            symbol: SymbolId::from_raw(info.symbol),
            code,
            parameters: None,
            pool: None,
            shared: None,
            header_registers: info.registers,
            registers: info.registers.into(),
            frame_size: 0,
            reserved_stack: 0,
            stands_in_for_driver: false,
            is_inserted: Vec::new(),
            attributes: None,
            mercury_attributes: None,
            calls: Vec::new(),
            indirect_calls: Vec::new(),
            address_uses: Vec::new(),
        }
    }

    /// All the stack that it uses itself.
    pub fn stack_size(&self) -> u32 {
        self.frame_size.saturating_add(self.reserved_stack)
    }

    pub fn records(&self) -> Records<'a> {
        self.attributes.unwrap_or_default()
    }

    pub fn attributes_in(&self, image: Image) -> Option<Records<'a>> {
        match image {
            Image::Sass => self.attributes,
            Image::Mercury => self.mercury_attributes,
        }
    }
}

impl<'a> Program<'a> {
    /// The role of the section that defines `symbol`.
    pub fn role_of(&self, symbol: SymbolId) -> Option<Role<'a>> {
        match self.symbols[symbol].home {
            Home::Section(section) => Some(self.sections[section].role),
            _ => None,
        }
    }

    pub fn reserve_symbols(&mut self, count: usize) {
        self.symbols.reserve(count);
        self.places.reserve(count);
    }

    /// Its section and function have to be there already.
    pub fn add_symbol(&mut self, symbol: Symbol<'a>) {
        let could_be_alias = symbol.kind == SymbolKind::Function && symbol.value == 0;
        let id = self.symbols.push(symbol);
        self.places.push(match self.role_of(id) {
            Some(Role::Code(function)) if self.functions[function].symbol == id => InCode::Own(function),
            Some(Role::Code(function)) if could_be_alias => InCode::Alias(function),
            Some(Role::Code(function)) => InCode::Within(function),
            _ => InCode::No,
        });
    }

    /// The function in whose code `symbol` is defined.
    pub fn function_of(&self, symbol: SymbolId) -> Option<FunctionId> {
        match self.places[symbol] {
            InCode::Own(function) | InCode::Alias(function) | InCode::Within(function) => Some(function),
            InCode::No => None,
        }
    }

    /// The function whose own symbol this is. An alias or a label in its code is not.
    pub fn function_named_by(&self, symbol: SymbolId) -> Option<FunctionId> {
        if let InCode::Own(function) = self.places[symbol] { Some(function) } else { None }
    }

    /// Whether `symbol` is a second name for a function.
    pub fn is_alias(&self, symbol: SymbolId) -> bool {
        matches!(self.places[symbol], InCode::Alias(_))
    }

    /// `symbol`, or the function's own symbol if it is an alias.
    pub fn unaliased(&self, symbol: SymbolId) -> SymbolId {
        if let InCode::Alias(function) = self.places[symbol] {
            self.functions[function].symbol
        } else {
            symbol
        }
    }

    pub fn function_symbol(&self, function: FunctionId) -> &Symbol<'a> {
        &self.symbols[self.functions[function].symbol]
    }

    /// A function's machine code.
    pub fn code_of(&self, function: FunctionId) -> &Section<'a> {
        &self.sections[self.functions[function].code]
    }

    pub fn is_kernel(&self, function: FunctionId) -> bool {
        self.function_symbol(function).flags.is_kernel()
    }

    /// A symbol's value and size, which in code differ between the images.
    pub fn extent(&self, id: SymbolId, image: Image) -> (u64, u64) {
        let symbol = &self.symbols[id];
        let as_machine_code = (symbol.value, symbol.size);
        if image == Image::Sass || self.role_of(id).is_some_and(Role::holds_variables) {
            return as_machine_code;
        }
        let module = &self.modules[symbol.module];
        let twins = module.mercury.unwrap_or_default().extents;
        twins.get(id.index() - module.symbols.start.index()).copied().unwrap_or(as_machine_code)
    }

    /// A module's sections.
    pub fn sections_of(&self, module: ModuleId) -> impl Iterator<Item = SectionId> + Clone + use<> {
        let start = |module: ModuleId| self.sections.raw.partition_point(|section| section.module < module);
        (start(module)..start(module + 1)).map(SectionId::new)
    }

    /// A module's debug section of this name.
    pub fn debug_section(&self, module: ModuleId, name: &str) -> Option<SectionId> {
        self.sections_of(module).find(|&id| self.sections[id].role == Role::Debug(name.as_bytes()))
    }

    /// A debug section's contents, with code at the addresses that [`source::address`] gives. Empty if there is none.
    pub fn relocated_debug_section(&self, module: ModuleId, name: &str) -> Vec<u8> {
        let value = |id: SymbolId| {
            let offset = self.symbols[id].value;
            self.function_of(id).map_or(offset, |function| source::address(function.index(), offset))
        };
        let relocated = |section: &Section<'_>| {
            source::relocated(
                section.contents,
                section.relocations.iter().map(|entry| entry.against(value(entry.symbol))),
            )
        };
        self.debug_section(module, name).map(|id| relocated(&self.sections[id])).unwrap_or_default()
    }

    /// Reads a module's line information.
    pub fn source_map(&self, module: ModuleId) -> SourceMap {
        SourceMap::new(source::SECTIONS.map(|name| self.relocated_debug_section(module, name)))
    }

    /// The name of the file that holds `symbol`.
    pub fn file_of(&self, symbol: SymbolId) -> &str {
        &self.modules[self.symbols[symbol].module].name
    }
}

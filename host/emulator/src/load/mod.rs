//! Loads a linked cubin as a driver does: it places the sections, and applies the relocations that are left.

mod code;
mod declarations;
mod lines;
mod relocate;

use std::collections::HashMap;

use cpp_demangle::DemangleOptions;
use cubin::Arch;
use cubin::elf::{self, FileType, Home, SectionHeader, SectionType, Symbol, SymbolType, flags, names};

pub use code::Code;
pub use declarations::{Kernel, Parameter};

use crate::check::Latencies;
use crate::{Chip, Fault, FaultKind, Memory, Storage};

const CONSTANTS: &[u8] = b".nv.constant";
/// The bank of `__constant__` variables.
pub const USER_BANK: u8 = 3;

/// A variable in global or constant memory.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Variable {
    /// Where it lies in the device's memory.
    pub address: u64,
    /// In bytes.
    pub size: u64,
}

/// A section of constants.
#[derive(Clone, Copy)]
pub struct Bank {
    pub number: u8,
    /// The code section of the one kernel that it serves.
    pub owner: Option<u32>,
    pub address: u64,
    pub size: usize,
}

/// A cubin that has been loaded.
pub struct Module {
    /// What its code was compiled for.
    pub arch: Arch,
    /// The architecture of the PTX that it was compiled from.
    pub virtual_arch: u32,
    /// Its kernels.
    pub kernels: Vec<Kernel>,
    /// Its variables, by mangled name.
    pub variables: HashMap<Vec<u8>, Variable>,
    pub(crate) code: Code,
    pub(crate) banks: Vec<Bank>,
    pub(crate) latencies: Latencies,
    /// Kept for the line tables, which only a fault needs.
    image: Vec<u8>,
}

/// Where a section has been put.
#[derive(Clone, Copy)]
enum Placement {
    Nowhere,
    Code(u64),
    Global(u64),
    /// With its generic address.
    Constant(u64),
}

/// A cubin's tables.
struct Tables<'c> {
    file: elf::File<'c>,
    sections: Vec<SectionHeader>,
    symbols: Vec<(&'c [u8], Symbol)>,
}

impl<'c> Tables<'c> {
    fn read(image: &'c [u8]) -> Result<Self, Fault> {
        let file = elf::File::parse(image)?;
        if !file.is_cuda() {
            return Err(bad_cubin("it is not a cubin"));
        }
        file.check_extent()?;
        let sections: Vec<_> = file.sections().collect();
        let mut symbols = Vec::new();
        if let Some(index) = sections.iter().position(|section| section.kind == SectionType::SYMTAB) {
            let table = file.symbols_to_copy(index as u32)?;
            for index in 0..table.count() {
                let symbol = table.get(index)?;
                symbols.push((table.string(symbol.name)?, symbol));
            }
        }
        Ok(Self { file, sections, symbols })
    }

    /// The sections of the machine code's image, with their indices.
    fn sections(&self) -> impl Iterator<Item = (u32, &SectionHeader)> {
        (0..).zip(&self.sections).filter(|(_, section)| section.image() == cubin::Image::Sass)
    }

    fn symbol(&self, index: u32) -> Result<(&'c [u8], Symbol), Fault> {
        let symbol = self.symbols.get(index as usize).copied();
        symbol.ok_or_else(|| bad_cubin(format!("it refers to symbol {index}, which it lacks")))
    }

    fn note(&self) -> Option<cubin::note::CudaNote> {
        let contents = |name: &str| {
            let section = self.sections.iter().find(|section| self.file.name_has_shape(section, name, 0))?;
            self.file.contents(section).ok()
        };
        let Some(note) = contents(names::CUDA_NOTE).or(contents(names::LEGACY_CUDA_NOTE)) else {
            return self.file.legacy_note();
        };
        cubin::note::CudaNote::parse(note, contents(names::TOOL_NOTE).unwrap_or_default()).ok()
    }
}

fn bad_cubin(cause: impl Into<String>) -> Fault {
    Fault::new(FaultKind::BadCubin, cause)
}

/// The 2 of `.nv.constant2.kernel`.
fn bank_number(name: &[u8]) -> Option<u8> {
    let digits = name.strip_prefix(CONSTANTS)?.split(|&byte| byte == b'.').next()?;
    std::str::from_utf8(digits).ok()?.parse().ok()
}

pub fn load(
    image: &[u8],
    chip: Chip,
    memory: &mut Memory,
    share: &mut dyn FnMut(u64) -> Option<(u64, Storage)>,
) -> Result<Module, Fault> {
    let tables = Tables::read(image)?;
    if !matches!(tables.file.file_type(), FileType::EXECUTABLE | FileType::EXTENSIBLE) {
        return Err(bad_cubin("it is relocatable code that has not been linked"));
    }
    let arch = tables.file.arch()?;
    if !arch.code_fits(Arch::plain(chip.number)) {
        return Err(bad_cubin(format!("its code is for {arch}, and does not run on sm_{}", chip.number)));
    }
    let note = tables.note();
    let latencies = Latencies::new(arch, chip, note.map(|note| note.release));
    let mut module = Module {
        arch,
        virtual_arch: note.map_or(arch.number, |note| note.virtual_arch.into()),
        kernels: Vec::new(),
        variables: HashMap::new(),
        code: Code::new(arch, latencies.lateness)?,
        banks: Vec::new(),
        latencies,
        image: image.to_vec(),
    };
    let placements = module.place(&tables, memory, share)?;
    module.name_symbols(&tables, &placements);
    relocate::apply_all(&tables, &placements, &mut module.code, memory)?;
    module.kernels = declarations::kernels(&tables, arch, &module.code)?;
    Ok(module)
}

impl Module {
    /// The kernel with this mangled name.
    pub fn kernel(&self, name: &[u8]) -> Option<&Kernel> {
        self.kernels.iter().find(|kernel| kernel.name == name)
    }

    /// The bytes of its `__constant__` variables.
    pub fn constant_size(&self) -> u32 {
        self.banks.iter().find(|bank| bank.number == USER_BANK).map_or(0, |bank| bank.size as u32)
    }

    fn place(
        &mut self,
        tables: &Tables<'_>,
        memory: &mut Memory,
        share: &mut dyn FnMut(u64) -> Option<(u64, Storage)>,
    ) -> Result<Vec<Placement>, Fault> {
        let is_managed = tables.symbols.iter().any(|(_, symbol)| symbol.flags.is_managed());
        let mut placements = vec![Placement::Nowhere; tables.sections.len()];
        for (index, section) in tables.sections() {
            let name = tables.file.name(section)?;
            placements[index as usize] = if section.flags & flags::EXECUTE != 0 {
                Placement::Code(self.code.add_section(index, tables.file.contents(section)?))
            } else if let Some(number) = bank_number(name) {
                let bytes = tables.file.contents(section)?;
                let address = memory.add_constants(bytes.to_vec());
                let owner = (section.info != 0).then_some(section.info);
                self.banks.push(Bank { number, owner, address, size: bytes.len() });
                Placement::Constant(address)
            } else if name == names::GLOBAL.as_bytes() || name == names::GLOBAL_INIT.as_bytes() {
                let address = if is_managed {
                    share(section.size)
                        .and_then(|(address, bytes)| memory.map(address, bytes).then_some(address))
                } else {
                    memory.allocate(section.size)
                };
                let no_room =
                    || bad_cubin(format!("there is no room for its {} bytes of data", section.size));
                let address = address.ok_or_else(no_room)?;
                let values = tables.file.contents(section)?;
                memory.bytes_mut(address, values.len()).ok_or_else(no_room)?.copy_from_slice(values);
                Placement::Global(address)
            } else {
                Placement::Nowhere
            };
        }
        Ok(placements)
    }

    fn name_symbols(&mut self, tables: &Tables<'_>, placements: &[Placement]) {
        for &(name, symbol) in &tables.symbols {
            let Home::Section(section) = symbol.home else { continue };
            match placements.get(section as usize) {
                Some(Placement::Code(_)) if symbol.kind == SymbolType::FUNCTION => {
                    self.code.name_function(section, symbol.value, name);
                }
                Some(Placement::Global(start) | Placement::Constant(start))
                    if symbol.kind != SymbolType::SECTION =>
                {
                    let variable = Variable { address: start.wrapping_add(symbol.value), size: symbol.size };
                    self.variables.insert(name.to_vec(), variable);
                }
                _ => {}
            }
        }
    }
}

/// A name as the source spells it, without parameters.
pub fn readable(name: &[u8]) -> String {
    demangled(name, DemangleOptions::new().no_params())
}

fn demangled(name: &[u8], options: DemangleOptions) -> String {
    let options = options.no_return_type();
    let symbol = cpp_demangle::Symbol::new(name).ok().filter(|_| name.starts_with(b"_Z"));
    let demangled = symbol.and_then(|symbol| symbol.demangle_with_options(&options).ok());
    demangled.unwrap_or_else(|| name.escape_ascii().to_string())
}

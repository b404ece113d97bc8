//! What a CUDA compiler adds to a host object.

use object::LittleEndian as LE;
use object::read::elf::{FileHeader as _, Sym as _};

use crate::elf::File;
use crate::{Error, Result, c_string};

pub(crate) const RELOCATABLE_CODE: &str = "__nv_relfatbin";
pub(crate) const LINKED_CODE: &str = ".nv_fatbin";
const MODULE_IDS: &str = "__nv_module_id";
/// What precedes the id of a module that a device link has linked.
const LINKED_MARK: &[u8] = b"def ";
/// With a module's id after it, the function that a module with relocatable code calls and its device link defines.
pub const REGISTER_MODULE: &str = "__cudaRegisterLinkedBinary";
/// How the name of GCC's table of the symbols in its bytecode starts.
pub(crate) const BYTECODE_SYMBOLS: &[u8] = b".gnu.lto_.symtab";

/// A section of host references: the glob patterns for one kind of name that host code uses.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
#[allow(missing_docs)]
pub enum ReferenceList {
    Kernels,
    StaticKernels,
    Variables,
    StaticVariables,
    Constants,
    StaticConstants,
}

impl ReferenceList {
    const SECTIONS: [(&str, Self); 6] = [
        (".nvHRKE", Self::Kernels),
        (".nvHRKI", Self::StaticKernels),
        (".nvHRDE", Self::Variables),
        (".nvHRDI", Self::StaticVariables),
        (".nvHRCE", Self::Constants),
        (".nvHRCI", Self::StaticConstants),
    ];

    /// Whether its patterns are for kernels.
    pub fn names_kernels(self) -> bool {
        matches!(self, Self::Kernels | Self::StaticKernels)
    }
}

/// What a host file says about device code. `ld -r` concatenates these sections, so each may
/// describe several translation units.
#[derive(Default, Debug)]
pub struct DeviceParts<'a> {
    /// Sections of fatbins with relocatable device code.
    pub fatbins: Vec<&'a [u8]>,
    /// Those with device code that was compiled without `-rdc`, or is linked already.
    pub finished_fatbins: Vec<&'a [u8]>,
    /// The names under which the translation units register themselves.
    pub module_ids: Vec<&'a [u8]>,
    /// Those of the modules that an earlier device link has put into this file.
    pub linked_ids: Vec<&'a [u8]>,
    /// Whether the compiler has listed the kernels that host code names.
    pub lists_kernels: bool,
    /// The patterns of all lists.
    pub references: Vec<(ReferenceList, &'a [u8])>,
    /// Whether there is relocatable device code that only the host's link-time optimiser can get at.
    pub has_code_in_bytecode: bool,
}

/// The sections of a host file that hold fatbins, whether of relocatable or of linked code.
pub fn all_fatbins<'a>(file: &File<'a>) -> Result<Vec<&'a [u8]>> {
    let is_fatbin = |section: &_| {
        [RELOCATABLE_CODE, LINKED_CODE].iter().any(|name| file.name_has_shape(section, name, 0))
    };
    file.sections().filter(is_fatbin).map(|section| file.contents(&section)).collect()
}

/// Whether a binary file of any format has the names that go with relocatable device code.
pub fn mentions_relocatable_code(data: &[u8]) -> bool {
    let has = |text: &str| memchr::memmem::find(data, text.as_bytes()).is_some();
    data.contains(&0) && (has(RELOCATABLE_CODE) || has(REGISTER_MODULE))
}

/// Whether the id is that of the code which `nvcc -r` has linked. That one is made of the output's path,
/// and a compiled file's has the form `_HASH_LENGTH_NAME`.
pub fn is_partial_link(id: &str) -> bool {
    const HASH_LENGTH: usize = 8;
    let mut parts = id.split('_').skip(1);
    let (hash, length) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    !(hash.len() == HASH_LENGTH && u32::from_str_radix(hash, 16).is_ok() && length.parse::<u32>().is_ok())
}

fn strings(table: &[u8]) -> impl Iterator<Item = &[u8]> {
    table.split(|&byte| byte == 0).filter(|text| !text.is_empty())
}

/// Whether GCC's table has a call that registers a module.
fn bytecode_registers_module(mut table: &[u8]) -> bool {
    // Each entry is a name, a group's name, and then a kind, a visibility, a size and a slot.
    const FIELDS_SIZE: usize = 14;
    const UNDEFINED: u8 = 2;
    while let Some(name) = c_string(table, 0) {
        let fields = name.len() + 1 + c_string(table, name.len() + 1).map_or(0, <[u8]>::len) + 1;
        if name.starts_with(REGISTER_MODULE.as_bytes()) && table.get(fields) == Some(&UNDEFINED) {
            return true;
        }
        table = table.get(fields + FIELDS_SIZE..).unwrap_or_default();
    }
    false
}

impl<'a> DeviceParts<'a> {
    /// Collects the parts; a plain C object has none.
    pub fn read(object: &File<'a>) -> Result<Self> {
        let mut parts = Self::default();
        for section in object.sections() {
            let named = |name: &str| object.name_has_shape(&section, name, 0);
            if named(RELOCATABLE_CODE) {
                parts.fatbins.push(object.contents(&section)?);
            } else if named(LINKED_CODE) {
                parts.finished_fatbins.push(object.contents(&section)?);
            } else if named(MODULE_IDS) {
                for id in strings(object.contents(&section)?) {
                    match id.strip_prefix(LINKED_MARK) {
                        Some(linked) => parts.linked_ids.push(linked),
                        None => parts.module_ids.push(id),
                    }
                }
            } else if let Some(&(_, list)) = ReferenceList::SECTIONS.iter().find(|(name, _)| named(name)) {
                parts.lists_kernels |= list.names_kernels();
                parts.references.extend(strings(object.contents(&section)?).map(|pattern| (list, pattern)));
            } else if object.name_starts_with(&section, BYTECODE_SYMBOLS) {
                parts.has_code_in_bytecode |= bytecode_registers_module(object.contents(&section)?);
            }
        }
        // Under -ffat-lto-objects the machine code is there too.
        parts.has_code_in_bytecode &= parts.fatbins.is_empty();
        Ok(parts)
    }
}

/// A symbol of the host's code.
pub struct HostSymbol<'a> {
    #[allow(missing_docs)]
    pub name: &'a [u8],
    /// If not, the file needs it.
    pub is_defined: bool,
    /// Whether other files cannot use it.
    pub is_local: bool,
}

/// Those of a host object or shared library.
pub fn symbols(data: &[u8]) -> Result<Vec<HostSymbol<'_>>> {
    let read = || {
        let sections = object::elf::FileHeader64::<LE>::parse(data)?.sections(LE, data)?;
        let mut table = sections.symbols(LE, data, object::elf::SHT_SYMTAB)?;
        if table.is_empty() {
            table = sections.symbols(LE, data, object::elf::SHT_DYNSYM)?;
        }
        let mut symbols = Vec::new();
        for symbol in table.iter() {
            let name = table.symbol_name(LE, symbol)?;
            symbols.push(HostSymbol {
                name,
                is_defined: !symbol.is_undefined(LE),
                is_local: symbol.is_local(),
            });
        }
        Ok(symbols)
    };
    read().map_err(|error: object::Error| Error::Malformed(format!("its symbol table is damaged ({error})")))
}

//! Symbols, and the names that no input has to define.

use std::borrow::Cow;

use cubin::elf::{Binding, Home, Space, SymbolFlags, SymbolType};

use super::{ModuleId, NameId, SectionId};

/// One module's definition or declaration of a name.
#[derive(Clone)]
pub struct Symbol<'a> {
    /// Empty for a section's symbol.
    pub name: &'a [u8],
    /// Set unless the symbol is local to its module.
    pub key: Option<NameId>,
    pub module: ModuleId,
    pub kind: SymbolKind,
    pub binding: Binding,
    pub flags: SymbolFlags,
    pub home: Home<SectionId>,
    /// The offset in its section. For a shared or common variable, its alignment.
    pub value: u64,
    pub size: u64,
    pub prototype: Option<NameId>,
    /// If the module takes the function's address, the prototype of the calls that can reach it.
    pub address_taken_as: Option<NameId>,
}

/// What a symbol names.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum SymbolKind {
    Function,
    Variable,
    /// A `.texref`, `.surfref` or `.samplerref`, which the driver binds.
    Image(SymbolType),
    Section,
    /// The null symbol, a label, or a marker that the compiler leaves for the linker.
    Other(SymbolType),
}

/// Who gives an undefined symbol its value.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Provider {
    /// The driver, when it loads the cubin.
    Driver,
    /// The layout of each kernel: this is `extern __shared__` memory.
    DynamicShared,
    /// The unified function and data tables, which ordinary programs do without.
    UnifiedTables,
    /// The size of all `__constant__` data, by which code tells whether a pointer leads there.
    UserBankSize,
    /// Nobody: a reference to it is an error.
    Nobody,
}

/// Functions that the driver supplies. Found by asking nvlink about each name in the toolkit's
/// headers and in cudadevrt.
const DRIVER_FUNCTIONS: [&[u8]; 34] = [
    b"__assertfail",
    b"__profile",
    b"cnpCtxSynchronize",
    b"cnpDeviceGetAttribute",
    b"cnpDeviceGetName",
    b"cnpDeviceGetTotalMem",
    b"cnpEventCreate",
    b"cnpEventDestroy",
    b"cnpEventRecord",
    b"cnpFuncGetAttribute",
    b"cnpGetCacheConfig",
    b"cnpGetDevice",
    b"cnpGetDeviceCount",
    b"cnpGetLastError",
    b"cnpGetLimit",
    b"cnpGetParameterBuffer",
    b"cnpGetParameterBufferV2",
    b"cnpGetSharedMemConfig",
    b"cnpLaunchDevice",
    b"cnpLaunchDeviceV2",
    b"cnpSetLastError",
    b"cnpStreamCreate",
    b"cnpStreamDestroy",
    b"cnpStreamWaitEvent",
    b"cudaGraphKernelNodeSetEnabled",
    b"cudaGraphKernelNodeSetGridDim",
    b"cudaGraphKernelNodeSetParam",
    b"cudaGraphKernelNodeUpdatesApply",
    b"cudaGraphLaunch",
    b"cudaGraphSetConditional",
    b"free",
    b"malloc",
    b"vfprintf",
    b"vprintf",
];

pub fn is_driver_function(name: &[u8]) -> bool {
    name.starts_with(b"__cuda_syscall") || DRIVER_FUNCTIONS.contains(&name)
}

impl<'a> Symbol<'a> {
    /// The name as text for a message.
    pub fn text(&self) -> Cow<'a, str> {
        crate::base::diagnostics::text(self.name)
    }

    pub fn is_defined(&self) -> bool {
        self.home != Home::Undefined
    }

    /// Whether it declares `extern __shared__` memory.
    pub fn is_dynamic_shared(&self) -> bool {
        self.kind == SymbolKind::Variable && !self.is_defined() && self.provider() == Provider::DynamicShared
    }

    /// Its entry in `.nv.prototype`. The call graph has those of functions whose address is taken.
    pub fn listed_prototype(&self) -> Option<NameId> {
        self.prototype.filter(|_| self.address_taken_as.is_none())
    }

    /// Who gives the symbol its value if no input defines it.
    pub fn provider(&self) -> Provider {
        let name = self.name;
        match self.kind {
            SymbolKind::Function if is_driver_function(name) => Provider::Driver,
            SymbolKind::Variable if self.flags.space() == Space::SHARED && self.size == 0 => {
                Provider::DynamicShared
            }
            SymbolKind::Image(_) => Provider::Driver,
            SymbolKind::Other(_) if name.starts_with(b".nv.reservedSmem.") => Provider::Driver,
            SymbolKind::Other(_) if name == b"__tcgen05_tmem_max_col_size" => Provider::Driver,
            SymbolKind::Other(_) if name.starts_with(b"__UFT") || name.starts_with(b"__UDT") => {
                Provider::UnifiedTables
            }
            SymbolKind::Other(_) if name == b".nv.ptx.const0.size" => Provider::UserBankSize,
            _ => Provider::Nobody,
        }
    }
}

//! What joins the program after the `load` phase: further files, and sections that come from no file.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use cubin::elf::Binding;
use cubin::info::{Attribute, Records};
use cubin::note::CudaNote;
use foldhash::{HashMap, HashSet};

use super::ptx::Ptx;
use super::unit::Unit;
use super::{Loaded, format, leaves_undefined, modules_and_ids, read_files};
use crate::base::storage::Bytes;
use crate::model::{Module, ModuleId, Program, Role, Section, SectionId, Symbol, SymbolId, SymbolKind, Twin};

/// The cubins that ptxas has made of the PTX which passes add. A tool adds the same to each cubin of a file.
#[derive(Default)]
pub struct Compiled(Mutex<HashMap<Vec<u8>, Vec<u8>>>);

impl Compiled {
    pub(super) fn get_or_compile<E>(
        &self,
        ptx: &Ptx<'_>,
        compile: impl FnOnce() -> Result<Vec<u8>, E>,
    ) -> Result<Vec<u8>, E> {
        let key = [ptx.arch.to_string().as_bytes(), ptx.options, ptx.text].join(&0);
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(image) = known.get(&key) {
            return Ok(image.clone());
        }
        let image = compile()?;
        known.insert(key, image.clone());
        Ok(image)
    }
}

impl<'a> Loaded<'a> {
    /// Links one more file for a pass. It has no host code, so it is not registered and leaves the host's
    /// lists in force.
    pub fn add_file(&mut self, path: &Path) -> Result<(), String> {
        self.inputs.added.push(path.into());
        self.add_with_runtime(path, None)
    }

    /// The same for a file that the pass holds. PTX needs a name that ends in `.ptx`.
    pub fn add_bytes(
        &mut self,
        name: String,
        contents: Vec<u8>,
        registers: Option<u32>,
    ) -> Result<(), String> {
        let storage = self.storage;
        let path = Path::new(OsStr::from_bytes(storage.keep(name.into_bytes()).data));
        self.inputs.in_memory.insert(path, storage.keep(contents).data);
        self.add_with_runtime(path, registers)
    }

    fn add_with_runtime(&mut self, path: &Path, registers: Option<u32>) -> Result<(), String> {
        let kernels = self.program.functions.iter_enumerated().filter(|&(id, _)| self.program.is_kernel(id));
        let caps = kernels.filter_map(|(_, kernel)| kernel.records().get(Attribute::MAXREG_COUNT));
        self.inputs.lowest_cap =
            caps.map(|record| record.number()).chain(registers).filter(|&cap| cap < u8::MAX.into()).min();
        self.append_file(path)?;
        if self.inputs.dropped_runtime.is_some() && leaves_undefined(self, std::iter::once(&self.program)) {
            let runtime = self.inputs.dropped_runtime.take().unwrap_or_default();
            let module_ids = self.append_file(&runtime)?;
            self.inputs.module_ids.extend(module_ids);
        }
        if self.finished.is_none() {
            format::settle(self, Some(self.format.release));
        }
        Ok(())
    }

    /// Adds a file's modules to the program, and returns their ids.
    fn append_file(&mut self, path: &Path) -> Result<Vec<String>, String> {
        let mut units = read_files(self, &[(0, &path.to_owned())], false);
        self.diagnostics
            .emit_all(units.iter_mut().flat_map(Unit::take_diagnostics))
            .map_err(|_| format!("'{}' cannot be linked", path.display()))?;
        let (mut modules, module_ids) = modules_and_ids(units);
        if modules.is_empty() {
            return Err(format!(
                "'{}' has no relocatable device code for {}",
                path.display(),
                self.options.arch
            ));
        }
        // Programs read the output's virtual architecture back, and a tool's code must not change what they find.
        let of_program =
            self.program.modules.iter().map(|module| module.note.virtual_arch).min().unwrap_or(0);
        for module in modules.iter_mut().flat_map(|part| &mut part.modules) {
            module.note.virtual_arch = module.note.virtual_arch.max(of_program);
        }
        if self.finished.is_some() {
            self.keep_apart(&mut modules)?;
        }
        self.program.append(modules, self.context.workers);
        Ok(module_ids)
    }

    /// Nothing can take the place of what a finished cubin defines. A weak copy of it, such as one of the compiler's
    /// helpers, serves the added code alone.
    fn keep_apart(&self, parts: &mut [Program<'a>]) -> Result<(), String> {
        let own = self.program.modules[0].symbol_ids().map(|id| &self.program.symbols[id]);
        let taken: HashSet<_> =
            own.filter(|symbol| symbol.is_defined()).filter_map(|symbol| symbol.key).collect();
        for symbol in parts.iter_mut().flat_map(|part| &mut part.symbols) {
            if !symbol.is_defined() || !symbol.key.is_some_and(|key| taken.contains(&key)) {
                continue;
            }
            if symbol.binding != Binding::WEAK {
                return Err(format!("the cubin defines '{}' already", symbol.text()));
            }
            if symbol.kind == SymbolKind::Function {
                (symbol.key, symbol.binding) = (None, Binding::LOCAL);
            }
        }
        Ok(())
    }

    /// Adds a section in a module of its own, which messages call `module_name`. `symbol` is defined in it.
    pub fn add_section(
        &mut self,
        module_name: &str,
        NewSection { role, size, align, contents }: NewSection<'a>,
        symbol: Option<Symbol<'a>>,
    ) -> SectionId {
        let contents = self.storage.keep(contents).data;
        let twin = role.holds_initial_values().then(|| Box::new(Twin { contents, relocations: Vec::new() }));
        let mut part = Program::default();
        let module = ModuleId::new(0);
        part.sections.push(Section {
            module,
            role,
            align,
            size,
            contents,
            relocations: Vec::new(),
            twin,
            is_vacated: false,
        });
        if let Some(symbol) = symbol {
            part.add_symbol(symbol);
        }
        let arch_number = self.options.arch.number;
        part.modules.push(Module {
            name: module_name.into(),
            image: Bytes::default(),
            size: 0,
            is_linked: false,
            has_fixed_offsets: false,
            symbols: SymbolId::new(0)..part.symbols.next_idx(),
            note: CudaNote { virtual_arch: arch_number as u16, release: self.format.release },
            arch_number,
            mercury: None,
            prototypes: Vec::new(),
            tool_notes: &[],
            attributes: Records::default(),
            compat: Records::default(),
        });
        self.program.append(vec![part], self.context.workers);
        self.program.sections.last_idx()
    }
}

pub struct NewSection<'a> {
    pub role: Role<'a>,
    pub size: u64,
    pub align: u64,
    /// Empty if the section is zero-filled.
    pub contents: Vec<u8>,
}

//! The program's device code, and the names by which it refers to kernels and variables. A module is loaded on first use.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::rc::Rc;

use cubin::Arch;
use cubin::fatbin::{self, Kind};
use cubin::stamp::HOST_MARK;
use emulator::{Chip, Fault, Module, Variable};

use crate::Failure;
use crate::errors::{Answer, Error, Status, require};
use crate::session::Session;

const FATBIN_HEADER_SIZE: u64 = 16;
/// The GPU for a program that has no device code.
const DEFAULT_ARCH: Arch = Arch::plain(90);
/// The handles of a library's kernels start here, where no function of the program can lie.
const FIRST_LIBRARY_KERNEL: u64 = 1 << 62;

/// A fatbin or a cubin.
#[derive(Default)]
struct Image {
    bytes: Vec<u8>,
    loaded: Option<Rc<Module>>,
    /// The name of each managed variable, and where the program wants its address.
    managed: Vec<(Vec<u8>, u64)>,
}

#[derive(Clone)]
struct Name {
    module: u64,
    name: Vec<u8>,
}

#[derive(Default)]
pub struct Modules {
    /// A module's handle is one more than its index.
    images: Vec<Image>,
    /// By the address of what stands for them in the program.
    kernels: HashMap<u64, Name>,
    variables: HashMap<u64, Name>,
    /// What the program has allowed each kernel.
    pub dynamic_shared_limits: HashMap<u64, u32>,
}

/// A kernel, by its index in its module.
pub struct KernelOf(pub Rc<Module>, pub usize);

fn unloadable(fault: Fault) -> Error {
    Fault { text: format!("The program's device code cannot be loaded: {}", fault.text), ..fault }.into()
}

impl Image {
    fn entries(&self) -> Result<Vec<fatbin::Entry<'_>>, Fault> {
        if !self.bytes.starts_with(fatbin::MAGIC) {
            return Ok(Vec::new());
        }
        Ok(fatbin::parse_all(&self.bytes)?
            .into_iter()
            .flatten()
            .filter(|entry| entry.kind == Kind::CUBIN)
            .collect())
    }

    fn architectures(&self) -> Vec<Arch> {
        match cubin::elf::File::parse(&self.bytes) {
            Ok(file) => file.arch().into_iter().collect(),
            Err(_) => self.entries().unwrap_or_default().iter().map(|entry| entry.arch).collect(),
        }
    }

    fn cubin_for(&self, chip: Chip) -> Answer<Vec<u8>> {
        if !self.bytes.starts_with(fatbin::MAGIC) {
            return Ok(self.bytes.clone());
        }
        let fitting =
            self.entries().map_err(unloadable)?.into_iter().filter(|entry| runs_on(entry.arch, chip));
        match fitting.max_by_key(|entry| entry.arch) {
            Some(entry) => Ok(entry.contents().map_err(|error| unloadable(error.into()))?.into_owned()),
            None => {
                Err(Error::Failure(Failure::NoCode { wanted: Some(chip), present: self.architectures() }))
            }
        }
    }
}

fn runs_on(arch: Arch, chip: Chip) -> bool {
    arch.code_fits(Arch::plain(chip.number))
}

impl Modules {
    /// The newest chip on which all modules run, or else the newest on which any does.
    pub fn choose_chip(&self, wanted: Option<Chip>) -> Answer<Chip> {
        if let Some(chip) = wanted {
            return Ok(chip);
        }
        let lists: Vec<_> =
            self.images.iter().map(Image::architectures).filter(|list| !list.is_empty()).collect();
        let mut present = lists.concat();
        present.sort();
        present.dedup();
        let serves_all = |chip| lists.iter().all(|list| list.iter().any(|&arch| runs_on(arch, chip)));
        let candidates = if present.is_empty() { &[DEFAULT_ARCH] } else { &present[..] };
        let best = candidates
            .iter()
            .filter_map(|&arch| Chip::of(arch))
            .max_by_key(|&chip| (serves_all(chip), chip.number));
        best.ok_or(Error::Failure(Failure::NoCode { wanted, present }))
    }

    fn add(&mut self, bytes: Vec<u8>) -> u64 {
        self.images.push(Image { bytes, ..Image::default() });
        self.images.len() as u64
    }

    fn image(&mut self, handle: u64) -> Answer<&mut Image> {
        Ok(self.images.get_mut(handle.wrapping_sub(1) as usize).ok_or(Status::INVALID_HANDLE)?)
    }
}

impl Session<'_> {
    /// Returns its handle. The wrapper's second word points to the fatbin.
    pub fn register_fatbin(&mut self, wrapper: u64) -> Answer<u64> {
        let address = self.program.words(wrapper, 2)?[1];
        let size = self.program.words(address, 2)?[1].saturating_add(FATBIN_HEADER_SIZE);
        Ok(self.modules.add(self.program.read(address, size)?))
    }

    pub fn register_kernel(&mut self, module: u64, function: u64, name: u64) -> Answer {
        let name = Name { module, name: self.program.string(name)? };
        self.modules.kernels.entry(function).or_insert(name);
        Ok(())
    }

    pub fn register_variable(&mut self, module: u64, twin: u64, name: u64, is_managed: bool) -> Answer {
        let name = self.program.string(name)?;
        if is_managed {
            self.modules.image(module)?.managed.push((name, twin));
        } else {
            self.modules.variables.entry(twin).or_insert(Name { module, name });
        }
        Ok(())
    }

    pub fn load(&mut self, handle: u64) -> Answer<Rc<Module>> {
        if let Some(module) = &self.modules.image(handle)?.loaded {
            return Ok(module.clone());
        }
        let chip = self.device()?.chip;
        let cubin = self.modules.image(handle)?.cubin_for(chip)?;
        let (device, program) = self.both()?;
        let module = Rc::new(device.load(&cubin, &mut |size| program.share(size)).map_err(unloadable)?);
        let is_registered = |mark: &Vec<u8>| {
            self.modules.variables.values().any(|known| known.module == handle && known.name == *mark)
        };
        if module.variables.keys().any(|name| name.starts_with(HOST_MARK.as_bytes()) && !is_registered(name))
        {
            self.report.lock().lacks_host_code = true;
        }
        let image = self.modules.image(handle)?;
        image.loaded = Some(module.clone());
        for (name, pointer) in image.managed.clone() {
            // The program names a managed variable by the variable's own address.
            if let Some(variable) = module.variables.get(&name) {
                self.put(pointer, variable.address)?;
                self.modules.variables.insert(variable.address, Name { module: handle, name });
            }
        }
        Ok(module)
    }

    /// After a reset. The program will not ask again for the addresses of managed variables, so they are renewed now.
    pub fn reload_modules(&mut self) -> Answer {
        self.modules.dynamic_shared_limits.clear();
        for handle in 1..=self.modules.images.len() as u64 {
            let image = self.modules.image(handle)?;
            if image.loaded.take().is_some() && !image.managed.is_empty() {
                self.load(handle)?;
            }
        }
        Ok(())
    }

    pub fn kernel(&mut self, function: u64) -> Answer<KernelOf> {
        let Name { module, name } =
            self.modules.kernels.get(&function).ok_or(Status::INVALID_FUNCTION)?.clone();
        let module = self.load(module)?;
        let index =
            module.kernels.iter().position(|kernel| kernel.name == name).ok_or(Status::SYMBOL_NOT_FOUND)?;
        Ok(KernelOf(module, index))
    }

    pub fn variable(&mut self, twin: u64) -> Answer<Variable> {
        let Name { module, name } = self.modules.variables.get(&twin).ok_or(Status::INVALID_SYMBOL)?.clone();
        Ok(*self.load(module)?.variables.get(&name).ok_or(Status::SYMBOL_NOT_FOUND)?)
    }

    /// The address of `size` bytes at `offset` in a variable.
    pub fn within_variable(&mut self, twin: u64, offset: u64, size: u64) -> Answer<u64> {
        let variable = self.variable(twin)?;
        require(offset.checked_add(size).is_some_and(|end| end <= variable.size), Status::INVALID_VALUE)?;
        Ok(variable.address.wrapping_add(offset))
    }

    pub fn load_library(&mut self, result: u64, path: u64) -> Answer {
        let path = self.program.string(path)?;
        let bytes = std::fs::read(self.program.folder.join(OsStr::from_bytes(&path)));
        let handle = self.modules.add(bytes.map_err(|_| Status::FILE_NOT_FOUND)?);
        self.load(handle)?;
        self.put(result, handle)
    }

    pub fn get_library_kernel(&mut self, result: u64, module: u64, name: u64) -> Answer {
        let function = FIRST_LIBRARY_KERNEL + self.modules.kernels.len() as u64;
        self.register_kernel(module, function, name)?;
        self.kernel(function)?;
        self.put(result, function)
    }

    pub fn get_library_variable(&mut self, [address, size]: [u64; 2], module: u64, name: u64) -> Answer {
        let name = self.program.string(name)?;
        let variable = *self.load(module)?.variables.get(&name).ok_or(Status::SYMBOL_NOT_FOUND)?;
        self.offer(address, variable.address)?;
        self.offer(size, variable.size)
    }
}

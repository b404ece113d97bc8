//! The emulator, with one cubin loaded.

use emulator::{Chip, Fault, FaultKind, Kernel, Launch, Module, Settings, Storage};
use pyo3::exceptions::{PyKeyError, PyMemoryError, PyValueError};
use pyo3::prelude::*;

use crate::messages::failure;

/// Below all that the emulator allocates.
const MANAGED_ADDRESS: u64 = 0x1000_0000_0000;

#[pyclass(unsendable, module = "warpld._native")]
pub struct Device {
    device: emulator::Device,
    module: Module,
}

/// With the codes that `warpld run` has for the same.
fn exception(py: Python<'_>, fault: Fault) -> PyErr {
    let code = match fault.kind {
        FaultKind::Unsupported => "not-emulated",
        FaultKind::BadCubin => "bad-input",
        _ => "kernel-fault",
    };
    failure(py, vec![("fatal", code, fault.text, fault.notes)])
}

fn find<'m>(module: &'m Module, name: &str) -> PyResult<&'m Kernel> {
    let kernel = module.kernels.iter().find(|kernel| kernel.name == name.as_bytes());
    kernel.ok_or_else(|| PyValueError::new_err(format!("'{name}' is not a kernel")))
}

/// The emulator counts on its caller to keep within the chip's limits.
fn check_shape(chip: Chip, kernel: &Kernel, grid: [u32; 3], block: [u32; 3]) -> Result<(), String> {
    for (what, sizes, limits) in [("grid", grid, Chip::GRID_SIZE), ("block", block, Chip::BLOCK_SIZE)] {
        if sizes.iter().zip(limits).any(|(size, limit)| !(1..=limit).contains(size)) {
            return Err(format!("the {what} is {sizes:?}, and must be from [1, 1, 1] to {limits:?}"));
        }
    }
    let (threads, most) = (block.iter().product::<u32>(), chip.largest_block(kernel));
    if threads > most {
        return Err(format!("the block has {threads} threads, and this kernel can have {most}"));
    }
    match kernel.required_block.filter(|&required| required != block) {
        Some(required) => Err(format!("the block is {block:?}, and this kernel needs {required:?}")),
        None => Ok(()),
    }
}

#[pymethods]
impl Device {
    #[new]
    fn new(py: Python<'_>, image: &[u8], arch: u32, seed: u64, instruction_limit: u64) -> PyResult<Self> {
        let chip = Chip::of(cubin::Arch::plain(arch));
        let chip =
            chip.ok_or_else(|| PyValueError::new_err(format!("the emulator does not know sm_{arch}")))?;
        let mut device =
            emulator::Device::new(chip, Settings { seed, instruction_limit, ..Settings::default() });
        let mut share = |size: u64| Some((MANAGED_ADDRESS, Box::new(vec![0_u8; size as usize]) as Storage));
        let module = device.load(image, &mut share).map_err(|fault| {
            exception(py, Fault { text: format!("Could not load the cubin: {}", fault.text), ..fault })
        })?;
        Ok(Self { device, module })
    }

    /// The offset and size of each.
    fn parameters(&self, kernel: &str) -> PyResult<Vec<(u32, u32)>> {
        Ok(find(&self.module, kernel)?
            .parameters
            .iter()
            .map(|parameter| (parameter.offset, parameter.size))
            .collect())
    }

    /// Its address and size.
    fn variable(&self, name: &str) -> PyResult<(u64, u64)> {
        let variable = self.module.variables.get(name.as_bytes());
        let variable =
            variable.ok_or_else(|| PyKeyError::new_err(format!("the cubin has no variable '{name}'")))?;
        Ok((variable.address, variable.size))
    }

    fn allocate(&mut self, size: u64) -> PyResult<u64> {
        self.device.memory.allocate(size).ok_or_else(|| PyMemoryError::new_err(()))
    }

    fn write(&mut self, address: u64, bytes: &[u8]) -> PyResult<()> {
        let target = self.device.memory.bytes_mut(address, bytes.len());
        target.ok_or_else(|| PyValueError::new_err("that memory is not allocated"))?.copy_from_slice(bytes);
        Ok(())
    }

    fn read(&self, address: u64, size: usize) -> PyResult<&[u8]> {
        self.device
            .memory
            .bytes(address, size)
            .ok_or_else(|| PyValueError::new_err("that memory is not allocated"))
    }

    /// Returns the warp instructions, the modelled cycles, and what the kernel has printed.
    fn launch(
        &mut self,
        py: Python<'_>,
        kernel: &str,
        grid: [u32; 3],
        block: [u32; 3],
        dynamic_shared: u32,
        parameters: &[u8],
    ) -> PyResult<(u64, u64, String)> {
        let Self { device, module } = self;
        let kernel = find(module, kernel)?;
        check_shape(device.chip, kernel, grid, block).map_err(PyValueError::new_err)?;
        let launch = Launch { grid, block, dynamic_shared, parameters, is_cooperative: false };
        let outcome =
            py.detach(|| device.launch(module, kernel, launch)).map_err(|fault| exception(py, fault))?;
        if outcome.has_failed_assertion {
            let notes = String::from_utf8_lossy(&device.complaints).lines().map(String::from).collect();
            return Err(exception(
                py,
                Fault { kind: FaultKind::Trap, text: "An assertion has failed".into(), notes },
            ));
        }
        Ok((
            outcome.work.instructions,
            outcome.work.cycles,
            String::from_utf8_lossy(&device.printed).into_owned(),
        ))
    }
}

//! A device: its memory, its limits, and launches.

use std::num::NonZeroUsize;
use std::ops::AddAssign;

use crate::system::Heap;
use crate::{Chip, Fault, Kernel, Memory, Module, Storage, load, run};

/// How kernels are run.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// Decides how warps interleave.
    pub seed: u64,
    /// How many blocks may run at once. The results do not depend on it.
    pub threads: NonZeroUsize,
    /// The most warp instructions that one block may execute.
    pub instruction_limit: u64,
    /// Whether to keep count for [`Module::take_line_counts`]. Blocks then run on one thread.
    pub counts_lines: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self { seed: 0, threads: NonZeroUsize::MIN, instruction_limit: u64::MAX, counts_lines: false }
    }
}

/// The shape and arguments of a launch. The caller keeps them within the limits of the [`Chip`].
#[derive(Clone, Copy, Debug)]
pub struct Launch<'l> {
    /// The blocks in each dimension.
    pub grid: [u32; 3],
    /// The threads of a block in each dimension.
    pub block: [u32; 3],
    /// The bytes of `extern __shared__` memory.
    pub dynamic_shared: u32,
    /// The kernel's parameters, each at its offset.
    pub parameters: &'l [u8],
    /// Whether the blocks may wait for each other.
    pub is_cooperative: bool,
}

/// How much a launch has executed.
#[derive(Clone, Copy, PartialEq, Eq, Default, Debug)]
pub struct Work {
    /// Each counts once for a warp, however many of its threads take part.
    pub instructions: u64,
    /// The sum over all warps of the time that each would take alone.
    pub cycles: u64,
}

impl AddAssign for Work {
    fn add_assign(&mut self, other: Self) {
        self.instructions += other.instructions;
        self.cycles += other.cycles;
    }
}

/// How a launch has ended, if not with a fault.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Outcome {
    /// What it has executed.
    pub work: Work,
    /// Whether an `assert` has cut it short.
    pub has_failed_assertion: bool,
}

/// An emulated GPU.
pub struct Device {
    /// What it is.
    pub chip: Chip,
    /// Its global memory.
    pub memory: Memory,
    /// The stack of each thread, for a kernel whose need has no bound.
    pub stack_limit: u32,
    /// How many bytes kernels can take with `malloc`.
    pub heap_limit: u64,
    /// What kernels have printed.
    pub printed: Vec<u8>,
    /// The messages of failed assertions.
    pub complaints: Vec<u8>,
    pub(crate) settings: Settings,
    pub(crate) heap: Heap,
    pub(crate) launches: u64,
    pub(crate) has_failed_assertion: bool,
}

impl Device {
    /// A device with CUDA's default limits.
    pub fn new(chip: Chip, settings: Settings) -> Self {
        Self {
            chip,
            memory: Memory::new(),
            stack_limit: 1024,
            heap_limit: 8 << 20,
            printed: Vec::new(),
            complaints: Vec::new(),
            settings,
            heap: Heap::default(),
            launches: 0,
            has_failed_assertion: false,
        }
    }

    /// Loads a linked cubin. If it has managed variables, `share` is asked for the address and storage of so many
    /// zero bytes that the host can reach too. A fault's text reads well after the file's name.
    pub fn load(
        &mut self,
        cubin: &[u8],
        share: &mut dyn FnMut(u64) -> Option<(u64, Storage)>,
    ) -> Result<Module, Fault> {
        load::load(cubin, self.chip, &mut self.memory, share)
    }

    /// Runs one of the kernels of `module` to its end.
    pub fn launch(&mut self, module: &Module, kernel: &Kernel, launch: Launch<'_>) -> Result<Outcome, Fault> {
        self.launches += 1;
        self.has_failed_assertion = false;
        let work = run::run(self, module, kernel, launch)?;
        Ok(Outcome { work, has_failed_assertion: self.has_failed_assertion })
    }
}

//! Launches, and what the program can ask about a kernel.

use emulator::{Chip, Kernel, Launch};

use crate::errors::{Answer, Status, missing, require};
use crate::modules::KernelOf;
use crate::program::Call;
use crate::session::Session;

/// So many warps are modelled as making progress at once, at one cycle in a nanosecond.
const PARALLEL_WARPS: u64 = 16 * Chip::MULTIPROCESSORS as u64;
/// The size of `cudaFuncAttributes`.
const ATTRIBUTES_SIZE: usize = 144;
/// The size of a `cudaLaunchAttribute` in words.
const LAUNCH_ATTRIBUTE_WORDS: usize = 9;

/// What stands between `<<<` and `>>>`.
#[derive(Clone, Copy)]
pub struct Configuration {
    grid: [u32; 3],
    block: [u32; 3],
    dynamic_shared: u64,
    stream: u64,
}

impl Configuration {
    /// From six arguments, since each `dim3` takes two.
    pub fn unpack(words: &[u64]) -> Self {
        let size = |at: usize| [words[at] as u32, (words[at] >> 32) as u32, words[at + 1] as u32];
        Self { grid: size(0), block: size(2), dynamic_shared: words[4], stream: words[5] }
    }

    fn check(self, chip: Chip, kernel: &Kernel, most_dynamic_shared: u32, is_cooperative: bool) -> Answer {
        let fits =
            |size: [u32; 3], limits: [u32; 3]| (0..3).all(|axis| (1..=limits[axis]).contains(&size[axis]));
        require(
            fits(self.grid, Chip::GRID_SIZE) && fits(self.block, Chip::BLOCK_SIZE),
            Status::INVALID_CONFIGURATION,
        )?;
        let threads: u32 = self.block.iter().product();
        require(threads <= Chip::BLOCK_THREADS, Status::INVALID_CONFIGURATION)?;
        require(threads <= kernel.most_threads.unwrap_or(threads), Status::INVALID_VALUE)?;
        require(kernel.required_block.is_none_or(|block| block == self.block), Status::INVALID_VALUE)?;
        require(threads <= chip.largest_block(kernel), Status::OUT_OF_RESOURCES)?;
        require(self.dynamic_shared <= most_dynamic_shared.into(), Status::INVALID_VALUE)?;
        let resident = chip.occupancy(kernel, threads, self.dynamic_shared as u32) * Chip::MULTIPROCESSORS;
        let blocks: u64 = self.grid.iter().map(|&size| u64::from(size)).product();
        require(!is_cooperative || blocks <= resident.into(), Status::TOO_MANY_BLOCKS)
    }
}

impl Session<'_> {
    pub fn pop_configuration(&mut self, call: &Call) -> Answer {
        let [grid, block, dynamic_shared, stream, ..] = call.arguments;
        let pushed = self
            .threads
            .entry(call.thread)
            .or_default()
            .configurations
            .pop()
            .ok_or(Status::MISSING_CONFIGURATION)?;
        self.program.write(grid, pushed.grid.map(u32::to_ne_bytes).as_flattened())?;
        self.program.write(block, pushed.block.map(u32::to_ne_bytes).as_flattened())?;
        self.put(dynamic_shared, pushed.dynamic_shared)?;
        self.put(stream, pushed.stream)
    }

    fn most_dynamic_shared(&self, function: u64, kernel: &Kernel) -> u32 {
        let allowed = self.modules.dynamic_shared_limits.get(&function).copied();
        allowed.unwrap_or(Chip::DEFAULT_SHARED.saturating_sub(kernel.shared))
    }

    /// `arguments` points to a pointer for each parameter.
    fn parameters(&mut self, kernel: &Kernel, arguments: u64) -> Answer<Vec<u8>> {
        require(arguments != 0 || kernel.parameters.is_empty(), Status::INVALID_VALUE)?;
        let mut bytes = Vec::new();
        for (parameter, address) in
            kernel.parameters.iter().zip(self.program.words(arguments, kernel.parameters.len())?)
        {
            let (start, end) = (parameter.offset as usize, (parameter.offset + parameter.size) as usize);
            bytes.resize(bytes.len().max(end), 0);
            self.program.read_into(address, &mut bytes[start..end])?;
        }
        Ok(bytes)
    }

    pub fn launch(
        &mut self,
        function: u64,
        configuration: Configuration,
        arguments: u64,
        is_cooperative: bool,
    ) -> Answer {
        let KernelOf(module, index) = self.kernel(function)?;
        let kernel = &module.kernels[index];
        self.streams.flags(configuration.stream)?;
        configuration.check(
            self.device()?.chip,
            kernel,
            self.most_dynamic_shared(function, kernel),
            is_cooperative,
        )?;
        if self.streams.has_failed_assertion {
            return Ok(());
        }
        self.flush_output()?;
        let (parameters, registered) = (self.parameters(kernel, arguments)?, self.fetch_registered()?);
        let Configuration { grid, block, dynamic_shared, .. } = configuration;
        let launch = Launch {
            grid,
            block,
            dynamic_shared: dynamic_shared as u32,
            parameters: &parameters,
            is_cooperative,
        };
        let outcome = self.device()?.launch(&module, kernel, launch)?;
        self.return_registered(registered)?;
        self.streams.has_failed_assertion = outcome.has_failed_assertion;
        self.streams.spend(outcome.work.cycles / PARALLEL_WARPS);

        let mut report = self.report.lock();
        let totals = report.kernels.entry(kernel.signature()).or_default();
        totals.launches += 1;
        totals.work += outcome.work;
        if self.options.settings.counts_lines {
            for (line, count) in module.take_line_counts() {
                *report.lines.entry(line).or_default() += count;
            }
        }
        Ok(())
    }

    /// `configuration` points to a `cudaLaunchConfig_t`.
    pub fn launch_with_attributes(&mut self, configuration: u64, function: u64, arguments: u64) -> Answer {
        let words = self.program.words(configuration, 7)?;
        let halves: Vec<_> = words[..3].iter().flat_map(|&word| [word as u32, (word >> 32) as u32]).collect();
        let (grid, block) = ([halves[0], halves[1], halves[2]], [halves[3], halves[4], halves[5]]);
        let attributes = self.program.words(words[5], words[6] as u32 as usize * LAUNCH_ATTRIBUTE_WORDS)?;
        let mut is_cooperative = false;
        for attribute in attributes.chunks(LAUNCH_ATTRIBUTE_WORDS) {
            const COOPERATIVE: u32 = 2;
            const CLUSTER_SIZE: u32 = 4;
            // Caching, scheduling, overlap with the kernel before, priority, fence domains and the shared carve-out.
            const ABOUT_SPEED: [u32; 9] = [0, 1, 3, 5, 6, 8, 9, 10, 14];
            match attribute[0] as u32 {
                COOPERATIVE => is_cooperative = attribute[1] as u32 != 0,
                CLUSTER_SIZE if attribute[1] == 1 << 32 | 1 && attribute[2] as u32 == 1 => {}
                CLUSTER_SIZE => return missing("clusters of blocks"),
                number if ABOUT_SPEED.contains(&number) => {}
                number => return missing(format!("launch attribute {number}")),
            }
        }
        self.launch(
            function,
            Configuration { grid, block, dynamic_shared: words[3], stream: words[4] },
            arguments,
            is_cooperative,
        )
    }

    pub fn get_kernel_attributes(&mut self, result: u64, function: u64) -> Answer {
        const NO_CARVE_OUT: u32 = u32::MAX;
        require(result != 0, Status::INVALID_VALUE)?;
        let KernelOf(module, index) = self.kernel(function)?;
        let kernel = &module.kernels[index];
        let sizes =
            [kernel.shared, module.constant_size(), kernel.stack].map(|size| u64::from(size).to_ne_bytes());
        let largest_block = self.device()?.chip.largest_block(kernel);
        let dynamic_shared = self.most_dynamic_shared(function, kernel);
        let numbers = [
            largest_block,
            kernel.registers,
            module.virtual_arch,
            module.arch.number,
            0,
            dynamic_shared,
            NO_CARVE_OUT,
        ];
        let mut bytes = [sizes.as_flattened(), numbers.map(u32::to_ne_bytes).as_flattened()].concat();
        bytes.resize(ATTRIBUTES_SIZE, 0);
        Ok(self.program.write(result, &bytes)?)
    }

    pub fn set_kernel_attribute(&mut self, function: u64, attribute: u32, value: u32) -> Answer {
        const MOST_DYNAMIC_SHARED: u32 = 8;
        const CARVE_OUT: u32 = 9;
        let KernelOf(module, index) = self.kernel(function)?;
        match attribute {
            MOST_DYNAMIC_SHARED => {
                let room = self.device()?.chip.largest_shared().saturating_sub(module.kernels[index].shared);
                require(value <= room, Status::INVALID_VALUE)?;
                self.modules.dynamic_shared_limits.insert(function, value);
                Ok(())
            }
            CARVE_OUT => Ok(()),
            _ => missing(format!("function attribute {attribute}")),
        }
    }

    pub fn get_occupancy(&mut self, result: u64, function: u64, threads: u32, dynamic_shared: u64) -> Answer {
        let KernelOf(module, index) = self.kernel(function)?;
        let (kernel, chip) = (&module.kernels[index], self.device()?.chip);
        let fits = threads <= chip.largest_block(kernel)
            && dynamic_shared <= self.most_dynamic_shared(function, kernel).into();
        self.put_int(result, if fits { chip.occupancy(kernel, threads, dynamic_shared as u32) } else { 0 })
    }
}

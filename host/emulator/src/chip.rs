//! The GPU that the emulator stands in for.

use cubin::Arch;

use crate::Kernel;
use crate::lanes::WARP_SIZE;

const KIB: u32 = 1024;
/// A warp's registers are given out in such steps.
const REGISTER_STEP: u32 = 8;

/// The limits of one architecture, as the CUDA programming guide gives them.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Chip {
    /// Such as 90 for sm_90.
    pub number: u32,
    /// The most threads that one multiprocessor holds.
    pub resident_threads: u32,
    /// The most blocks.
    pub resident_blocks: u32,
    /// Its shared memory.
    pub resident_shared: u32,
    /// The bytes of shared memory that the system takes for each block.
    pub reserved_shared: u32,
}

impl Chip {
    /// Few, since programs often choose the size of their work by this.
    pub const MULTIPROCESSORS: u32 = 4;
    /// The registers of a multiprocessor, which one block may use up.
    pub const REGISTERS: u32 = 64 * KIB;
    /// The most threads in a block.
    pub const BLOCK_THREADS: u32 = 1024;
    /// The largest block in each dimension.
    pub const BLOCK_SIZE: [u32; 3] = [1024, 1024, 64];
    /// The largest grid in each dimension.
    pub const GRID_SIZE: [u32; 3] = [i32::MAX as u32, 0xffff, 0xffff];
    /// The shared memory that a block may use without asking for more.
    pub const DEFAULT_SHARED: u32 = 48 * KIB;
    /// Shared memory is given out in such steps.
    pub(crate) const SHARED_STEP: u32 = 128;
    /// The largest stack of a thread.
    pub const LARGEST_STACK: u32 = 512 * KIB;

    /// `None` if the emulator does not know the architecture.
    pub fn of(arch: Arch) -> Option<Self> {
        let (resident_threads, resident_blocks, shared_kib) = match arch.number {
            75 => (1024, 16, 64),
            80 => (2048, 32, 164),
            86 | 88 => (1536, 16, 100),
            87 => (1536, 16, 164),
            89 | 120 | 121 => (1536, 24, 100),
            90 | 100 | 103 => (2048, 32, 228),
            101 | 110 => (1536, 24, 228),
            107 => (1024, 16, 228),
            _ => return None,
        };
        Some(Self {
            number: arch.number,
            resident_threads,
            resident_blocks,
            resident_shared: shared_kib * KIB,
            reserved_shared: if arch.number >= 80 { KIB } else { 0 },
        })
    }

    /// The most shared memory that a block can ask for.
    pub fn largest_shared(self) -> u32 {
        self.resident_shared - self.reserved_shared
    }

    /// The most threads in a block of `kernel`.
    pub fn largest_block(self, kernel: &Kernel) -> u32 {
        let by_registers = self.resident_warps(kernel) * WARP_SIZE as u32;
        by_registers.min(kernel.most_threads.unwrap_or(u32::MAX)).min(Self::BLOCK_THREADS)
    }

    fn resident_warps(self, kernel: &Kernel) -> u32 {
        // Each of a multiprocessor's schedulers has its own part of the registers.
        const SCHEDULERS: u32 = 4;
        let per_warp = kernel.registers.max(1).next_multiple_of(REGISTER_STEP) * WARP_SIZE as u32;
        (Self::REGISTERS / SCHEDULERS / per_warp * SCHEDULERS).min(self.resident_threads / WARP_SIZE as u32)
    }

    /// How many blocks of `kernel` fit on one multiprocessor.
    pub fn occupancy(self, kernel: &Kernel, threads: u32, dynamic_shared: u32) -> u32 {
        let by_warps = self.resident_warps(kernel) / threads.div_ceil(WARP_SIZE as u32).max(1);
        let shared = u64::from(kernel.shared) + u64::from(dynamic_shared) + u64::from(self.reserved_shared);
        let by_shared =
            u64::from(self.resident_shared) / shared.next_multiple_of(Self::SHARED_STEP.into()).max(1);
        by_warps.min(by_shared as u32).min(self.resident_blocks)
    }
}

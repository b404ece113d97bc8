//! How many of a kernel's blocks one multiprocessor can hold at once.
//!
//! Each resource allows some number of blocks, and the least of these counts. No dynamic shared memory is assumed.

const WARP_SIZE: u32 = 32;
const MOST_BLOCK_THREADS: u32 = 1024;
/// A multiprocessor has this many parts, and a warp's registers all lie in one.
const PARTS: u32 = 4;
const PART_REGISTERS: u32 = 16 << 10;
/// A warp gets its registers in such steps.
const REGISTER_STEP: u32 = 256;
const KIB: u32 = 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Resource {
    Registers,
    SharedMemory,
    Barriers,
    /// Such as tensor memory.
    VirtualResources,
    Blocks,
    Warps,
}

/// What a kernel needs, with all that it can call.
#[derive(Clone, Copy)]
pub struct Demand {
    pub registers: u32,
    /// Without the system's part.
    pub shared: u64,
    pub barriers: u32,
    pub virtual_resources: u32,
}

pub struct Occupancy {
    pub block_threads: u32,
    pub blocks: u32,
    pub warps: u32,
    pub most_warps: u32,
    /// The blocks that each resource allows, for those that the kernel uses.
    pub limits: Vec<(Resource, u32)>,
}

impl Occupancy {
    /// The resource that allows no more blocks. If several do, and warps are left over, one that the code decides.
    pub fn limited_by(&self) -> Resource {
        let tightest =
            self.limits.iter().find(|&&(_, blocks)| blocks == self.blocks && self.warps < self.most_warps);
        tightest.map_or(Resource::Warps, |&(resource, _)| resource)
    }
}

pub struct Multiprocessor {
    arch_number: u32,
    warps: u32,
    blocks: u32,
    shared: u32,
    /// `None` where barriers set no limit.
    barriers: Option<u32>,
}

impl Multiprocessor {
    /// `None` before sm_75.
    pub fn of(arch_number: u32) -> Option<Self> {
        let (warps, blocks, shared_kib, barriers) = match arch_number {
            75 => (32, 16, 64, None),
            80 => (64, 32, 164, None),
            86 | 88 => (48, 16, 100, None),
            87 => (48, 16, 164, None),
            89 => (48, 24, 100, None),
            90 | 100 => (64, 32, 228, Some(64)),
            103 => (64, 32, 228, Some(32)),
            107 => (32, 16, 228, Some(16)),
            101 | 110 => (48, 24, 228, Some(24)),
            120 | 121 => (48, 24, 100, Some(24)),
            _ => return None,
        };
        Some(Self { arch_number, warps, blocks, shared: shared_kib * KIB, barriers })
    }

    pub fn occupancy(&self, demand: Demand, block_threads: u32) -> Occupancy {
        let block_warps = block_threads.div_ceil(WARP_SIZE).max(1);
        let warp_registers =
            demand.registers.saturating_mul(WARP_SIZE).min(u32::MAX / 2).next_multiple_of(REGISTER_STEP);
        let (reserved_shared, shared_step) = if self.arch_number >= 80 { (KIB, 128) } else { (0, 256) };
        let block_shared = (demand.shared + u64::from(reserved_shared)).next_multiple_of(shared_step);
        let virtual_resources = (self.arch_number >= 100).then_some(128_u32);
        let limits = [
            (
                Resource::Registers,
                PART_REGISTERS.checked_div(warp_registers).map(|warps| warps * PARTS / block_warps),
            ),
            (
                Resource::SharedMemory,
                u64::from(self.shared).checked_div(block_shared).map(|blocks| blocks as u32),
            ),
            (Resource::Barriers, self.barriers.and_then(|all| all.checked_div(demand.barriers))),
            (
                Resource::VirtualResources,
                virtual_resources.and_then(|all| all.checked_div(demand.virtual_resources)),
            ),
            (Resource::Blocks, Some(self.blocks)),
            (
                Resource::Warps,
                Some(if block_threads <= MOST_BLOCK_THREADS { self.warps / block_warps } else { 0 }),
            ),
        ];
        let limits: Vec<_> =
            limits.into_iter().filter_map(|(resource, blocks)| Some((resource, blocks?))).collect();
        let blocks = limits.iter().map(|&(_, blocks)| blocks).min().unwrap_or(0);
        Occupancy { block_threads, blocks, warps: blocks * block_warps, most_warps: self.warps, limits }
    }

    /// With the largest size of block that gives the most warps.
    pub fn best_occupancy(&self, demand: Demand) -> Occupancy {
        let all = (1..=MOST_BLOCK_THREADS / WARP_SIZE).map(|warps| self.occupancy(demand, warps * WARP_SIZE));
        all.max_by_key(|occupancy| occupancy.warps).expect("a block can have one warp")
    }
}

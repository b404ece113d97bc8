//! The constant banks of a launch. Bank 0 holds what the driver tells a kernel, and then the kernel's parameters.

use std::ops::Range;

use super::access::{LOCAL_WINDOW, SHARED_WINDOW, STACK_TOP};
use crate::fault::{Step, Stop};
use crate::load::USER_BANK;
use crate::{Chip, Device, Fault, FaultKind, Kernel, Launch, Memory, Module};

const BANKS: usize = 32;
/// A load may start in a bank's last variable and take in the padding after it.
const PADDING: usize = 64;
/// Cooperative groups keep a grid's barrier in memory that the driver provides.
const WORKSPACE_SIZE: u64 = 64;
/// Where their part of the reserved shared memory starts.
const GROUPS_SCRATCH: u32 = 0x100;

/// Where the driver puts each fact. `None` where an architecture has no such slot.
struct Slots {
    block_size: usize,
    grid_size: usize,
    shared_window: Option<usize>,
    local_window: usize,
    stack_top: usize,
    dynamic_shared: usize,
    reserved_shared: usize,
    /// The end of the reserved shared memory, and then the start of the part for cooperative groups.
    reserved_bounds: usize,
    grid_number: usize,
    user_bank_address: usize,
    /// That of the parameters, or before sm_90 that of the bank.
    parameters_address: usize,
    environment: usize,
    multiprocessors: usize,
    descriptor: usize,
    /// The pointers that sanitized code reads. They are null unless NVIDIA's own tool is at work.
    tool_pointers: [usize; 2],
    clusters: Option<ClusterSlots>,
    parameters: usize,
}

struct ClusterSlots {
    is_cluster_launch: usize,
    size: usize,
    reciprocal_size: usize,
    count: usize,
    blocks: usize,
    /// The size of all shared memory of a block, with the reserved part.
    whole_shared: usize,
}

const BEFORE_SM_90: Slots = Slots {
    block_size: 0x0,
    grid_size: 0xc,
    shared_window: Some(0x18),
    local_window: 0x20,
    stack_top: 0x28,
    dynamic_shared: 0x2c,
    reserved_shared: 0x114,
    reserved_bounds: 0x120,
    grid_number: 0x30,
    user_bank_address: 0x50,
    parameters_address: 0x40,
    environment: 0x88,
    multiprocessors: 0x10c,
    descriptor: 0x118,
    tool_pointers: [0x120, 0x130],
    clusters: None,
    parameters: 0x160,
};

const SM_90: Slots = Slots {
    reserved_bounds: 0x68,
    user_bank_address: 0xd0,
    parameters_address: 0x198,
    environment: 0x40,
    descriptor: 0x208,
    tool_pointers: [0x120, 0x190],
    clusters: Some(ClusterSlots {
        is_cluster_launch: 0x140,
        size: 0x144,
        reciprocal_size: 0x150,
        count: 0x15c,
        blocks: 0x188,
        whole_shared: 0x13c,
    }),
    parameters: 0x210,
    ..BEFORE_SM_90
};

const FROM_SM_100: Slots = Slots {
    block_size: 0x360,
    grid_size: 0x370,
    shared_window: None,
    local_window: 0x2f8,
    stack_top: 0x37c,
    dynamic_shared: 0x2ac,
    reserved_shared: 0x16c,
    reserved_bounds: 0x278,
    grid_number: 0x140,
    user_bank_address: 0x120,
    parameters_address: 0x348,
    environment: 0x250,
    multiprocessors: 0x2d0,
    descriptor: 0x358,
    tool_pointers: [0x170, 0x2e8],
    clusters: Some(ClusterSlots {
        is_cluster_launch: 0x36c,
        size: 0x2a0,
        reciprocal_size: 0x2b0,
        count: 0x2c0,
        blocks: 0x2cc,
        whole_shared: 0x2bc,
    }),
    parameters: 0x380,
};

pub struct Constants {
    /// Each with [`PADDING`].
    banks: [Vec<u8>; BANKS],
    pub reserved_shared: Range<u32>,
    /// For each word of the driver's part of bank 0, whether its meaning is known.
    is_known: Vec<bool>,
    /// The memory that lasts as long as the launch.
    regions: Vec<u64>,
}

impl Constants {
    pub fn new(
        device: &mut Device,
        module: &Module,
        kernel: &Kernel,
        launch: Launch<'_>,
    ) -> Result<Self, Fault> {
        let slots = match module.arch.number {
            ..90 => BEFORE_SM_90,
            90..100 => SM_90,
            100.. => FROM_SM_100,
        };
        let own_shared = (kernel.shared + launch.dynamic_shared).next_multiple_of(Chip::SHARED_STEP);
        let reserve_start = if module.arch.reserved_shared() == 0 { own_shared } else { 0 };
        let mut constants = Self {
            banks: Default::default(),
            reserved_shared: reserve_start..reserve_start + device.chip.reserved_shared,
            is_known: vec![false; slots.parameters / 4],
            regions: Vec::new(),
        };
        let mut user_bank_address = 0;
        for bank in module.banks.iter().filter(|bank| bank.owner.is_none_or(|owner| owner == kernel.section))
        {
            let bytes = device.memory.bytes(bank.address, bank.size).unwrap_or_default();
            if let Some(own) = constants.banks.get_mut(usize::from(bank.number)) {
                *own = bytes.to_vec();
            }
            if bank.number == USER_BANK {
                user_bank_address = bank.address;
            }
        }

        let start = slots.parameters.max(kernel.parameter_offset as usize);
        let Some(place) = constants.banks[0].get_mut(start..start + launch.parameters.len()) else {
            let text =
                format!("Constant bank 0 of '{}' is too small for its parameters", kernel.readable_name());
            return Err(Fault::new(FaultKind::Undeclared, text));
        };
        place.copy_from_slice(launch.parameters);
        let bank_address = device.memory.add_constants(constants.banks[0].clone());
        constants.regions.push(bank_address);
        let skipped = if slots.clusters.is_some() { slots.parameters as u64 } else { 0 };
        constants.put_wide(slots.parameters_address, bank_address + skipped);
        constants.put_wide(slots.user_bank_address, user_bank_address);
        constants.describe_launch(&slots, device, kernel, launch);
        for bank in &mut constants.banks {
            bank.resize(bank.len() + PADDING, 0);
        }
        Ok(constants)
    }

    fn describe_launch(&mut self, slots: &Slots, device: &mut Device, kernel: &Kernel, launch: Launch<'_>) {
        self.put(slots.block_size, &launch.block);
        self.put(slots.grid_size, &launch.grid);
        if let Some(slot) = slots.shared_window {
            self.put_wide(slot, SHARED_WINDOW);
        }
        self.put_wide(slots.local_window, LOCAL_WINDOW);
        self.put(slots.stack_top, &[STACK_TOP]);
        self.put(slots.dynamic_shared, &[launch.dynamic_shared]);
        self.put(slots.reserved_shared, &[device.chip.reserved_shared]);
        for slot in slots.tool_pointers {
            self.put_wide(slot, 0);
        }
        // From sm_80 on, which is the first to reserve any, these take the place of one of the pointers.
        if !self.reserved_shared.is_empty() {
            self.put(
                slots.reserved_bounds,
                &[self.reserved_shared.end, self.reserved_shared.start + GROUPS_SCRATCH],
            );
        }
        self.put_wide(slots.grid_number, device.launches);
        self.put(slots.multiprocessors, &[Chip::MULTIPROCESSORS]);
        self.put_wide(slots.descriptor, 0);
        let workspace = if launch.is_cooperative { device.memory.allocate(WORKSPACE_SIZE) } else { None };
        self.regions.extend(workspace);
        let workspace = workspace.unwrap_or(0);
        self.put(slots.environment, &[0, (workspace >> 32) as u32, workspace as u32]);
        if let Some(clusters) = &slots.clusters {
            self.put(clusters.is_cluster_launch, &[0]);
            self.put(clusters.size, &[1; 3]);
            self.put(clusters.reciprocal_size, &[1_f32.to_bits(); 3]);
            self.put(clusters.count, &launch.grid);
            self.put(clusters.blocks, &[1]);
            self.put(
                clusters.whole_shared,
                &[device.chip.reserved_shared + kernel.shared + launch.dynamic_shared],
            );
        }
    }

    fn put(&mut self, offset: usize, words: &[u32]) {
        for (place, word) in (offset / 4..).zip(words) {
            self.banks[0][4 * place..][..4].copy_from_slice(&word.to_le_bytes());
            self.is_known[place] = true;
        }
    }

    fn put_wide(&mut self, offset: usize, value: u64) {
        self.put(offset, &[value as u32, (value >> 32) as u32]);
    }

    pub fn release(&self, memory: &mut Memory) {
        for &address in &self.regions {
            memory.free(address);
        }
    }

    /// `size` is a power of two.
    #[inline]
    pub fn bytes(&self, bank: u8, offset: u32, size: usize) -> Step<&[u8]> {
        let (bytes, start) = (&self.banks[usize::from(bank) % BANKS], offset as usize);
        let is_unknown = bank == 0 && self.is_known.get(start / 4) == Some(&false);
        if start + PADDING >= bytes.len() || start & (size - 1) != 0 || is_unknown {
            return Err(self.explain(bank, offset, size));
        }
        Ok(&bytes[start..start + size])
    }

    /// A constant of 4 or 8 bytes.
    #[inline]
    pub fn number(&self, bank: u8, offset: u32, size: usize) -> Step<u64> {
        Ok(match *self.bytes(bank, offset, size)? {
            [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
            ref bytes => bytes.first_chunk().map_or(0, |&bytes| u64::from_le_bytes(bytes)),
        })
    }

    #[cold]
    fn explain(&self, bank: u8, offset: u32, size: usize) -> Stop {
        let length = self.banks[usize::from(bank) % BANKS].len() - PADDING;
        let reads = format!("reads {size} bytes at c[{bank:#x}][{offset:#x}]");
        if offset as usize >= length {
            Stop::new(
                FaultKind::Undeclared,
                format!("{reads}, but the cubin declares {length} bytes for that bank"),
            )
        } else if !(offset as usize).is_multiple_of(size) {
            Stop::new(FaultKind::BadAccess, format!("{reads}, which is misaligned"))
        } else {
            Stop::new(
                FaultKind::Unsupported,
                format!("{reads}, and the emulator does not know what a driver puts there"),
            )
        }
    }
}

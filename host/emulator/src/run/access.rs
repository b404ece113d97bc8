//! Loads and stores, in each space.

use super::Context;
use super::block::GARBAGE;
use super::parallel::Journal;
use crate::decode::{Address, Source};
use crate::fault::{Step, Stop};
use crate::lanes::{Lanes, Mask, WARP_SIZE, each, first, lanes_of};
use crate::{Device, FaultKind, Memory};

/// The generic addresses of shared and local memory.
pub const SHARED_WINDOW: u64 = 0x3000_0000_0000;
pub const LOCAL_WINDOW: u64 = 0x3001_0000_0000;
const WINDOW_SIZE: u64 = 1 << 24;
/// The local address below which a thread's stack lies.
pub const STACK_TOP: u32 = 0xff_fdc0;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Space {
    Global,
    Shared,
    Local,
    Generic,
}

impl Space {
    /// The space and the address in it that `address` stands for.
    #[inline]
    pub fn resolve(self, address: u64) -> (Self, u64) {
        match self {
            Self::Generic if address.wrapping_sub(SHARED_WINDOW) < WINDOW_SIZE => {
                (Self::Shared, address - SHARED_WINDOW)
            }
            Self::Generic if address.wrapping_sub(LOCAL_WINDOW) < WINDOW_SIZE => {
                (Self::Local, address - LOCAL_WINDOW)
            }
            Self::Generic => (Self::Global, address),
            _ => (self, address),
        }
    }
}

/// How a block reaches global memory.
pub enum Global<'g> {
    Direct(&'g mut Device),
    Buffered(&'g Memory, &'g mut Journal),
}

impl Global<'_> {
    pub fn reborrow(&mut self) -> Global<'_> {
        match self {
            Self::Direct(device) => Global::Direct(device),
            Self::Buffered(memory, journal) => Global::Buffered(memory, journal),
        }
    }

    fn memory(&self) -> &Memory {
        match self {
            Self::Direct(device) => &device.memory,
            Self::Buffered(memory, _) => memory,
        }
    }

    /// For an operation whose order matters.
    pub fn device(&mut self) -> Step<&mut Device> {
        match self {
            Self::Direct(device) => Ok(device),
            Self::Buffered(..) => Err(Stop::NeedsOrder),
        }
    }
}

/// One lane's access.
#[derive(Clone, Copy)]
struct Access {
    verb: &'static str,
    lane: usize,
    address: u64,
    size: usize,
}

impl Access {
    #[cold]
    fn fails(self, kind: FaultKind, space: &str, why: &str) -> Stop {
        let Self { verb, lane, address, size } = self;
        Stop::new(kind, format!("{verb} {size} bytes at the {space} address {address:#x}, {why}"))
            .in_lane(lane)
    }

    #[inline]
    fn check_alignment(self, space: &str) -> Step {
        if self.address & (self.size as u64 - 1) == 0 {
            return Ok(());
        }
        Err(self.fails(FaultKind::BadAccess, space, "which is misaligned"))
    }

    #[cold]
    fn unmapped(self, memory: &Memory) -> Stop {
        self.fails(FaultKind::BadAccess, "global", "which is not allowed")
            .note(memory.explain(self.address, self.size))
    }
}

/// The lowest and the highest address among `lanes`, and whether all are multiples of `size`.
#[inline]
fn span(addresses: &Lanes<u64>, lanes: Mask, size: usize) -> (u64, u64, bool) {
    let (mut lowest, mut highest, mut bits) = (u64::MAX, 0, 0);
    for lane in lanes_of(lanes) {
        let address = addresses[lane];
        (lowest, highest, bits) = (lowest.min(address), highest.max(address), bits | address);
    }
    (lowest, highest, bits & (size as u64 - 1) == 0)
}

impl Context<'_> {
    pub fn addresses(&self, address: Address, space: Space) -> Lanes<u64> {
        let uniform = match address.uniform {
            Source::ZERO => 0,
            source => self.get_words(source, 1 + u8::from(address.uniform_is_wide))[0],
        };
        let offset = uniform.wrapping_add_signed(address.offset);
        if address.base_is_wide {
            let base = self.get_wide(address.base);
            return each(|lane| base[lane].wrapping_add(offset));
        }
        let (base, shift) = (self.get(address.base), address.scale.ilog2());
        match space {
            Space::Shared | Space::Local => {
                each(|lane| (base[lane] << shift).wrapping_add(offset as u32).into())
            }
            Space::Global | Space::Generic => each(|lane| u64::from(base[lane]).wrapping_add(offset)),
        }
    }

    /// The lowest shared address that the kernel may use.
    fn shared_floor(&self) -> u64 {
        if self.grid.kernel.uses_reserved_shared { 0 } else { self.grid.shared_start().into() }
    }

    #[inline]
    fn shared(&mut self, access: Access) -> Step<&mut [u8]> {
        access.check_alignment("shared")?;
        if access.address < self.shared_floor()
            || access.address + access.size as u64 > self.block.shared.len() as u64
        {
            let (declared, dynamic) = (self.grid.kernel.shared, self.grid.launch.dynamic_shared);
            let start = self.grid.shared_start();
            let note = format!(
                "the kernel declares {declared} bytes from {start:#x} on, and the launch adds {dynamic}"
            );
            return Err(access
                .fails(FaultKind::Undeclared, "shared", "outside its shared memory")
                .note(note));
        }
        Ok(&mut self.block.shared[access.address as usize..][..access.size])
    }

    #[inline]
    fn local(&mut self, access: Access) -> Step<&mut [u8]> {
        access.check_alignment("local")?;
        let capacity = self.grid.stack_capacity as usize;
        let allowed = if self.warp.has_open_stack { capacity } else { self.grid.kernel.stack as usize };
        let depth = u64::from(STACK_TOP).saturating_sub(access.address) as usize;
        if depth < access.size || depth > allowed {
            return Err(self.outside_stack(access, depth, allowed));
        }
        if self.warp.stacks.is_empty() {
            self.warp.stacks = vec![GARBAGE; capacity * WARP_SIZE];
        }
        Ok(&mut self.warp.stacks[(access.lane + 1) * capacity - depth..][..access.size])
    }

    #[cold]
    fn outside_stack(&self, access: Access, depth: usize, allowed: usize) -> Stop {
        if depth < access.size {
            return access.fails(FaultKind::BadAccess, "local", "above the top of its stack");
        }
        let limit = if self.warp.has_open_stack {
            format!("cudaLimitStackSize gives it {allowed}")
        } else {
            format!("the kernel declares {allowed}")
        };
        let note = format!("that takes {depth} bytes of stack, and {limit}");
        access.fails(FaultKind::Undeclared, "local", "beyond its stack").note(note)
    }

    /// One lane's load. The size is a power of two.
    pub fn read(&mut self, space: Space, lane: usize, address: u64, value: &mut [u8]) -> Step {
        let (space, address) = space.resolve(address);
        let access = Access { verb: "reads", lane, address, size: value.len() };
        match space {
            Space::Shared => value.copy_from_slice(self.shared(access)?),
            Space::Local => value.copy_from_slice(self.local(access)?),
            Space::Global | Space::Generic => {
                access.check_alignment("global")?;
                let window = self.global.memory().window(address);
                value.copy_from_slice(
                    window.get(address, access.size).ok_or_else(|| access.unmapped(self.global.memory()))?,
                );
                let region = window.start;
                if let Global::Buffered(_, journal) = &mut self.global {
                    journal.note_read(region, address..address + access.size as u64)?;
                }
            }
        }
        Ok(())
    }

    /// One lane's store. The size is a power of two.
    pub fn write(&mut self, space: Space, lane: usize, address: u64, value: &[u8]) -> Step {
        let (space, address) = space.resolve(address);
        let access = Access { verb: "writes", lane, address, size: value.len() };
        self.block.has_effect = true;
        match space {
            Space::Shared => self.shared(access)?.copy_from_slice(value),
            Space::Local => self.local(access)?.copy_from_slice(value),
            Space::Global | Space::Generic => {
                access.check_alignment("global")?;
                match &mut self.global {
                    Global::Direct(device) => match device.memory.writable(address, access.size) {
                        Some(bytes) => bytes.copy_from_slice(value),
                        None => return Err(access.unmapped(&device.memory)),
                    },
                    Global::Buffered(memory, journal) => {
                        let window = memory.window(address);
                        if !window.is_writable || window.get(address, access.size).is_none() {
                            return Err(access.unmapped(memory));
                        }
                        journal.store(window.start, address, value)?;
                    }
                }
            }
        }
        Ok(())
    }

    /// The load of each lane among `lanes`.
    pub fn load<const SIZE: usize>(
        &mut self,
        space: Space,
        addresses: &Lanes<u64>,
        lanes: Mask,
    ) -> Step<Lanes<[u8; SIZE]>> {
        let mut values = [[0; SIZE]; WARP_SIZE];
        // Nearly always one check of the lowest and highest address does for all lanes.
        let (lowest, highest, is_aligned) = span(addresses, lanes, SIZE);
        let length = (highest.wrapping_sub(lowest) as usize).saturating_add(SIZE);
        let whole = match space.resolve(lowest) {
            _ if !is_aligned || lanes == 0 => None,
            (Space::Shared, start) if start >= self.shared_floor() => {
                self.block.shared.get(start as usize..).and_then(|rest| rest.get(..length))
            }
            (Space::Global, _) => match &mut self.global {
                Global::Direct(device) => device.memory.bytes(lowest, length),
                Global::Buffered(memory, journal) => {
                    let window = memory.window(lowest);
                    let bytes = window.get(lowest, length);
                    if bytes.is_some() {
                        journal.note_read(window.start, lowest..lowest + length as u64)?;
                    }
                    bytes
                }
            },
            _ => None,
        };
        if let Some(bytes) = whole {
            for lane in lanes_of(lanes) {
                values[lane].copy_from_slice(&bytes[(addresses[lane] - lowest) as usize..][..SIZE]);
            }
        } else if space == Space::Local {
            for lane in lanes_of(lanes) {
                values[lane].copy_from_slice(self.local(Access {
                    verb: "reads",
                    lane,
                    address: addresses[lane],
                    size: SIZE,
                })?);
            }
        } else {
            for lane in lanes_of(lanes) {
                self.read(space, lane, addresses[lane], &mut values[lane])?;
            }
        }
        Ok(values)
    }

    /// The store of each executing lane.
    pub fn store<const SIZE: usize>(
        &mut self,
        space: Space,
        addresses: &Lanes<u64>,
        values: &Lanes<[u8; SIZE]>,
    ) -> Step {
        let (lanes, floor) = (self.lanes, self.shared_floor());
        self.block.has_effect = true;
        let (lowest, highest, is_aligned) = span(addresses, lanes, SIZE);
        let length = ((highest - lowest) as usize).saturating_add(SIZE);
        let whole = match (space.resolve(lowest), &mut self.global) {
            _ if !is_aligned => None,
            ((Space::Shared, start), _) if start >= floor => {
                self.block.shared.get_mut(start as usize..).and_then(|rest| rest.get_mut(..length))
            }
            ((Space::Global, _), Global::Direct(device)) => device.memory.writable(lowest, length),
            ((Space::Global, _), Global::Buffered(memory, journal)) => {
                let window = memory.window(addresses[first(lanes)]);
                if window.is_writable && window.get(lowest, length).is_some() {
                    return lanes_of(lanes)
                        .try_for_each(|lane| journal.store(window.start, addresses[lane], &values[lane]));
                }
                None
            }
            _ => None,
        };
        if let Some(bytes) = whole {
            for lane in lanes_of(lanes) {
                bytes[(addresses[lane] - lowest) as usize..][..SIZE].copy_from_slice(&values[lane]);
            }
            return Ok(());
        }
        lanes_of(lanes).try_for_each(|lane| self.write(space, lane, addresses[lane], &values[lane]))
    }

    /// One lane's atomic operation on up to 16 bytes. Returns the old value.
    pub fn update(
        &mut self,
        space: Space,
        lane: usize,
        address: u64,
        size: usize,
        change: impl FnOnce(u128) -> u128,
    ) -> Step<u128> {
        if space.resolve(address).0 == Space::Global {
            self.global.device()?;
        }
        let mut old = [0; 16];
        self.read(space, lane, address, &mut old[..size])?;
        let new = change(u128::from_le_bytes(old)).to_le_bytes();
        let has_effect = self.block.has_effect || new[..size] != old[..size];
        self.write(space, lane, address, &new[..size])?;
        self.block.has_effect = has_effect;
        Ok(u128::from_le_bytes(old))
    }

    /// One lane's asynchronous copy. The bytes reach shared memory only when the warp has waited for them.
    pub fn start_copy(&mut self, lane: usize, address: u64, bytes: [u8; 16], size: usize) -> Step {
        self.shared(Access { verb: "writes", lane, address, size })?;
        self.warp.copies.push(super::warp::Copy {
            issued: self.warp.flight.now(),
            offset: address as usize,
            size,
            bytes,
        });
        Ok(())
    }

    /// Completes the warp's copies that were issued before `time`.
    pub fn land_copies(&mut self, time: u64) {
        if self.warp.copies.first().is_none_or(|copy| copy.issued >= time) {
            return;
        }
        let count = self.warp.copies.partition_point(|copy| copy.issued < time);
        for copy in self.warp.copies.drain(..count) {
            self.block.shared[copy.offset..][..copy.size].copy_from_slice(&copy.bytes[..copy.size]);
        }
        self.block.has_effect = true;
    }
}

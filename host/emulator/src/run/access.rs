//! Loads and stores, in each space.

use std::ops::Range;

use super::Context;
use super::block::GARBAGE;
use super::parallel::Journal;
use crate::decode::Address;
use crate::fault::{Step, Stop};
use crate::lanes::{ALL, Lanes, Mask, WARP_SIZE, each, first, lanes_of};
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

/// Gives `each` the offset of every lane's access in a region. It gives up, and returns false, at an access that is
/// misaligned or lies elsewhere.
#[inline(always)]
fn within<const SIZE: usize>(
    start: u64,
    length: usize,
    addresses: &Lanes<u64>,
    lanes: Mask,
    mut each: impl FnMut(usize, usize),
) -> bool {
    let Some(last) = length.checked_sub(SIZE) else { return false };
    let mut access = |lane: usize| {
        let offset = addresses[lane].wrapping_sub(start) as usize;
        let is_inside = offset <= last && addresses[lane].is_multiple_of(SIZE as u64);
        if is_inside {
            each(lane, offset);
        }
        is_inside
    };
    if lanes == ALL { (0..WARP_SIZE).all(access) } else { lanes_of(lanes).all(&mut access) }
}

/// The bytes from the lowest to the highest access.
fn extent(addresses: &Lanes<u64>, lanes: Mask, size: usize) -> Range<u64> {
    let own = lanes_of(lanes).map(|lane| addresses[lane]);
    let (lowest, highest) =
        own.fold((u64::MAX, 0), |(lowest, highest), address| (address.min(lowest), address.max(highest)));
    lowest..highest + size as u64
}

impl Context<'_> {
    pub fn addresses(&self, address: Address, space: Space) -> Lanes<u64> {
        let word = |source| u64::from(self.get_first(source));
        let high = if address.uniform_is_wide { word(address.uniform.plus(1)) } else { 0 };
        let uniform = high << 32 | word(address.uniform);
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

    /// Gives `take` the value that each of `lanes` loads.
    #[inline(always)]
    pub fn load<const SIZE: usize>(
        &mut self,
        space: Space,
        addresses: &Lanes<u64>,
        lanes: Mask,
        mut take: impl FnMut(usize, &[u8; SIZE]),
    ) -> Step {
        // Nearly always, all lanes stay in the region of the first.
        let leading = addresses[first(lanes)];
        let (own_space, own_address) = space.resolve(leading);
        let floor = self.shared_floor();
        let (start, bytes) = match own_space {
            Space::Shared => (leading - own_address + floor, &self.block.shared[floor as usize..]),
            Space::Global => {
                let window = self.global.memory().window(leading);
                (window.start, window.bytes)
            }
            _ => (0, &[][..]),
        };
        let fetch =
            |lane, offset: usize| take(lane, bytes[offset..][..SIZE].try_into().expect("it has that size"));
        if lanes != 0 && within::<SIZE>(start, bytes.len(), addresses, lanes, fetch) {
            if let (Space::Global, Global::Buffered(_, journal)) = (own_space, &mut self.global) {
                journal.note_read(start, extent(addresses, lanes, SIZE))?;
            }
            return Ok(());
        }
        for lane in lanes_of(lanes) {
            let mut value = [0; SIZE];
            match space.resolve(addresses[lane]) {
                (Space::Local, address) => {
                    value.copy_from_slice(self.local(Access { verb: "reads", lane, address, size: SIZE })?)
                }
                _ => self.read(space, lane, addresses[lane], &mut value)?,
            }
            take(lane, &value);
        }
        Ok(())
    }

    /// Stores the value of each executing lane.
    #[inline(always)]
    pub fn store<const SIZE: usize>(
        &mut self,
        space: Space,
        addresses: &Lanes<u64>,
        value: impl Fn(usize) -> [u8; SIZE],
    ) -> Step {
        let (lanes, floor) = (self.lanes, self.shared_floor());
        self.block.has_effect = true;
        let leading = addresses[first(lanes)];
        let (own_space, own_address) = space.resolve(leading);
        let (start, bytes) = match (own_space, &mut self.global) {
            (Space::Shared, _) => (leading - own_address + floor, &mut self.block.shared[floor as usize..]),
            (Space::Global, Global::Direct(device)) => device.memory.writable_region(leading),
            (Space::Global, Global::Buffered(memory, journal)) => {
                let window = memory.window(leading);
                if window.is_writable
                    && within::<SIZE>(window.start, window.bytes.len(), addresses, lanes, |_, _| {})
                {
                    return lanes_of(lanes)
                        .try_for_each(|lane| journal.store(window.start, addresses[lane], &value(lane)));
                }
                (0, &mut [][..])
            }
            _ => (0, &mut [][..]),
        };
        let length = bytes.len();
        if within::<SIZE>(start, length, addresses, lanes, |lane, offset| {
            bytes[offset..][..SIZE].copy_from_slice(&value(lane))
        }) {
            return Ok(());
        }
        for lane in lanes_of(lanes) {
            match space.resolve(addresses[lane]) {
                (Space::Local, address) => self
                    .local(Access { verb: "writes", lane, address, size: SIZE })?
                    .copy_from_slice(&value(lane)),
                _ => self.write(space, lane, addresses[lane], &value(lane))?,
            }
        }
        Ok(())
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

//! Allocations and copies.

use crate::errors::{Answer, Status, require};
use crate::session::Session;

/// The memory that the device says it has. Pages that are never touched cost nothing.
pub const TOTAL_MEMORY: u64 = 8 << 30;
const PITCH: u64 = 512;
/// The modelled speed of a copy.
const BYTES_PER_NANOSECOND: u64 = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Only kernels can reach it.
    Device,
    /// This and the next are shared with the program.
    Managed,
    Pinned,
    /// It is the program's own. Kernels get a copy, which is exchanged around each launch.
    Registered,
}

#[derive(Clone, Copy)]
pub struct Allocation {
    kind: Kind,
    size: u64,
}

#[derive(Clone, Copy)]
pub struct Rectangle {
    start: u64,
    pitch: u64,
    width: u64,
    height: u64,
}

impl Rectangle {
    pub fn new(start: u64, pitch: u64, width: u64, height: u64) -> Answer<Self> {
        require(width <= pitch, Status::INVALID_PITCH)?;
        Ok(Self { start, pitch, width, height: if width == 0 { 0 } else { height } })
    }

    pub fn rows(self) -> impl Iterator<Item = u64> {
        (0..self.height).map(move |row| self.start.wrapping_add(row.wrapping_mul(self.pitch)))
    }
}

impl Session<'_> {
    fn free_memory(&self) -> u64 {
        TOTAL_MEMORY.saturating_sub(self.allocated)
    }

    pub fn get_memory_sizes(&mut self, free: u64, total: u64) -> Answer {
        self.offer(free, self.free_memory())?;
        self.offer(total, TOTAL_MEMORY)
    }

    pub fn allocate(&mut self, result: u64, size: u64, kind: Kind) -> Answer {
        require(result != 0, Status::INVALID_VALUE)?;
        if size == 0 {
            return self.put(result, 0);
        }
        require(size <= self.free_memory(), Status::NO_MEMORY)?;
        let (device, program) = self.both()?;
        let address = if kind == Kind::Device {
            device.memory.allocate(size)
        } else {
            program
                .share(size)
                .and_then(|(address, bytes)| device.memory.map(address, bytes).then_some(address))
        };
        let address = address.ok_or(Status::NO_MEMORY)?;
        self.allocated += size;
        self.allocations.insert(address, Allocation { kind, size });
        self.put(result, address)
    }

    pub fn allocate_rows(&mut self, result: u64, pitch_result: u64, width: u64, height: u64) -> Answer {
        let pitch = width.checked_next_multiple_of(PITCH).ok_or(Status::NO_MEMORY)?;
        self.put(pitch_result, pitch)?;
        self.allocate(result, pitch.saturating_mul(height), Kind::Device)
    }

    pub fn free(&mut self, address: u64, kinds: &[Kind]) -> Answer {
        self.synchronise()?;
        let is_allocated =
            self.allocations.get(&address).is_some_and(|allocation| kinds.contains(&allocation.kind));
        require(is_allocated || address == 0, Status::INVALID_VALUE)?;
        self.release(address)
    }

    pub fn release(&mut self, address: u64) -> Answer {
        let Some(Allocation { kind, size }) = self.allocations.remove(&address) else { return Ok(()) };
        self.allocated -= size;
        self.device()?.memory.free(address);
        if matches!(kind, Kind::Managed | Kind::Pinned) {
            self.program.unmap(address, size)?;
        }
        Ok(())
    }

    pub fn register_memory(&mut self, address: u64, size: u64) -> Answer {
        require(address != 0 && size != 0, Status::INVALID_VALUE)?;
        let bytes = self.program.read(address, size)?;
        require(self.device()?.memory.map(address, Box::new(bytes)), Status::ALREADY_REGISTERED)?;
        self.allocated += size;
        self.allocations.insert(address, Allocation { kind: Kind::Registered, size });
        Ok(())
    }

    pub fn unregister_memory(&mut self, address: u64) -> Answer {
        let is_registered =
            self.allocations.get(&address).is_some_and(|allocation| allocation.kind == Kind::Registered);
        require(is_registered, Status::NOT_REGISTERED)?;
        self.release(address)
    }

    /// Brings the copies of registered memory up to date, and returns what they hold.
    pub fn fetch_registered(&mut self) -> Answer<Vec<(u64, Vec<u8>)>> {
        let mut fetched = Vec::new();
        for (&address, allocation) in
            self.allocations.iter().filter(|(_, allocation)| allocation.kind == Kind::Registered)
        {
            fetched.push((address, self.program.read(address, allocation.size)?));
        }
        for (address, bytes) in &fetched {
            self.device()?
                .memory
                .bytes_mut(*address, bytes.len())
                .ok_or(Status::INVALID_VALUE)?
                .copy_from_slice(bytes);
        }
        Ok(fetched)
    }

    /// Gives the program the bytes that kernels have changed. Its other threads may have changed the rest.
    pub fn return_registered(&mut self, fetched: Vec<(u64, Vec<u8>)>) -> Answer {
        let (device, program) = self.both()?;
        for (address, old) in fetched {
            let new = device.memory.bytes(address, old.len()).ok_or(Status::INVALID_VALUE)?;
            let mut start = 0;
            while start < old.len() {
                let is_changed = old[start] != new[start];
                let end =
                    (start..old.len()).find(|&at| (old[at] != new[at]) != is_changed).unwrap_or(old.len());
                if is_changed {
                    program.write(address + start as u64, &new[start..end])?;
                }
                start = end;
            }
        }
        Ok(())
    }

    /// `None` for memory that kernels cannot reach.
    pub fn kind_of(&self, address: u64) -> Option<Kind> {
        let region = self.device.as_ref()?.memory.region(address)?;
        let of_module = if emulator::Memory::is_own_address(address) { Kind::Device } else { Kind::Managed };
        Some(self.allocations.get(&region.start).map_or(of_module, |allocation| allocation.kind))
    }

    /// Fills in the fields that `cudaPointerAttributes` has in all releases.
    pub fn describe_pointer(&mut self, result: u64, address: u64) -> Answer {
        const NO_DEVICE: i32 = -2;
        let (number, device, on_device, on_host) = match self.kind_of(address) {
            None => (0, NO_DEVICE, 0, address),
            Some(Kind::Pinned | Kind::Registered) => (1, 0, address, address),
            Some(Kind::Device) => (2, 0, address, 0),
            Some(Kind::Managed) => (3, 0, address, address),
        };
        self.put_int(result, number)?;
        self.put_int(result + 4, device as u32)?;
        self.put(result + 8, on_device)?;
        self.put(result + 16, on_host)
    }

    /// Whether the device holds the current bytes at `address`. Otherwise the program does.
    fn is_held_here(&self, address: u64, must_be_mapped: bool) -> Answer<bool> {
        let kind = self.kind_of(address);
        let is_stray = must_be_mapped || address == 0 || emulator::Memory::is_own_address(address);
        require(kind.is_some() || !is_stray, Status::INVALID_VALUE)?;
        Ok(kind.is_some_and(|kind| kind != Kind::Registered))
    }

    /// `direction` is a `cudaMemcpyKind`.
    pub fn copy(&mut self, to: u64, from: u64, size: u64, direction: u32) -> Answer {
        let (to_device, from_device) = match direction {
            0 | 4 => (false, false),
            1 => (true, false),
            2 => (false, true),
            3 => (true, true),
            _ => return Err(Status::INVALID_DIRECTION.into()),
        };
        if size == 0 {
            return Ok(());
        }
        let places = (self.is_held_here(to, to_device)?, self.is_held_here(from, from_device)?);
        self.streams.spend(size / BYTES_PER_NANOSECOND);
        let ((device, program), length) = (self.both()?, size as usize);
        let memory = &mut device.memory;
        match places {
            (true, false) => {
                program.read_into(from, memory.bytes_mut(to, length).ok_or(Status::INVALID_VALUE)?)?
            }
            (false, true) => program.write(to, memory.bytes(from, length).ok_or(Status::INVALID_VALUE)?)?,
            (true, true) => {
                let bytes = memory.bytes(from, length).ok_or(Status::INVALID_VALUE)?.to_vec();
                memory.bytes_mut(to, length).ok_or(Status::INVALID_VALUE)?.copy_from_slice(&bytes);
            }
            (false, false) => {
                let bytes = program.read(from, size)?;
                program.write(to, &bytes)?;
            }
        }
        Ok(())
    }

    pub fn copy_rows(&mut self, to: Rectangle, from: Rectangle, direction: u32) -> Answer {
        to.rows()
            .zip(from.rows())
            .try_for_each(|(to_row, from_row)| self.copy(to_row, from_row, to.width, direction))
    }

    pub fn fill(&mut self, address: u64, value: u8, size: u64) -> Answer {
        if size == 0 {
            return Ok(());
        }
        let is_held_here = self.is_held_here(address, true)?;
        self.streams.spend(size / BYTES_PER_NANOSECOND);
        let (device, program) = self.both()?;
        let bytes = device.memory.bytes_mut(address, size as usize).ok_or(Status::INVALID_VALUE)?;
        bytes.fill(value);
        if !is_held_here {
            program.write(address, bytes)?;
        }
        Ok(())
    }
}

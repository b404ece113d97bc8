//! What the device says of itself, and its limits.

use emulator::Chip;

use crate::errors::{Answer, Status, missing, require};
use crate::memory::TOTAL_MEMORY;
use crate::session::Session;

const NAME: &[u8] = b"warpld emulator";
/// The highest `cudaDeviceAttr` of any release that the stand-in knows.
const LAST_ATTRIBUTE: u32 = 160;
const KILOHERTZ: u32 = 1_000_000;

// The values of `cudaLimit`.
const STACK_SIZE: u32 = 0;
const PRINTF_SIZE: u32 = 1;
const HEAP_SIZE: u32 = 2;
/// Nothing that kernels print is ever dropped, so this is only what the limit reads as.
const PRINTF_BUFFER: u64 = 1 << 30;

/// A fact with its `cudaDeviceAttr`, and its offset in the `cudaDeviceProp` of CUDA 12 and of CUDA 13, if it has one.
struct Property(u32, [usize; 2], u32);

const ABSENT: usize = 0;
const MEMORY_OFFSET: usize = 288;
const STRUCT_SIZES: [usize; 2] = [1032, 1008];

/// The facts that are not zero. So the device has no textures, for example, and cannot reach pageable memory.
fn properties(chip: Chip) -> [Property; 36] {
    [
        Property(8, [296, 296], Chip::DEFAULT_SHARED),
        Property(12, [304, 304], Chip::REGISTERS),
        Property(10, [308, 308], 32),              // warpSize
        Property(11, [312, 312], i32::MAX as u32), // memPitch
        Property(1, [320, 320], Chip::BLOCK_THREADS),
        Property(2, [324, 324], Chip::BLOCK_SIZE[0]),
        Property(3, [328, 328], Chip::BLOCK_SIZE[1]),
        Property(4, [332, 332], Chip::BLOCK_SIZE[2]),
        Property(5, [336, 336], Chip::GRID_SIZE[0]),
        Property(6, [340, 340], Chip::GRID_SIZE[1]),
        Property(7, [344, 344], Chip::GRID_SIZE[2]),
        Property(13, [348, ABSENT], KILOHERTZ), // clockRate
        Property(9, [352, 352], cubin::arch::BANK_SIZE as u32),
        Property(75, [360, 360], chip.number / 10),
        Property(76, [364, 364], chip.number % 10),
        Property(14, [368, 368], 512), // textureAlignment
        Property(51, [376, 376], 32),  // texturePitchAlignment
        Property(16, [388, 384], Chip::MULTIPROCESSORS),
        Property(19, [400, 392], 1),            // canMapHostMemory
        Property(41, [604, 588], 1),            // unifiedAddressing
        Property(36, [608, ABSENT], KILOHERTZ), // memoryClockRate
        Property(37, [612, 592], 64),           // memoryBusWidth
        Property(38, [616, 596], 1 << 20),      // l2CacheSize
        Property(39, [624, 604], chip.resident_threads),
        Property(81, [640, 624], chip.resident_shared),
        Property(82, [648, 632], Chip::REGISTERS),
        Property(83, [652, 636], 1),    // managedMemory
        Property(87, [668, ABSENT], 1), // singleToDoublePrecisionPerfRatio
        Property(89, [676, 656], 1),    // concurrentManagedAccess
        Property(91, [684, 664], 1),    // canUseHostPointerForRegisteredMem
        Property(95, [688, 668], 1),    // cooperativeLaunch
        Property(97, [696, 672], chip.largest_shared()),
        Property(106, [712, 688], chip.resident_blocks),
        Property(111, [720, 696], chip.reserved_shared),
        Property(99, [728, 704], 1),  // hostRegisterSupported
        Property(115, [744, 720], 1), // memoryPoolsSupported, which programs ask before cudaMallocAsync
    ]
}

/// The newest release with this major number that the stand-in knows, as the runtime writes it.
pub fn version(major: u64) -> u32 {
    if major == 12 { 12090 } else { 13050 }
}

impl Session<'_> {
    pub fn get_properties(&mut self, result: u64, major: u64) -> Answer {
        require(result != 0, Status::INVALID_VALUE)?;
        let layout = usize::from(major != 12);
        let mut bytes = vec![0; STRUCT_SIZES[layout]];
        for Property(_, offsets, value) in properties(self.device()?.chip) {
            if offsets[layout] != ABSENT {
                bytes[offsets[layout]..][..4].copy_from_slice(&value.to_le_bytes());
            }
        }
        bytes[..NAME.len()].copy_from_slice(NAME);
        bytes[MEMORY_OFFSET..][..8].copy_from_slice(&TOTAL_MEMORY.to_le_bytes());
        Ok(self.program.write(result, &bytes)?)
    }

    pub fn get_attribute(&mut self, result: u64, attribute: u32) -> Answer {
        require((1..=LAST_ATTRIBUTE).contains(&attribute), Status::INVALID_VALUE)?;
        let property = properties(self.device()?.chip).into_iter().find(|property| property.0 == attribute);
        self.put_int(result, property.map_or(0, |property| property.2))
    }

    pub fn set_limit(&mut self, limit: u32, value: u64) -> Answer {
        let device = self.device()?;
        match limit {
            STACK_SIZE if value > Chip::LARGEST_STACK.into() => return Err(Status::INVALID_VALUE.into()),
            STACK_SIZE => device.stack_limit = value as u32,
            HEAP_SIZE => device.heap_limit = value,
            PRINTF_SIZE => {}
            _ => return missing(format!("device limit {limit}")),
        }
        Ok(())
    }

    pub fn get_limit(&mut self, result: u64, limit: u32) -> Answer {
        let device = self.device()?;
        let value = match limit {
            STACK_SIZE => device.stack_limit.into(),
            HEAP_SIZE => device.heap_limit,
            PRINTF_SIZE => PRINTF_BUFFER,
            _ => return Err(Status::UNSUPPORTED_LIMIT.into()),
        };
        self.put(result, value)
    }
}

//! The functions that a driver gives to device code. They follow the calling convention.

mod printf;

use std::collections::HashMap;

use crate::decode::{Destination, Operation, Source};
use crate::fault::{Step, Stop};
use crate::lanes::{WARP_SIZE, lanes_of};
use crate::run::{Context, Space, coordinates};
use crate::{Device, FaultKind};

const FIRST_ARGUMENT: u8 = 4;
const RETURN_ADDRESS: u8 = 20;
/// The registers below the return address that a call may change. They are spoilt, so that code which keeps a value
/// there shows.
const SCRATCH: [u8; 12] = [0, 3, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15];
const SPOILT: u32 = 0xdead_ca11;

/// What kernels have taken with `malloc`.
#[derive(Default)]
pub struct Heap {
    sizes: HashMap<u64, u64>,
    used: u64,
}

/// Takes a lane and its arguments, each as a pair of registers, and returns the result.
type Function = fn(&mut Context<'_>, usize, &[u64]) -> Step<u64>;

pub fn function(name: &[u8]) -> Operation {
    let (function, pairs): (Function, u8) = match name {
        b"vprintf" => (printf::print, 2),
        b"malloc" => (allocate, 1),
        b"free" => (free, 1),
        b"__assertfail" => (complain, 4),
        _ => {
            let is_launch = name.windows(3).any(|part| part == b"cnp");
            let what = if is_launch { "cannot launch kernels from kernels" } else { "does not have it" };
            return Operation::failing(FaultKind::Unsupported, format!("is called, and the emulator {what}"));
        }
    };
    let is_fatal = name == b"__assertfail";
    let action = move |context: &mut Context<'_>| {
        let pair = |number| context.get_wide(Source::General(FIRST_ARGUMENT + 2 * number));
        let arguments: Vec<_> = (0..pairs).map(pair).collect();
        let mut results = [0; WARP_SIZE];
        for lane in lanes_of(context.lanes) {
            let own: Vec<_> = arguments.iter().map(|values| values[lane]).collect();
            results[lane] = function(context, lane, &own)?;
        }
        if is_fatal {
            return Err(Stop::FailedAssertion);
        }
        context.set_wide(Destination::General(FIRST_ARGUMENT), results);
        for number in SCRATCH {
            context.set(Destination::General(number), [SPOILT; WARP_SIZE]);
        }
        context.jump_each(context.get_wide(Source::General(RETURN_ADDRESS)))
    };
    let reads = (FIRST_ARGUMENT..FIRST_ARGUMENT + 2 * pairs).chain([RETURN_ADDRESS, RETURN_ADDRESS + 1]);
    Operation::of_driver(Box::new(action), reads)
}

fn allocate(context: &mut Context<'_>, _: usize, arguments: &[u64]) -> Step<u64> {
    let Device { memory, heap, heap_limit, .. } = context.global.device()?;
    let size = arguments[0];
    // Even an empty block takes room, so that the limit bounds their number too.
    if size.max(1) > heap_limit.saturating_sub(heap.used) {
        return Ok(0);
    }
    let Some(address) = memory.allocate(size) else { return Ok(0) };
    heap.sizes.insert(address, size.max(1));
    heap.used += size.max(1);
    Ok(address)
}

fn free(context: &mut Context<'_>, lane: usize, arguments: &[u64]) -> Step<u64> {
    let Device { memory, heap, .. } = context.global.device()?;
    let address = arguments[0];
    if let Some(size) = heap.sizes.remove(&address) {
        heap.used -= size;
        memory.free(address);
    } else if address != 0 {
        let action = format!("is given {address:#x}, which malloc has not returned or which is free already");
        return Err(Stop::new(FaultKind::BadAccess, action).in_lane(lane));
    }
    Ok(0)
}

fn complain(context: &mut Context<'_>, lane: usize, arguments: &[u64]) -> Step<u64> {
    let mut text =
        |address| string(context, lane, address).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    let (fact, file, function) = (text(arguments[0])?, text(arguments[1])?, text(arguments[3])?);
    let line = arguments[2] as u32;
    let number = u64::from(context.warp.number) * WARP_SIZE as u64 + lane as u64;
    let [block, thread] = [context.block.index, coordinates(number, context.grid.launch.block)]
        .map(|[x, y, z]| format!("[{x},{y},{z}]"));
    let message =
        format!("{file}:{line}: {function}: block: {block}, thread: {thread} Assertion `{fact}` failed.\n");
    context.global.device()?.complaints.extend(message.bytes());
    Ok(0)
}

/// The C string at a generic address.
fn string(context: &mut Context<'_>, lane: usize, address: u64) -> Step<Vec<u8>> {
    string_within(context, lane, address, usize::MAX)
}

fn string_within(context: &mut Context<'_>, lane: usize, address: u64, limit: usize) -> Step<Vec<u8>> {
    let (mut bytes, mut byte) = (Vec::new(), [0]);
    while bytes.len() < limit {
        context.read(Space::Generic, lane, address.wrapping_add(bytes.len() as u64), &mut byte)?;
        if byte == [0] {
            break;
        }
        bytes.extend(byte);
    }
    Ok(bytes)
}

//! Special registers.

use crate::Chip;
use crate::decode::{Decoded, Decoder, action, refuse};
use crate::lanes::{Lanes, WARP_SIZE, each};
use crate::run::{Context, SHARED_WINDOW};

/// The clocks advance by so much for each instruction of the block. They serve to make waits end, not to measure.
const TICKS: u64 = 4;

fn thread_indices(context: &Context<'_>, axis: usize) -> Lanes<u32> {
    let [width, height, _] = context.grid.launch.block;
    let first = context.warp.number * WARP_SIZE as u32;
    // Counting on from the first lane saves a division for each of the others.
    let mut index = [first % width, first / width % height, first / width / height];
    each(|_| {
        let [x, y, z] = index;
        let own = index[axis];
        index = if x + 1 < width {
            [x + 1, y, z]
        } else if y + 1 < height {
            [0, y + 1, z]
        } else {
            [0, 0, z + 1]
        };
        own
    })
}

/// The registers that are the same in all lanes.
fn of_warp(name: &str) -> Option<fn(&Context<'_>) -> u32> {
    Some(match name {
        "SR_CLOCKHI" | "SR_GLOBALTIMERHI" => |context| (clock(context) >> 32) as u32,
        "SR_CTAID.X" => |context| context.block.index[0],
        "SR_CTAID.Y" => |context| context.block.index[1],
        "SR_CTAID.Z" => |context| context.block.index[2],
        "SR_VIRTUALSMID" => |context| (context.block.number % u64::from(Chip::MULTIPROCESSORS)) as u32,
        "SR_VIRTCFG" => |context| (context.grid.chip.resident_threads / WARP_SIZE as u32) << 8,
        "SR_SWINHI" => |_| (SHARED_WINDOW >> 32) as u32,
        "SR_SMEMSZ" => |context| context.grid.shared_with_reserve(),
        // Each block is a cluster of its own.
        "SR_CgaCtaId" | "SR_CgaSize" => |_| 0,
        // Debug code traps if its stack pointer is below this. The emulator's own check says more.
        "SR_LMEMHIOFF" => |_| 0,
        _ => return None,
    })
}

fn clock(context: &Context<'_>) -> u64 {
    context.block.instructions * TICKS + context.block.slept
}

pub fn read(decoder: &mut Decoder) -> Decoded {
    let words = 1 + u8::from(decoder.mnemonic.starts_with('C') && !decoder.flag(".32"));
    let destination = decoder.destinations(words)?;
    let name = decoder.name()?;
    let axes = ["SR_TID.X", "SR_TID.Y", "SR_TID.Z"];
    if let Some(axis) = axes.iter().position(|&own| own == name && words == 1) {
        return action(move |context| context.set(destination, thread_indices(context, axis)));
    }
    if let Some(value) = of_warp(&name).filter(|_| words == 1) {
        return action(move |context| context.set(destination, [value(context); WARP_SIZE]));
    }
    let value: fn(&Context<'_>, usize) -> u64 = match name.as_str() {
        "SRZ" => return action(move |context| context.set_words(destination, words, [0; WARP_SIZE])),
        "SR_CLOCKLO" | "SR_GLOBALTIMERLO" => |context, _| clock(context),
        _ if words == 2 => return refuse(format!("the pair of special registers from {name} on")),
        "SR_LANEID" => |_, lane| lane as u64,
        "SR_EQMASK" => |_, lane| 1 << lane,
        "SR_LTMASK" => |_, lane| (1 << lane) - 1,
        "SR_LEMASK" => |_, lane| (2 << lane) - 1,
        "SR_GEMASK" => |_, lane| u64::MAX << lane,
        "SR_GTMASK" => |_, lane| u64::MAX << 1 << lane,
        "SR_VIRTID" => |context, lane| u64::from(context.warp.number) << 8 | lane as u64,
        _ => return refuse(format!("the special register {name}")),
    };
    action(move |context| context.set_words(destination, words, each(|lane| value(context, lane))))
}

//! Special registers.

use crate::Chip;
use crate::decode::{Decoded, Decoder, action, refuse};
use crate::lanes::{WARP_SIZE, each};
use crate::run::{Context, SHARED_WINDOW};

/// The clocks advance by so much for each instruction of the block. They serve to make waits end, not to measure.
const TICKS: u64 = 4;

fn thread(context: &Context<'_>, lane: usize, axis: usize) -> u64 {
    let [width, height, _] = context.grid.launch.block;
    let number = context.warp.number * WARP_SIZE as u32 + lane as u32;
    match axis {
        0 if height == 1 && number < width => number,
        0 => number % width,
        1 => number / width % height,
        _ => number / width / height,
    }
    .into()
}

fn clock(context: &Context<'_>) -> u64 {
    context.block.instructions * TICKS + context.block.slept
}

pub fn read(decoder: &mut Decoder) -> Decoded {
    let words = 1 + u8::from(decoder.mnemonic.starts_with('C') && !decoder.flag(".32"));
    let destination = decoder.destinations(words)?;
    let name = decoder.name()?;
    let value: fn(&Context<'_>, usize) -> u64 = match name.as_str() {
        "SRZ" => return action(move |context| context.set_words(destination, words, [0; WARP_SIZE])),
        "SR_CLOCKLO" | "SR_GLOBALTIMERLO" => |context, _| clock(context),
        _ if words == 2 => return refuse(format!("the pair of special registers from {name} on")),
        "SR_CLOCKHI" | "SR_GLOBALTIMERHI" => |context, _| clock(context) >> 32,
        "SR_TID.X" => |context, lane| thread(context, lane, 0),
        "SR_TID.Y" => |context, lane| thread(context, lane, 1),
        "SR_TID.Z" => |context, lane| thread(context, lane, 2),
        "SR_CTAID.X" => |context, _| context.block.index[0].into(),
        "SR_CTAID.Y" => |context, _| context.block.index[1].into(),
        "SR_CTAID.Z" => |context, _| context.block.index[2].into(),
        "SR_LANEID" => |_, lane| lane as u64,
        "SR_EQMASK" => |_, lane| 1 << lane,
        "SR_LTMASK" => |_, lane| (1 << lane) - 1,
        "SR_LEMASK" => |_, lane| (2 << lane) - 1,
        "SR_GEMASK" => |_, lane| u64::MAX << lane,
        "SR_GTMASK" => |_, lane| u64::MAX << 1 << lane,
        "SR_VIRTID" => |context, lane| u64::from(context.warp.number) << 8 | lane as u64,
        "SR_VIRTUALSMID" => |context, _| context.block.number % u64::from(Chip::MULTIPROCESSORS),
        "SR_SWINHI" => |_, _| SHARED_WINDOW >> 32,
        "SR_SMEMSZ" => |context, _| context.grid.shared_with_reserve().into(),
        "SR_VIRTCFG" => |context, _| u64::from(context.grid.chip.resident_threads / WARP_SIZE as u32) << 8,
        // Each block is a cluster of its own.
        "SR_CgaCtaId" | "SR_CgaSize" => |_, _| 0,
        // Debug code traps if its stack pointer is below this. The emulator's own check says more.
        "SR_LMEMHIOFF" => |_, _| 0,
        _ => return refuse(format!("the special register {name}")),
    };
    action(move |context| context.set_words(destination, words, each(|lane| value(context, lane))))
}

//! What `scoreboard` records about the boundaries of blocks, for later passes.
//!
//! The fact's first byte gives its form. After a 0 each block has a byte, with a bit for each scoreboard whose
//! results may be in flight when it starts. After a 1 only blocks with any are listed, each as its place in four
//! bytes, the lowest first, and that byte.

use warpld_plugin::abi::Fact;

pub const IN_FLIGHT: Fact<'static> = Fact::new("in-flight", 1);

/// The first byte of each form.
const DENSE: u8 = 0;
const COMPACT: u8 = 1;
/// In the compact form: a block's place, and its scoreboards.
const ENTRY_SIZE: usize = size_of::<u32>() + 1;

pub fn encode(blocks: &[u8], is_compact: bool) -> Vec<u8> {
    if !is_compact {
        return [&[DENSE], blocks].concat();
    }
    let mut bytes = vec![COMPACT];
    for (place, &boards) in (0_u32..).zip(blocks) {
        if boards != 0 {
            bytes.extend(place.to_le_bytes());
            bytes.push(boards);
        }
    }
    bytes
}

/// A byte for each of `count` blocks. Without the fact, all are zero.
pub fn decode(fact: &[u8], count: usize) -> Vec<u8> {
    let mut blocks = vec![0; count];
    match fact {
        [DENSE, all @ ..] => {
            for (block, &boards) in blocks.iter_mut().zip(all) {
                *block = boards;
            }
        }
        [COMPACT, entries @ ..] => {
            for &[place @ .., boards] in entries.as_chunks::<ENTRY_SIZE>().0 {
                if let Some(block) = blocks.get_mut(u32::from_le_bytes(place) as usize) {
                    *block = boards;
                }
            }
        }
        _ => {}
    }
    blocks
}

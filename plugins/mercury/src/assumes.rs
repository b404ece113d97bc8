//! What `scoreboard` records about the boundaries of blocks, for later passes.
//!
//! The fact's first byte gives its form. After a 0 each block has a byte, with a bit for each scoreboard whose
//! results may be in flight when it starts. After a 1 only blocks with any are listed, each as its place in four
//! bytes, the lowest first, and that byte.

use warpld_plugin::abi::Fact;

pub const IN_FLIGHT: Fact<'static> = Fact::new("in-flight", 1);

pub fn encode(blocks: &[u8], is_compact: bool) -> Vec<u8> {
    let mut bytes = vec![is_compact.into()];
    for (place, &boards) in (0_u32..).zip(blocks).filter(|(_, boards)| !is_compact || **boards != 0) {
        bytes.extend(place.to_le_bytes().into_iter().filter(|_| is_compact).chain([boards]));
    }
    bytes
}

/// A byte for each of `count` blocks. Without the fact, all are zero.
pub fn decode(fact: &[u8], count: usize) -> Vec<u8> {
    let mut blocks = vec![0; count];
    match fact {
        [0, dense @ ..] => blocks.iter_mut().zip(dense).for_each(|(own, &boards)| *own = boards),
        [1, listed @ ..] => {
            for &[place @ .., boards] in listed.as_chunks::<5>().0 {
                blocks.get_mut(u32::from_le_bytes(place) as usize).into_iter().for_each(|own| *own = boards);
            }
        }
        _ => {}
    }
    blocks
}

//! The ends of blocks at which knobs want all results to be in, though nothing demands it.

use warpld_plugin::Link;

use crate::body::Body;
use crate::knobs;

/// For each instruction, whether it is to wait for all results.
pub fn choose(link: &Link<'_>, body: &Body<'_>) -> Vec<bool> {
    let everywhere = knobs::is_on(link, knobs::XBLOCK_WAIT);
    let after_prologue = !knobs::is_on(link, knobs::MERGE_PROLOGUE);
    let at_back_edges = knobs::is_on(link, knobs::BACKEDGE_DEPBAR);
    let before_loops = knobs::is_on(link, knobs::PRESUME_WAIT);

    let mut drains = vec![false; body.controls.len()];
    for block in 0..body.blocks.len() {
        if body.blocks[block].successors.is_empty() {
            continue;
        }
        drains[body.last_of(block)] = everywhere
            || after_prologue && block == 0
            || at_back_edges && closes_loop(body, block)
            || before_loops && enters_loop(body, block);
    }
    drains
}

fn closes_loop(body: &Body<'_>, block: usize) -> bool {
    body.blocks[block].successors.iter().any(|&next| next as usize <= block)
}

fn enters_loop(body: &Body<'_>, block: usize) -> bool {
    body.blocks[block]
        .successors
        .iter()
        .any(|&next| next as usize > block && is_loop_head(body, next as usize))
}

fn is_loop_head(body: &Body<'_>, block: usize) -> bool {
    body.blocks[block].predecessors.iter().any(|&from| from as usize >= block)
}

//! Lays out shared memory more tightly than nvlink does.
//!
//! nvlink overlays variables in groups as large as their largest member, so a kernel whose variable
//! is in a late group pays for all earlier ones. This pass takes the variables by rising offset and
//! slides each down to the lowest place that is free in all of its kernels.
//!
//! Invariant: a variable's old place is always free, since those before it have only moved down. So no
//! variable moves up and no kernel grows.
//!
//! ```text
//! variable  size  kernels  before  after
//! a         64    k1       0       0
//! b         8     k2       0       0       it shares a group of 64 bytes with a
//! c         8     k2       64      8       k2 needs 16 bytes, and not 72
//! ```

use std::ops::Range;

use warpld_plugin::{Info, Link, Pass, Result, abi};

/// The pass.
pub struct SharedPack;

impl Pass for SharedPack {
    const INFO: Info =
        Info::new("shared-pack", "Closes the gaps in nvlink's shared-memory layout", abi::STAGE_RESOURCES)
            .needing_link();

    fn run(link: &Link<'_>) -> Result {
        let mut variables: Vec<_> = link.shared_variables().with_ids().collect();
        variables.sort_by_key(|(_, variable)| (variable.offset, variable.size));
        // For each kernel, the bytes of the variables that have been placed.
        let mut taken: Vec<Vec<Range<u64>>> = vec![Vec::new(); link.kernels().len()];
        for (row, variable) in variables {
            let kernels = link.shared_users(row);
            let mut obstacles: Vec<_> = kernels.iter().flat_map(|&kernel| &taken[kernel as usize]).collect();
            obstacles.sort_unstable_by_key(|range| range.start);
            let offset = first_gap(&obstacles, variable.size, variable.align);
            for &kernel in kernels.iter() {
                take(&mut taken[kernel as usize], offset..offset + variable.size);
            }
            link.set_shared_offset(variable.symbol, offset);
        }
        Ok(())
    }
}

/// The lowest aligned offset with `size` free bytes, among obstacles sorted by their start.
fn first_gap(obstacles: &[&Range<u64>], size: u64, align: u64) -> u64 {
    let mut offset = 0;
    for obstacle in obstacles {
        if offset + size <= obstacle.start {
            break;
        }
        offset = offset.max(obstacle.end.next_multiple_of(align));
    }
    offset
}

/// Joins a range to one that it follows, which keeps the lists short.
fn take(ranges: &mut Vec<Range<u64>>, range: Range<u64>) {
    match ranges.last_mut() {
        Some(last) if last.end == range.start => last.end = range.end,
        _ => ranges.push(range),
    }
}

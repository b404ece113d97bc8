//! Decides from the evidence which waits can be left out for each pair of operations.

use super::evidence::{Evidence, Row};
use super::operation::{Relaxation, Side};
use super::queues::Queue;

/// The relaxations that have bits. ptxas counts on no queue's order from one block to another.
const RELAXATIONS: [Relaxation; 4] =
    [Relaxation::Overwrite, Relaxation::Cover, Relaxation::Pass, Relaxation::Exclude];
/// These results come back from a cache, out of turn. ptxas waits before one replaces a store's source.
const CACHED: [&str; 6] = ["ATOM", "ATOMG", "LD", "LDG", "LDGMC", "LDL"];
/// The late operations that write uniform registers.
const UNIFORM_RESULTS: [&str; 5] = ["LDCU", "R2UR", "REDUX", "S2UR", "UTCATOMSWS"];

/// Each field has an [`Order::bit`] for each wait for the earlier operation that the later one can do without.
#[derive(Clone, Copy, Default)]
pub struct Order {
    /// ptxas relies on these, so a scheduler may.
    pub proven: u16,
    /// ptxas may rely on these, so a checker has to accept them.
    pub possible: u16,
}

impl Order {
    /// 0 for a relaxation that has none.
    pub fn bit(relaxation: Relaxation, side: Side) -> u16 {
        let place = RELAXATIONS.iter().position(|&listed| listed == relaxation);
        place.map_or(0, |place| 1 << (place * Side::ALL.len() + side as usize))
    }
}

/// A square table, by the ids of the earlier and the later operation.
pub(super) fn table(evidence: &Evidence) -> Option<Vec<Order>> {
    let count = evidence.operations.len();
    let (mut queues, mut mnemonics) = (vec![[Queue::None; 4]; count], vec![None; count]);
    for (name, operation) in &evidence.operations {
        queues[usize::from(operation.id)] = Side::ALL.map(|side| Queue::of(name, side));
        mnemonics[usize::from(operation.id)] = name.split('.').next();
    }
    let share_queue = |earlier: usize, later: usize, side: Side| {
        let queue = queues[earlier][side as usize];
        queue != Queue::None && queue == queues[later][side as usize]
    };

    let mut orders = vec![Order::default(); count * count];
    for (place, order) in orders.iter_mut().enumerate() {
        for side in Side::ALL {
            order.possible |= Order::bit(Relaxation::Pass, side) | Order::bit(Relaxation::Exclude, side);
            // Two of one mnemonic go through the same unit, whatever that is.
            if mnemonics[place / count] == mnemonics[place % count] {
                order.possible |= Order::bit(Relaxation::Overwrite, side);
                if side != Side::Result {
                    order.possible |= Order::bit(Relaxation::Cover, side);
                }
            }
            if share_queue(place / count, place % count, side) {
                order.possible |=
                    Order::bit(Relaxation::Overwrite, side) | Order::bit(Relaxation::Cover, side);
            }
        }
    }
    for row in &evidence.rows {
        let id = |name| evidence.operations.get(name).map(|operation| usize::from(operation.id));
        let laters = match row.later {
            "*" => 0..count,
            "fixed" => continue,
            name => id(name)?..id(name)? + 1,
        };
        let (earlier, bit) = (id(row.earlier)?, Order::bit(row.relaxation, row.side));
        if bit == 0 {
            continue;
        }
        for later in laters {
            let order = &mut orders[earlier * count + later];
            if row.counts.proves(row.relaxation) && is_plausible(row, share_queue(earlier, later, row.side)) {
                order.proven |= bit;
            }
            if row.counts.relied > 0 {
                order.possible |= bit;
            } else if row.counts.refutes() && is_binding(row) {
                order.possible &= !bit;
            }
        }
    }
    Some(orders)
}

/// Counts alone could prove a coincidence, so a relaxation also has to make sense.
fn is_plausible(row: &Row, share_queue: bool) -> bool {
    let is_general = matches!(row.side, Side::Result | Side::Source);
    match row.relaxation {
        Relaxation::Overwrite => is_general && share_queue && !CACHED.contains(&row.later),
        Relaxation::Cover => is_general && share_queue,
        // The code does not show where `tcgen05.wait::ld` stood, so it may have been before any of these.
        Relaxation::Pass if row.earlier == "LDTM" => matches!(row.later, "BRA" | "LDTM"),
        // Other threads of the warp may go on to use the uniform registers.
        Relaxation::Pass if row.later == "EXIT" => {
            row.side != Side::Uniform && !UNIFORM_RESULTS.contains(&row.earlier)
        }
        _ => true,
    }
}

/// Whether a wait that ptxas always has is for certain a matter of correctness.
fn is_binding(row: &Row) -> bool {
    // What a fence orders is the work of barriers in memory and of bulk copies.
    let is_fenced = row.later.starts_with("SYNCS") || Queue::of(row.later, Side::Uniform) == Queue::Bulk;
    match row.relaxation {
        Relaxation::Pass if row.earlier == "FENCE" => is_fenced,
        Relaxation::Pass => row.side == Side::Uniform && row.later == "EXIT",
        relaxation => relaxation == Relaxation::Overwrite,
    }
}

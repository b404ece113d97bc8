//! Finds instructions that we put closer together than ptxas does here, and than it was seen to do anywhere.

use sass::timing::Role;

use super::{Line, Loss, Rows, meet};

/// Without a row, a result needs the longest stall, and a source the longest time that NAK gives any common one.
const UNSEEN_AFTER_WRITE: u32 = 15;
const UNSEEN_AFTER_READ: u32 = 3;
/// No matrix product takes longer.
const REACH_OF_PRODUCTS: u32 = 70;

pub fn check(lines: &[Line], rows: &Rows, losses: &mut Vec<Loss>) {
    let mut paths = Vec::new();
    for (earlier, first) in lines.iter().enumerate() {
        let group = first.instruction.group();
        let least = rows.distance(&group, "*").map_or(0, |distance| distance.cycles);
        if first.ours.stall != 0 && u32::from(first.ours.stall) < least.min(first.theirs.stall.into()) {
            losses.push(Loss { earlier, later: earlier, what: "has a shorter stall" });
        }
        let reach =
            if sass::timing::is_matrix_product(&group) { REACH_OF_PRODUCTS } else { UNSEEN_AFTER_WRITE };
        // Each path has its last instruction, and the cycles up to that in ptxas's schedule and in ours.
        paths.push((earlier, 0, 0));
        while let Some((index, theirs, ours)) = paths.pop() {
            let line = &lines[index];
            let theirs = theirs + if line.theirs.stall == 0 { reach } else { line.theirs.stall.into() };
            for &later in line.successors.iter().filter(|_| line.ours.stall != 0) {
                let ours = ours + u32::from(line.ours.stall) + lines[later].filler;
                if ours >= reach {
                    continue;
                }
                if ours < theirs
                    && let Some(what) = shortfall(rows, first, &lines[later], ours)
                {
                    losses.push(Loss { earlier, later, what });
                }
                paths.push((later, theirs, ours));
            }
        }
    }
}

/// What is wrong with leaving only `cycles` between the two.
fn shortfall(rows: &Rows, first: &Line, second: &Line, cycles: u32) -> Option<&'static str> {
    let clashes = meet(first.writes, second.reads.union(second.writes)) || meet(first.reads, second.writes);
    let is_ordered = first.instruction.orders_others() || second.instruction.orders_others();
    if !clashes && !is_ordered {
        return None;
    }
    let groups = [first, second].map(|line| line.instruction.group());
    let apart = rows.distance(&groups[0], &groups[1]).filter(|distance| distance.is_sure);
    if is_ordered && apart.is_some_and(|distance| cycles < distance.cycles) {
        return Some("issues sooner");
    }
    let name = |group: &str, role: Role| format!("{group}/{}", Role::ALL[role as usize].1);
    let mut is_short = false;
    first.instruction.roles(|earlier, number, _| {
        second.instruction.roles(|later, other, _| {
            if (earlier.file(), number) != (later.file(), other) || !earlier.is_write() && !later.is_write() {
                return;
            }
            let unseen = match earlier.is_write() {
                _ if !rows.is_fixed(&first.operation) => 0,
                true => UNSEEN_AFTER_WRITE,
                false => UNSEEN_AFTER_READ,
            };
            let needed = match rows.distance(&name(&groups[0], earlier), &name(&groups[1], later)) {
                Some(distance) if distance.is_sure => distance.cycles,
                Some(distance) => distance.cycles.min(unseen),
                None => unseen,
            };
            is_short |= cycles < needed;
        });
    });
    is_short.then_some("uses a register sooner")
}

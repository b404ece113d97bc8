//! Follows each operation of varying latency until a wait proves it done.

use warpld_plugin::abi::{self, Access, Control};

use crate::Hazard;
use crate::code::{Code, verb};

/// Counts above this are not told apart.
const MOST_YOUNGER: u8 = 63;
/// This stall lasts until all that is in flight is done. Debug code relies on that instead of scoreboards.
const DRAIN: u8 = 0;

/// What is known of the operation at one point of one path.
#[derive(Clone, Copy, PartialEq)]
struct Flight {
    /// The scoreboards of which any proves that its results are written, and that its sources are read.
    /// `None` once that is proved.
    results: Option<u8>,
    sources: Option<u8>,
    /// A scoreboard that a `DEPBAR` names, on which it or a later operation of its queue counts, and how many
    /// more of the queue count on it after that.
    counted: u8,
    younger: u8,
    guard_holds: bool,
    /// After a call of a subroutine: where that will return to.
    returns_to: Option<usize>,
    /// The scoreboards that do not count it yet, which takes two cycles.
    unready: u8,
}

impl Flight {
    /// Whether no hazard can follow from `other` that does not follow from this.
    fn covers(self, other: Self) -> bool {
        let weaker = |own: Option<u8>, other: Option<u8>| {
            other.is_none_or(|other| own.is_some_and(|own| own & !other == 0))
        };
        weaker(self.results, other.results)
            && weaker(self.sources, other.sources)
            && (self.counted == abi::NO_SCOREBOARD
                || self.counted == other.counted && self.younger <= other.younger)
            && other.unready & !self.unready == 0
            && self.returns_to.is_none_or(|site| other.returns_to == Some(site))
            && (other.guard_holds || !self.guard_holds)
    }
}

pub fn check(code: &Code<'_>, hazards: &mut Vec<Hazard>) {
    let count = code.controls.len();
    let mut entries = vec![0_u8; count];
    (0..count)
        .flat_map(|index| code.after(index))
        .for_each(|&next| entries[next] = entries[next].saturating_add(1));
    // For the instructions at which paths meet: the last producer that came by, and in which states.
    let mut seen: Vec<(usize, Vec<Flight>)> = vec![(usize::MAX, Vec::new()); count];
    let mut paths = Vec::new();
    for (producer, timing) in code.model.instructions.iter().enumerate() {
        let late = || code.model.accesses(producer).iter().filter(|access| is_binding(access));
        let control = code.controls[producer];
        let (write, read) = (Control::bit(control.write), Control::bit(control.read));
        let is_fence = timing.has(abi::TIMING_IS_AWAITED)
            && timing.has(abi::TIMING_SYNCHRONISES)
            && timing.access_count == 0
            && timing.has(abi::TIMING_TAKES_WRITE_SCOREBOARD);
        let start = Flight {
            results: (is_fence || late().any(Access::writes)).then_some(write),
            sources: late().any(|access| !access.writes()).then_some(write | read),
            counted: if write & code.named != 0 { control.write } else { abi::NO_SCOREBOARD },
            younger: 0,
            returns_to: None,
            unready: if control.stall == 1 { write | read } else { 0 },
            guard_holds: !code.changes_guard(producer, producer),
        };
        if start.results.or(start.sources).is_some() && control.stall != DRAIN {
            paths.extend(code.after(producer).iter().map(|&next| (next, start)));
        }
        while let Some((index, flight)) = paths.pop() {
            if entries[index] > 1 || index == producer {
                let (last, flights) = &mut seen[index];
                if std::mem::replace(last, producer) != producer {
                    flights.clear();
                }
                if flights.iter().any(|earlier| earlier.covers(flight)) {
                    continue;
                }
                flights.push(flight);
            }
            match step(code, producer, index, flight, is_fence) {
                Ok(Some(flight)) => paths.extend(
                    code.after(index)
                        .iter()
                        .filter_map(|&next| Some((next, follow(code, index, next, flight)?))),
                ),
                Ok(None) => {}
                Err(hazard) => hazards.push(hazard),
            }
        }
    }
}

/// `None` if this path cannot take the edge.
fn follow(code: &Code<'_>, from: usize, to: usize, flight: Flight) -> Option<Flight> {
    let returns_to = match code.flows[from] {
        _ if to == from + 1 => flight.returns_to,
        abi::FLOW_CALL => Some(from + 1).filter(|&site| code.is_return_site(site)).or(flight.returns_to),
        abi::FLOW_RETURN if flight.returns_to.is_some_and(|site| site != to) => return None,
        abi::FLOW_RETURN => None,
        _ => flight.returns_to,
    };
    Some(Flight { returns_to, ..flight })
}

fn is_binding(access: &Access) -> bool {
    access.is_late() && access.flags & abi::ACCESS_IS_DOUBTFUL == 0
}

/// The state after instruction `index`, or `None` if the producer is done.
fn step(
    code: &Code<'_>,
    producer: usize,
    index: usize,
    mut flight: Flight,
    is_fence: bool,
) -> Result<Option<Flight>, Hazard> {
    let (own, timing, control) =
        (&code.model.instructions[producer], &code.model.instructions[index], code.controls[index]);
    let mut waits = control.wait & !std::mem::take(&mut flight.unready) | timing.listed_scoreboards;
    if timing.limit == 0 || timing.limited_scoreboard == flight.counted && flight.younger >= timing.limit {
        waits |= Control::bit(timing.limited_scoreboard);
    }
    if flight.results.is_some_and(|boards| boards & waits != 0) {
        return Ok(None);
    }
    flight.sources = flight.sources.filter(|boards| boards & waits == 0);
    if flight.results.or(flight.sources).is_none() {
        return Ok(None);
    }

    let possible = code.model.order(producer, index).possible;
    let allows = |relaxation: u16, side: u8| possible & relaxation << side != 0;
    let boards = |first: &Access| {
        if first.writes() { flight.results } else { flight.sources }.filter(|_| is_binding(first))
    };
    let hazard = |what: String, boards: u8| {
        let remedy = match boards {
            0 => "the earlier one needs a scoreboard, and the later one a wait for it".into(),
            _ if boards & control.wait != 0 => "it waits too soon: the earlier one needs a stall of 2".into(),
            _ => format!("it needs a wait for scoreboard {}", boards.trailing_zeros()),
        };
        Err(Hazard { producer, consumer: index, what, remedy })
    };
    if !(flight.guard_holds && own.excludes(timing)) {
        for (_, first, second) in code.conflicts(producer, index) {
            let is_in_order =
                second.writes() && second.is_late() && allows(abi::ORDER_OVERWRITE, first.side());
            if let Some(boards) = boards(first).filter(|_| !is_in_order) {
                let state = if first.writes() { "written" } else { "read" };
                return hazard(
                    format!("{} {}, which may still be being {state} by", verb(second), second.name()),
                    boards,
                );
            }
        }
        if timing.has(abi::TIMING_LEAVES)
            && let Some((first, boards)) =
                code.model.accesses(producer).iter().find_map(|first| Some((first, boards(first)?)))
        {
            return hazard(format!("leaves the function while {} is in use by", first.name()), boards);
        }
        for first in
            code.model.accesses(producer).iter().filter(|first| !allows(abi::ORDER_PASS, first.side()))
        {
            if let Some(boards) = boards(first) {
                return hazard(format!("issues while {} is in use by", first.name()), boards);
            }
        }
        if is_fence && !allows(abi::ORDER_PASS, abi::SIDE_RESULT) {
            return hazard("does not wait for the fence".into(), flight.results.unwrap_or(0));
        }
    }

    if control.stall == DRAIN {
        return Ok(None);
    }
    let (write, read) = (Control::bit(control.write), Control::bit(control.read));
    if allows(abi::ORDER_COVER, abi::SIDE_RESULT) {
        flight.results = flight.results.map(|boards| boards | write);
        if write & code.named != 0 && flight.counted == abi::NO_SCOREBOARD {
            flight.counted = control.write;
        } else if write != 0 && control.write == flight.counted {
            flight.younger = MOST_YOUNGER.min(flight.younger + 1);
        }
    }
    if allows(abi::ORDER_COVER, abi::SIDE_SOURCE) || allows(abi::ORDER_COVER, abi::SIDE_UNIFORM) {
        flight.sources = flight
            .sources
            .map(|boards| boards | write | read)
            .filter(|_| !timing.has(abi::TIMING_ENDS_READS));
    }
    flight.guard_holds &= !code.changes_guard(index, producer);
    Ok(Some(flight))
}

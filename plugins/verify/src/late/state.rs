//! What is known of a producer at one point of one path, and what each instruction adds to that.

use warpld_plugin::abi::{self, Access, Control, NO_SCOREBOARD};

use super::{Producer, is_binding};
use crate::code::Code;

/// No `DEPBAR` can name a higher count, so higher ones are not told apart.
const MOST_YOUNGER: u8 = 63;
/// A scoreboard counts an operation only from this many cycles after it issues.
pub const SCOREBOARD_DELAY: u8 = 2;

/// Each set of scoreboards has a bit for each.
#[derive(Clone, Copy, PartialEq)]
pub struct State {
    /// The scoreboards of which any proves that the results are written. `None` once that is proved.
    pub results: Option<u8>,
    /// Likewise, that the sources are read.
    pub sources: Option<u8>,
    /// The number of a scoreboard that a `DEPBAR` names, on which it or a later operation of its queue counts.
    counted: u8,
    /// How many more operations of the queue count on `counted` after that one.
    younger: u8,
    /// Whether the predicate that guards it is unchanged.
    pub guard_holds: bool,
    /// After a call of a subroutine: where that will return to.
    returns_to: Option<usize>,
    /// The scoreboards that do not count it yet.
    unready: u8,
}

impl State {
    /// The state just after the producer has issued.
    pub fn at_issue(code: &Code<'_>, producer: Producer) -> Self {
        let control = code.controls[producer.index];
        let (write, read) = (Control::bit(control.write), Control::bit(control.read));
        let late = || code.model.accesses(producer.index).iter().filter(|access| is_binding(access));
        let writes_late = producer.is_fence || late().any(Access::writes);
        let reads_late = late().any(|access| !access.writes());
        Self {
            results: writes_late.then_some(write),
            sources: reads_late.then_some(write | read),
            counted: if write & code.named != 0 { control.write } else { NO_SCOREBOARD },
            younger: 0,
            guard_holds: !code.changes_guard(producer.index, producer.index),
            returns_to: None,
            unready: if control.stall < SCOREBOARD_DELAY { write | read } else { 0 },
        }
    }

    pub fn is_done(&self) -> bool {
        self.results.is_none() && self.sources.is_none()
    }

    /// The scoreboards of which any proves one of the producer's accesses done. `None` if it needs no more proof.
    pub fn awaited(&self, access: &Access) -> Option<u8> {
        if !is_binding(access) {
            return None;
        }
        if access.writes() { self.results } else { self.sources }
    }

    /// Takes in what instruction `index` waits for before it issues.
    pub fn apply_waits(&mut self, code: &Code<'_>, index: usize) {
        let timing = &code.model.instructions[index];
        let mut waits = (code.controls[index].wait & !self.unready) | timing.listed_scoreboards;
        self.unready = 0;
        // A `DEPBAR` lets only the youngest `limit` operations on its scoreboard remain.
        if timing.limit == 0 || timing.limited_scoreboard == self.counted && self.younger >= timing.limit {
            waits |= Control::bit(timing.limited_scoreboard);
        }
        if self.results.is_some_and(|boards| boards & waits != 0) {
            // What has written its results has read its sources.
            self.results = None;
            self.sources = None;
        }
        if self.sources.is_some_and(|boards| boards & waits != 0) {
            self.sources = None;
        }
    }

    /// Takes in that instruction `index` has issued. If it finishes after the producer, its scoreboards count too.
    pub fn apply_issue(&mut self, code: &Code<'_>, producer: Producer, index: usize) {
        let control = code.controls[index];
        let (write, read) = (Control::bit(control.write), Control::bit(control.read));
        let covers = |side: u8| producer.allows(code, abi::ORDER_COVER, side, index);
        if covers(abi::SIDE_RESULT) {
            self.results = self.results.map(|boards| boards | write);
            if write & code.named != 0 && self.counted == NO_SCOREBOARD {
                self.counted = control.write;
            } else if write != 0 && control.write == self.counted {
                self.younger = MOST_YOUNGER.min(self.younger + 1);
            }
        }
        if covers(abi::SIDE_SOURCE) || covers(abi::SIDE_UNIFORM) {
            if code.model.instructions[index].has(abi::TIMING_ENDS_READS) {
                self.sources = None;
            } else {
                self.sources = self.sources.map(|boards| boards | write | read);
            }
        }
        if code.changes_guard(index, producer.index) {
            self.guard_holds = false;
        }
    }

    /// The state at the other end of an edge. `None` for a return to another place than this path has called from.
    pub fn along_edge(mut self, code: &Code<'_>, from: usize, to: usize) -> Option<Self> {
        let fall_through = from + 1;
        if to == fall_through {
            return Some(self);
        }
        if code.flows[from] == abi::FLOW_CALL && code.is_return_site(fall_through) {
            self.returns_to = Some(fall_through);
        }
        if code.flows[from] == abi::FLOW_RETURN {
            if self.returns_to.is_some_and(|site| site != to) {
                return None;
            }
            self.returns_to = None;
        }
        Some(self)
    }

    /// Whether no hazard can follow from `other` that does not follow from this.
    pub fn subsumes(self, other: Self) -> bool {
        let counts_no_more =
            self.counted == NO_SCOREBOARD || self.counted == other.counted && self.younger <= other.younger;
        is_as_hard_to_prove(self.results, other.results)
            && is_as_hard_to_prove(self.sources, other.sources)
            && counts_no_more
            && is_subset(other.unready, self.unready)
            && (self.returns_to.is_none() || self.returns_to == other.returns_to)
            && (other.guard_holds || !self.guard_holds)
    }
}

/// Whether any wait that proves the first also proves the second.
fn is_as_hard_to_prove(first: Option<u8>, second: Option<u8>) -> bool {
    match (first, second) {
        (_, None) => true,
        (None, Some(_)) => false,
        (Some(first), Some(second)) => is_subset(first, second),
    }
}

fn is_subset(part: u8, whole: u8) -> bool {
    part & !whole == 0
}

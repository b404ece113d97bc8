//! Divergence. A path is a set of lanes that are at the same instruction, and one path of a warp runs at a time.
//!
//! A path runs until it waits, yields or ends, and the parts of a split finish before any older path goes on. That is
//! the safest order for the uniform registers, which all paths share.
//! Paths only join where they have waited for each other. `BSSY` starts a meeting of the active lanes, and puts its
//! number in their convergence barrier, from where `BMOV` can save it.
//!
//! ```text
//!     BSSY B0, end       meeting 7 expects all lanes
//! @P0 BRA skip           the path splits, and the seed decides which part runs first
//!     ...
//! skip: BSYNC B0         the first part waits for meeting 7, the second completes it, and both go on as one
//! ```
//!
//! As on hardware, a meeting gives up on lanes that keep yielding or that wait for something else.

use std::sync::Arc;

use super::barriers::Arrival;
use super::registers::blend;
use crate::lanes::{Lanes, Mask, WARP_SIZE};

const CONVERGENCE_BARRIERS: usize = 16;
/// A meeting gives up after so many yields of the lanes that it lacks.
const PATIENCE: u32 = 64;
/// Code may start meetings that it never completes. The oldest are forgotten beyond this many.
const MOST_MEETINGS: usize = 1 << 14;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wait {
    Nothing,
    Meeting(u32),
    /// `WARPSYNC`, for the lanes of a mask. A collective one is followed by an instruction that they execute as one,
    /// even if they are in different places.
    Lanes {
        mask: Mask,
        is_collective: bool,
    },
    /// For the rest of the warp, to arrive at a barrier.
    Arriving(Arrival),
    /// For other warps.
    Barrier(usize),
}

/// The operands that lanes in different places have brought to a collective instruction.
pub struct Gathered {
    pub members: Mask,
    pub values: Lanes<u64>,
}

pub struct Path {
    pub next: u32,
    pub lanes: Mask,
    pub wait: Wait,
    pub gathered: Option<Arc<Gathered>>,
}

struct Meeting {
    number: u32,
    expected: Mask,
}

pub struct Paths {
    /// The lanes that have not ended.
    pub alive: Mask,
    /// Those of the running path, if there is one.
    pub active: Mask,
    /// Its next instruction.
    pub next: u32,
    pub gathered: Option<Arc<Gathered>>,
    /// Of those that are ready, the last runs first.
    pub parked: Vec<Path>,
    /// For each lane, the number of a meeting or zero.
    pub convergence: [Lanes<u32>; CONVERGENCE_BARRIERS],
    meetings: Vec<Meeting>,
    last_meeting: u32,
    yields: u32,
}

impl Paths {
    pub fn new(entry: u32, lanes: Mask) -> Self {
        Self {
            alive: lanes,
            active: lanes,
            next: entry,
            gathered: None,
            parked: Vec::new(),
            convergence: [[0; WARP_SIZE]; CONVERGENCE_BARRIERS],
            meetings: Vec::new(),
            last_meeting: 0,
            yields: 0,
        }
    }

    pub fn is_ready(&self) -> bool {
        self.active != 0 || self.parked.iter().any(|path| path.wait == Wait::Nothing)
    }

    /// Takes `lanes` out of the running path. They will go on at `next`.
    pub fn park(&mut self, lanes: Mask, next: u32, wait: Wait) {
        if lanes != 0 {
            self.active &= !lanes;
            self.parked.push(Path { next, lanes, wait, gathered: None });
        }
    }

    pub fn end(&mut self, lanes: Mask) {
        self.alive &= !lanes;
        self.active &= !lanes;
    }

    /// Lets the other paths have a turn.
    pub fn give_way(&mut self) {
        if !self.parked.is_empty() {
            self.yields += 1;
            self.park(self.active, self.next, Wait::Nothing);
            self.parked.rotate_right(1);
        }
    }

    pub fn start_meeting(&mut self, barrier: usize, lanes: Mask) {
        if self.meetings.len() >= MOST_MEETINGS {
            self.meetings.drain(..MOST_MEETINGS / 2);
        }
        self.last_meeting = self.last_meeting.checked_add(1).unwrap_or(1);
        self.meetings.push(Meeting { number: self.last_meeting, expected: lanes });
        blend(&mut self.convergence[barrier], &[self.last_meeting; WARP_SIZE], lanes);
    }

    fn expected_at(&self, number: u32) -> Mask {
        let meeting = self.meetings.iter().rfind(|meeting| meeting.number == number);
        meeting.map_or(0, |meeting| meeting.expected & self.alive)
    }

    /// The meeting no longer expects `lanes`.
    pub fn excuse(&mut self, number: u32, lanes: Mask) {
        if let Some(place) = self.meetings.iter().rposition(|meeting| meeting.number == number) {
            self.meetings[place].expected &= self.alive & !lanes;
            if self.meetings[place].expected == 0 {
                self.meetings.remove(place);
            }
        }
    }

    pub fn attend(&mut self, number: u32, lanes: Mask) {
        if self.parked.is_empty() && lanes == self.active {
            self.excuse(number, lanes);
        } else {
            self.park(lanes, self.next, Wait::Meeting(number));
        }
    }

    fn waiting(&self, matches: impl Fn(Wait) -> bool) -> Mask {
        self.parked.iter().filter(|path| matches(path.wait)).fold(0, |lanes, path| lanes | path.lanes)
    }

    /// Ends the wait of these lanes, and joins those that are in the same place.
    fn wake(&mut self, lanes: Mask) {
        let mut place = 0;
        while let Some(path) = self.parked.get_mut(place) {
            let (next, own) = (path.next, path.lanes);
            if own & lanes != 0 {
                path.wait = Wait::Nothing;
                let is_twin = |other: &&mut Path| other.lanes & lanes != 0 && other.next == next;
                if let Some(twin) = self.parked[..place].iter_mut().find(is_twin) {
                    twin.lanes |= own;
                    self.parked.remove(place);
                    continue;
                }
            }
            place += 1;
        }
        self.parked.sort_by_key(|path| path.lanes & lanes != 0);
    }

    fn end_meeting(&mut self, number: u32) {
        let present = self.waiting(|wait| wait == Wait::Meeting(number));
        self.excuse(number, present);
        self.wake(present);
        self.yields = 0;
    }

    /// Wakes the paths whose meeting or `WARPSYNC` is complete. It stops at the first collective `WARPSYNC` whose
    /// lanes are in different places, and returns them.
    pub fn wake_complete(&mut self) -> Option<Mask> {
        let mut place = 0;
        while let Some(path) = self.parked.get(place) {
            place += 1;
            match path.wait {
                Wait::Meeting(number)
                    if self.expected_at(number) & !self.waiting(|wait| wait == Wait::Meeting(number))
                        == 0 =>
                {
                    self.end_meeting(number);
                    place = 0;
                }
                Wait::Lanes { mask, is_collective } => {
                    let present =
                        self.waiting(|wait| matches!(wait, Wait::Lanes { mask: own, .. } if own == mask));
                    if mask & self.alive & !present == 0 {
                        self.wake(present);
                        if is_collective && self.parked.iter().all(|path| path.lanes != present) {
                            return Some(present);
                        }
                        place = 0;
                    }
                }
                _ => {}
            }
        }
        None
    }

    /// If the whole warp has come to one barrier, it arrives there.
    pub fn arrive(&mut self) -> Option<Arrival> {
        let Wait::Arriving(arrival) = self.parked.first()?.wait else { return None };
        let is_there = |wait| matches!(wait, Wait::Arriving(own) if own.barrier == arrival.barrier);
        if self.waiting(is_there) != self.alive {
            return None;
        }
        self.wake(self.alive);
        if arrival.waits {
            for path in &mut self.parked {
                path.wait = Wait::Barrier(arrival.barrier);
            }
        }
        Some(arrival)
    }

    pub fn leave_barrier(&mut self) {
        for path in &mut self.parked {
            path.wait = Wait::Nothing;
        }
    }

    /// Makes the path run that was the last to get ready, if there is one.
    pub fn resume(&mut self) {
        if self.yields > PATIENCE || !self.is_ready() {
            self.give_up_innermost_meeting();
        }
        if let Some(place) = self.parked.iter().rposition(|path| path.wait == Wait::Nothing) {
            let path = self.parked.remove(place);
            (self.active, self.next, self.gathered) = (path.lanes, path.next, path.gathered);
        }
    }

    fn give_up_innermost_meeting(&mut self) {
        let meetings = self.parked.iter().filter_map(|path| match path.wait {
            Wait::Meeting(number) => Some(number),
            _ => None,
        });
        match meetings.max() {
            Some(newest) => self.end_meeting(newest),
            None => self.yields = 0,
        }
    }
}

//! What one warp has in flight.

use sass::Control;

use super::{Footprint, Late, Latencies, Port, Queue, Slot, SlotSet, Use};
use crate::FaultKind;
use crate::fault::{Step, Stop};
use crate::lanes::{ALL, Mask, first};

/// A wait sees a scoreboard only so many cycles after the instruction that has set it.
const SCOREBOARD_DELAY: u64 = 2;
/// No fixed latency is longer.
const DRAIN_CYCLES: u64 = 64;
/// The modelled time for a late operation to read its sources.
const READ_CYCLES: u64 = 10;
/// Beyond so many late operations, the repetitions of a loop are merged. A scoreboard counts no further either.
const MOST_DISTINCT: usize = 64;
const BOARDS: usize = 8;

/// A late operation that may not have finished.
struct Pending {
    index: u32,
    lanes: Mask,
    issued: u64,
    late: Late,
    writes: SlotSet,
    reads: SlotSet,
    /// Each has one bit or none.
    write_board: u8,
    read_board: u8,
    may_acquire: bool,
}

/// The last write with a fixed latency to one register.
#[derive(Clone, Copy, Default)]
struct TimedWrite {
    issued: u64,
    index: u32,
    lanes: Mask,
    port: Port,
}

pub struct Flight {
    /// The least time that can have passed: the sum of the stalls.
    now: u64,
    /// The modelled time, in which waits count too.
    pub cycles: u64,
    /// Asynchronous copies that were issued before this time have landed.
    pub copies_landed: u64,
    /// The oldest first.
    pending: Vec<Pending>,
    pending_writes: SlotSet,
    pending_reads: SlotSet,
    busy_boards: u8,
    board_cycles: [u64; BOARDS],
    timed: Vec<TimedWrite>,
}

fn queue_bit(queue: Option<Queue>) -> u16 {
    queue.map_or(0, |queue| 1 << queue as u16)
}

fn board_bit(board: Option<u8>) -> u8 {
    board.map_or(0, |board| 1 << board)
}

/// The lanes in which two accesses to `slot` meet.
#[inline]
fn common_lanes(slot: Slot, earlier: Mask, later: Mask) -> Mask {
    if slot.is_uniform() && earlier != 0 { later } else { earlier & later }
}

impl Flight {
    pub fn new(registers: u32) -> Self {
        Self {
            now: 0,
            cycles: 0,
            copies_landed: 0,
            pending: Vec::new(),
            pending_writes: SlotSet::default(),
            pending_reads: SlotSet::default(),
            busy_boards: 0,
            board_cycles: [0; BOARDS],
            timed: vec![TimedWrite::default(); Slot::count(registers)],
        }
    }

    pub fn now(&self) -> u64 {
        self.now
    }

    /// Waits until the scoreboards of this mask are zero.
    #[inline]
    pub fn wait(&mut self, boards: u8) {
        if boards & self.busy_boards != 0 {
            self.model_wait(boards);
            self.release(boards, self.now.saturating_sub(SCOREBOARD_DELAY), None);
        }
    }

    /// `DEPBAR`: waits until `board` counts at most `allowed` operations.
    pub fn wait_for_all_but(&mut self, board: u8, allowed: usize) {
        let bit = 1 << board;
        let mut counted =
            self.pending.iter().rev().filter(|pending| (pending.write_board | pending.read_board) & bit != 0);
        if let Some(newest) = counted.nth(allowed).map(|pending| pending.issued) {
            if allowed == 0 {
                self.model_wait(bit);
            }
            self.release(bit, newest, None);
        }
    }

    /// Only the last strong load before a fence or another such load can be the one that an acquire waits for.
    pub fn forget_acquires(&mut self) {
        for pending in &mut self.pending {
            pending.may_acquire = false;
        }
    }

    fn model_wait(&mut self, boards: u8) {
        for board in crate::lanes::lanes_of(boards.into()) {
            self.cycles = self.cycles.max(self.board_cycles[board]);
        }
    }

    /// Ends what `boards` count among the operations up to `newest`, and all that lies before that in a queue.
    /// The operations of `drained` have read their sources in any case.
    fn release(&mut self, boards: u8, newest: u64, drained: Option<Queue>) {
        let (mut finished_results, mut finished_sources) = (0, queue_bit(drained));
        (self.pending_writes, self.pending_reads, self.busy_boards) = Default::default();
        for pending in self.pending.iter_mut().rev() {
            let boards = if pending.issued <= newest { boards } else { 0 };
            let (results, sources) = (queue_bit(pending.late.results), queue_bit(pending.late.sources));
            let is_finished = pending.write_board & boards != 0 || finished_results & results != 0;
            if is_finished {
                finished_results |= results;
                (pending.writes, pending.write_board, pending.may_acquire) = Default::default();
                if pending.late.results == Some(Queue::Copies) {
                    self.copies_landed = self.copies_landed.max(pending.issued);
                }
            }
            if is_finished || pending.read_board & boards != 0 || finished_sources & sources != 0 {
                finished_sources |= sources;
                pending.reads = SlotSet::default();
                if pending.late.has_early_flag {
                    pending.writes.remove_predicates();
                }
            }
            // The scoreboard counts it until it is waited for, so a later wait still covers its queue.
            pending.read_board &= if is_finished { 0 } else { !boards };
            self.pending_writes.add(&pending.writes);
            self.pending_reads.add(&pending.reads);
            self.busy_boards |= pending.write_board | pending.read_board;
        }
        self.pending.retain(|pending| {
            pending.write_board | pending.read_board != 0
                || !pending.writes.is_empty()
                || !pending.reads.is_empty()
        });
    }

    /// Checks an instruction that `active` lanes come to, and whose guard holds in `lanes`.
    #[inline]
    pub fn check(&self, footprint: &Footprint, active: Mask, lanes: Mask, latencies: &Latencies) -> Step {
        if let Some(guard) = footprint.guard {
            self.check_timed(guard, active, latencies)?;
            if self.pending_writes.contains(guard.slot) {
                self.check_late_read(guard.slot, active, None)?;
            }
        }
        if lanes == 0 {
            return Ok(());
        }
        for &read in &footprint.reads {
            self.check_timed(read, lanes, latencies)?;
        }
        let may_clash = self.pending_writes.meets(&footprint.read_set)
            | self.pending_writes.meets(&footprint.write_set)
            | self.pending_reads.meets(&footprint.write_set)
            | footprint.completes_acquire;
        if may_clash { self.check_late(footprint, lanes) } else { Ok(()) }
    }

    #[inline]
    fn check_timed(&self, read: Use, lanes: Mask, latencies: &Latencies) -> Step {
        let write = &self.timed[read.slot.index()];
        let (distance, needed) =
            (self.now - write.issued, latencies.between(read.slot.file(), write.port, read.port));
        if distance >= needed.into() || common_lanes(read.slot, write.lanes, lanes) == 0 {
            return Ok(());
        }
        Err(too_soon(read.slot, distance, needed).after(write.index).in_lane(first(lanes)))
    }

    fn check_late_read(&self, slot: Slot, lanes: Mask, forwarded: Option<Queue>) -> Step {
        for pending in
            self.pending.iter().filter(|pending| forwarded.is_none() || pending.late.results != forwarded)
        {
            let common = common_lanes(slot, pending.lanes, lanes);
            if common != 0 && pending.writes.contains(slot) {
                return Err(self.clash(format!("reads {slot}"), pending, true).in_lane(first(common)));
            }
        }
        Ok(())
    }

    fn check_late(&self, footprint: &Footprint, lanes: Mask) -> Step {
        for read in &footprint.reads {
            if self.pending_writes.contains(read.slot) {
                // A product can add to the result of the one before, which the unit hands on itself.
                let forwarded = (read.port == Port::Accumulator).then_some(Queue::Matrix);
                self.check_late_read(read.slot, lanes, forwarded)?;
            }
        }
        let (own_results, own_sources) = match footprint.late {
            Some(late) => (queue_bit(late.results), queue_bit(late.sources)),
            None => (0, 0),
        };
        for pending in &self.pending {
            if footprint.completes_acquire && pending.may_acquire && pending.lanes & lanes != 0 {
                return Err(self.clash("empties the cache before the value".into(), pending, true));
            }
            for &Use { slot, .. } in &footprint.writes {
                let is_result =
                    pending.writes.contains(slot) && queue_bit(pending.late.results) & own_results == 0;
                let is_source =
                    pending.reads.contains(slot) && queue_bit(pending.late.sources) & own_sources == 0;
                let common = common_lanes(slot, pending.lanes, lanes);
                if common != 0 && (is_result || is_source) {
                    return Err(self
                        .clash(format!("writes {slot}"), pending, is_result)
                        .in_lane(first(common)));
                }
            }
        }
        Ok(())
    }

    /// Uniform registers go to another warp when this one ends, so nothing may be left to use them.
    pub fn check_exit(&self) -> Step {
        for pending in self.pending.iter().filter(|pending| pending.lanes != 0) {
            if pending.late.sources == Some(Queue::Bulk)
                && let Some(slot) = pending.reads.iter().find(|slot| slot.is_uniform())
            {
                return Err(self.clash(format!("gives up {slot}"), pending, false));
            }
        }
        Ok(())
    }

    #[cold]
    fn clash(&self, action: String, pending: &Pending, is_result: bool) -> Stop {
        let (verb, board) = match pending.read_board {
            _ if is_result => ("written", pending.write_board),
            0 => ("read", pending.write_board),
            board => ("read", board),
        };
        let cure = if board == 0 {
            "that instruction has no scoreboard, and no wait for a later one stands for it".into()
        } else if self.now - pending.issued < SCOREBOARD_DELAY {
            format!(
                "it needs a wait for scoreboard {}, {SCOREBOARD_DELAY} cycles after that is set",
                board.ilog2()
            )
        } else {
            format!("it needs a wait for scoreboard {}", board.ilog2())
        };
        let action = format!("{action}, which may still be being {verb} by");
        Stop::new(FaultKind::Hazard, action).after(pending.index).note(cure)
    }

    /// Records an instruction that has been executed, and lets its stall pass.
    #[inline]
    pub fn issue(&mut self, index: u32, footprint: &Footprint, control: Control, lanes: Mask) {
        if footprint.is_timed && lanes != 0 {
            for write in &footprint.writes {
                self.timed[write.slot.index()] =
                    TimedWrite { issued: self.now, index, lanes, port: write.port };
            }
        }
        if let Some(late) = footprint.late {
            self.issue_late(index, footprint, late, control, lanes);
        }
        if control.stall == 0 {
            self.drain();
        }
        self.now += u64::from(control.stall);
        self.cycles += u64::from(control.stall);
    }

    fn issue_late(
        &mut self,
        index: u32,
        footprint: &Footprint,
        late: Late,
        control: Control,
        mut lanes: Mask,
    ) {
        if self.pending.len() >= MOST_DISTINCT
            && let Some(oldest) = self.pending.iter().position(|pending| pending.index == index)
        {
            lanes |= self.pending.remove(oldest).lanes;
        }
        if late.follows_memory && lanes != 0 {
            self.release(0, 0, Some(Queue::Memory));
        }
        if footprint.may_acquire {
            self.forget_acquires();
        }
        if !footprint.is_timed {
            for write in &footprint.writes {
                self.timed[write.slot.index()].lanes &= !lanes;
            }
        }
        let pending = Pending {
            index,
            lanes: if late.holds_uniforms && lanes != 0 { ALL } else { lanes },
            issued: self.now,
            late,
            writes: footprint.write_set,
            reads: footprint.late_reads,
            write_board: board_bit(control.write),
            read_board: board_bit(control.read),
            may_acquire: footprint.may_acquire,
        };
        for (board, cycles) in [(control.write, late.cycles.into()), (control.read, READ_CYCLES)] {
            if let Some(board) = board {
                let end = &mut self.board_cycles[usize::from(board)];
                *end = (*end).max(self.cycles + if lanes == 0 { READ_CYCLES } else { cycles });
            }
        }
        self.pending_writes.add(&pending.writes);
        self.pending_reads.add(&pending.reads);
        self.busy_boards |= pending.write_board | pending.read_board;
        self.pending.push(pending);
    }

    /// A stall of 0 lasts until all that is in flight is done.
    fn drain(&mut self) {
        let mut longest = u16::from(Control::SLOW.stall);
        for pending in self.pending.drain(..) {
            longest = longest.max(if pending.writes.is_empty() { 0 } else { pending.late.cycles });
            if pending.late.results == Some(Queue::Copies) {
                self.copies_landed = pending.issued;
            }
        }
        (self.pending_writes, self.pending_reads, self.busy_boards) = Default::default();
        self.now += DRAIN_CYCLES;
        self.cycles += u64::from(longest);
    }
}

#[cold]
fn too_soon(slot: Slot, distance: u64, needed: u8) -> Stop {
    let note = format!("the stalls between them add up to {distance}, and the result takes {needed} cycles");
    Stop::new(FaultKind::Hazard, format!("reads {slot}, which is still being written by")).note(note)
}

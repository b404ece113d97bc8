//! What one warp has in flight.

use sass::Control;

use super::{Footprint, Late, Latencies, Port, Queue, Slot, Use};
use crate::FaultKind;
use crate::fault::{Step, Stop};
use crate::lanes::{ALL, Mask, first, lanes_of};
use crate::load::Code;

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
#[derive(Clone, Copy)]
struct Pending {
    index: u32,
    lanes: Mask,
    issued: u64,
    late: Late,
    /// Whether its results, and its sources, are still out of bounds.
    holds_results: bool,
    holds_sources: bool,
    /// Each has one bit or none.
    write_board: u8,
    read_board: u8,
    may_acquire: bool,
}

impl Pending {
    fn writes(&self, slot: Slot, code: &Code) -> bool {
        let is_done_early = self.late.has_early_flag && slot.file().is_predicate() && !self.holds_sources;
        let writes = &code.operation(self.index).footprint.writes;
        self.holds_results && !is_done_early && writes.iter().any(|write| write.slot == slot)
    }

    fn reads(&self, slot: Slot, code: &Code) -> bool {
        self.holds_sources && code.operation(self.index).footprint.late_reads.contains(&slot)
    }
}

/// What is under way for one register.
#[derive(Clone, Copy, Default)]
struct Register {
    /// The last write with a fixed latency.
    issued: u64,
    index: u32,
    lanes: Mask,
    port: Port,
    /// How many pending operations write it, and how many read it. Only where one is not zero are they looked at.
    late_writes: u32,
    late_reads: u32,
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
    busy_boards: u8,
    board_cycles: [u64; BOARDS],
    registers: Vec<Register>,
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

/// Takes an operation's sources out of the counts, and its results too if those have come.
fn let_go(registers: &mut [Register], pending: &mut Pending, results: bool, code: &Code) {
    let footprint = &code.operation(pending.index).footprint;
    if results && std::mem::take(&mut pending.holds_results) {
        for write in &footprint.writes {
            registers[write.slot.index()].late_writes -= 1;
        }
    }
    if std::mem::take(&mut pending.holds_sources) {
        for slot in &footprint.late_reads {
            registers[slot.index()].late_reads -= 1;
        }
    }
}

impl Flight {
    pub fn new(registers: u32) -> Self {
        Self {
            now: 0,
            cycles: 0,
            copies_landed: 0,
            pending: Vec::new(),
            busy_boards: 0,
            board_cycles: [0; BOARDS],
            registers: vec![Register::default(); Slot::count(registers)],
        }
    }

    pub fn now(&self) -> u64 {
        self.now
    }

    /// Waits until the scoreboards of this mask are zero.
    #[inline]
    pub fn wait(&mut self, boards: u8, code: &Code) {
        if boards & self.busy_boards != 0 {
            self.model_wait(boards);
            self.release(boards, self.now.saturating_sub(SCOREBOARD_DELAY), None, code);
        }
    }

    /// `DEPBAR`: waits until `board` counts at most `allowed` operations.
    pub fn wait_for_all_but(&mut self, board: u8, allowed: usize, code: &Code) {
        let bit = 1 << board;
        let mut counted =
            self.pending.iter().rev().filter(|pending| (pending.write_board | pending.read_board) & bit != 0);
        if let Some(newest) = counted.nth(allowed).map(|pending| pending.issued) {
            if allowed == 0 {
                self.model_wait(bit);
            }
            self.release(bit, newest, None, code);
        }
    }

    /// Only the last strong load before a fence or another such load can be the one that an acquire waits for.
    pub fn forget_acquires(&mut self) {
        for pending in &mut self.pending {
            pending.may_acquire = false;
        }
    }

    fn model_wait(&mut self, boards: u8) {
        for board in lanes_of(boards.into()) {
            self.cycles = self.cycles.max(self.board_cycles[board]);
        }
    }

    /// Ends what `boards` count among the operations up to `newest`, and all that lies before that in a queue.
    /// The operations of `drained` have read their sources in any case.
    fn release(&mut self, boards: u8, newest: u64, drained: Option<Queue>, code: &Code) {
        let (mut finished_results, mut finished_sources) = (0, queue_bit(drained));
        self.busy_boards = 0;
        for pending in self.pending.iter_mut().rev() {
            let boards = if pending.issued <= newest { boards } else { 0 };
            let (results, sources) = (queue_bit(pending.late.results), queue_bit(pending.late.sources));
            let is_finished = pending.write_board & boards != 0 || finished_results & results != 0;
            if is_finished {
                finished_results |= results;
                (pending.write_board, pending.read_board, pending.may_acquire) = (0, 0, false);
                if pending.late.results == Some(Queue::Copies) {
                    self.copies_landed = self.copies_landed.max(pending.issued);
                }
            }
            if is_finished || pending.read_board & boards != 0 || finished_sources & sources != 0 {
                finished_sources |= sources;
                let_go(&mut self.registers, pending, is_finished, code);
            }
            // The scoreboard counts it until it is waited for, so a later wait still covers its queue.
            pending.read_board &= !boards;
            self.busy_boards |= pending.write_board | pending.read_board;
        }
        self.pending.retain(|pending| {
            pending.write_board | pending.read_board != 0 || pending.holds_results || pending.holds_sources
        });
    }

    /// Checks an instruction that `active` lanes come to, and whose guard holds in `lanes`.
    #[inline(always)]
    pub fn check(
        &self,
        footprint: &Footprint,
        active: Mask,
        lanes: Mask,
        latencies: &Latencies,
        code: &Code,
    ) -> Step {
        if let Some(guard) = footprint.guard {
            self.check_read(guard, active, latencies, code)?;
        }
        if lanes == 0 {
            return Ok(());
        }
        for &read in &footprint.reads {
            self.check_read(read, lanes, latencies, code)?;
        }
        for write in &footprint.writes {
            let register = &self.registers[write.slot.index()];
            if register.late_writes | register.late_reads != 0 {
                self.check_late_write(write.slot, footprint.late, lanes, code)?;
            }
        }
        if footprint.completes_acquire { self.check_acquire(lanes) } else { Ok(()) }
    }

    #[inline(always)]
    fn check_read(&self, read: Use, lanes: Mask, latencies: &Latencies, code: &Code) -> Step {
        let register = &self.registers[read.slot.index()];
        let (distance, needed) =
            (self.now - register.issued, latencies.between(read.file, register.port, read.port));
        if distance < needed.into() && common_lanes(read.slot, register.lanes, lanes) != 0 {
            return Err(too_soon(read.slot, distance, needed).after(register.index).in_lane(first(lanes)));
        }
        if register.late_writes == 0 { Ok(()) } else { self.check_late_read(read, lanes, code) }
    }

    fn check_late_read(&self, read: Use, lanes: Mask, code: &Code) -> Step {
        for pending in &self.pending {
            // A product can add to the result of the one before, which the unit hands on itself.
            let is_forwarded = read.port == Port::Accumulator && pending.late.results == Some(Queue::Matrix);
            let common = common_lanes(read.slot, pending.lanes, lanes);
            if common != 0 && !is_forwarded && pending.writes(read.slot, code) {
                return Err(self.clash(format!("reads {}", read.slot), pending, true).in_lane(first(common)));
            }
        }
        Ok(())
    }

    fn check_late_write(&self, slot: Slot, late: Option<Late>, lanes: Mask, code: &Code) -> Step {
        let (own_results, own_sources) =
            late.map_or((0, 0), |late| (queue_bit(late.results), queue_bit(late.sources)));
        for pending in &self.pending {
            let common = common_lanes(slot, pending.lanes, lanes);
            if common == 0 {
                continue;
            }
            let is_result = queue_bit(pending.late.results) & own_results == 0 && pending.writes(slot, code);
            if is_result || queue_bit(pending.late.sources) & own_sources == 0 && pending.reads(slot, code) {
                return Err(self.clash(format!("writes {slot}"), pending, is_result).in_lane(first(common)));
            }
        }
        Ok(())
    }

    fn check_acquire(&self, lanes: Mask) -> Step {
        match self.pending.iter().find(|pending| pending.may_acquire && pending.lanes & lanes != 0) {
            Some(load) => Err(self.clash("empties the cache ahead of a value".into(), load, true)),
            None => Ok(()),
        }
    }

    /// Uniform registers go to another warp when this one ends, so nothing may be left to use them.
    pub fn check_exit(&self, code: &Code) -> Step {
        for pending in self.pending.iter().filter(|pending| pending.lanes != 0 && pending.holds_sources) {
            if pending.late.sources == Some(Queue::Bulk)
                && let Some(slot) =
                    code.operation(pending.index).footprint.late_reads.iter().find(|slot| slot.is_uniform())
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
    #[inline(always)]
    pub fn issue(&mut self, index: u32, footprint: &Footprint, control: Control, lanes: Mask, code: &Code) {
        if footprint.is_timed && lanes != 0 {
            for write in &footprint.writes {
                let register = &mut self.registers[write.slot.index()];
                (register.issued, register.index, register.lanes, register.port) =
                    (self.now, index, lanes, write.port);
            }
        }
        if let Some(late) = footprint.late {
            self.issue_late(index, late, control, lanes, code);
        }
        if control.stall == 0 {
            self.drain(code);
        }
        self.now += u64::from(control.stall);
        self.cycles += u64::from(control.stall);
    }

    fn issue_late(&mut self, index: u32, late: Late, control: Control, mut lanes: Mask, code: &Code) {
        let footprint = &code.operation(index).footprint;
        if late.follows_memory && lanes != 0 {
            self.release(0, 0, Some(Queue::Memory), code);
        }
        if footprint.may_acquire {
            self.forget_acquires();
        }
        for write in &footprint.writes {
            let register = &mut self.registers[write.slot.index()];
            register.late_writes += 1;
            if !footprint.is_timed {
                register.lanes &= !lanes;
            }
        }
        for slot in &footprint.late_reads {
            self.registers[slot.index()].late_reads += 1;
        }
        for (board, cycles) in [(control.write, late.cycles.into()), (control.read, READ_CYCLES)] {
            if let Some(board) = board {
                let end = &mut self.board_cycles[usize::from(board) % BOARDS];
                *end = (*end).max(self.cycles + if lanes == 0 { READ_CYCLES } else { cycles });
            }
        }
        if self.pending.len() >= MOST_DISTINCT
            && let Some(oldest) = self.pending.iter().position(|pending| pending.index == index)
        {
            let mut oldest = self.pending.remove(oldest);
            lanes |= oldest.lanes;
            let_go(&mut self.registers, &mut oldest, true, code);
        }
        let (write_board, read_board) = (board_bit(control.write), board_bit(control.read));
        self.busy_boards |= write_board | read_board;
        self.pending.push(Pending {
            index,
            lanes: if late.holds_uniforms && lanes != 0 { ALL } else { lanes },
            issued: self.now,
            late,
            holds_results: !footprint.writes.is_empty(),
            holds_sources: !footprint.late_reads.is_empty(),
            write_board,
            read_board,
            may_acquire: footprint.may_acquire,
        });
    }

    /// A stall of 0 lasts until all that is in flight is done.
    fn drain(&mut self, code: &Code) {
        let mut longest = u16::from(Control::SLOW.stall);
        for mut pending in self.pending.drain(..) {
            longest = longest.max(if pending.holds_results { pending.late.cycles } else { 0 });
            if pending.late.results == Some(Queue::Copies) {
                self.copies_landed = pending.issued;
            }
            let_go(&mut self.registers, &mut pending, true, code);
        }
        self.busy_boards = 0;
        self.now += DRAIN_CYCLES;
        self.cycles += u64::from(longest);
    }
}

#[cold]
fn too_soon(slot: Slot, distance: u64, needed: u8) -> Stop {
    let note = format!("the stalls between them add up to {distance}, and the result takes {needed} cycles");
    Stop::new(FaultKind::Hazard, format!("reads {slot}, which is still being written by")).note(note)
}

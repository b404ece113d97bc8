//! Follows one instruction along every path, through both schedules at once, until ours has waited for it.

use std::collections::HashSet;

use sass::timing::Side;
use sass::{Class, Control, RegisterSet, Registers};

use super::{Line, Loss, Rows, meet};

/// Counts above this are not told apart.
const MOST_YOUNGER: u8 = 63;

/// What ptxas has done about the earlier instruction so far.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Hash)]
enum Theirs {
    Nothing,
    /// It has given a later instruction a scoreboard.
    MarkedLater,
    /// It has then waited for something, which may stand for the earlier instruction.
    WaitedForOther,
    Waited,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Path {
    index: usize,
    theirs: Theirs,
    /// The scoreboards of which any ends it in our schedule.
    our_boards: u8,
    /// How many later instructions count on its write scoreboard, if a `DEPBAR` names that.
    younger: u8,
    is_in_block: bool,
    guard_holds: bool,
}

/// One side of the earlier instruction.
struct Subject<'l> {
    lines: &'l [Line],
    rows: &'l Rows,
    index: usize,
    side: Side,
    registers: RegisterSet,
}

fn bit(board: Option<u8>) -> u8 {
    board.map_or(0, |board| 1 << board)
}

/// The scoreboards that the operands of a `DEPBAR` wait for, as far as an instruction with `younger` others behind it goes.
fn named_waits(line: &Line, younger: u8) -> u8 {
    if line.operation != "DEPBAR" {
        return 0;
    }
    let text = line.instruction.text(0);
    let (head, list) = text.split_once('{').unwrap_or((&text, ""));
    let mut boards =
        list.chars().filter_map(|digit| digit.to_digit(10)).fold(0, |boards, board| boards | 1 << board);
    if let Some((board, count)) = head.split_once("SB").and_then(|(_, rest)| rest.split_once(", 0x"))
        && younger >= u8::from_str_radix(count.trim_end_matches([',', ' ']), 16).unwrap()
    {
        boards |= bit(board.parse().ok());
    }
    boards
}

pub fn follow(lines: &[Line], rows: &Rows, index: usize, losses: &mut Vec<Loss>) {
    let line = &lines[index];
    let has_scoreboard = line.theirs.write.or(line.theirs.read).is_some();
    if !has_scoreboard && rows.is_fixed(&line.operation) || line.ours.stall == 0 {
        return;
    }
    let mut sides = [RegisterSet::default(); 4];
    line.instruction.roles(|role, first, _| {
        if let Some((side, file)) = Side::of(role).zip(role.file()) {
            sides[side as usize].insert(Registers { file, first, count: 1 });
        }
    });
    // Without optimisation, ptxas gives the longest stall and a scoreboard to all that can have one, needed or not.
    let is_optimised = line.theirs.stall != Control::SLOW.stall;
    for (side, registers) in Side::ALL.into_iter().zip(sides) {
        // A scoreboard on an instruction without such registers is there for its effect.
        let is_for_effect = match side {
            Side::Result => line.theirs.write.is_some(),
            Side::Source => line.theirs.read.is_some() && line.reads == RegisterSet::default(),
            _ => false,
        };
        let is_prompt = side != Side::Result && rows.is_prompt(&line.operation, side.name());
        if is_for_effect && is_optimised || registers != RegisterSet::default() && !is_prompt {
            Subject { lines, rows, index, side, registers }.follow(losses);
        }
    }
}

impl Subject<'_> {
    fn boards(&self, control: Control) -> u8 {
        bit(control.write) | if self.side == Side::Result { 0 } else { bit(control.read) }
    }

    fn is_covered(&self, relaxation: &str, path: Path, later: &str) -> bool {
        let across = if path.is_in_block || relaxation == "pass" { "" } else { "-across" };
        self.rows.covers(
            &format!("{relaxation}{across}"),
            &self.lines[self.index].operation,
            self.side.name(),
            later,
        )
    }

    fn follow(&self, losses: &mut Vec<Loss>) {
        let own = &self.lines[self.index];
        let start = Path {
            index: self.index,
            theirs: if own.theirs.stall == 0 { Theirs::Waited } else { Theirs::Nothing },
            our_boards: self.boards(own.ours),
            younger: 0,
            is_in_block: true,
            guard_holds: !self.changes_guard(own),
        };
        let (mut paths, mut seen) = (vec![start], HashSet::new());
        while let Some(path) = paths.pop() {
            let line = &self.lines[path.index];
            for &index in &line.successors {
                let next = Path { index, is_in_block: path.is_in_block && !line.ends_block, ..path };
                if line.ends_block && !seen.insert(next) {
                    continue;
                }
                // A scoreboard counts an instruction only from two cycles after it issues.
                let is_hasty = line.ours.stall == 1 && self.lines[index].filler == 0;
                let unready = if is_hasty && path == start { self.boards(line.ours) } else { 0 };
                let Some(next) = self.wait(next, unready) else { continue };
                match self.loss(next) {
                    Some(what) => losses.push(Loss { earlier: self.index, later: index, what }),
                    None => paths.extend(self.issue(next)),
                }
            }
        }
    }

    fn changes_guard(&self, line: &Line) -> bool {
        let guard = self.lines[self.index].instruction.guard();
        guard.is_some_and(|(file, number, _)| line.writes.contains(file, number))
    }

    /// After the waits of the path's instruction. `None` if ours end the subject.
    fn wait(&self, mut path: Path, unready: u8) -> Option<Path> {
        let (own, line) = (&self.lines[self.index], &self.lines[path.index]);
        let counted = named_waits(line, path.younger);
        if (line.ours.wait & !unready | counted) & path.our_boards != 0 {
            return None;
        }
        if (line.theirs.wait | counted) & self.boards(own.theirs) != 0 {
            path.theirs = Theirs::Waited;
        } else if line.theirs.wait | counted != 0 && path.theirs == Theirs::MarkedLater {
            path.theirs = Theirs::WaitedForOther;
        }
        Some(path)
    }

    /// What the path's instruction does that ptxas has guarded and we have not.
    fn loss(&self, path: Path) -> Option<&'static str> {
        let (own, line) = (&self.lines[self.index], &self.lines[path.index]);
        if path.theirs < Theirs::WaitedForOther {
            return None;
        }
        let opposite = own.instruction.guard().map(|(file, number, is_negated)| (file, number, !is_negated));
        let is_opposite = path.guard_holds && opposite.is_some() && opposite == line.instruction.guard();
        if !(is_opposite && self.is_covered("exclude", path, "*")) {
            let is_result = self.side == Side::Result;
            if is_result && meet(self.registers, line.reads) {
                return Some("reads a result");
            }
            let later = if self.rows.is_fixed(&line.operation) { "fixed" } else { &line.operation };
            if meet(self.registers, line.writes) && !self.is_covered("overwrite", path, later) {
                return Some(if is_result { "overwrites a result" } else { "overwrites a source" });
            }
        }
        let is_fence =
            own.instruction.class() == Class::Synchronisation && self.registers == RegisterSet::default();
        let is_ordered = line.instruction.orders_others() || is_fence && !self.rows.is_fixed(&line.operation);
        // `WARPGROUP.DEPBAR` cannot wait for a scoreboard.
        let is_lost = is_ordered && path.theirs == Theirs::Waited && line.operation != "WARPGROUP.DEPBAR";
        (is_lost && !self.is_covered("pass", path, &line.operation)).then_some("issues with it in flight")
    }

    /// After the path's instruction has issued. `None` if the path need not go on.
    fn issue(&self, mut path: Path) -> Option<Path> {
        let (own, line) = (&self.lines[self.index], &self.lines[path.index]);
        if line.ours.stall == 0 || path.index == self.index {
            return None;
        }
        if line.theirs.stall == 0 {
            path.theirs = Theirs::Waited;
        } else if path.theirs == Theirs::Nothing && line.theirs.write.or(line.theirs.read).is_some() {
            path.theirs = Theirs::MarkedLater;
        }
        if self.boards(line.ours) & !path.our_boards != 0 && self.is_covered("cover", path, &line.operation) {
            path.our_boards |= self.boards(line.ours);
        }
        let is_counted =
            |control: Control, own: Control| control.write.is_some() && control.write == own.write;
        if path.is_in_block && is_counted(line.theirs, own.theirs) && is_counted(line.ours, own.ours) {
            path.younger = MOST_YOUNGER.min(path.younger + 1);
        }
        path.guard_holds &= !self.changes_guard(line);
        Some(path)
    }
}

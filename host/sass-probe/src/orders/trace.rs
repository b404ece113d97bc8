//! Follows ptxas's scoreboards through a function: straight down, and once round each loop.

use sass::timing::{Relaxation, Side};
use sass::{Control, File, Flow, Instruction, RegisterSet, Registers, SIZE};

use super::{Case, Survey};

/// For how many instructions an operation is followed, if it may have a scoreboard and if not.
const LONG_REACH: usize = 160;
const SHORT_REACH: usize = 10;

struct Step<'i> {
    instruction: Instruction<'i>,
    operation: usize,
    control: Control,
    starts_block: bool,
    /// The registers of each [`Side`].
    sides: [RegisterSet; 4],
    reads: RegisterSet,
}

/// The later operations that have been waited for, any of which may have stood for an earlier one.
#[derive(Clone, Copy, PartialEq)]
enum Cover {
    None,
    One { operation: usize, is_across: bool },
    Several,
}

/// One side of an operation that no wait has ended.
#[derive(Clone, Copy)]
struct Flight<'s, 'i> {
    step: &'s Step<'i>,
    side: Side,
    /// Those that nothing has clashed with yet.
    registers: RegisterSet,
    age: usize,
    /// How many blocks have started since it issued.
    blocks: usize,
    is_late: bool,
    guard_holds: bool,
    cover: Cover,
}

fn meet(one: RegisterSet, other: RegisterSet) -> bool {
    one.without(other) != one
}

impl Flight<'_, '_> {
    fn case(&self, relaxation: Relaxation, later: usize) -> Case {
        Case { relaxation, earlier: self.step.operation, side: self.side, later }
    }

    fn is_ended_by(&self, board: u8) -> bool {
        let control = self.step.control;
        control.write == Some(board) || self.side != Side::Result && control.read == Some(board)
    }

    /// What `later` relies on if it does not wait, or `None` if it shares no register.
    fn clash(&self, later: &Step<'_>) -> Option<Relaxation> {
        // A callee may read any result.
        let is_passed = !self.is_late && later.instruction.flow() == Flow::Call;
        let is_read = self.side == Side::Result && (is_passed || meet(self.registers, later.reads));
        if !is_read && !meet(self.registers, later.sides[Side::Result as usize]) {
            return None;
        }
        let opposite =
            self.step.instruction.guard().map(|(file, number, is_negated)| (file, number, !is_negated));
        Some(if self.guard_holds && opposite.is_some() && opposite == later.instruction.guard() {
            if self.blocks > 0 { Relaxation::ExcludeAcross } else { Relaxation::Exclude }
        } else if is_read {
            Relaxation::Prompt
        } else if self.blocks > 0 {
            Relaxation::OverwriteAcross
        } else {
            Relaxation::Overwrite
        })
    }

    fn cover_case(&self) -> Option<Case> {
        let Cover::One { operation, is_across } = self.cover else { return None };
        Some(self.case(if is_across { Relaxation::CoverAcross } else { Relaxation::Cover }, operation))
    }
}

fn steps<'i>(survey: &mut Survey, code: &[Instruction<'i>]) -> Vec<Step<'i>> {
    let targets: std::collections::HashSet<_> =
        (0..code.len()).filter_map(|index| target(code, index)).collect();
    let mut steps = Vec::new();
    for (index, &instruction) in code.iter().enumerate() {
        let starts_block = index == 0 || targets.contains(&index) || code[index - 1].flow() != Flow::Next;
        let (mut sides, mut reads) = ([RegisterSet::default(); 4], RegisterSet::default());
        instruction.roles(|role, first, _| {
            let registers = Registers { file: role.file().unwrap_or(File::General), first, count: 1 };
            if let Some(side) = Side::of(role) {
                sides[side as usize].insert(registers);
            }
            if !role.is_write() {
                reads.insert(registers);
            }
        });
        let operation = if instruction.form.is_some() { survey.count(instruction) } else { 0 };
        steps.push(Step {
            instruction,
            operation,
            control: instruction.control(),
            starts_block,
            sides,
            reads,
        });
    }
    steps
}

fn target(code: &[Instruction<'_>], index: usize) -> Option<usize> {
    usize::try_from(code[index].target(index as u64 * SIZE)? / SIZE as i64).ok()
}

pub fn function(survey: &mut Survey, code: &[Instruction<'_>]) {
    let (steps, mut flights) = (steps(survey, code), Vec::new());
    for (index, step) in steps.iter().enumerate() {
        issue(survey, &mut flights, step);
        let head = target(code, index).filter(|&head| head <= index && step.instruction.flow() == Flow::Jump);
        if let Some(head) = head {
            let mut again = flights.clone();
            for step in steps[head..index].iter().take(LONG_REACH) {
                issue(survey, &mut again, step);
                if !step.instruction.falls_through() {
                    break;
                }
            }
        }
        if !step.instruction.falls_through() {
            flights.clear();
        }
    }
}

fn issue<'s, 'i>(survey: &mut Survey, flights: &mut Vec<Flight<'s, 'i>>, step: &'s Step<'i>) {
    let instruction = step.instruction;
    // Each of these ends operations in a way that no scoreboard shows.
    if instruction.form.is_none() || instruction.mnemonic() == "DEPBAR" || instruction.has(".DEPBAR") {
        return flights.clear();
    }
    flights.retain_mut(|flight| {
        flight.age += 1;
        flight.blocks += usize::from(step.starts_block);
        flight.age <= if flight.is_late { LONG_REACH } else { SHORT_REACH }
    });
    let boards = || (0..Control::SCOREBOARDS).filter(|board| step.control.wait >> board & 1 != 0);
    for board in boards() {
        count_guard(survey, flights, step, board);
    }
    for board in boards() {
        wait(flights, board);
    }
    count_reliance(survey, flights, step);

    let is_late = survey.operations[step.operation].has_scoreboards();
    for (side, registers) in Side::ALL.into_iter().zip(step.sides) {
        // A scoreboard on an instruction without such registers is there for its effect.
        let has_scoreboard = match side {
            Side::Result => step.control.write.is_some(),
            Side::Source => step.control.read.is_some() && step.reads == RegisterSet::default(),
            _ => false,
        };
        if registers != RegisterSet::default() || has_scoreboard {
            let (age, blocks, guard_holds, cover) = (0, 0, true, Cover::None);
            flights.push(Flight { step, side, registers, age, blocks, is_late, guard_holds, cover });
        }
    }
    for flight in flights.iter_mut() {
        if let Some((file, number, _)) = flight.step.instruction.guard() {
            flight.guard_holds &= !step.sides[Side::Result as usize].contains(file, number);
        }
    }
    let is_full_barrier = instruction.mnemonic() == "BAR" && !instruction.has(".DEFER_BLOCKING");
    if step.control.stall == 0 || instruction.flow() == Flow::Call || is_full_barrier {
        flights.retain(|flight| is_full_barrier && flight.side == Side::Result);
    }
}

/// Counts the wait of `step` for `board`, if it can have only one reason.
fn count_guard(survey: &mut Survey, flights: &[Flight<'_, '_>], step: &Step<'_>, board: u8) {
    let Some(youngest) = flights.iter().rposition(|flight| flight.is_ended_by(board)) else { return };
    let mut reasons = Vec::new();
    for flight in flights[..=youngest].iter().filter(|flight| flight.is_late) {
        let Some(relaxation) = flight.clash(step) else { continue };
        if flight.is_ended_by(board) {
            reasons.push((flight.case(relaxation, step.operation), flight.cover_case()));
        } else if flight.cover == Cover::None && flight.step.control.write.is_none() {
            // The wait may be for this one, by way of a later operation.
            return;
        }
    }
    if reasons.is_empty() && step.instruction.orders_others() {
        let ended = || flights.iter().filter(|flight| flight.is_ended_by(board));
        if ended().all(|flight| flight.step.operation == flights[youngest].step.operation) {
            // A wait for a result ends the sources too, but is not for them.
            let has_result = ended().any(|flight| flight.side == Side::Result);
            for side in Side::ALL.into_iter().filter(|&side| (side == Side::Result) == has_result) {
                if let Some(flight) = ended().find(|flight| flight.side == side) {
                    survey.cases.entry(flight.case(Relaxation::Pass, step.operation)).or_default().guarded +=
                        1;
                }
            }
        }
    }
    if let Some(&(case, cover)) = reasons.last()
        && reasons.iter().all(|(other, _)| *other == case)
    {
        for case in [case].into_iter().chain(cover) {
            survey.cases.entry(case).or_default().guarded += 1;
        }
    }
}

/// Ends what counts on `board`, and notes on earlier operations that it may stand for them.
fn wait(flights: &mut Vec<Flight<'_, '_>>, board: u8) {
    for place in (0..flights.len()).rev() {
        if !flights[place].is_ended_by(board) {
            continue;
        }
        let ended = flights.remove(place);
        for flight in flights[..place].iter_mut().filter(|flight| flight.is_late && flight.age > ended.age) {
            if flight.side == Side::Result && ended.side != Side::Result {
                continue;
            }
            let cover =
                Cover::One { operation: ended.step.operation, is_across: flight.blocks > ended.blocks };
            flight.cover = match flight.cover {
                Cover::None => cover,
                Cover::One { operation, .. } if operation == ended.step.operation => flight.cover,
                _ => Cover::Several,
            };
        }
    }
}

fn count_reliance(survey: &mut Survey, flights: &mut [Flight<'_, '_>], step: &Step<'_>) {
    let (orders_others, guard) = (step.instruction.orders_others(), step.instruction.guard());
    let is_fixed = !survey.operations[step.operation].has_scoreboards();
    for flight in flights {
        if orders_others && flight.is_late && flight.cover == Cover::None {
            survey.cases.entry(flight.case(Relaxation::Pass, step.operation)).or_default().relied += 1;
        }
        let Some(relaxation) = flight.clash(step) else { continue };
        let own_guard = flight.step.instruction.guard();
        let is_excluded = matches!(relaxation, Relaxation::Exclude | Relaxation::ExcludeAcross);
        // ptxas may know that two different guards never hold together.
        let is_certain = is_excluded || own_guard.is_none() || guard.is_none() || own_guard == guard;
        let case = if flight.cover == Cover::None {
            Some(flight.case(relaxation, step.operation))
        } else {
            // A late writer may rely on its own place in a queue instead.
            let needs_cover = relaxation == Relaxation::Prompt || is_fixed && !is_excluded;
            flight.cover_case().filter(|_| needs_cover)
        };
        if let Some(case) = case.filter(|_| is_certain) {
            survey.cases.entry(case).or_default().relied += 1;
        }
        if !is_excluded {
            flight.registers = flight.registers.without(step.sides[Side::Result as usize]);
        }
    }
}

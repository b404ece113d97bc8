//! What ptxas's own scoreboards show: which operations are late, and which waits a schedule may leave out.
//!
//! `warpld-sass-probe orders` writes the files in `evidence`. They have two kinds of line, such as these:
//!
//! ```text
//! operation LDS LDS 32119 23921 2682
//! overwrite LDS source <tab> LDS 49 0 <tab> LDG 0 12
//! ```
//!
//! The first gives an operation, its latency group, how often it was seen, and how often with a write and with a read
//! scoreboard. The second gives a [`Relaxation`] for one [`Side`] of an operation. Each column has a later operation,
//! how often ptxas relied on the relaxation, and how often it waited for no other reason.
//!
//! Without evidence an operation is late, and in order with nothing.

use std::collections::HashMap;

use super::operation::{Relaxation, Side};

/// How often ptxas must have relied on a relaxation, for a scheduler to do so.
struct Threshold {
    least: u32,
    /// For each time that it waited instead.
    margin: u32,
}

const ORDER_THRESHOLD: Threshold = Threshold { least: 20, margin: 50 };
/// ptxas moves waits up to the instruction before a loop, which then look as if they were for that.
const PASS_THRESHOLD: Threshold = Threshold { least: 2, margin: 4 };
/// How often ptxas must have waited, and never done without, for a checker to insist on the wait.
const LEAST_TO_REFUTE: u32 = 3;
/// If ptxas waits more than this many times for each time that it does not, the misses are taken for paths that
/// cannot be taken.
const WAITS_PER_RARE_MISS: u32 = 100;

/// The counts of one relaxation.
#[derive(Clone, Copy, Default)]
pub(super) struct Counts {
    pub relied: u32,
    guarded: u32,
}

impl Counts {
    /// Whether a scheduler may count on it.
    pub fn proves(self, relaxation: Relaxation) -> bool {
        let threshold = match relaxation {
            // One wait shows that the time varies.
            Relaxation::Prompt => return self.relied > 0 && self.guarded == 0,
            Relaxation::Pass => PASS_THRESHOLD,
            _ => ORDER_THRESHOLD,
        };
        self.relied >= threshold.least && self.relied >= self.guarded * threshold.margin
    }

    /// Whether a checker may insist on the wait.
    pub fn refutes(self) -> bool {
        self.relied == 0 && self.guarded >= LEAST_TO_REFUTE
    }
}

/// When one side of an operation happens.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(super) enum Pace {
    /// After a fixed time.
    Prompt,
    /// At a time that only a scoreboard tells.
    Late,
    /// It counts as late, though some of ptxas's code does without the scoreboard or nothing is known.
    Doubtful,
    /// ptxas never gave the operation a scoreboard, and never showed that it needs none.
    Unknown,
}

pub(super) struct Operation {
    pub id: u16,
    pub group: &'static str,
    pub has_write_scoreboard: bool,
    pub has_read_scoreboard: bool,
    /// By [`Side`].
    pub paces: [Pace; 4],
}

pub(super) struct Row {
    pub relaxation: Relaxation,
    pub earlier: &'static str,
    pub side: Side,
    /// An operation, or `fixed` for all that never have a scoreboard, or `*` for any.
    pub later: &'static str,
    pub counts: Counts,
}

fn rows(text: &'static str) -> Option<Vec<Row>> {
    let mut rows = Vec::new();
    for line in text.lines().filter(|line| !line.starts_with("operation ")) {
        let mut columns = line.split('\t').map(|column| {
            let mut words = column.split(' ');
            Some([words.next()?, words.next()?, words.next()?])
        });
        let [relaxation, earlier, side] = columns.next()??;
        let relaxation = Relaxation::ALL.into_iter().find(|known| known.name() == relaxation)?;
        let side = Side::ALL.into_iter().find(|known| known.name() == side)?;
        for column in columns {
            let [later, relied, guarded] = column?;
            let counts = Counts { relied: relied.parse().ok()?, guarded: guarded.parse().ok()? };
            rows.push(Row { relaxation, earlier, side, later, counts });
        }
    }
    Some(rows)
}

/// Each operation of a file, with nothing known of its sides.
fn operations(text: &'static str) -> impl Iterator<Item = Option<(&'static str, Operation)>> {
    let lines = text.lines().map_while(|line| line.strip_prefix("operation "));
    (0..).zip(lines).map(|(id, line)| {
        let [name, group, _, writes, reads] = line.split(' ').collect::<Vec<_>>().try_into().ok()?;
        let (has_write_scoreboard, has_read_scoreboard) = (writes != "0", reads != "0");
        Some((
            name,
            Operation { id, group, has_write_scoreboard, has_read_scoreboard, paces: [Pace::Unknown; 4] },
        ))
    })
}

pub(super) struct Evidence {
    pub operations: HashMap<&'static str, Operation>,
    pub rows: Vec<Row>,
}

impl Evidence {
    /// `successors` is the evidence of the other chips that can load the same code. The groups that start as one
    /// of `scoreboarded` does get scoreboards whatever the evidence says.
    pub fn read(
        text: &'static str,
        successors: impl Iterator<Item = &'static str>,
        scoreboarded: &[&str],
    ) -> Option<Self> {
        let mut operations: HashMap<_, _> = operations(text).collect::<Option<_>>()?;
        for successor in successors.flat_map(self::operations) {
            let (name, there) = successor?;
            if let Some(operation) = operations.get_mut(name) {
                operation.has_write_scoreboard |= there.has_write_scoreboard;
                operation.has_read_scoreboard |= there.has_read_scoreboard;
            }
        }
        for operation in operations.values_mut() {
            if scoreboarded.iter().any(|start| operation.group.starts_with(start)) {
                (operation.has_write_scoreboard, operation.has_read_scoreboard) = (true, true);
            }
        }
        let mut evidence = Self { operations, rows: rows(text)? };
        evidence.find_paces();
        Some(evidence)
    }

    fn find_paces(&mut self) {
        // A side is prompt only if no later operation at all, late or not, has made ptxas wait for it.
        let mut totals = HashMap::<_, Counts>::new();
        for row in &self.rows {
            let is_overwrite = matches!(row.relaxation, Relaxation::Overwrite | Relaxation::OverwriteAcross);
            if row.relaxation == Relaxation::Prompt || is_overwrite && row.later != "fixed" {
                let total = totals.entry((row.earlier, row.side)).or_default();
                total.relied += if is_overwrite { 0 } else { row.counts.relied };
                total.guarded += row.counts.guarded;
            }
        }
        for (&name, operation) in &mut self.operations {
            let counts = |side| totals.get(&(name, side)).copied().unwrap_or_default();
            let is_prompt = |side| counts(side).proves(Relaxation::Prompt);
            let has_scoreboard = operation.has_write_scoreboard || operation.has_read_scoreboard;
            operation.paces = Side::ALL.map(|side| {
                if !has_scoreboard {
                    // What has written its result has read its sources.
                    return if is_prompt(side) || is_prompt(Side::Result) {
                        Pace::Prompt
                    } else {
                        Pace::Unknown
                    };
                }
                let Counts { relied, guarded } = counts(side);
                match side {
                    Side::Uniform | Side::Predicate if is_prompt(side) => Pace::Prompt,
                    Side::Uniform | Side::Predicate if !counts(side).refutes() => Pace::Doubtful,
                    _ if relied * WAITS_PER_RARE_MISS >= guarded => Pace::Doubtful,
                    _ => Pace::Late,
                }
            });
        }
    }

    /// Whether scoreboards alone time a latency group, on this chip and for every release of ptxas.
    pub fn is_late(&self, group: &str) -> bool {
        self.operations.values().any(|operation| {
            let side = if operation.has_write_scoreboard { Side::Result } else { Side::Source };
            operation.group == group && operation.paces[side as usize] == Pace::Late
        })
    }
}

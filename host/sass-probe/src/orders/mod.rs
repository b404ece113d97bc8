//! Counts how often ptxas relies on each relaxation and how often it guards against it, for `host/sass/evidence`.
//!
//! A clash that ptxas leaves without any wait counts as relying. A wait counts as guarding only if nothing else in
//! flight explains it, since scoreboards are shared and most waits end operations that nobody needs yet.

mod trace;

use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;
use std::path::PathBuf;

use sass::timing::{Relaxation, Side};
use sass::{Instruction, Isa};

/// In place of a later operation: any at all.
const ANY: &str = "*";
/// In place of a later operation: one that ptxas never gives a scoreboard.
const FIXED: &str = "fixed";

#[derive(Default)]
struct Operation {
    name: String,
    group: String,
    seen: u64,
    write_scoreboards: u64,
    read_scoreboards: u64,
}

impl Operation {
    fn has_scoreboards(&self) -> bool {
        self.write_scoreboards + self.read_scoreboards > 0
    }
}

/// The operations are places in [`Survey::operations`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Case {
    relaxation: Relaxation,
    earlier: usize,
    side: Side,
    later: usize,
}

#[derive(Default, Clone, Copy)]
struct Counts {
    relied: u64,
    guarded: u64,
}

#[derive(Default)]
struct Survey {
    operations: Vec<Operation>,
    places: HashMap<String, usize>,
    cases: HashMap<Case, Counts>,
}

impl Survey {
    fn count(&mut self, instruction: Instruction<'_>) -> usize {
        let name = instruction.operation();
        let place = self.places.get(&*name).copied().unwrap_or(self.operations.len());
        if place == self.operations.len() {
            self.places.insert(name.to_string(), place);
            self.operations.push(Operation {
                name: name.into(),
                group: instruction.group().into(),
                ..Operation::default()
            });
        }
        let (operation, control) = (&mut self.operations[place], instruction.control());
        operation.seen += 1;
        operation.write_scoreboards += u64::from(control.write.is_some());
        operation.read_scoreboards += u64::from(control.read.is_some());
        place
    }

    /// The columns that a case adds to. Whatever a fixed-latency operation can overwrite is done promptly.
    fn columns(&self, case: Case) -> Vec<(Relaxation, &str)> {
        let (earlier, later) = (&self.operations[case.earlier], &self.operations[case.later]);
        let overwrites = matches!(case.relaxation, Relaxation::Overwrite | Relaxation::OverwriteAcross);
        let prompt = (Relaxation::Prompt, ANY);
        match case.relaxation {
            Relaxation::Prompt => vec![prompt],
            _ if !earlier.has_scoreboards() => Vec::from_iter(overwrites.then_some(prompt)),
            _ if overwrites && !later.has_scoreboards() => vec![prompt, (case.relaxation, FIXED)],
            Relaxation::Exclude | Relaxation::ExcludeAcross => vec![(case.relaxation, ANY)],
            relaxation => vec![(relaxation, &later.name)],
        }
    }

    fn text(&self) -> String {
        let mut rows = BTreeMap::<_, BTreeMap<_, Counts>>::new();
        for (&case, counts) in &self.cases {
            for (relaxation, later) in self.columns(case) {
                let row =
                    rows.entry((&self.operations[case.earlier].name, case.side, relaxation)).or_default();
                let sum = row.entry(later).or_default();
                sum.relied += counts.relied;
                sum.guarded += counts.guarded;
            }
        }
        let mut operations: Vec<_> = self.operations.iter().collect();
        operations.sort_by_key(|operation| &operation.name);
        let mut text = String::new();
        for Operation { name, group, seen, write_scoreboards, read_scoreboards } in operations {
            let _ = writeln!(text, "operation {name} {group} {seen} {write_scoreboards} {read_scoreboards}");
        }
        for ((earlier, side, relaxation), columns) in rows {
            let _ = write!(text, "{} {earlier} {}", relaxation.name(), side.name());
            for (later, Counts { relied, guarded }) in columns {
                let _ = write!(text, "\t{later} {relied} {guarded}");
            }
            text.push('\n');
        }
        text
    }
}

/// One architecture's evidence, from those of `cubins` that are for it.
pub fn survey(isa: &'static Isa, arch: u32, cubins: &[PathBuf]) -> String {
    let mut survey = Survey::default();
    for words in crate::check::distinct_functions(arch, cubins) {
        let code: Vec<_> = words.into_iter().map(|word| isa.decode(word)).collect();
        trace::function(&mut survey, &code);
    }
    survey.text()
}

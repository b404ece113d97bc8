//! Turns a function's text into the plan that gives it that code. The plan then takes the path of any other edit.

mod align;
mod fragment;
mod moves;
mod names;
mod words;

use foldhash::HashMap;
use sass::{Control, Instruction, Isa, syntax};

pub use names::Spellings;

use super::code::{Arrangement, Inserted, Insertion, InsertionPoint, Line, Plan, Replacement, Source};
use crate::input::listing::{Body, Encoded, Problem, Statement};
use crate::model::{Code, FunctionId, Program, index_at, offset_of};
use align::Key;
use names::Symbols;
use words::{Assembled, Origin, Target};

/// The bits of a word that say nothing about what it computes.
const SCHEDULING_BITS: u128 = Control::MASK | Control::REUSE;

/// Who writes the control fields of a function that a listing changes.
#[derive(Clone, Copy, PartialEq, Eq, Default, clap::ValueEnum)]
pub enum Schedule {
    /// As written, with what is missing added if an instruction has no field or one was removed
    #[default]
    Auto,
    /// Exactly as written
    Keep,
    /// Worked out anew, whatever is written
    Anew,
}

/// What has to be done to a function's control fields after an edit, from the least to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mending {
    Nothing,
    Complete,
    Reschedule,
}

#[derive(Clone, Copy, Default)]
pub struct Settings {
    pub schedule: Schedule,
    pub ignores_dependences: bool,
}

pub struct Assembler<'p, 'a> {
    program: &'p Program<'a>,
    isa: &'static Isa,
    symbols: Symbols<'p, 'a>,
}

/// One function's old and new text, and how they correspond.
struct Comparison<'c, 'p, 'a> {
    code: Code<'p, 'a>,
    old: &'c Body,
    new: &'c Body,
    labels: Spellings<usize>,
    keys: Vec<Key>,
    /// For each line, the old instruction that it stands for.
    origins: Vec<Option<usize>>,
    lines: Vec<Assembled>,
}

/// All of the values, or all of the problems.
fn gather<T>(results: impl Iterator<Item = Result<T, Problem>>) -> Result<Vec<T>, Vec<Problem>> {
    let (mut values, mut problems) = (Vec::new(), Vec::new());
    for result in results {
        match result {
            Ok(value) => values.push(value),
            Err(problem) => problems.push(problem),
        }
    }
    if problems.is_empty() { Ok(values) } else { Err(problems) }
}

impl<'p, 'a> Assembler<'p, 'a> {
    pub fn new(program: &'p Program<'a>, isa: &'static Isa) -> Self {
        Self { program, isa, symbols: Symbols::new(program) }
    }

    /// `old` is the function's present text. `None` if `new` says the same.
    pub fn function(
        &self,
        id: FunctionId,
        old: &Body,
        new: &Body,
        settings: Settings,
    ) -> Result<Option<(Plan, Mending)>, Vec<Problem>> {
        let mut comparison = self.compare(id, old, new)?;
        let mending = comparison.mending(settings.schedule)?;
        if mending == Mending::Complete {
            comparison.drop_stale_reuse_flags();
        }
        let arrangement = comparison.arrangement(self).map_err(|problem| vec![problem])?;
        let plan = comparison.plan(self, arrangement)?;
        if plan.replacements.is_empty() && plan.arrangement.is_none() && plan.order.is_none() {
            return Ok(None);
        }
        comparison.check_end(self.isa).map_err(|problem| vec![problem])?;
        if !settings.ignores_dependences {
            comparison.check_moves(self)?;
        }
        Ok(Some((plan, mending)))
    }

    fn key(&self, statement: &Statement, instruction: Instruction<'_>, labels: &Spellings<usize>) -> Key {
        let mut text = statement.text.clone();
        for name in statement.names().iter().rev() {
            text.replace_range(name.range.clone(), "`");
        }
        Key {
            text: syntax::canonical(&text).replace(".REUSE", ""),
            symbols: self.symbols.mentions(statement, labels),
            mnemonic: instruction.mnemonic(),
        }
    }

    fn compare<'c>(
        &self,
        id: FunctionId,
        old: &'c Body,
        new: &'c Body,
    ) -> Result<Comparison<'c, 'p, 'a>, Vec<Problem>> {
        let code = Code::new(self.program, id, self.isa);
        let old_labels = Spellings::new(old.labels.iter().map(|label| (label.name.clone(), label.index)));
        let labels = names::labels(new).map_err(|problem| vec![problem])?;
        let encoded = gather(new.statements.iter().map(|statement| statement.encode(self.isa)))?;

        let old_lines = old.statements.iter().zip(&code.instructions);
        let old_keys: Vec<_> =
            old_lines.map(|(statement, &old)| self.key(statement, old, &old_labels)).collect();
        let mut keys = Vec::with_capacity(encoded.len());
        for (statement, &Encoded { instruction, is_raw }) in new.statements.iter().zip(&encoded) {
            // A `.word` does not show the symbols of the instruction that has its bits.
            let is_same = |&index: &usize| {
                code.instructions
                    .get(index)
                    .is_some_and(|old| (old.word ^ instruction.word) & !SCHEDULING_BITS == 0)
            };
            let mut candidates =
                statement.address.map(index_at).into_iter().chain([keys.len()]).chain(0..old_keys.len());
            keys.push(match is_raw.then(|| candidates.find(is_same)).flatten() {
                Some(index) => old_keys[index].clone(),
                None => self.key(statement, instruction, &labels),
            });
        }
        let addresses: Vec<_> = new.statements.iter().map(|statement| statement.address).collect();
        let origins = align::origins(&old_keys, &keys, &addresses);

        let relocated = words::relocated_bits(&code);
        let lines = gather(new.statements.iter().enumerate().map(|(line, statement)| {
            let origin = origins[line].map(|index| Origin {
                instruction: code.instructions[index],
                relocated: relocated[index],
                has_same_text: old_keys[index] == keys[line],
            });
            self.assemble(statement, encoded[line], origin, &labels)
        }))?;
        Ok(Comparison { code, old, new, labels, keys, origins, lines })
    }
}

impl Comparison<'_, '_, '_> {
    fn removed(&self) -> Vec<usize> {
        let mut is_kept = vec![false; self.code.instructions.len()];
        for &index in self.origins.iter().flatten() {
            is_kept[index] = true;
        }
        (0..is_kept.len()).filter(|&index| !is_kept[index]).collect()
    }

    fn mending(&self, schedule: Schedule) -> Result<Mending, Vec<Problem>> {
        let unscheduled: Vec<_> =
            (0..self.lines.len()).filter(|&line| !self.lines[line].is_scheduled).collect();
        match (schedule, unscheduled.first()) {
            (Schedule::Keep, Some(&line)) => {
                let text =
                    "under --schedule keep each instruction needs a control field, and must be a real one";
                Err(vec![self.new.statements[line].problem(text)])
            }
            (Schedule::Anew, _) => Ok(Mending::Reschedule),
            (Schedule::Auto, Some(_)) if unscheduled.len() == self.lines.len() => Ok(Mending::Reschedule),
            (Schedule::Auto, Some(_)) => Ok(Mending::Complete),
            // Other instructions may have counted on its stall and its waits.
            (Schedule::Auto, None) if !self.removed().is_empty() => Ok(Mending::Complete),
            (Schedule::Auto | Schedule::Keep, None) => Ok(Mending::Nothing),
        }
    }

    /// A flag keeps a register for the instruction that used to follow.
    fn drop_stale_reuse_flags(&mut self) {
        for line in 1..self.lines.len() {
            let were_neighbours =
                self.origins[line - 1].is_some_and(|index| self.origins[line] == Some(index + 1));
            if !were_neighbours || !self.lines[line].is_scheduled {
                self.lines[line - 1].word &= !Control::REUSE;
            }
        }
    }

    fn label(&self, name: &str, line: usize) -> Result<usize, Problem> {
        let index = self.labels.get(name).filter(|&index| index < self.lines.len());
        index.ok_or_else(|| {
            Problem::new(line, format!("this function has no label '{name}' before an instruction"))
        })
    }

    /// Where the code for each old instruction starts: just after the last one before it that has not moved.
    fn starts(&self, assembler: &Assembler<'_, '_>) -> Result<Vec<usize>, Problem> {
        let mut starts = vec![0; self.code.instructions.len() + 1];
        for (line, is_unmoved) in align::unmoved(&self.origins).into_iter().enumerate() {
            if let Some(index) = self.origins[line].filter(|_| is_unmoved) {
                starts[index + 1] = line + 1;
            }
        }
        starts.pop();
        for index in 1..starts.len() {
            starts[index] = starts[index].max(starts[index - 1]);
        }
        // A function or subroutine starts where its label is.
        let mut previous = 0;
        for entry in self.old.labels.iter().filter(|label| assembler.symbols.is_function(&label.name)) {
            if entry.index == 0 && self.labels.get(&entry.name).is_none_or(|line| line == 0) {
                continue;
            }
            let line = self.label(&entry.name, self.new.line)?;
            if entry.index == 0 || line <= previous {
                let text = format!(
                    "the code of '{}' must keep its place among the others of the section",
                    entry.name
                );
                return Err(self.new.statements[line].problem(text));
            }
            for (index, start) in starts.iter_mut().enumerate() {
                *start = match index.cmp(&entry.index) {
                    std::cmp::Ordering::Less => line.min(*start),
                    std::cmp::Ordering::Equal => line,
                    std::cmp::Ordering::Greater => line.max(*start),
                };
            }
            previous = line;
        }
        Ok(starts)
    }

    /// The line that takes the place of each old target of a jump table.
    fn table_targets(&self) -> Result<HashMap<usize, usize>, Problem> {
        let mut targets = HashMap::default();
        for (statement, origin) in self.new.statements.iter().zip(&self.origins) {
            let Some(old_names) = origin.and_then(|index| self.old.statements[index].table.as_ref()) else {
                continue;
            };
            let Some(names) = statement.table.as_ref().filter(|names| names.len() == old_names.len()) else {
                let count = old_names.len();
                return Err(statement
                    .problem(format!("this jump needs its (*\"BRANCH_TARGETS …\"*), with {count} labels")));
            };
            for (old_name, name) in old_names.iter().zip(names) {
                let line = self.label(name, statement.line)?;
                let old = self.old.labels.iter().find(|label| label.name == *old_name);
                if old.is_some_and(|old| *targets.entry(old.index).or_insert(line) != line) {
                    return Err(
                        statement.problem("entries of jump tables that had one target must still have one")
                    );
                }
            }
        }
        Ok(targets)
    }

    /// `None` if each line stands where its instruction stood.
    fn arrangement(&self, assembler: &Assembler<'_, '_>) -> Result<Option<Arrangement>, Problem> {
        let (starts, table_targets) = (self.starts(assembler)?, self.table_targets()?);
        if self.origins.iter().copied().eq((0..starts.len()).map(Some))
            && starts.iter().copied().eq(0..starts.len())
            && table_targets.iter().all(|(index, line)| index == line)
        {
            return Ok(None);
        }
        let (mut lines, mut insertions) = (Vec::new(), 0..);
        for ((assembled, origin), statement) in self.lines.iter().zip(&self.origins).zip(&self.new.statements)
        {
            let target = match assembled.target {
                None => None,
                Some(Target::Line(line)) => Some(line),
                Some(Target::Offset(offset)) => {
                    Some(starts[words::index_of(statement, offset, starts.len())?])
                }
            };
            if target.is_some_and(|line| line >= self.lines.len()) {
                return Err(statement.problem("no instruction follows its target"));
            }
            let source =
                origin.map_or_else(|| Source::New(insertions.next().unwrap_or_default()), Source::Old);
            lines.push(Line { source, target });
        }
        Ok(Some(Arrangement { lines, starts, table_targets, keeps_offsets: false }))
    }

    fn plan(
        &self,
        assembler: &Assembler<'_, '_>,
        arrangement: Option<Arrangement>,
    ) -> Result<Plan, Vec<Problem>> {
        let mut plan = Plan { removed: self.removed(), is_translation: true, ..Plan::default() };
        let Some(last) = self.code.instructions.len().checked_sub(1) else {
            return match self.new.statements.first() {
                Some(first) => Err(vec![first.problem("this function has no code to add to")]),
                None => Ok(plan),
            };
        };
        let mut next_index = 0;
        for (line, assembled) in self.lines.iter().enumerate() {
            let Some(index) = self.origins[line] else {
                // The arrangement has its real target.
                let target = assembled.target.map(|_| 0);
                let instructions =
                    [Inserted { word: assembled.word, target, relocation: assembled.relocation }].into();
                let (index, point) = (last.min(next_index), InsertionPoint::Before);
                plan.insertions.push(Insertion { index, point, instructions, call: None });
                continue;
            };
            next_index = index + 1;
            let (old, mut word) = (self.code.instructions[index], assembled.word);
            if let Some(target) = assembled.target {
                let offset = match target {
                    // The edit path reads the code as it was, and then sets the new targets.
                    _ if arrangement.is_some() => old.target(offset_of(index)).unwrap_or_default(),
                    Target::Line(line) => offset_of(line) as i64,
                    Target::Offset(offset) => offset,
                };
                word = assembler
                    .aim(&self.new.statements[line], word, index, offset)
                    .map_err(|problem| vec![problem])?;
            }
            if word != old.word {
                plan.replacements.push(Replacement { index, word });
            }
        }
        match arrangement {
            Some(arrangement) if self.is_new_order_of_fixed_code(&arrangement) => {
                plan.order = self.origins.iter().copied().collect();
            }
            other => plan.arrangement = other,
        }
        Ok(plan)
    }

    /// Where offsets must stay as they are, instructions can still change places within their blocks.
    fn is_new_order_of_fixed_code(&self, arrangement: &Arrangement) -> bool {
        let keeps_target = |line: &Line| match (line.source, line.target) {
            (Source::New(_), _) => false,
            (Source::Old(_), None) => true,
            (Source::Old(index), Some(target)) => {
                self.code.instructions[index].target(offset_of(index)) == Some(offset_of(target) as i64)
            }
        };
        arrangement.lines.len() == self.code.instructions.len()
            && arrangement.lines.iter().all(keeps_target)
            && arrangement.table_targets.iter().all(|(index, line)| index == line)
            && self
                .old
                .labels
                .iter()
                .all(|old| self.labels.get(&old.name).is_none_or(|line| line == old.index))
            && self.code.addresses().is_err()
    }

    /// A listing that has been cut short would run into whatever follows.
    fn check_end(&self, isa: &'static Isa) -> Result<(), Problem> {
        let real = |instruction: &Instruction<'_>| instruction.mnemonic() != "NOP";
        let last = self.lines.iter().map(|line| isa.decode(line.word)).rfind(real);
        let is_open = |last: Instruction<'_>| last.falls_through();
        if last.is_none_or(is_open)
            && self.code.instructions.iter().copied().rfind(real).is_some_and(|old| !is_open(old))
        {
            let line = self.new.statements.last().map_or(self.new.line, |statement| statement.line);
            let problem =
                Problem::new(line, format!("'{}' can run past its last instruction", self.new.name));
            return Err(
                problem.note("end it with EXIT, a return or a branch; the listing may have been cut short")
            );
        }
        Ok(())
    }
}

//! Holds the lines that a listing has moved to the same dependences as a pass's moves.

use sass::dependence::Effects;

use super::{Assembler, Comparison, align};
use crate::base::diagnostics::catalogue;
use crate::edit::code::reason;
use crate::input::listing::Problem;

impl Comparison<'_, '_, '_> {
    pub(super) fn check_moves(&self, assembler: &Assembler<'_, '_>) -> Result<(), Vec<Problem>> {
        let effects: Vec<_> =
            self.lines.iter().map(|line| Effects::of(assembler.isa.decode(line.word))).collect();
        let mut problems = Vec::new();
        for (line, is_unmoved) in align::unmoved(&self.origins).into_iter().enumerate() {
            if !is_unmoved {
                problems.extend(self.first_obstacle(line, &effects));
            }
        }
        if problems.is_empty() {
            problems.extend(self.crossed_label());
        }
        if problems.is_empty() { Ok(()) } else { Err(problems) }
    }

    fn broken(&self, line: usize, text: String) -> Problem {
        Problem { kind: &catalogue::BROKEN_DEPENDENCE, ..self.new.statements[line].problem(text) }
    }

    fn first_obstacle(&self, line: usize, effects: &[Effects]) -> Option<Problem> {
        let index = self.origins[line]?;
        for (other, statement) in self.new.statements.iter().enumerate() {
            let has_passed = self.origins[other].is_some_and(|origin| (origin < index) != (other < line));
            // Which of two equal instructions has moved is anyone's guess.
            if has_passed
                && self.keys[other] != self.keys[line]
                && let Some(dependence) = effects[line].dependence(&effects[other])
            {
                let (text, number) = (&statement.text, statement.line);
                let text = format!(
                    "this has changed places with '{text}' in line {number}, but {}",
                    reason(dependence)
                );
                return Some(self.broken(line, text));
            }
        }
        None
    }

    /// An instruction can get into another block without passing any other.
    fn crossed_label(&self) -> Option<Problem> {
        for label in &self.old.labels {
            let Some(place) = self.labels.get(&label.name) else { continue };
            let has_crossed = |&line: &usize| {
                self.origins[line].is_some_and(|index| (index < label.index) != (line < place))
            };
            if let Some(line) = (0..self.lines.len()).find(has_crossed) {
                let text = format!(
                    "this has changed places with the label '{}', so it is in another block",
                    label.name
                );
                return Some(self.broken(line, text));
            }
        }
        None
    }
}

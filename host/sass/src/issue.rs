//! Words that have a form, and that the hardware still cannot issue.

use crate::form::Kind;
use crate::{Control, Instruction};

/// Operands of three or more registers start at a multiple of this, and those of two at an even register.
const WIDEST_ALIGNMENT: u8 = 4;

impl Control {
    /// Why no instruction can have these fields, as a phrase that follows "it".
    pub fn objection(self) -> Option<String> {
        if self.stays && !(1..=Self::LONGEST_STAY).contains(&self.stall) {
            return Some(format!("has 'stay', which needs a stall of 1 to {}", Self::LONGEST_STAY));
        }
        let scoreboard =
            [self.write, self.read].into_iter().flatten().find(|&number| number >= Self::SCOREBOARDS)?;
        Some(format!("names scoreboard {scoreboard}, and the last one is {}", Self::SCOREBOARDS - 1))
    }
}

impl Instruction<'_> {
    /// Why the hardware would not take its registers, as a phrase that follows "it".
    pub fn register_objection(self) -> Option<String> {
        // A pseudo-instruction becomes instructions of single registers.
        let needs_alignment = self.class() != crate::Class::Pseudo;
        for atom in self.atoms() {
            let Some(Kind::Register(file, constant)) = atom.number.as_ref().map(|number| number.kind) else {
                continue;
            };
            let Some(used) = atom.register(self.word).filter(|_| !file.is_predicate()) else { continue };
            let (count, name) = (used.access.reads.max(used.access.writes), file.letters());
            if count < 2 {
                continue;
            }
            let alignment = count.min(WIDEST_ALIGNMENT).next_power_of_two();
            if needs_alignment && !used.first.is_multiple_of(alignment) {
                return Some(format!(
                    "uses {count} registers from {name}{}, which is not a multiple of {alignment}",
                    used.first
                ));
            }
            if u16::from(used.first) + u16::from(count) > constant.into() {
                return Some(format!(
                    "uses {count} registers from {name}{}, and there are not so many",
                    used.first
                ));
            }
        }
        None
    }
}

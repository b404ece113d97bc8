//! A few lines of a listing, for the caller who says where they go.

use super::words::{self, Origin, Target};
use super::{Assembler, Mending, Spellings, gather};
use crate::edit::code::{Inserted, Replacement};
use crate::input::listing::{Body, Problem, Statement};
use crate::model::{Code, FunctionId, offset_of};

fn mending(is_scheduled: bool) -> Mending {
    if is_scheduled { Mending::Nothing } else { Mending::Complete }
}

impl Assembler<'_, '_> {
    /// Code to insert into the function whose present text is `old`. Its own labels hide those of the function.
    pub fn insertion(&self, old: &Body, new: &Body) -> Result<(Vec<Inserted>, Mending), Vec<Problem>> {
        super::names::labels(new).map_err(|problem| vec![problem])?;
        // The function's instructions are numbered after the place that follows the new ones.
        let first_old = new.statements.len() + 1;
        let own = new.labels.iter().map(|label| (label.name.clone(), label.index));
        let outer = old.labels.iter().map(|label| (label.name.clone(), first_old + label.index));
        let labels = Spellings::new(own.chain(outer));

        let mut is_scheduled = true;
        let inserted = gather(new.statements.iter().enumerate().map(|(place, statement)| {
            let assembled = self.assemble(statement, statement.encode(self.isa)?, None, &labels)?;
            is_scheduled &= assembled.is_scheduled;
            let mut inserted =
                Inserted { word: assembled.word, target: None, relocation: assembled.relocation };
            match assembled.target {
                None => {}
                Some(Target::Line(line)) if line < first_old => {
                    inserted.word = self.aim(statement, inserted.word, place, offset_of(line) as i64)?;
                }
                Some(Target::Line(line)) => inserted.target = Some(line - first_old),
                Some(Target::Offset(offset)) => {
                    inserted.target = Some(words::index_of(statement, offset, old.statements.len())?);
                }
            }
            Ok(inserted)
        }))?;
        Ok((inserted, mending(is_scheduled)))
    }

    /// Another instruction in place of one of the function whose present text is `old`.
    pub fn replacement(
        &self,
        id: FunctionId,
        old: &Body,
        index: usize,
        new: &Statement,
    ) -> Result<(Replacement, Mending), Problem> {
        let code = Code::new(self.program, id, self.isa);
        let labels = Spellings::new(old.labels.iter().map(|label| (label.name.clone(), label.index)));
        let (encoded, instruction) = (new.encode(self.isa)?, code.instructions[index]);
        let old_key = self.key(&old.statements[index], instruction, &labels);
        let key = self.key(new, encoded.instruction, &labels);
        if key.symbols != old_key.symbols {
            let problem = new.problem("a replacement must name the same symbols as the old instruction");
            return Err(problem.note("insert the new one and remove the old one"));
        }
        let relocated = words::relocated_bits(&code)[index];
        let origin = Origin { instruction, relocated, has_same_text: key == old_key };
        let assembled = self.assemble(new, encoded, Some(origin), &labels)?;
        let word = match assembled.target {
            None => assembled.word,
            Some(Target::Line(line)) => self.aim(new, assembled.word, index, offset_of(line) as i64)?,
            Some(Target::Offset(offset)) => self.aim(new, assembled.word, index, offset)?,
        };
        Ok((Replacement { index, word }, mending(assembled.is_scheduled)))
    }
}

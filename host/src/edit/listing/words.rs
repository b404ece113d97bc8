//! From a statement to its word, with what it takes over from the instruction that it stands for.

use sass::form::Kind;
use sass::{Class, Control, Instruction, SIZE};

use super::Assembler;
use super::names::Spellings;
use crate::edit::code::InsertedRelocation;
use crate::input::listing::{Encoded, Problem, Statement};
use crate::model::{Code, index_at, offset_of};

/// What an instruction without a control field starts with. Scheduling only adds to it.
const UNSCHEDULED: Control = Control { stall: 1, ..Control::SLOW };

/// The old instruction that a statement stands for.
#[derive(Clone, Copy)]
pub struct Origin {
    pub instruction: Instruction<'static>,
    /// The bits that relocations fill.
    pub relocated: u128,
    pub has_same_text: bool,
}

#[derive(Clone, Copy)]
pub enum Target {
    /// The instruction after a label of the text.
    Line(usize),
    /// An offset in the code as it was.
    Offset(i64),
}

pub struct Assembled {
    pub word: u128,
    pub target: Option<Target>,
    /// Only a new instruction has one.
    pub relocation: Option<InsertedRelocation>,
    pub is_scheduled: bool,
}

/// For each instruction, the bits that relocations fill.
pub fn relocated_bits(code: &Code<'_, '_>) -> Vec<u128> {
    let mut bits = vec![0; code.instructions.len()];
    for relocation in &code.program.code_of(code.id).relocations {
        if let Some(bits) = bits.get_mut(index_at(relocation.offset)) {
            *bits |= relocation.kind.instruction_bits();
        }
    }
    bits
}

/// The instruction at `offset` of code that has `count`.
pub fn index_of(statement: &Statement, offset: i64, count: usize) -> Result<usize, Problem> {
    let offset = u64::try_from(offset).ok().filter(|&offset| offset % SIZE == 0 && offset < offset_of(count));
    offset.map(index_at).ok_or_else(|| statement.problem("its target is no instruction of the function"))
}

impl Assembler<'_, '_> {
    pub(super) fn assemble(
        &self,
        statement: &Statement,
        encoded: Encoded,
        origin: Option<Origin>,
        labels: &Spellings<usize>,
    ) -> Result<Assembled, Problem> {
        let mut word = statement.word(self.isa, encoded)?;
        let is_scheduled =
            (statement.control.is_some() || encoded.is_raw) && encoded.instruction.class() != Class::Pseudo;
        if !is_scheduled {
            word = UNSCHEDULED.apply(word & !Control::REUSE);
        }
        let mut assembled = Assembled { word, target: None, relocation: None, is_scheduled };
        if !encoded.is_raw {
            assembled.word = self.with_hidden_bits(statement, word, origin)?;
            if origin.is_none_or(|origin| origin.relocated == 0) {
                self.resolve_names(statement, encoded, origin.is_some(), labels, &mut assembled)?;
            }
        }
        let (new, old) = (self.isa.decode(assembled.word), origin.map(|origin| origin.instruction.word));
        if old != Some(new.word)
            && let Some(objection) = new.control().objection().or_else(|| new.register_objection())
        {
            return Err(statement.problem(format!("this instruction {objection}")));
        }
        Ok(assembled)
    }

    /// Bits that the statement leaves open are those of its origin.
    fn with_hidden_bits(
        &self,
        statement: &Statement,
        word: u128,
        origin: Option<Origin>,
    ) -> Result<u128, Problem> {
        let is_open = statement.descriptor.is_none() && statement.flip.is_none();
        let kept = match origin {
            Some(origin) if origin.has_same_text && is_open => !(Control::MASK | Control::REUSE),
            Some(origin) if statement.flip.is_none() => origin.relocated,
            _ => 0,
        };
        let word = word & !kept | origin.map_or(0, |origin| origin.instruction.word) & kept;
        let Some(field) =
            self.isa.decode(word).hidden_descriptor().filter(|_| statement.descriptor.is_none())
        else {
            return Ok(word);
        };
        let inherited = origin.and_then(|Origin { instruction, .. }| {
            field.holding(instruction.hidden_descriptor()?.get(instruction.word))
        });
        inherited.map(|bits| bits.apply(word)).ok_or_else(|| {
            let problem = statement
                .problem("this access reads a descriptor from a register that its text does not name");
            problem.note(
                "add (*desc=UR4*) before the semicolon, with the register that disasm --exact shows nearby",
            )
        })
    }

    fn resolve_names(
        &self,
        statement: &Statement,
        encoded: Encoded,
        has_origin: bool,
        labels: &Spellings<usize>,
        assembled: &mut Assembled,
    ) -> Result<(), Problem> {
        let names = statement.names();
        let Some(name) = names.first() else {
            assembled.target = encoded.instruction.target(0).map(Target::Offset);
            return Ok(());
        };
        let problem = |text: String| statement.problem(text).at(statement.column + name.range.start);
        if encoded.instruction.number(Kind::Target).is_some() {
            let line = labels.get(name.inner).filter(|_| name.is_whole());
            let line = line.ok_or_else(|| problem(format!("this function has no label '{}'", name.inner)))?;
            assembled.target = Some(Target::Line(line));
        } else if self.symbols.mentions(statement, labels).is_empty() {
            return Err(problem("only a branch can name a label".into()));
        } else if names.len() > 1 && !has_origin {
            return Err(problem("a new instruction can name only one symbol".into()));
        } else if !has_origin {
            let relocation = self.symbols.relocation(name, encoded.instruction.mnemonic() == "ADDRESS");
            assembled.relocation = Some(InsertedRelocation::Symbol(relocation.map_err(problem)?));
        }
        Ok(())
    }

    /// `word`, which lies at instruction `index`, with the target `offset`.
    pub(super) fn aim(
        &self,
        statement: &Statement,
        word: u128,
        index: usize,
        offset: i64,
    ) -> Result<u128, Problem> {
        let distance = i128::from(offset) - i128::from(offset_of(index));
        let bits = self.isa.decode(word).number(Kind::Target).and_then(|number| number.holding(distance));
        bits.map(|bits| bits.apply(word)).ok_or_else(|| statement.problem("its target is out of reach"))
    }
}

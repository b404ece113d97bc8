//! The edits that name their place by an instruction's index.

use sass::File;

use super::{Done, Refusal, Workbench};
use crate::edit::code::{self, Call, InsertionPoint, Plan};
use crate::edit::listing::{Assembler, Mending};
use crate::input::listing::{self, Body, Problem};
use crate::model::SymbolKind;

/// What messages call text that is not from a file.
const TEXT_NAME: &str = "<text>";

/// Something to insert at an instruction.
#[allow(missing_docs)]
pub struct Insertion {
    pub index: usize,
    /// `before`, `after` or `entry`.
    pub place: String,
    pub code: Code,
}

/// What is inserted.
#[allow(missing_docs)]
pub enum Code {
    /// Lines of a listing.
    Text(String),
    Call {
        hook: String,
        arguments: Vec<Argument>,
    },
}

/// What an inserted call passes.
pub enum Argument {
    /// A constant of 32 bits.
    Word(u32),
    /// `guard`, `address`, or a register such as `R4`, `UR6.64` or `P0`.
    Named(String),
}

fn explain(text: &str, problems: Vec<Problem>) -> Refusal {
    Refusal(listing::explain(TEXT_NAME, text, problems))
}

fn parse(text: &str) -> Done<Body> {
    let parsed = listing::parse(text).map_err(|problems| explain(text, problems))?;
    match parsed.functions.first() {
        Some(function) => {
            Err(explain(text, vec![Problem::new(function.line, "a function cannot start here")]))
        }
        None if parsed.loose.statements.is_empty() => Err(Refusal::because("The text has no instruction")),
        None => Ok(parsed.loose),
    }
}

fn argument(argument: &Argument) -> Done<code::Argument> {
    let name = match argument {
        Argument::Word(value) => return Ok(code::Argument::Word(*value)),
        Argument::Named(name) => name.to_ascii_uppercase(),
    };
    let (first, is_pair) = name.strip_suffix(".64").map_or((&*name, false), |first| (first, true));
    let register = File::ALL
        .into_iter()
        .find_map(|file| Some((file, first.strip_prefix(file.letters())?.parse().ok()?)));
    match (&*name, register) {
        ("GUARD", _) => Ok(code::Argument::Guard),
        ("ADDRESS", _) => Ok(code::Argument::Address(0)),
        (_, Some((file, first))) if is_pair => Ok(code::Argument::Pair(file, first)),
        (_, Some((file, number))) => Ok(code::Argument::Register(file, number)),
        _ => Err(Refusal::because(format!(
            "A hook's argument is a number, 'guard', 'address' or a register, and not '{name}'"
        ))),
    }
}

impl Workbench<'_, '_> {
    pub(super) fn check_index(&self, function: u32, index: usize) -> Done {
        let length = self.length(function)?;
        if index >= length {
            return Err(Refusal::because(format!(
                "There is no instruction {index} in a function of {length}"
            )));
        }
        Ok(())
    }

    /// Moves an instruction so that it has the index `to`.
    pub fn move_instruction(&mut self, function: u32, index: usize, to: usize) -> Done {
        self.check_index(function, index.max(to))?;
        let mut order: Vec<_> = (0..self.length(function)?).collect();
        order.remove(index);
        order.insert(to, index);
        self.reorder(function, order)
    }

    /// Gives the instructions a new order, which has the present index of each.
    pub fn reorder(&mut self, function: u32, order: Vec<usize>) -> Done {
        if order.iter().copied().eq(0..self.length(function)?) {
            return Ok(());
        }
        self.apply(self.id(function)?, Plan { order: Some(order), ..Plan::default() }, Mending::Reschedule)
    }

    /// All indices are those from before the call.
    pub fn insert(&mut self, function: u32, insertions: &[Insertion]) -> Done {
        let (id, mut plan, mut mending) = (self.id(function)?, Plan::default(), Mending::Nothing);
        if insertions.is_empty() {
            return Ok(());
        }
        let (old, assembler) =
            (self.present_text(id)?, Assembler::new(&self.editor.loaded.program, self.isa()?));
        for Insertion { index, place, code } in insertions {
            self.check_index(function, *index)?;
            let point = match &**place {
                "before" => InsertionPoint::Before,
                "after" => InsertionPoint::After,
                "entry" if *index == 0 => InsertionPoint::Entry,
                _ => {
                    return Err(Refusal::because(format!(
                        "The place is 'before', 'after', or 'entry' with the index 0, and not '{place}'"
                    )));
                }
            };
            let mut insertion =
                code::Insertion { index: *index, point, instructions: Default::default(), call: None };
            match code {
                Code::Text(text) => {
                    let (instructions, needed) = assembler
                        .insertion(&old, &parse(text)?)
                        .map_err(|problems| explain(text, problems))?;
                    (insertion.instructions, mending) = (instructions.into(), mending.max(needed));
                }
                // The host writes a call without scoreboards.
                Code::Call { hook, arguments } => {
                    (insertion.call, mending) =
                        (Some(Box::new(self.call(hook, arguments)?)), Mending::Reschedule)
                }
            }
            plan.insertions.push(insertion);
        }
        self.apply(id, plan, mending)
    }

    fn call(&self, hook: &str, arguments: &[Argument]) -> Done<Call> {
        let mut symbols = self.editor.loaded.program.symbols.iter_enumerated();
        let found = symbols.find(|(_, symbol)| {
            symbol.kind == SymbolKind::Function && symbol.is_defined() && symbol.name == hook.as_bytes()
        });
        let (hook, _) =
            found.ok_or_else(|| Refusal::because(format!("There is no device function '{hook}' to call")))?;
        Ok(Call { hook, arguments: arguments.iter().map(argument).collect::<Done<_>>()? })
    }

    /// Puts the one instruction in `text` in the place of another.
    pub fn replace(&mut self, function: u32, index: usize, text: &str) -> Done {
        self.check_index(function, index)?;
        let (id, new) = (self.id(function)?, parse(text)?);
        let ([statement], []) = (&new.statements[..], &new.labels[..]) else {
            return Err(Refusal::because("A replacement is one instruction, without a label"));
        };
        let assembler = Assembler::new(&self.editor.loaded.program, self.isa()?);
        let replaced = assembler.replacement(id, &self.present_text(id)?, index, statement);
        let (replacement, mending) = replaced.map_err(|problem| explain(text, vec![problem]))?;
        self.apply(
            id,
            Plan { replacements: vec![replacement], is_translation: true, ..Plan::default() },
            mending,
        )
    }

    /// Takes an instruction out.
    pub fn remove(&mut self, function: u32, index: usize) -> Done {
        self.check_index(function, index)?;
        // Without a stall to hand on, it leaves no `NOP` behind.
        let id = self.id(function)?;
        let word =
            sass::words(self.editor.loaded.program.code_of(id).contents).nth(index).unwrap_or_default();
        let word = sass::Control { stall: 0, stays: false, ..sass::Control::of(word) }.apply(word);
        let replacements = vec![code::Replacement { index, word }];
        self.apply(id, Plan { replacements, removed: vec![index], ..Plan::default() }, Mending::Complete)
    }
}

//! From text to a word.

use std::cell::Cell;

use crate::bits::Pattern;
use crate::float::Format;
use crate::form::{Atom, Choice, Form, GUARD, Kind, Number};
use crate::instruction::TRUE;
use crate::mistake::{Mistake, Reason, Stop};
use crate::print::RAW;
use crate::syntax::{self, Line, Piece, Value};
use crate::{Control, Isa, without_alias};

/// In a guard, the bit above the predicate's number negates it.
const GUARD_NEGATION_SHIFT: u32 = 3;

impl Isa {
    /// Assembles one instruction that is to lie at `offset`. After its semicolon may come a
    /// [control field](Isa::round_trip); without one it gets the longest stall and no scoreboard.
    pub fn assemble(&self, text: &str, offset: u64) -> Result<u128, String> {
        let (instruction, annotation) = text.split_once(';').unwrap_or((text, ""));
        let mut word = self
            .encode(instruction, offset)
            .map_err(|mistake| format!("cannot assemble '{}': {mistake}", syntax::tidy(instruction)))?;
        let annotation = annotation.trim().to_ascii_lowercase();
        if annotation.is_empty() {
            return Ok(word);
        }
        let malformed = || format!("'{annotation}' is not of the form {{{}}}", Control::EXAMPLE);
        let fields =
            annotation.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).ok_or_else(malformed)?;
        let mut control = Control::SLOW;
        for field in fields.split_whitespace() {
            match field.strip_prefix("flip=") {
                Some(bits) => word ^= hex(bits).ok_or_else(malformed)?,
                None => control = control.with(field).ok_or_else(malformed)?,
            }
        }
        Ok(control.apply(word))
    }

    /// The same for a text without a control field. Letter case and spacing do not matter.
    pub fn encode(&self, text: &str, offset: u64) -> Result<u128, Mistake> {
        let text = syntax::canonical(text);
        if text.get(..RAW.len()).is_some_and(|start| start.eq_ignore_ascii_case(RAW)) {
            let digits = &text[RAW.len()..];
            return hex(digits)
                .ok_or_else(|| Mistake::plain(format!("'{digits}' is not a hexadecimal word")));
        }
        let text = without_alias(&text);
        let (line, mut stops) = (syntax::split(&text), Vec::new());
        for form in self.forms_of(line.mnemonic) {
            let search = Search { isa: self, form, line: &line, offset, furthest: Cell::new(None) };
            if let Some(word) = search.run() {
                return Ok(word);
            }
            stops.extend(search.furthest.get());
        }
        Err(self.explain(&line, stops))
    }
}

fn hex(text: &str) -> Option<u128> {
    u128::from_str_radix(text.strip_prefix("0x")?, 16).ok()
}

/// Looks for the word of one form that has a line's text.
struct Search<'s, 'i> {
    isa: &'i Isa,
    form: &'i Form,
    line: &'s Line<'s>,
    offset: u64,
    /// How far the best attempt has come, for the message if no form fits.
    furthest: Cell<Option<Stop<'i>>>,
}

type Then<'t> = &'t dyn Fn(Pattern) -> Option<u128>;

impl<'i> Search<'_, 'i> {
    fn run(&self) -> Option<u128> {
        let known = Pattern::of(self.form.example, self.form.mask);
        let guard = match self.line.guard {
            None => TRUE,
            Some(Piece {
                prefix: prefix @ ("" | "!"),
                value: Some(Value::Register(file, number)),
                suffix: "",
                ..
            }) if Some(file) == self.form.guard && number.is_none_or(|number| number < TRUE) => {
                number.unwrap_or(TRUE) | u8::from(prefix == "!") << GUARD_NEGATION_SHIFT
            }
            Some(_) => return self.stop(&self.line.pieces, Reason::Guard, known),
        };
        let guard = Pattern { mask: GUARD, bits: u128::from(guard) << GUARD.trailing_zeros() };
        self.atoms(&self.form.atoms, &self.line.pieces, known.and(guard)?)
    }

    /// Gives up on one attempt, at the first of the `rest` of the pieces.
    fn stop<T>(&self, rest: &[Piece<'_>], reason: Reason<'i>, known: Pattern) -> Option<T> {
        let stop = Stop { form: self.form, piece: self.line.pieces.len() - rest.len(), reason, known };
        if self.furthest.get().is_none_or(|furthest| stop.progress() > furthest.progress()) {
            self.furthest.set(Some(stop));
        }
        None
    }

    fn atoms(&self, atoms: &'i [Atom], pieces: &[Piece<'_>], known: Pattern) -> Option<u128> {
        let Some((atom, later)) = atoms.split_first() else {
            if !pieces.is_empty() {
                return self.stop(pieces, Reason::TooMany, known);
            }
            let word = self.finish(known, &self.form.conditions);
            return word.or_else(|| self.stop(pieces, Reason::Combination, known));
        };
        if atom.lead.is_none() {
            return self.atoms(later, pieces, known);
        }
        self.shown(atom, later, pieces, known).or_else(|| {
            // With a modifier it may be shown after all.
            let (known, rest) = (known.and(atom.omitted?)?, |known| self.atoms(later, pieces, known));
            self.text(&atom.suffix, "", known, &rest).or_else(|| rest(known))
        })
    }

    /// Takes the first of the pieces for `atom`.
    fn shown(&self, atom: &'i Atom, later: &'i [Atom], pieces: &[Piece<'_>], known: Pattern) -> Option<u128> {
        let Some((piece, rest)) = pieces.split_first() else {
            return self.stop(pieces, Reason::TooFew, known);
        };
        let with_number = match (&atom.number, piece.value) {
            (Some(number), Some(value)) => {
                match self.number(number, value).and_then(|bits| known.and(bits)) {
                    Some(known) => known,
                    None => return self.stop(pieces, Reason::of_number(number, value), known),
                }
            }
            (None, None) => known,
            _ => return self.stop(pieces, Reason::Kind, known),
        };
        let after =
            |known| self.text(&atom.suffix, piece.suffix, known, &|known| self.atoms(later, rest, known));
        let reason = if piece.value.is_some() { Reason::Marks } else { Reason::Kind };
        self.text(&atom.prefix, piece.prefix, with_number, &after)
            .or_else(|| self.stop(pieces, reason, with_number))
    }

    fn number(&self, number: &Number, value: Value<'_>) -> Option<Pattern> {
        number.holding(match (number.kind, value) {
            (Kind::Register(file, constant), Value::Register(given, index))
                if file == given && index != Some(constant) =>
            {
                index.unwrap_or(constant).into()
            }
            (Kind::Integer, Value::Integer(value)) => value,
            (Kind::Integer, Value::Float(digits)) => digits.parse().ok()?,
            (Kind::Target, Value::Integer(value)) => value - i128::from(self.offset),
            (Kind::Float(exponent), Value::Float(digits)) => {
                Format { exponent: exponent.into(), width: number.field.width() }.parse(digits)?.into()
            }
            _ => return None,
        })
    }

    /// The patterns for a choice's options that `accepts`, with the example's first.
    fn options<T: Copy>(
        &self,
        choice: &Choice<T>,
        accepts: impl Fn(T) -> bool,
    ) -> impl Iterator<Item = (Pattern, T)> {
        let usual = choice.field.get(self.form.example);
        let values = (0..choice.options.len() as u64).map(move |difference| usual ^ difference);
        let options = values.map(|value| (value, choice.options[value as usize]));
        options
            .filter(move |&(_, option)| accepts(option))
            .map(|(value, option)| (choice.field.holding(value), option))
    }

    fn text(&self, choices: &[&Choice<&str>], text: &str, known: Pattern, then: Then<'_>) -> Option<u128> {
        let Some((choice, later)) = choices.split_first() else {
            return text.is_empty().then(|| then(known))?;
        };
        let starts_with =
            |option: &str| text.get(..option.len()).is_some_and(|start| start.eq_ignore_ascii_case(option));
        self.options(choice, starts_with)
            .find_map(|(bits, option)| self.text(later, &text[option.len()..], known.and(bits)?, then))
    }

    fn finish(&self, known: Pattern, conditions: &[&Choice<bool>]) -> Option<u128> {
        if let Some((condition, later)) = conditions.split_first() {
            return self
                .options(condition, |holds| holds)
                .find_map(|(bits, _)| self.finish(known.and(bits)?, later));
        }
        let word = known.apply(self.form.example & !Control::REUSE);
        let stays = word & Control::REUSE != 0;
        let word = Control {
            stall: if stays { Control::LONGEST_STAY } else { Control::SLOW.stall },
            stays,
            ..Control::SLOW
        }
        .apply(word);
        // Delimiters were not compared, and another form may claim the word.
        let printed = syntax::canonical(&without_alias(&self.isa.decode(word).text(self.offset)));
        let printed = syntax::split(&printed);
        (printed.mnemonic == self.line.mnemonic && outline(&printed).eq(outline(self.line))).then_some(word)
    }
}

/// A line without its numbers, and without the operands that can be left out.
fn outline<'l>(line: &'l Line<'_>) -> impl Iterator<Item = (&'l str, &'l str)> {
    let has_structure = |piece: &&Piece<'_>| piece.value.is_none() || piece.lead == "[";
    let lead = |piece: &Piece<'_>| if piece.lead.ends_with(' ') { " " } else { piece.lead };
    line.pieces
        .iter()
        .filter(has_structure)
        .map(move |piece| (lead(piece), if piece.value.is_none() { piece.suffix } else { "" }))
}

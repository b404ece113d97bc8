//! From text to a word.

use crate::bits::Pattern;
use crate::float::Format;
use crate::form::{Atom, Choice, Form, GUARD, Kind, Number};
use crate::instruction::TRUE;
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
        let tidy = syntax::tidy(&without_alias(instruction));
        let mut word = match tidy.strip_prefix(RAW) {
            Some(digits) => hex(digits).ok_or_else(|| format!("'{digits}' is not a hexadecimal word"))?,
            None => self
                .encode(&syntax::split(&tidy), offset)
                .map_err(|why| format!("cannot assemble '{tidy}': {why}"))?,
        };
        if annotation.trim().is_empty() {
            return Ok(word);
        }
        let malformed =
            || format!("'{}' is not of the form {{stall=2 stay write=0 read=1 wait=2,3}}", annotation.trim());
        let fields = annotation
            .trim()
            .strip_prefix('{')
            .and_then(|rest| rest.strip_suffix('}'))
            .ok_or_else(malformed)?;
        let mut control = Control::SLOW;
        for field in fields.split_whitespace() {
            match field.strip_prefix("flip=") {
                Some(bits) => word ^= hex(bits).ok_or_else(malformed)?,
                None => control = control.with(field).ok_or_else(malformed)?,
            }
        }
        Ok(control.apply(word))
    }

    fn encode(&self, line: &Line<'_>, offset: u64) -> Result<u128, &'static str> {
        let mut forms: Vec<_> = self.forms.iter().filter(|form| form.mnemonic == line.mnemonic).collect();
        forms.sort_by_key(|form| !form.is_attested);
        let found = forms.iter().find_map(|&form| Search { isa: self, form, line, offset }.run());
        found.ok_or(if forms.is_empty() {
            "this architecture has no such instruction"
        } else {
            "no form has these modifiers and operands"
        })
    }
}

fn hex(text: &str) -> Option<u128> {
    u128::from_str_radix(text.strip_prefix("0x")?, 16).ok()
}

/// Looks for the word of one form that has a line's text.
struct Search<'s> {
    isa: &'s Isa,
    form: &'s Form,
    line: &'s Line<'s>,
    offset: u64,
}

type Then<'t> = &'t dyn Fn(Pattern) -> Option<u128>;

impl Search<'_> {
    fn run(&self) -> Option<u128> {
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
            Some(_) => return None,
        };
        let guard = Pattern { mask: GUARD, bits: u128::from(guard) << GUARD.trailing_zeros() };
        self.atoms(
            &self.form.atoms,
            &self.line.pieces,
            Pattern::of(self.form.example, self.form.mask).and(guard)?,
        )
    }

    fn atoms(&self, atoms: &[Atom], pieces: &[Piece<'_>], known: Pattern) -> Option<u128> {
        let Some((atom, later)) = atoms.split_first() else {
            return pieces.is_empty().then(|| self.finish(known, &self.form.conditions))?;
        };
        if atom.lead.is_none() {
            return self.atoms(later, pieces, known);
        }
        let shown = pieces.split_first().and_then(|(piece, rest)| {
            let known = match (&atom.number, piece.value) {
                (Some(number), Some(value)) => known.and(self.number(number, value)?)?,
                (None, None) => known,
                _ => return None,
            };
            let after =
                |known| self.text(&atom.suffix, piece.suffix, known, &|known| self.atoms(later, rest, known));
            self.text(&atom.prefix, piece.prefix, known, &after)
        });
        shown.or_else(|| {
            // With a modifier it may be shown after all.
            let (known, rest) = (known.and(atom.omitted?)?, |known| self.atoms(later, pieces, known));
            self.text(&atom.suffix, "", known, &rest).or_else(|| rest(known))
        })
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
        self.options(choice, |option| text.starts_with(option))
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
        let printed = syntax::tidy(&without_alias(&self.isa.decode(word).text(self.offset)));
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

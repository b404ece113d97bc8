//! Says why a text is no instruction.
//!
//! The assembler tries each form of the mnemonic, and notes how far into the text it has come. The form that has come
//! furthest names the operand at fault, and the best few are shown with the operands that did fit.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fmt;

use crate::bits::Pattern;
use crate::form::{Form, GUARD, Kind, Number};
use crate::instruction::TRUE;
use crate::syntax::{self, Line, Value};
use crate::{Control, Isa};

const MOST_FORMS: usize = 4;
const MOST_MODIFIERS: usize = 24;

/// What is wrong with an instruction's text.
#[derive(Debug)]
pub struct Mistake {
    /// One phrase.
    pub text: String,
    /// The operand at fault, counted by commas from 0. It is one past the last if one is missing.
    pub operand: Option<usize>,
    /// Instructions that do assemble, the most similar first.
    pub nearest: Vec<String>,
}

impl Mistake {
    pub(crate) fn plain(text: String) -> Self {
        Self { text, operand: None, nearest: Vec::new() }
    }
}

impl fmt::Display for Mistake {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.text)?;
        if !self.nearest.is_empty() {
            write!(out, "; the nearest forms are '{}'", self.nearest.join("', '"))?;
        }
        Ok(())
    }
}

/// Why a form does not take a piece of the text.
#[derive(Clone, Copy)]
pub(crate) enum Reason<'i> {
    Guard,
    TooMany,
    Kind,
    TooFew,
    /// Its signs or modifiers.
    Marks,
    /// It is the right kind of number.
    Range(&'i Number),
    /// Each piece fits, and together they do not.
    Combination,
}

impl<'i> Reason<'i> {
    /// For a value that `number` cannot have.
    pub(crate) fn of_number(number: &'i Number, value: Value<'_>) -> Self {
        let is_same_kind = match (number.kind, value) {
            (Kind::Register(file, _), Value::Register(given, _)) => file == given,
            (Kind::Integer, Value::Float(digits)) => digits.parse::<i128>().is_ok(),
            (Kind::Integer | Kind::Target, Value::Integer(_)) => true,
            (Kind::Float(_), Value::Float(_) | Value::Integer(_)) => true,
            _ => false,
        };
        if is_same_kind && number.field.width() != 0 { Self::Range(number) } else { Self::Kind }
    }
}

/// Where the attempt to use a form has ended.
#[derive(Clone, Copy)]
pub(crate) struct Stop<'i> {
    pub form: &'i Form,
    /// The first piece holds the modifiers.
    pub piece: usize,
    pub reason: Reason<'i>,
    /// The bits that the earlier pieces have decided.
    pub known: Pattern,
}

impl Stop<'_> {
    /// It is greater for an attempt that has come nearer.
    pub(crate) fn progress(&self) -> (usize, u8) {
        let rank = match self.reason {
            Reason::Guard => 0,
            Reason::TooMany => 1,
            Reason::Kind => 2,
            Reason::TooFew => 3,
            Reason::Marks => 4,
            Reason::Range(_) => 5,
            Reason::Combination => 6,
        };
        (self.piece, rank)
    }
}

impl Isa {
    /// `stops` has the best attempt with each form.
    pub(crate) fn explain(&self, line: &Line<'_>, mut stops: Vec<Stop<'_>>) -> Mistake {
        stops.sort_by_key(|stop| Reverse(stop.progress()));
        let Some(&best) = stops.first() else { return self.unknown_mnemonic(line.mnemonic) };
        let mnemonic = line.mnemonic;
        let commas = line.pieces.iter().take(best.piece + 1).filter(|piece| piece.lead == ", ").count();
        let (mut operand, position) = (Some(commas), commas + 1);
        let text = match best.reason {
            Reason::Guard => {
                operand = None;
                match best.form.guard.map(|file| file.letters()) {
                    Some(name) => format!("the guard of {mnemonic} must be one of {name}0 to {name}6"),
                    None => format!("{mnemonic} cannot have a guard"),
                }
            }
            _ if best.piece == 0 => {
                operand = None;
                self.wrong_modifiers(line)
            }
            Reason::TooFew if best.piece == 1 => format!("{mnemonic} needs operands"),
            Reason::TooFew => {
                operand = Some(commas + 1);
                format!("{mnemonic} needs more after operand {position}")
            }
            Reason::TooMany => format!("operand {position} is more than {mnemonic} takes"),
            Reason::Kind => format!("operand {position} is not of a kind that {mnemonic} takes there"),
            Reason::Marks => format!("operand {position} cannot have that sign or modifier"),
            Reason::Range(number) => {
                format!("operand {position} {}", range(number, line.pieces[best.piece].value))
            }
            Reason::Combination => {
                operand = None;
                format!("no form of {mnemonic} has these modifiers and operands together")
            }
        };
        Mistake { text, operand, nearest: self.nearest_forms(&stops) }
    }

    fn unknown_mnemonic(&self, mnemonic: &str) -> Mistake {
        let known = self.forms.iter().map(|form| form.mnemonic);
        let nearest = known.min_by_key(|known| strsim::damerau_levenshtein(known, mnemonic));
        Mistake::plain(format!(
            "this architecture has no instruction {mnemonic}; the nearest name is {}",
            nearest.unwrap_or_default()
        ))
    }

    fn wrong_modifiers(&self, line: &Line<'_>) -> String {
        let mut known = BTreeSet::new();
        for form in self.forms_of(line.mnemonic) {
            for option in form.atoms[0].suffix.iter().flat_map(|choice| &choice.options) {
                // nvdisasm has names like these for encodings that mean nothing.
                known.extend(
                    syntax::marks(option).filter(|mark| !mark.contains("INVALID") && !mark.contains('?')),
                );
            }
        }
        let (mnemonic, given) = (line.mnemonic, line.pieces[0].suffix);
        let is_known = |mark: &str| known.iter().any(|other| other.eq_ignore_ascii_case(mark));
        match syntax::marks(given).find(|mark| !is_known(mark)) {
            Some(mark) if known.is_empty() => {
                format!("{mnemonic} has no modifiers, so it cannot have {mark}")
            }
            Some(mark) => {
                let mut known = Vec::from_iter(known);
                known.sort_by_key(|other| strsim::damerau_levenshtein(other, mark));
                let more = if known.len() > MOST_MODIFIERS { " and more" } else { "" };
                known.truncate(MOST_MODIFIERS);
                format!("{mnemonic} has no modifier {mark}; it has {}{more}", known.join(" "))
            }
            None if given.is_empty() => format!("{mnemonic} needs modifiers"),
            None => format!("{mnemonic} needs further modifiers beside {given}, or fewer, or another order"),
        }
    }

    /// The example of each form, with as much of the user's text as has fitted.
    fn nearest_forms(&self, stops: &[Stop<'_>]) -> Vec<String> {
        // The other examples are random words, whose rare modifiers would only confuse.
        let has_attested = stops.iter().any(|stop| stop.form.is_attested);
        let mut nearest = Vec::new();
        for (place, stop) in stops.iter().enumerate() {
            let is_as_near = stop.progress() == stops[0].progress() && nearest.is_empty();
            if has_attested && !stop.form.is_attested && !(place == 0 && is_as_near) {
                continue;
            }
            let unguarded = stop.form.example & !GUARD | u128::from(TRUE) << GUARD.trailing_zeros();
            let instruction = self.decode(stop.known.apply(unguarded) & !Control::REUSE);
            let text = syntax::tidy(&instruction.text(0));
            if instruction.mnemonic() == stop.form.mnemonic && !nearest.contains(&text) {
                nearest.push(text);
            }
        }
        nearest.truncate(MOST_FORMS);
        nearest
    }
}

fn signed_hex(value: i128) -> String {
    format!("{}{:#x}", if value < 0 { "-" } else { "" }, value.unsigned_abs())
}

/// What `number` can be, as a phrase that follows the operand.
fn range(number: &Number, given: Option<Value<'_>>) -> String {
    let width = number.field.width();
    let lowest_raw = if number.is_signed { -1_i128 << (width - 1) } else { 0 };
    let [lowest, highest] =
        [lowest_raw, lowest_raw + (1 << width) - 1].map(|raw| (raw << number.shift) + number.bias);
    match number.kind {
        Kind::Register(file, constant) => {
            let (name, last) = (file.letters(), highest.min(i128::from(constant) - 1));
            format!("must be one of {name}{lowest} to {name}{last} that this form can name")
        }
        Kind::Float(_) if matches!(given, Some(Value::Integer(_))) => {
            "must be a decimal number, such as 1.5".into()
        }
        Kind::Float(_) => "is too large for its format".into(),
        Kind::Target => "is not the offset of an instruction within reach".into(),
        Kind::Integer => {
            let mut text = format!("must be from {} to {}", signed_hex(lowest), signed_hex(highest));
            if number.shift != 0 {
                text += &format!(", in steps of {}", 1 << number.shift);
            }
            let value = match given {
                Some(Value::Integer(value)) => Some(value),
                Some(Value::Float(digits)) => digits.parse().ok(),
                _ => None,
            };
            // The same bits, read the other way.
            let wrapped =
                value.map(|value| if value < 0 { value + (1 << width) } else { value - (1 << width) });
            if let Some(wrapped) = wrapped.filter(|&wrapped| width >= 32 && number.holding(wrapped).is_some())
            {
                text += &format!(", so write {}", signed_hex(wrapped));
            }
            text
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::Isa;

    #[test]
    fn each_mistake_is_named_with_its_operand() {
        let cases = [
            ("MOV R4, -0x1", Some(1), "operand 2 must be from 0x0 to 0xffffffff, so write 0xffffffff"),
            ("IADD3 R4, R5, R6", Some(3), "IADD3 needs more after operand 3"),
            ("FADD R4, R5, R6, R7", Some(3), "operand 4 is more than FADD takes"),
            ("FADD R4, P0, R6", Some(1), "operand 2 is not of a kind that FADD takes there"),
            ("FADD R4, R5, 0x3f800000", Some(2), "operand 3 must be a decimal number"),
            ("MOV R4, -R5", Some(1), "operand 2 cannot have that sign or modifier"),
            ("LDS R4, [R5+0x1000000]", Some(1), "operand 2 must be from -0x800000 to 0x7fffff"),
            ("FADD.FZT R4, R5, R6", None, "FADD has no modifier .FZT; it has .FTZ"),
            ("@UP0 FADD R4, R5, R6", None, "the guard of FADD must be one of P0 to P6"),
        ];
        let isa = Isa::of(90).unwrap();
        for (text, operand, start) in cases {
            let mistake = isa.encode(text, 0).unwrap_err();
            assert!(mistake.text.starts_with(start) && mistake.operand == operand, "{text}: {mistake:?}");
            assert!(!mistake.nearest.is_empty(), "{text}");
            for nearest in &mistake.nearest {
                isa.encode(nearest, 0).unwrap();
            }
        }
    }

    #[test]
    fn letter_case_and_spacing_do_not_matter() {
        let isa = Isa::of(90).unwrap();
        let pairs = [
            ("@!P0 LDG.E R0, desc[UR4][R2.64+-0x1c]", "@! p0\tldg.e r0 ,DESC[ur4][ r2.64 - 0X1C ]"),
            ("S2UR UR4, SR_CgaCtaId", "s2ur ur4,sr_cgactaid"),
            ("FMUL R0, R1, 9.9999997473787516356e-06", "FMUL R0, R1, 9.9999997473787516356E-06"),
            ("IMAD.MOV.U32 R1, RZ, RZ, c[0x0][0x28]", "imad.mov.u32 r1, rz, rz, C[0][40]"),
        ];
        for (clean, typed) in pairs {
            assert_eq!(isa.assemble(typed, 0).unwrap(), isa.assemble(clean, 0).unwrap(), "{typed}");
        }
    }
}

//! Instructions as text, in nvdisasm's syntax.

use std::fmt::Write;

use crate::float::Format;
use crate::form::{Atom, Kind, Number};
use crate::instruction::TRUE;
use crate::{Control, File, Instruction, Isa};

/// What an unknown instruction's text starts with.
pub(crate) const RAW: &str = ".word ";

/// What is printed in place of numbers.
#[derive(Clone, Copy, Default)]
pub struct Names<'n> {
    /// For the code address that the instruction refers to.
    pub target: Option<&'n str>,
    /// For the number that a relocation fills, with the bits that it fills.
    pub relocated: Option<(u128, &'n str)>,
}

fn write_register(file: File, number: i128, constant: u8, out: &mut String) {
    out.push_str(file.letters());
    if number == constant.into() {
        out.push(file.constant_letter());
    } else {
        let _ = write!(out, "{}", number as i32);
    }
}

fn write_number(number: &Number, word: u128, offset: u64, out: &mut String) {
    let value = number.get(word);
    let mut integer = |value: i128| {
        _ = write!(out, "{}0x{:x}", if value < 0 { "-" } else { "" }, value.unsigned_abs() as u64)
    };
    match number.kind {
        Kind::Integer => integer(value),
        Kind::Target => integer(value + i128::from(offset)),
        Kind::Register(file, constant) => write_register(file, value, constant, out),
        Kind::Float(exponent) => {
            Format { exponent: exponent.into(), width: number.field.width() }.write(value as u64, out)
        }
    }
}

impl Instruction<'_> {
    /// Appends its text without a semicolon. It lies at `offset`.
    pub fn write(self, offset: u64, names: Names<'_>, out: &mut String) {
        let Some(form) = self.form else { return out.push_str(&format!("{RAW}{:#034x}", self.word)) };
        let word = if self.control().stays { self.word } else { self.word & !Control::REUSE };
        if let Some((file, number, is_negated)) = self.guard() {
            out.push_str(if is_negated { "@!" } else { "@" });
            write_register(file, number.into(), TRUE, out);
            out.push(' ');
        }
        out.extend([form.mnemonic, self.alias()]);
        let name_of = |atom: &Atom| {
            let number = atom.number.as_ref()?;
            let relocated =
                names.relocated.filter(|&(bits, _)| bits & number.field.mask() != 0).map(|(_, name)| name);
            relocated.or(names.target.filter(|_| number.kind == Kind::Target))
        };
        // The first of a list hands its delimiter on if it is left out.
        let (mut inherited, mut dropped_register) = (None, None);
        for atom in &form.atoms {
            let Some(lead) = atom.lead else { continue };
            let name = name_of(atom);
            if name.is_none() && atom.omitted.is_some_and(|pattern| pattern.matches(word)) {
                if inherited.is_none() && (lead == "[" || lead == " " && std::ptr::eq(atom, &form.atoms[1])) {
                    (inherited, dropped_register) =
                        (Some(lead), atom.number.as_ref().filter(|number| number.kind != Kind::Integer));
                }
                continue;
            }
            match (inherited.take(), lead) {
                (Some(open), "]") => {
                    out.push_str(open);
                    match dropped_register {
                        Some(number) => write_number(number, word, offset, out),
                        None => out.push_str("RZ"),
                    }
                    out.push(']');
                }
                (inherited, lead) => out.push_str(inherited.unwrap_or(lead)),
            }
            out.extend(atom.prefix.iter().map(|choice| choice.get(word)));
            match (name, &atom.number) {
                (Some(name), _) => out.push_str(name),
                (None, Some(number)) => write_number(number, word, offset, out),
                (None, None) => {}
            }
            out.extend(atom.suffix.iter().map(|choice| choice.get(word)));
        }
    }

    /// Its text without names.
    pub fn text(self, offset: u64) -> String {
        let mut text = String::new();
        self.write(offset, Names::default(), &mut text);
        text
    }
}

impl Isa {
    /// A word's text with all that [`Isa::assemble`] needs to give it back: after the semicolon come the control
    /// field, and any bits that the text does not show. An error says why the text does not lead back to the word.
    pub fn round_trip(&self, word: u128, offset: u64) -> Result<String, String> {
        let (instruction, text) = (self.decode(word), self.decode(word).text(offset));
        let assembled = instruction.control().apply(self.assemble(&text, offset)?);
        // Of two forms with one meaning, only one may show a zero base.
        let plain = |text: &str| text.replace("[RZ+", "[");
        let again = self.decode(assembled).text(offset);
        if again != text && plain(&again) != plain(&text) {
            return Err(format!("'{text}' assembles to '{again}'"));
        }
        let hidden = if assembled == word { String::new() } else { format!(" flip={:#x}", assembled ^ word) };
        let whole = format!("{text} ; {{{}{hidden}}}", instruction.control());
        if self.assemble(&whole, offset)? == word {
            Ok(whole)
        } else {
            Err(format!("'{whole}' does not assemble to {word:#x}"))
        }
    }
}

//! Groups the pieces of an instruction's text into operands. Those that the text leaves out are there too.

use std::collections::VecDeque;

use sass::form::{Atom, Kind};
use sass::{File, Instruction};

#[derive(Clone, Copy, PartialEq, Default)]
pub enum Value {
    /// It has only a name.
    #[default]
    None,
    /// Without a number for `RZ`, `PT` and their like.
    Register(File, Option<u8>),
    Integer(i64),
    /// The high bits of a floating-point number, and how many they are.
    Float(u64, u32),
    /// The distance to an instruction.
    Target(i64),
}

/// A register or a number, with signs and suffixes such as `-` and `.H0_H0`.
#[derive(Clone, Default)]
pub struct Term {
    pub value: Value,
    pub marks: Vec<&'static str>,
    /// How many registers it reads.
    pub width: u8,
}

impl Term {
    /// Takes a mark, and says whether it was there.
    pub fn take(&mut self, mark: &str) -> bool {
        let count = self.marks.len();
        self.marks.retain(|own| *own != mark);
        self.marks.len() != count
    }
}

#[derive(Clone, Default)]
pub struct Operand {
    /// Such as `SR_TID.X`, or what stands before the brackets.
    pub name: String,
    pub term: Term,
    /// The sum in each pair of brackets.
    pub brackets: Vec<Vec<Term>>,
    /// A descriptor that the text does not show.
    pub hidden: Option<Term>,
    /// Whether the text leaves it out.
    pub is_omitted: bool,
}

fn term(atom: &Atom, word: u128) -> Term {
    let value = atom.number.as_ref().map_or(Value::None, |number| {
        let value = number.get(word);
        match number.kind {
            Kind::Register(file, constant) if value == constant.into() => Value::Register(file, None),
            Kind::Register(file, _) => Value::Register(file, Some(value.clamp(0, u8::MAX.into()) as u8)),
            Kind::Integer => Value::Integer(value as i64),
            Kind::Target => Value::Target(value as i64),
            Kind::Float(_) => Value::Float(value as u64, number.field.width()),
        }
    });
    let texts = atom.prefix.iter().chain(&atom.suffix).map(|choice| choice.get(word));
    // The reuse cache changes no value that is read.
    let marks = texts.flat_map(sass::syntax::marks).filter(|&mark| mark != ".reuse").collect();
    Term { value, marks, width: atom.access.map_or(0, |access| access.get(word).reads) }
}

pub fn of(instruction: Instruction<'static>) -> VecDeque<Operand> {
    let mut operands: VecDeque<Operand> = VecDeque::new();
    for atom in instruction.atoms() {
        let mut term = term(atom, instruction.word);
        let last_address = operands.iter().rposition(|operand| !operand.brackets.is_empty());
        match (atom.lead, operands.back_mut()) {
            (Some("["), Some(operand)) => operand.brackets.push(vec![term]),
            (Some("+"), Some(operand)) if last_address.is_some() => {
                if let Some(sum) = operand.brackets.last_mut() {
                    sum.push(term);
                }
            }
            (Some("]"), Some(operand)) => operand.term.marks.extend(term.marks),
            // The space within `c[0x0] [0x160]`.
            (Some(" "), Some(_)) if term.value == Value::None && term.marks.is_empty() => {}
            (None, _) => {
                if let Some(address) = last_address {
                    operands[address].hidden = Some(term);
                }
            }
            _ => {
                let mut name = String::new();
                if term.value == Value::None {
                    let is_sign = |mark: &&str| ["-", "~", "!", "|"].contains(mark);
                    name = term.marks.iter().copied().filter(|mark| !is_sign(mark)).collect();
                    term.marks.retain(is_sign);
                }
                let is_omitted = atom.omitted.is_some_and(|words| words.matches(instruction.word));
                operands.push_back(Operand { name, term, is_omitted, ..Operand::default() });
            }
        }
    }
    operands
}

//! Learns the form that one word belongs to.

mod choices;
mod numbers;
mod omissions;
mod roles;

use std::collections::HashMap;

use fastrand::Rng;
use sass::bits::{Field, places};
use sass::form::{Atom, Choice, Form, GUARD};
use sass::syntax::{self, Line, Value};
use sass::{Control, Instruction, SIZE, without_alias};

use crate::nvdisasm::Text;
use crate::oracle::Oracle;
use crate::sample::constant_register;

/// What all words of a form have in common: the delimiters, and the kinds of number between them.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Shape {
    pub mnemonic: String,
    pub pieces: Vec<(&'static str, &'static str)>,
}

impl Shape {
    pub fn of(line: &Line<'_>) -> Self {
        let kind = |value| match value {
            None => "",
            Some(Value::Register(file, _)) => file.letters(),
            Some(Value::Integer(_)) => "integer",
            Some(Value::Float(_)) => "float",
        };
        Self {
            mnemonic: line.mnemonic.into(),
            pieces: line.pieces.iter().map(|piece| (piece.lead, kind(piece.value))).collect(),
        }
    }
}

/// Whether `forms` give a word the text that nvdisasm does.
pub fn agree(forms: &[Form], word: u128, said: &Text) -> bool {
    without_alias(&syntax::tidy(&Instruction::among(forms, word).text(said.offset)))
        == without_alias(&said.text)
}

#[derive(Clone, PartialEq)]
enum Quantity {
    None,
    Whole(i128),
    Float(String),
}

/// A text of the form's shape.
#[derive(Clone)]
struct Reading {
    quantities: Vec<Quantity>,
    /// Each piece's prefix and suffix.
    slots: Vec<String>,
    is_valid: bool,
}

enum Seen {
    Illegal,
    OtherShape,
    Same(Reading),
}

struct Learner<'o> {
    oracle: &'o Oracle<Text>,
    arch: u32,
    base: u128,
    shape: Shape,
    /// Which pieces are addresses, and so depend on the word's place in the listing.
    is_target: Vec<bool>,
    seen: HashMap<u128, Seen>,
    rng: Rng,
}

impl Learner<'_> {
    fn look_at(&mut self, words: impl IntoIterator<Item = u128>) {
        let mut words: Vec<_> = words.into_iter().filter(|word| !self.seen.contains_key(word)).collect();
        words.sort_unstable();
        words.dedup();
        for (word, said) in words.iter().zip(self.oracle.ask(&words)) {
            self.seen.insert(*word, said.map_or(Seen::Illegal, |said| self.read(&said)));
        }
    }

    fn read(&self, said: &Text) -> Seen {
        let text = without_alias(&said.text);
        let line = syntax::split(&text);
        if Shape::of(&line) != self.shape {
            return if said.is_valid() { Seen::OtherShape } else { Seen::Illegal };
        }
        let quantities =
            line.pieces.iter().zip(&self.is_target).map(|(piece, &is_target)| match piece.value {
                None => Quantity::None,
                Some(Value::Register(file, number)) => {
                    Quantity::Whole(number.unwrap_or(constant_register(file, self.arch)).into())
                }
                Some(Value::Integer(value)) => {
                    Quantity::Whole(value - i128::from(if is_target { said.offset } else { 0 }))
                }
                Some(Value::Float(digits)) => Quantity::Float(digits.into()),
            });
        let slots = line.pieces.iter().flat_map(|piece| [piece.prefix.into(), piece.suffix.into()]).collect();
        Seen::Same(Reading { quantities: quantities.collect(), slots, is_valid: said.is_valid() })
    }

    fn reading(&self, word: u128) -> Option<&Reading> {
        if let Seen::Same(reading) = self.seen.get(&word)? { Some(reading) } else { None }
    }
}

/// The `pinned` bits stay as `base` has them. The form is tested on `witnesses` in particular.
pub fn form(oracle: &Oracle<Text>, arch: u32, base: u128, pinned: u128, witnesses: &[u128]) -> Option<Form> {
    let [Some(first), Some(second)] = &oracle.ask(&[base, base])[..] else { return None };
    let texts = [first, second].map(|said| without_alias(&said.text));
    let [line, later] = texts.each_ref().map(|text| syntax::split(text));
    debug_assert_eq!(first.offset + SIZE, second.offset);
    let is_target = line.pieces.iter().zip(&later.pieces).map(|(here, there)| here != there).collect();
    let rng = Rng::with_seed((base ^ base >> 64) as u64);
    let mut learner =
        Learner { oracle, arch, base, shape: Shape::of(&line), is_target, seen: HashMap::new(), rng };
    learner.seen.insert(base, learner.read(first));

    let mut roles = learner.roles(pinned);
    let numbers = learner.numbers(&line, &mut roles)?;
    let (mut texts, conditions) = learner.choices(&mut roles, witnesses);
    let atom = |(piece, number): (&syntax::Piece<'_>, _)| {
        let (prefix, suffix) = (texts.remove(0), texts.remove(0));
        Atom { lead: Some(piece.lead), prefix, number, suffix, ..Atom::default() }
    };
    let mut form = Form {
        mnemonic: line.mnemonic.to_owned().leak(),
        class: sass::Class::of(line.mnemonic),
        mask: !(roles.values | roles.selectors | roles.ignored | GUARD | Control::MASK | Control::REUSE),
        example: base & !Control::REUSE,
        is_attested: false,
        guard: line
            .guard
            .and_then(|guard| if let Value::Register(file, _) = guard.value? { Some(file) } else { None }),
        conditions,
        atoms: line.pieces.iter().zip(numbers).map(atom).collect(),
    };
    omissions::learn(oracle, &mut form);
    Some(form)
}

/// A choice among `options`, which the bits of `mask` select, without the bits that make no difference.
/// `None` stands for any option.
pub fn choice<T: Clone + PartialEq + Default>(mask: u128, mut options: Vec<Option<T>>) -> Choice<T> {
    let mut kept: Vec<_> = places(mask).collect();
    for bit in (0..kept.len()).rev() {
        let halves = || options.chunks(2 << bit).flat_map(|chunk| chunk.iter().zip(&chunk[1 << bit..]));
        if halves().all(|(low, high)| low.is_none() || high.is_none() || low == high) {
            options = halves().map(|(low, high)| low.clone().or(high.clone())).collect();
            kept.remove(bit);
        }
    }
    Choice { field: Field::new(kept), options: options.into_iter().map(Option::unwrap_or_default).collect() }
}

/// Forms share their choices for good.
pub fn kept<T>(choice: Choice<T>) -> &'static Choice<T> {
    Box::leak(Box::new(choice))
}

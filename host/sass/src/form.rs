//! A form is a family of words that have the same operands. It maps bits to text and back.

use crate::bits::{Field, Pattern};
use crate::{Class, File};

/// The bits that every form fixes.
pub const OPCODE: u128 = 0xfff;
/// The guard's predicate, and above it the bit that negates it.
pub const GUARD: u128 = 0xf << 12;

/// Something that a field selects.
#[derive(Clone, PartialEq, Eq, Hash, Debug)]
#[allow(missing_docs)]
pub struct Choice<T> {
    pub field: Field,
    /// One for each value of the field.
    pub options: Vec<T>,
}

impl<T: Copy> Choice<T> {
    /// The option that `word` selects.
    #[inline]
    pub fn get(&self, word: u128) -> T {
        self.options[self.field.get(word) as usize]
    }
}

/// Text that is the options of several choices in a row.
pub type Text = Vec<&'static Choice<&'static str>>;

/// What a number means.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Kind {
    /// With the number of the file's constant register.
    Register(File, u8),
    #[allow(missing_docs)]
    Integer,
    /// A code address, as its distance from the instruction.
    Target,
    /// The high bits of a floating-point number with so many bits of exponent.
    Float(u8),
}

/// A number that is `bias`, plus a field's value shifted left.
#[derive(Clone, PartialEq, Eq, Hash, Debug)]
#[allow(missing_docs)]
pub struct Number {
    pub kind: Kind,
    pub field: Field,
    pub shift: u8,
    pub is_signed: bool,
    /// Whether the field holds the complement of each bit.
    pub is_inverted: bool,
    pub bias: i128,
}

impl Number {
    /// Its value in `word`.
    #[inline]
    pub fn get(&self, word: u128) -> i128 {
        let raw = i128::from(self.field.get(if self.is_inverted { !word } else { word }));
        let unused = if self.is_signed { 128 - self.field.width() } else { 0 };
        (raw << unused >> unused << self.shift) + self.bias
    }

    /// The bits that give it `value`, if it can have that.
    pub fn holding(&self, value: i128) -> Option<Pattern> {
        let raw = (value.checked_sub(self.bias)? >> self.shift) as u64;
        Some(self.field.holding(if self.is_inverted { !raw } else { raw }))
            .filter(|pattern| self.get(pattern.bits) == value)
    }
}

/// How many registers are read and written, from the one that an operand names.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Default, Debug)]
#[allow(missing_docs)]
pub struct Access {
    pub reads: u8,
    pub writes: u8,
}

/// The text from one delimiter to the next, such as `, -R2.H0_H0` or `+0x10`.
#[derive(Clone, PartialEq, Eq, Hash, Default, Debug)]
pub struct Atom {
    /// The delimiter. `None` for a register that the text never shows.
    pub lead: Option<&'static str>,
    #[allow(missing_docs)]
    pub prefix: Text,
    #[allow(missing_docs)]
    pub number: Option<Number>,
    #[allow(missing_docs)]
    pub suffix: Text,
    /// The words whose text leaves it out.
    pub omitted: Option<Pattern>,
    /// Set for a register.
    pub access: Option<&'static Choice<Access>>,
}

/// See the module.
#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub struct Form {
    #[allow(missing_docs)]
    pub mnemonic: &'static str,
    /// That of the mnemonic.
    pub class: Class,
    /// The bits that all its words share.
    pub mask: u128,
    /// One of its words. Text does not show every bit, and the assembler takes the others from here.
    pub example: u128,
    /// Whether the example is from a compiler.
    pub is_attested: bool,
    /// The file of the guard, if it can have one.
    pub guard: Option<File>,
    /// Each must hold for its words.
    pub conditions: Vec<&'static Choice<bool>>,
    /// The first one's suffix is the modifiers.
    pub atoms: Vec<Atom>,
}

impl Form {
    /// Whether `word` is one of its words. A form with a larger mask may claim it too, and then wins.
    #[inline]
    pub fn matches(&self, word: u128) -> bool {
        (word ^ self.example) & self.mask == 0 && self.conditions.iter().all(|condition| condition.get(word))
    }
}

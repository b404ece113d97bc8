//! nvdisasm names an `IMAD` after what its operands' values make of it. No bit says so.

use std::borrow::Cow;

use crate::form::{Atom, Kind};
use crate::{File, Instruction};

const ALIASES: [&str; 3] = ["IMAD.MOV", "IMAD.IADD", "IMAD.SHL"];
/// The one power of two that nvdisasm does not show as a shift.
const NEVER_A_SHIFT: i128 = 0x10000;

/// An instruction's text without the modifier that is only an alias.
pub fn without_alias(text: &str) -> Cow<'_, str> {
    match ALIASES.into_iter().find(|alias| text.contains(alias)) {
        Some(alias) => text.replacen(alias, "IMAD", 1).into(),
        None => text.into(),
    }
}

impl Instruction<'_> {
    /// What is printed between the mnemonic and the modifiers.
    pub(crate) fn alias(self) -> &'static str {
        if self.mnemonic() != "IMAD" || self.modifiers().any(|modifier| modifier != ".U32") {
            return "";
        }
        let kind = |atom: &Atom| atom.number.as_ref().map(|number| (number.kind, number.get(self.word)));
        let is_uniform = |atom| matches!(kind(atom), Some((Kind::Register(File::Uniform, _), _)));
        let mut sources = self.atoms().iter().filter(|atom| atom.lead == Some(", ")).map(kind);
        let [left, right, addend] = [(); 3].map(|()| sources.next().flatten());
        let zero = Some((Kind::Register(File::General, u8::MAX), u8::MAX.into()));
        let factor = right.filter(|&(kind, _)| kind == Kind::Integer).map(|(_, value)| value);
        if self.atoms().iter().any(is_uniform) {
            return "";
        }
        if left == zero || right == zero {
            return ".MOV";
        }
        match factor {
            Some(0) => ".MOV",
            Some(1) if addend == zero => ".MOV",
            Some(1) => ".IADD",
            Some(factor) if addend == zero && factor.count_ones() == 1 && factor != NEVER_A_SHIFT => ".SHL",
            _ => "",
        }
    }
}

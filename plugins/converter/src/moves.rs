//! Recognises the instructions that only copy a register.

use warpld_plugin::Link;
use warpld_plugin::abi::Word;

/// An unguarded move from one general register to another.
pub struct Move {
    pub to: u16,
    pub from: u16,
}

impl Move {
    /// It goes by the text, in which a guard, a modifier or a negation would show.
    pub fn of(link: &Link<'_>, word: Word) -> Option<Self> {
        let text = link.print(word, 0).replace(".reuse", "");
        let (to, from) = match text.strip_prefix("MOV R") {
            Some(operands) => operands.split_once(", R")?,
            None => text.strip_prefix("IMAD.MOV.U32 R")?.split_once(", RZ, RZ, R")?,
        };
        Some(Self { to: to.parse().ok()?, from: from.parse().ok()? })
    }
}

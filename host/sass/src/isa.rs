//! The instruction set of one architecture.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::OnceLock;

use crate::form::{Form, OPCODE};
use crate::{Instruction, table};

/// CUDA 12.9 calls sm_110 this.
pub(crate) const OLD_NAME_OF_110: u32 = 101;

/// The forms that an architecture has.
pub struct Isa {
    /// By opcode, and then the most specific first.
    pub(crate) forms: Vec<Form>,
    /// Where each opcode's forms start.
    starts: Vec<u32>,
    /// The places of each mnemonic's forms. Only the assembler needs them.
    by_mnemonic: OnceLock<HashMap<&'static str, Vec<usize>>>,
}

impl Isa {
    /// That of `sm_NUMBER` with its `a` variant, if there are tables for it. They are read on first use.
    pub fn of(number: u32) -> Option<&'static Self> {
        static KNOWN: OnceLock<Vec<(u32, OnceLock<Isa>)>> = OnceLock::new();
        let number = if number == OLD_NAME_OF_110 { 110 } else { number };
        let known =
            KNOWN.get_or_init(|| Self::architectures().map(|number| (number, OnceLock::new())).collect());
        Some(known.iter().find(|(other, _)| *other == number)?.1.get_or_init(|| {
            let entries =
                table::read(table::BUILT_IN, Some(number)).expect("the built-in table is well formed");
            let pseudo =
                table::read(include_str!("../pseudo.txt"), None).expect("the built-in table is well formed");
            Self::new(entries.into_iter().chain(pseudo).map(|(_, form)| form).collect())
        }))
    }

    /// The numbers for which there are tables.
    pub fn architectures() -> impl Iterator<Item = u32> {
        table::architectures(table::BUILT_IN)
    }

    /// Of two forms with masks of one size, the earlier wins.
    pub fn new(mut forms: Vec<Form>) -> Self {
        forms.sort_by_key(Self::rank);
        let start = |opcode| forms.partition_point(|form| form.example & OPCODE < opcode) as u32;
        Self { starts: (0..=OPCODE + 1).map(start).collect(), forms, by_mnemonic: OnceLock::new() }
    }

    /// Those that a compiler has been seen to use come first.
    pub(crate) fn forms_of(&self, mnemonic: &str) -> impl Iterator<Item = &Form> {
        let by_mnemonic = self.by_mnemonic.get_or_init(|| {
            let mut places: Vec<_> = (0..self.forms.len()).collect();
            places.sort_by_key(|&place| !self.forms[place].is_attested);
            let mut by_mnemonic: HashMap<_, Vec<_>> = HashMap::new();
            for place in places {
                by_mnemonic.entry(self.forms[place].mnemonic).or_default().push(place);
            }
            by_mnemonic
        });
        by_mnemonic.get(mnemonic).into_iter().flatten().map(|&place| &self.forms[place])
    }

    /// The order in which forms are tried.
    pub fn rank(form: &Form) -> impl Ord + use<> {
        (form.example & OPCODE, Reverse(form.mask.count_ones()))
    }

    /// A word that no form describes gives an unknown instruction.
    #[inline]
    pub fn decode(&self, word: u128) -> Instruction<'_> {
        let opcode = (word & OPCODE) as usize;
        Instruction::among(&self.forms[self.starts[opcode] as usize..self.starts[opcode + 1] as usize], word)
    }
}

//! A decoded instruction.

use crate::form::{Access, Atom, Form, GUARD, Kind, Number};
use crate::{Control, File, RegisterSet, Registers};

/// The number of `PT` and `UPT`.
pub(crate) const TRUE: u8 = 7;

/// A word, and the form that explains it.
#[derive(Clone, Copy)]
pub struct Instruction<'i> {
    #[allow(missing_docs)]
    pub word: u128,
    /// `None` if it is unknown. It then counts as reading and writing every register.
    pub form: Option<&'i Form>,
}

/// What an instruction does with the registers of one operand.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[allow(missing_docs)]
pub struct Use {
    pub file: File,
    pub first: u8,
    pub access: Access,
}

impl Atom {
    /// `None` unless it names a register that can change.
    #[inline]
    pub fn register(&self, word: u128) -> Option<Use> {
        let number = self.number.as_ref()?;
        let Kind::Register(file, constant) = number.kind else { return None };
        let first = number.get(word).min(u8::MAX.into()) as u8;
        (first != constant).then_some(Use { file, first, access: self.access?.get(word) })
    }

    /// The bit that keeps it in the reuse cache.
    pub fn reuse_bit(&self) -> Option<u32> {
        let mut flags = self.suffix.iter().map(|choice| choice.field.mask() & Control::REUSE);
        flags.find(|&bits| bits != 0).map(u128::trailing_zeros)
    }

    /// Whether its prefix or suffix in `word` includes `mark`, such as `!` or `.64`.
    pub fn has(&self, word: u128, mark: &str) -> bool {
        self.prefix
            .iter()
            .chain(&self.suffix)
            .any(|choice| crate::syntax::marks(choice.get(word)).any(|present| present == mark))
    }
}

impl<'i> Instruction<'i> {
    /// Decodes with the first of `forms` that matches.
    #[inline]
    pub fn among(forms: &'i [Form], word: u128) -> Self {
        Self { word, form: forms.iter().find(|form| form.matches(word)) }
    }

    /// Empty if it is unknown.
    pub fn mnemonic(self) -> &'static str {
        self.form.map_or("", |form| form.mnemonic)
    }

    /// Such as `.E` and `.64`. Aliases such as the `.MOV` of `IMAD.MOV` are not among them.
    pub fn modifiers(self) -> impl Iterator<Item = &'static str> {
        let choices = self.form.into_iter().flat_map(|form| &form.atoms[0].suffix);
        choices.flat_map(move |choice| crate::syntax::marks(choice.get(self.word)))
    }

    /// Whether it has this modifier, given with its dot.
    pub fn has(self, modifier: &str) -> bool {
        self.modifiers().any(|present| present == modifier)
    }

    /// The pieces of its operands, those that the text leaves out included.
    pub fn atoms(self) -> &'i [Atom] {
        self.form.map_or(&[], |form| &form.atoms[1..])
    }

    /// Its control field.
    pub fn control(self) -> Control {
        Control::of(self.word)
    }

    /// The predicate that guards it, and whether that is negated. `None` if it always runs.
    #[inline]
    pub fn guard(self) -> Option<(File, u8, bool)> {
        let bits = ((self.word & GUARD) >> GUARD.trailing_zeros()) as u8;
        (bits != TRUE).then_some((self.form?.guard?, bits & TRUE, bits > TRUE))
    }

    /// The number of the first atom of this kind.
    pub fn number(self, kind: Kind) -> Option<&'i Number> {
        self.atoms().iter().filter_map(|atom| atom.number.as_ref()).find(|number| number.kind == kind)
    }

    /// The register that it reads without its text saying so: on sm_80 to sm_89, the descriptor of a global access.
    pub fn hidden_descriptor(self) -> Option<&'i Number> {
        let hidden = self.atoms().iter().filter(|atom| atom.lead.is_none());
        hidden.filter_map(|atom| atom.number.as_ref()).find(|number| number.field.width() != 0)
    }

    /// The offset that it refers to, if it lies at `offset` and refers to code by its distance.
    pub fn target(self, offset: u64) -> Option<i64> {
        Some((self.number(Kind::Target)?.get(self.word) as i64).wrapping_add_unsigned(offset))
    }

    /// The registers that it reads, and those that it may write.
    #[inline]
    pub fn registers(self) -> (RegisterSet, RegisterSet) {
        let Some(form) = self.form else { return (RegisterSet::all(), RegisterSet::all()) };
        let (mut reads, mut writes) = (RegisterSet::default(), RegisterSet::default());
        if let Some((file, first, _)) = self.guard() {
            reads.insert(Registers { file, first, count: 1 });
        }
        for Use { file, first, access } in form.atoms.iter().filter_map(|atom| atom.register(self.word)) {
            reads.insert(Registers { file, first, count: access.reads });
            writes.insert(Registers { file, first, count: access.writes });
        }
        if let Some((_, read, written)) = self.packed_predicates() {
            (reads, writes) = (reads.union(read), writes.union(written));
        }
        (reads, writes)
    }

    /// The file that its `PR` or `UPR` stands for, with the predicates read and written. nvdisasm lists none.
    #[inline]
    pub(crate) fn packed_predicates(self) -> Option<(File, RegisterSet, RegisterSet)> {
        let (file, is_write) = match self.mnemonic() {
            "P2R" => (File::Predicate, false),
            "UP2UR" => (File::UniformPredicate, false),
            "R2P" => (File::Predicate, true),
            "UR2UP" => (File::UniformPredicate, true),
            _ => return None,
        };
        let last = self.atoms().last().and_then(|atom| atom.number.as_ref());
        let mask = last.filter(|number| number.kind == Kind::Integer).map(|number| number.get(self.word));
        let chosen = (0..TRUE).filter(|number| mask.unwrap_or(-1) >> number & 1 != 0);
        let chosen: RegisterSet = chosen.map(|first| Registers { file, first, count: 1 }).collect();
        let chosen_if = |holds| if holds { chosen } else { RegisterSet::default() };
        // Those that an unknown mask leaves out keep their values.
        Some((file, chosen_if(!is_write || mask.is_none()), chosen_if(is_write)))
    }
}

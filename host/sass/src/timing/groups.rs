//! Sorts instructions into groups that are timed alike, and their registers into roles.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::LazyLock;

use crate::{Class, Control, File, Instruction};

/// A mnemonic that is not here is a group of its own.
const GROUPS: [(&str, &str); 16] = [
    (
        "alu",
        "BMSK F2FP F2IP FMNMX3 I2FP I2I I2IP IABS IADD3 LEA LOP3 PLOP3 PRMT SGXT SHF VABSDIFF VABSDIFF4 VIADDMNMX VIMNMX3",
    ),
    // On sm_120 either of two units may run these.
    ("dual", "FMNMX FSEL FSET FSETP IADD IMNMX ISETP MOV SEL VIMNMX"),
    ("fma", "FADD FFMA FMUL FSWZADD IDP IMAD IMUL"),
    ("fma2", "FADD2 FFMA2 FMUL2"),
    ("half", "HADD2 HFMA2"),
    ("half-alu", "HMNMX2 HSET2 HSETP2"),
    ("double", "DADD DFMA DMUL"),
    ("transcendental", "BREV F2F F2I FCHK FLO FRND I2F MUFU POPC"),
    (
        "uniform",
        "UBMSK UBREV UFLO UIABS UIADD3 UIMAD UIMNMX UISETP ULEA ULOP3 UPOPC UPRMT USEL USGXT USHF UVIADD UVIMNMX",
    ),
    ("uniform-float", "UF2F UF2FP UF2I UF2IP UFADD UFFMA UFMNMX UFMUL UFRND UFSEL UFSET UFSETP UI2F UI2FP"),
    ("load", "LD LDG LDL"),
    ("store", "RED REDG ST STG STL"),
    ("atomic", "ATOM ATOMG"),
    ("texture", "TEX TLD TLD4 TMML TXD TXQ"),
    ("surface", "SUATOM SULD SUQUERY SURED SUST"),
    ("warpgroup-mma", "BGMMA HGMMA IGMMA QGMMA"),
];
/// For these mnemonics, the modifiers that make another group.
const VARIANTS: [(&str, &str); 13] = [
    ("BAR", ".ARV .DEFER_BLOCKING .RED"),
    ("CALL", ".ABS"),
    ("CCTL", ".C .IVALL"),
    ("CS2R", ".32"),
    ("HADD2", ".F32"),
    ("HFMA2", ".MMA"),
    ("IMAD", ".HI .WIDE"),
    ("MEMBAR", ".CTA"),
    ("SYNCS", ".ARRIVE .CCTL .EXCH .PHASECHK"),
    ("USETMAXREG", ".DEALLOC"),
    ("USYNCS", ".ARRIVE .CCTL .EXCH .PHASECHK"),
    ("WARPGROUP", ".ARRIVE .DEPBAR"),
    ("WARPSYNC", ".COLLECTIVE"),
];
/// The modifiers of a matrix product that say nothing of its time.
const UNTIMED: &str = ".AND .COL .POPC .RM .ROW .RP .RZ .S8 .SAT .U8 .XOR";
/// The addend is the third source, after the two factors.
const ADDEND_PLACE: u32 = 3;

static BY_MNEMONIC: LazyLock<HashMap<&str, &str>> = LazyLock::new(|| {
    GROUPS
        .into_iter()
        .flat_map(|(group, names)| names.split_whitespace().map(move |name| (name, group)))
        .collect()
});

/// What an instruction does with a register, as far as that decides when.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
#[allow(missing_docs)]
pub enum Role {
    Read,
    /// Any but the first register of a wide operand, in the groups that take one after another.
    ReadHigh,
    /// What a wide multiplication or a matrix product adds, which it needs last.
    Addend,
    AddendHigh,
    Write,
    WriteHigh,
    UniformRead,
    /// It selects a constant, or is a descriptor.
    UniformIndex,
    UniformWrite,
    PredicateRead,
    Guard,
    PredicateWrite,
    UniformPredicateRead,
    UniformGuard,
    UniformPredicateWrite,
    /// No register: the instruction issues.
    Issue,
}

impl Role {
    /// All of them, with their names in the table.
    pub const ALL: [(Self, &str); 16] = [
        (Self::Read, "r"),
        (Self::ReadHigh, "rh"),
        (Self::Addend, "a"),
        (Self::AddendHigh, "ah"),
        (Self::Write, "w"),
        (Self::WriteHigh, "wh"),
        (Self::UniformRead, "ur"),
        (Self::UniformIndex, "ui"),
        (Self::UniformWrite, "uw"),
        (Self::PredicateRead, "pr"),
        (Self::Guard, "pg"),
        (Self::PredicateWrite, "pw"),
        (Self::UniformPredicateRead, "upr"),
        (Self::UniformGuard, "upg"),
        (Self::UniformPredicateWrite, "upw"),
        (Self::Issue, "issue"),
    ];

    /// Whether it changes the register.
    pub fn is_write(self) -> bool {
        matches!(
            self,
            Self::Write
                | Self::WriteHigh
                | Self::UniformWrite
                | Self::PredicateWrite
                | Self::UniformPredicateWrite
        )
    }

    /// `None` for [`Role::Issue`].
    pub fn file(self) -> Option<File> {
        let starts = [
            (Self::Issue, None),
            (Self::UniformPredicateRead, Some(File::UniformPredicate)),
            (Self::PredicateRead, Some(File::Predicate)),
            (Self::UniformRead, Some(File::Uniform)),
        ];
        starts.into_iter().find(|&(start, _)| self >= start).map_or(Some(File::General), |(_, file)| file)
    }

    /// Reading and writing in a file. Convergence barriers need no care, so they have none.
    fn plain(file: File) -> Option<(Self, Self)> {
        match file {
            File::General => Some((Self::Read, Self::Write)),
            File::Uniform => Some((Self::UniformRead, Self::UniformWrite)),
            File::Predicate => Some((Self::PredicateRead, Self::PredicateWrite)),
            File::UniformPredicate => Some((Self::UniformPredicateRead, Self::UniformPredicateWrite)),
            File::Barrier => None,
        }
    }
}

/// Whether a mnemonic or a group is a matrix product of one warp.
pub fn is_matrix_product(name: &str) -> bool {
    name.get(1..4) == Some("MMA")
}

impl Instruction<'_> {
    /// The name of those that are timed as it is.
    pub fn group(self) -> Cow<'static, str> {
        let mnemonic = self.mnemonic();
        let lists = |list: &str, modifier| list.split(' ').any(|listed| listed == modifier);
        if is_matrix_product(mnemonic) {
            let timed = self.modifiers().filter(|modifier| !lists(UNTIMED, *modifier));
            // The small floats differ in name only.
            let named = timed.map(|modifier| if modifier.starts_with(".E") { ".E" } else { modifier });
            return [mnemonic].into_iter().chain(named).collect::<String>().into();
        }
        if let Some((_, list)) = VARIANTS.iter().find(|(name, _)| *name == mnemonic) {
            let modifiers: String = self.modifiers().filter(|modifier| lists(list, *modifier)).collect();
            if !modifiers.is_empty() {
                return format!("{mnemonic}{modifiers}").into();
            }
        }
        let is_wide = |atom: &crate::form::Atom| {
            atom.register(self.word).is_some_and(|used| used.access.reads.max(used.access.writes) > 1)
        };
        match BY_MNEMONIC.get(mnemonic).copied().unwrap_or(mnemonic) {
            "alu" | "dual" if self.atoms().iter().any(is_wide) => format!("{mnemonic}.64").into(),
            "uniform" if self.atoms().iter().any(is_wide) => "uniform-wide".into(),
            "transcendental" if self.atoms().iter().any(is_wide) => "conversion-wide".into(),
            group => group.into(),
        }
    }

    /// Calls `each` for every register that it uses, with its role, its number and the place of its reuse flag.
    pub fn roles(self, mut each: impl FnMut(Role, u8, Option<u8>)) {
        let (mnemonic, class) = (self.mnemonic(), self.class());
        let is_staggered = matches!(class, Class::Integer | Class::Multiply | Class::Special);
        let has_addend =
            is_matrix_product(mnemonic) || mnemonic == "IMAD" && (self.has(".WIDE") || self.has(".HI"));
        let (mut sources, mut is_named) = (0, false);
        for atom in self.atoms() {
            let is_predicate = matches!(atom.number.as_ref().map(|number| number.kind), Some(crate::form::Kind::Register(file, _)) if file.is_predicate());
            if atom.lead == Some(", ") && !is_predicate {
                sources += 1;
            }
            // As `c` and `desc` do, a name stands before the brackets.
            is_named = atom.number.is_none() && atom.lead != Some("]")
                || is_named && !matches!(atom.lead, Some(", " | " "));
            let Some(used) = atom.register(self.word) else { continue };
            let Some((read, write)) = Role::plain(used.file) else { continue };
            let reuse = atom.reuse_bit().map(|bit| (bit - Control::REUSE.trailing_zeros()) as u8);
            for offset in 0..used.access.reads {
                let role = match (read, has_addend && sources == ADDEND_PLACE, is_staggered && offset > 0) {
                    (Role::Read, true, true) => Role::AddendHigh,
                    (Role::Read, true, false) => Role::Addend,
                    (Role::Read, false, true) => Role::ReadHigh,
                    (Role::UniformRead, ..) if is_named || atom.lead.is_none() => Role::UniformIndex,
                    _ => read,
                };
                if let Some(number) = used.first.checked_add(offset) {
                    each(role, number, reuse);
                }
            }
            // nvdisasm lists the condition of a load as written too, but what can be negated is a source.
            let can_negate =
                || atom.prefix.iter().flat_map(|choice| &choice.options).any(|text| text.contains('!'));
            for offset in (0..used.access.writes).filter(|_| !(is_predicate && can_negate())) {
                let role =
                    if write == Role::Write && is_staggered && offset > 0 { Role::WriteHigh } else { write };
                if let Some(number) = used.first.checked_add(offset) {
                    each(role, number, None);
                }
            }
        }
        match self.guard() {
            Some((_, crate::instruction::TRUE, _)) | None => {}
            Some((File::Predicate, number, _)) => each(Role::Guard, number, None),
            Some((_, number, _)) => each(Role::UniformGuard, number, None),
        }
        if let Some((file, reads, writes)) = self.packed_predicates() {
            let Some((read, write)) = Role::plain(file) else { return };
            for number in reads.of(file) {
                each(read, number, None);
            }
            for number in writes.of(file) {
                each(write, number, None);
            }
        }
    }
}

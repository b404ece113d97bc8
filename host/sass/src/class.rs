//! What an instruction is for: the unit that runs it, and where execution goes next.

use crate::Instruction;
use crate::form::Kind;

/// The kind of unit that runs an instruction.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Class {
    /// It is unknown, or of none of the kinds below.
    Other,
    /// Integer and logic operations, comparisons and moves.
    Integer,
    /// Multiplication and addition of 32-bit numbers.
    Multiply,
    /// Arithmetic on packed small floats.
    Half,
    /// Arithmetic on 64-bit floats.
    Double,
    /// Special functions, conversions and bit counts.
    Transcendental,
    /// Matrix operations and tensor memory.
    Tensor,
    /// Arithmetic on uniform registers.
    Uniform,
    /// Shared memory, and exchanges within a warp.
    Shared,
    /// Global, local and generic memory.
    Memory,
    /// Loads from constant banks.
    Constant,
    /// Textures and surfaces.
    Texture,
    /// Copies that go on in the background.
    Asynchronous,
    /// Special registers.
    Special,
    /// Barriers, fences and waits.
    Synchronisation,
    /// Branches, calls and convergence.
    Branch,
    /// It stands for others, and must not reach a GPU.
    Pseudo,
}

const CLASSES: [(Class, &str); 16] = [
    (Class::Pseudo, "ADDRESS MOV64 RESTORE SPILL"),
    (
        Class::Integer,
        "BMSK F2FP F2IP FMNMX FMNMX3 FSEL FSET FSETP I2FP I2I I2IP IABS IADD IADD3 IMNMX ISETP LEA LEPC LOP3 MOV NOP \
        P2R PLOP3 PRMT R2P SEL SGXT SHF VABSDIFF VABSDIFF4 VIADD VIADDMNMX VIMNMX VIMNMX3 VOTE",
    ),
    (Class::Multiply, "FADD FADD2 FFMA FFMA2 FMUL FMUL2 FSWZADD IDP IMAD IMUL"),
    (Class::Half, "FHADD FHFMA HADD2 HFMA2 HMNMX2 HMUL2 HSET2 HSETP2 QADD4 QFMA4 QMUL4 VHMNMX"),
    (Class::Double, "CLMAD DADD DFMA DMUL DSETP"),
    (Class::Transcendental, "BREV F2F F2I FCHK FLO FRND I2F MUFU POPC"),
    (
        Class::Tensor,
        "BGMMA BMMA DMMA HGMMA HMMA IGMMA IMMA LDTM OMMA QGMMA QMMA STTM UTCATOMSWS UTCBAR UTCCP UTCHMMA UTCIMMA \
        UTCOMMA UTCQMMA UTCSHIFT",
    ),
    (
        Class::Uniform,
        "CREDUX R2UR UBMSK UBREV UCLEA UF2F UF2FP UF2I UF2IP UFADD UFFMA UFLO UFMNMX UFMUL UFRND UFSEL UFSET UFSETP \
        UI2F UI2FP UI2I UI2IP UIABS UIADD3 UIMAD UIMNMX UISETP ULDC ULEA ULEPC ULOP3 UMOV UP2UR UPLOP3 UPOPC UPRMT UR2UP USEL \
        USGXT USHF UVIADD UVIMNMX VOTEU",
    ),
    (Class::Shared, "ATOMS LDS LDSM MATCH MOVM REDUX SHFL STS STSM"),
    (Class::Memory, "ATOM ATOMG CCTL CCTLL LD LDG LDGMC LDL QSPC RED REDG ST STG STL"),
    (Class::Constant, "LDC LDCU"),
    (Class::Texture, "CCTLT FOOTPRINT SUATOM SULD SUQUERY SURED SUST TEX TLD TLD4 TMML TXD TXQ"),
    (
        Class::Asynchronous,
        "LDGSTS REDAS STAS UBLKCP UBLKPF UBLKRED UGETNEXTWORKID UMEMSETS UTMACCTL UTMALDG UTMAPF UTMAREDG UTMASTG",
    ),
    (Class::Special, "B2R BMOV CS2R CS2UR GETLMEMBASE R2B S2R S2UR"),
    (
        Class::Synchronisation,
        "ACQBULK ARRIVES BAR CGAERRBAR DEPBAR ELECT ERRBAR FENCE LDGDEPBAR MEMBAR NANOSLEEP SYNCS UCGABAR_ARV \
        UCGABAR_WAIT UTMACMDFLUSH WARPGROUP",
    ),
    (
        Class::Branch,
        "BPT BRA BREAK BRX BRXU BSSY BSYNC CALL ENDCOLLECTIVE EXIT JMP JMX JMXU KILL RET RTT WARPSYNC YIELD",
    ),
];

impl Class {
    /// That of the instructions with this mnemonic.
    pub fn of(mnemonic: &str) -> Self {
        use std::collections::HashMap;
        static BY_MNEMONIC: std::sync::LazyLock<HashMap<&str, Class>> = std::sync::LazyLock::new(|| {
            CLASSES
                .into_iter()
                .flat_map(|(class, names)| names.split(' ').map(move |name| (name, class)))
                .collect()
        });
        BY_MNEMONIC.get(mnemonic).copied().unwrap_or(Self::Other)
    }
}

/// Where execution can go, apart from the next instruction.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Flow {
    /// Nowhere.
    Next,
    /// To its target.
    Jump,
    /// To an address that it computes or that a relocation gives. An unknown instruction counts as this.
    IndirectJump,
    /// To a function or a subroutine, and then back to the next instruction.
    Call,
    /// Back to after a call.
    Return,
    /// The thread ends.
    Exit,
}

impl Instruction<'_> {
    /// The kind of unit that runs it.
    #[inline]
    pub fn class(self) -> Class {
        self.form.map_or(Class::Other, |form| form.class)
    }

    /// Where execution can go from it.
    #[inline]
    pub fn flow(self) -> Flow {
        if self.form.is_some_and(|form| form.class != Class::Branch) {
            return Flow::Next;
        }
        match self.mnemonic() {
            "BRA" => Flow::Jump,
            // Its target is where threads go once the collective operation is done.
            "WARPSYNC" if self.number(Kind::Target).is_some() => Flow::Jump,
            "BRX" | "BRXU" | "JMP" | "JMX" | "JMXU" | "" => Flow::IndirectJump,
            "CALL" => Flow::Call,
            "RET" | "RTT" => Flow::Return,
            "EXIT" | "KILL" => Flow::Exit,
            _ => Flow::Next,
        }
    }

    /// Whether a predicate other than its guard decides what it does.
    pub(crate) fn has_condition(self) -> bool {
        self.atoms().iter().any(|atom| {
            atom.register(self.word).is_some_and(|register| register.file.is_predicate())
                || atom.has(self.word, "!")
        })
    }

    /// Whether the next instruction can run after it.
    pub fn falls_through(self) -> bool {
        matches!(self.flow(), Flow::Next | Flow::Call)
            || matches!(self.mnemonic(), "" | "WARPSYNC")
            || self.guard().is_some()
            || self.has_condition()
            || self.has(".DIV")
            || self.has(".CONV")
    }
}

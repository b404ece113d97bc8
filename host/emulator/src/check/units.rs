//! Which part of the chip executes each instruction, and whether that is late.
//!
//! This table is the emulator's own. It takes nothing from the scheduler's model, so that each can show up a mistake
//! in the other.

/// What reads or writes a register, as far as fixed latencies depend on it.
#[derive(Clone, Copy, PartialEq, Eq, Default, Debug)]
pub enum Port {
    #[default]
    Alu,
    Fma,
    /// The factors of a wide multiplication, and the low half of its result.
    WideFirst,
    /// The low half of its addend, and the high half of its result.
    WideSecond,
    /// The high half of its addend.
    WideThird,
    /// It may go to either the ALU or the FMA unit.
    Either,
    Half,
    Double,
    Matrix,
    /// The addend of a matrix product, which may come straight from the one before.
    Accumulator,
    Uniform,
    /// A move, a vote or a constant load on the uniform path.
    UniformMove,
    /// It writes a uniform register from the lanes' values.
    ToUniform,
    Branch,
    Guard,
    /// A unit that scoreboards track.
    Late,
}

impl Port {
    pub const ALL: [Self; 16] = [
        Self::Alu,
        Self::Fma,
        Self::WideFirst,
        Self::WideSecond,
        Self::WideThird,
        Self::Either,
        Self::Half,
        Self::Double,
        Self::Matrix,
        Self::Accumulator,
        Self::Uniform,
        Self::UniformMove,
        Self::ToUniform,
        Self::Branch,
        Self::Guard,
        Self::Late,
    ];
}

/// Operations of one queue finish in the order in which they were issued.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Queue {
    Shared,
    /// Only the reading of sources is in order.
    Memory,
    Transcendental,
    WideConversion,
    Double,
    Matrix,
    Special,
    Reduction,
    Bulk,
    /// The ends of groups of asynchronous copies.
    Copies,
}

/// An operation that scoreboards track.
#[derive(Clone, Copy, Debug)]
pub struct Late {
    pub results: Option<Queue>,
    pub sources: Option<Queue>,
    /// Whether its predicate is written as soon as its sources have been read.
    pub has_early_flag: bool,
    /// Whether it only issues once the memory queue has read its sources.
    pub follows_memory: bool,
    /// Whether it reads its uniform registers late too.
    pub holds_uniforms: bool,
    /// A typical latency. It serves the modelled cycles and no check.
    pub cycles: u16,
}

const UNORDERED: Late = Late {
    results: None,
    sources: None,
    has_early_flag: false,
    follows_memory: false,
    holds_uniforms: false,
    cycles: 25,
};
const GLOBAL: Late = Late { sources: Some(Queue::Memory), cycles: 300, ..UNORDERED };
const SHARED: Late = Late { results: Some(Queue::Shared), sources: Some(Queue::Memory), ..UNORDERED };

const fn in_order(queue: Queue, cycles: u16) -> Late {
    Late { results: Some(queue), sources: Some(queue), cycles, ..UNORDERED }
}

/// How a unit whose kind differs from chip to chip must be treated.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Kind {
    Timed,
    Late,
    /// The code can run on chips of both kinds.
    Both,
}

/// The kinds of those units, for one cubin.
#[derive(Clone, Copy, Debug)]
pub struct Lateness {
    pub double: Kind,
    pub integer_matrix: Kind,
    pub to_uniform: Kind,
}

/// How one instruction is timed.
#[derive(Clone, Copy, Debug)]
pub struct Timing {
    pub port: Port,
    pub late: Option<Late>,
    pub is_timed: bool,
}

impl Timing {
    fn timed(port: Port) -> Self {
        Self { port, late: None, is_timed: true }
    }

    fn late(late: Late) -> Self {
        Self { port: Port::Late, late: Some(late), is_timed: false }
    }

    fn either(kind: Kind, port: Port, late: Late) -> Self {
        match kind {
            Kind::Timed => Self::timed(port),
            Kind::Late => Self::late(late),
            Kind::Both => Self { late: Some(late), ..Self::timed(port) },
        }
    }

    pub fn of(mnemonic: &str, modifiers: &[&str], lateness: Lateness) -> Self {
        let has = |modifier| modifiers.contains(&modifier);
        match mnemonic {
            "LDG" | "LD" | "STG" | "ST" | "ATOMG" | "RED" | "REDG" | "LDGSTS" | "CCTL" | "CCTLL" => {
                Self::late(GLOBAL)
            }
            "ATOM" => Self::late(Late { has_early_flag: true, ..GLOBAL }),
            "LDL" | "STL" | "QSPC" => Self::late(Late { cycles: 35, ..GLOBAL }),
            "LDS" | "LDSM" | "SHFL" | "MOVM" | "ATOMS" | "STS" | "STSM" | "MATCH" | "ARRIVES" => {
                Self::late(SHARED)
            }
            "SYNCS" => Self::late(Late { holds_uniforms: has(".EXCH"), ..SHARED }),
            "LDGDEPBAR" => Self::late(Late { results: Some(Queue::Copies), ..GLOBAL }),
            "UBLKCP" | "UBLKPF" | "UTMACMDFLUSH" => {
                Self::late(Late { holds_uniforms: true, ..in_order(Queue::Bulk, 300) })
            }
            "BAR" if !has(".DEFER_BLOCKING") => Self::late(Late { follows_memory: true, ..UNORDERED }),
            "BAR" | "B2R" | "BMOV" | "LDC" | "LDCU" | "S2R" | "MEMBAR" | "FENCE" => Self::late(UNORDERED),
            "S2UR" => Self::late(in_order(Queue::Special, 25)),
            "REDUX" => Self::late(in_order(Queue::Reduction, 25)),
            "I2F" | "F2I" | "F2F" | "FRND" if has(".F64") || has(".S64") || has(".U64") => {
                Self::late(in_order(Queue::WideConversion, 40))
            }
            "MUFU" | "POPC" | "FLO" | "BREV" | "I2F" | "F2I" | "F2F" | "FRND" | "FCHK" => {
                Self::late(in_order(Queue::Transcendental, 18))
            }
            "DADD" | "DMUL" | "DFMA" | "DSETP" => {
                Self::either(lateness.double, Port::Double, in_order(Queue::Double, 40))
            }
            "DMMA" => Self::late(in_order(Queue::Matrix, 60)),
            "IMMA" | "BMMA" => {
                Self::either(lateness.integer_matrix, Port::Matrix, in_order(Queue::Matrix, 35))
            }
            "HMMA" | "QMMA" => Self::timed(Port::Matrix),
            "R2UR" => Self::either(lateness.to_uniform, Port::ToUniform, in_order(Queue::Reduction, 15)),
            "CREDUX" => Self::timed(Port::ToUniform),
            "IMAD" if has(".WIDE") || has(".HI") => Self::timed(Port::WideFirst),
            "IMAD" | "IMUL" | "FADD" | "FMUL" | "FFMA" | "IDP" | "FADD2" | "FMUL2" | "FFMA2" | "FHADD"
            | "FHFMA" => Self::timed(Port::Fma),
            "VIADD" | "MOV" | "IADD" | "HSET2" | "HSETP2" | "HMNMX2" | "VHMNMX" => Self::timed(Port::Either),
            "HFMA2" if has(".MMA") => Self::timed(Port::Double),
            "HADD2" | "HMUL2" | "HFMA2" => Self::timed(Port::Half),
            "UMOV" | "ULDC" | "VOTEU" | "ELECT" => Self::timed(Port::UniformMove),
            "BRA" | "BRX" | "BRXU" | "JMP" | "JMX" | "CALL" | "RET" | "EXIT" | "BREAK" | "BSSY" | "BSYNC"
            | "WARPSYNC" | "YIELD" | "NANOSLEEP" => Self::timed(Port::Branch),
            "CS2UR" => Self::timed(Port::Uniform),
            _ if mnemonic.starts_with('U') => Self::timed(Port::Uniform),
            _ => Self::timed(Port::Alu),
        }
    }
}

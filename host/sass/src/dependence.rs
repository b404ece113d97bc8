//! Whether two instructions that follow each other may change places.
//!
//! Each instruction has a [`Role`]: arithmetic, an access to memory, a fence that only arithmetic may pass, or
//! something that nothing passes. Whatever is not known to be one of the first three is the last.
//!
//! Invariant: the answer is the same for both orders, so a move that is allowed can be undone.
//!
//! ```text
//! STS [R0], R1
//! BAR.SYNC 0x0       the store must stay above it, and the load below
//! FADD R5, R6, R7    this may go anywhere among the three
//! LDS R2, [R3]
//! ```

use crate::memory::{Access, Space};
use crate::{Class, File, Flow, Instruction, RegisterSet, convention};

/// They order memory or threads, and keep no register in flight. `__syncwarp` often becomes a `NOP`.
const FENCES: [&str; 8] = ["BAR", "CCTL", "CCTLL", "ERRBAR", "FENCE", "LDGDEPBAR", "MEMBAR", "NOP"];
/// The starts of the names of the special registers that do not change while a thread runs.
const STEADY_REGISTERS: [&str; 12] = [
    "SRZ",
    "SR_TID",
    "SR_NTID",
    "SR_CTAID",
    "SR_CgaCtaId",
    "SR_LANEID",
    "SR_EQMASK",
    "SR_GEMASK",
    "SR_GTMASK",
    "SR_LEMASK",
    "SR_LTMASK",
    "SR_SWINHI",
];

/// Why two instructions must keep their order.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Dependence {
    /// One writes this register, and the other reads or writes it.
    Register(File, u8),
    /// They may touch the same memory, or one is ordered against all other accesses.
    Memory,
    /// One is a barrier, a fence or a wait.
    Barrier,
    /// One is a branch or has to do with convergence, or they are in different blocks.
    ControlFlow,
    /// One has an effect that is not described, such as reading the clock.
    Unknown,
}

#[derive(Clone)]
enum Role {
    /// It computes the thread's registers from its registers.
    Arithmetic,
    /// It uses no memory, and it matters which threads of the warp run it together.
    Collective,
    Memory {
        accesses: Vec<Access>,
        /// Whether it is atomic or volatile, and so may be how threads signal to each other.
        is_ordered: bool,
    },
    Fence,
    Immovable(Dependence),
}

/// All that decides which instructions one may pass.
#[derive(Clone)]
pub struct Effects {
    reads: RegisterSet,
    writes: RegisterSet,
    role: Role,
}

impl Effects {
    /// Those of one instruction.
    pub fn of(instruction: Instruction<'_>) -> Self {
        let (reads, writes) = instruction.registers();
        Self { reads, writes, role: role(instruction) }
    }

    /// Why this instruction and its neighbour may not change places.
    pub fn dependence(&self, other: &Self) -> Option<Dependence> {
        for role in [&self.role, &other.role] {
            if let Role::Immovable(dependence) = role {
                return Some(*dependence);
            }
        }
        let shared = self
            .writes
            .intersection(other.reads.union(other.writes))
            .union(other.writes.intersection(self.reads));
        if shared != RegisterSet::default() {
            return File::ALL
                .into_iter()
                .find_map(|file| Some(Dependence::Register(file, shared.of(file).next()?)));
        }
        if self.moves_stack_under(other) || other.moves_stack_under(self) {
            return Some(Dependence::Memory);
        }
        match (&self.role, &other.role) {
            (Role::Arithmetic, _) | (_, Role::Arithmetic) => None,
            (Role::Fence, _) | (_, Role::Fence) => Some(Dependence::Barrier),
            (
                Role::Memory { accesses, is_ordered },
                Role::Memory { accesses: other_accesses, is_ordered: is_other_ordered },
            ) => {
                let is_ordered = *is_ordered || *is_other_ordered;
                let clashes = |first| other_accesses.iter().any(|second| clash(first, second, is_ordered));
                accesses.iter().any(clashes).then_some(Dependence::Memory)
            }
            _ => None,
        }
    }

    /// A frame is only the function's own between the two changes of the stack pointer.
    fn moves_stack_under(&self, other: &Self) -> bool {
        let Role::Memory { accesses, .. } = &other.role else { return false };
        self.writes.contains(File::General, convention::STACK_POINTER)
            && accesses.iter().any(|access| matches!(access.space, Space::Local | Space::Generic))
    }
}

fn role(instruction: Instruction<'_>) -> Role {
    let mnemonic = instruction.mnemonic();
    if FENCES.contains(&mnemonic) {
        return Role::Fence;
    }
    match instruction.class() {
        Class::Other | Class::Pseudo => Role::Immovable(Dependence::Unknown),
        Class::Branch => Role::Immovable(Dependence::ControlFlow),
        _ if instruction.flow() != Flow::Next || mnemonic.ends_with("LEPC") => {
            Role::Immovable(Dependence::ControlFlow)
        }
        Class::Synchronisation => Role::Immovable(Dependence::Barrier),
        Class::Integer | Class::Multiply if matches!(mnemonic, "VOTE" | "FSWZADD") => Role::Collective,
        Class::Integer | Class::Multiply | Class::Half | Class::Double | Class::Transcendental => {
            Role::Arithmetic
        }
        Class::Constant if mnemonic == "LDC" => Role::Arithmetic,
        Class::Uniform | Class::Constant => Role::Collective,
        Class::Shared if matches!(mnemonic, "MATCH" | "MOVM" | "REDUX" | "SHFL") => Role::Collective,
        Class::Special if reads_steady_register(instruction) => {
            if mnemonic.ends_with("UR") {
                Role::Collective
            } else {
                Role::Arithmetic
            }
        }
        Class::Tensor if is_immediate_product(instruction) => Role::Collective,
        Class::Special | Class::Tensor => Role::Immovable(Dependence::Unknown),
        Class::Asynchronous if mnemonic != "LDGSTS" => Role::Immovable(Dependence::Barrier),
        Class::Texture => texture_role(mnemonic),
        Class::Shared | Class::Memory | Class::Asynchronous => memory_role(instruction),
    }
}

fn reads_steady_register(instruction: Instruction<'_>) -> bool {
    if !matches!(instruction.mnemonic(), "S2R" | "S2UR" | "CS2R" | "CS2UR") {
        return false;
    }
    let text = instruction.text(0);
    let source = text.rsplit(' ').next().unwrap_or_default();
    STEADY_REGISTERS.iter().any(|name| source.starts_with(name))
}

/// Whether it is a whole matrix product in the warp's registers, and not one that goes on in the background.
fn is_immediate_product(instruction: Instruction<'_>) -> bool {
    matches!(instruction.mnemonic(), "BMMA" | "DMMA" | "HMMA" | "IMMA" | "OMMA" | "QMMA")
        && !instruction.modifiers().any(|modifier| modifier.starts_with(".STEP"))
}

/// Textures and surfaces lie in global memory.
fn texture_role(mnemonic: &str) -> Role {
    let writes = match mnemonic {
        "TEX" | "TLD" | "TLD4" | "TXD" | "TXQ" | "TMML" => false,
        "SULD" | "SUST" | "SUATOM" | "SURED" => true,
        _ => return Role::Immovable(Dependence::Unknown),
    };
    let access = Access {
        space: Space::Global,
        size: None,
        reads: true,
        writes,
        is_atomic: false,
        may_be_less: false,
        lanes: 0,
        address: None,
    };
    Role::Memory { accesses: vec![access], is_ordered: writes }
}

fn memory_role(instruction: Instruction<'_>) -> Role {
    let accesses = instruction.memory_accesses();
    if accesses.is_empty() {
        return Role::Immovable(Dependence::Unknown);
    }
    // `.STRONG.SM` only chooses a cache, but is not worth an exception.
    let is_ordered = accesses.iter().any(|access| access.is_atomic)
        || instruction.modifiers().any(|modifier| matches!(modifier, ".STRONG" | ".MMIO"));
    Role::Memory { accesses, is_ordered }
}

fn clash(first: &Access, second: &Access, is_ordered: bool) -> bool {
    let is_private = first.space == Space::Local || second.space == Space::Local;
    if is_ordered && !is_private {
        return true;
    }
    if first.space != second.space && first.space != Space::Generic && second.space != Space::Generic {
        return false;
    }
    if !first.writes && !second.writes {
        // The code does not show whether a load from shared memory is volatile.
        return first.space == Space::Shared && are_apart(first, second) == Some(false);
    }
    // Elsewhere, what one thread stores at `[R0]` its neighbour may load from `[R0+0x4]`.
    !(first.space == Space::Local && are_apart(first, second) == Some(true))
}

/// Whether the bytes of one thread are disjoint. `None` unless the addresses differ only in their offsets.
fn are_apart(first: &Access, second: &Access) -> Option<bool> {
    let (one, other) = (first.address?, second.address?);
    let has_same_base = first.space == second.space
        && (one.general, one.scale, one.uniform) == (other.general, other.scale, other.uniform);
    let (one_end, other_end) = (one.offset + i64::from(first.size?), other.offset + i64::from(second.size?));
    has_same_base.then_some(one_end <= other.offset || other_end <= one.offset)
}

#[cfg(test)]
mod tests {
    use super::Dependence::{Barrier, ControlFlow, Memory, Register, Unknown};
    use super::*;
    use crate::Isa;

    #[test]
    fn each_rule_holds_in_both_orders() {
        let cases = [
            ("FADD R0, R1, R2", "FMUL R3, R1, R2", None),
            ("LDS.64 R4, [R0]", "FADD R6, R5, R5", Some(Register(File::General, 5))),
            ("ISETP.NE.AND P1, PT, R0, RZ, PT", "@P1 MOV R2, R3", Some(Register(File::Predicate, 1))),
            ("ULDC.64 UR4, c[0x0][0x118]", "LDG.E R0, desc[UR4][R2.64]", Some(Register(File::Uniform, 4))),
            ("STS [R0], R2", "BAR.SYNC.DEFER_BLOCKING 0x0", Some(Barrier)),
            ("LDS R2, [R0]", "NOP", Some(Barrier)),
            ("VOTE.ANY R2, PT, P0", "BAR.SYNC.DEFER_BLOCKING 0x0", Some(Barrier)),
            ("FADD R0, R2, R2", "BAR.SYNC.DEFER_BLOCKING 0x0", None),
            ("FADD R0, R2, R2", "WARPGROUP.ARRIVE", Some(Barrier)),
            ("STS [R0], R2", "LDS R3, [R0+0x4]", Some(Memory)),
            ("STS [R0], R2", "LDG.E R3, desc[UR4][R6.64]", None),
            ("STS [R0], R2", "LD.E R3, desc[UR4][R6.64]", Some(Memory)),
            ("STS [R0], R2", "LDG.E.STRONG.GPU R3, desc[UR4][R6.64]", Some(Memory)),
            ("LDS R2, [R0]", "LDS R3, [R0+0x4]", None),
            ("LDS R2, [R0]", "LDS R3, [R0]", Some(Memory)),
            ("LDS R2, [R0]", "LDGSTS.E [R3], desc[UR4][R6.64]", Some(Memory)),
            ("STL.64 [R1], R2", "LDL R4, [R1+0x8]", None),
            ("STL.64 [R1], R2", "LDL R4, [R1+0x4]", Some(Memory)),
            ("IADD3 R1, R1, 0x8, RZ", "LDL R4, [R6]", Some(Memory)),
            ("FADD R0, R2, R2", "BSYNC B0", Some(ControlFlow)),
            ("FADD R0, R2, R2", "S2R R3, SR_TID.X", None),
            ("FADD R0, R2, R2", "CS2R R4, SR_CLOCKLO", Some(Unknown)),
            ("FADD R0, R2, R2", ".word 0x0", Some(Unknown)),
        ];
        let isa = Isa::of(90).unwrap();
        for (one, other, expected) in cases {
            let [first, second] =
                [one, other].map(|text| Effects::of(isa.decode(isa.assemble(text, 0).unwrap())));
            assert_eq!(
                [first.dependence(&second), second.dependence(&first)],
                [expected; 2],
                "{one}; {other}"
            );
        }
    }
}

//! What scheduling has to know of each instruction. `docs/scheduling.md` gives the sources.

mod groups;
mod table;

pub use groups::{Role, is_matrix_product};
pub use table::{Latencies, Latency};

use crate::form::Kind;
use crate::{Class, Control, File, Flow, Instruction};

/// Operations of one queue finish in the order in which they issue.
#[derive(Clone, Copy, PartialEq, Eq, Default, Debug)]
#[allow(missing_docs)]
pub enum Queue {
    #[default]
    None,
    Shared,
    /// For reading sources only.
    Memory,
    Transcendental,
    Double,
    Texture,
    Special,
    Constant,
    Matrix,
    Bulk,
    Half,
    Reduction,
}

/// One register of an instruction.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Access {
    pub file: File,
    pub number: u8,
    /// Its row and column in [`Latencies::cells`].
    pub kind: u16,
    pub is_write: bool,
    /// Whether it happens at a time that only a scoreboard tells.
    pub is_late: bool,
    /// Whether ptxas guards it only at times, so that a missing guard proves nothing.
    pub is_doubtful: bool,
    /// The place of its flag among the reuse flags.
    pub reuse: Option<u8>,
}

/// How an instruction is to be scheduled. The default is that of one that the model does not cover.
#[derive(Clone, Copy, Default)]
#[allow(missing_docs)]
pub struct Timing {
    pub is_covered: bool,
    /// It is covered, but by guesswork.
    pub is_unconfirmed: bool,
    /// The kind of its issuing.
    pub kind: u16,
    pub stall: Latency,
    /// Its stall must be 0.
    pub drains: bool,
    pub takes_write_scoreboard: bool,
    pub takes_read_scoreboard: bool,
    pub takes_waits: bool,
    /// What follows must wait for its scoreboard, though no register says so.
    pub is_awaited: bool,
    /// Nothing may be in flight when it issues.
    pub is_boundary: bool,
    /// It calls another function, or returns to one.
    pub leaves: bool,
    /// It may be a load that acquires, and then must be done at the next instruction that `ends_acquire`.
    pub may_acquire: bool,
    pub ends_acquire: bool,
    /// The memory queue has read all its sources by the time that it is done.
    pub ends_reads: bool,
    /// Whether ptxas keeps others at a distance from it for more than speed.
    pub synchronises: bool,
    pub result_queue: Queue,
    pub source_queue: Queue,
    /// The scoreboard on which a `DEPBAR` counts it.
    pub named_scoreboard: Option<u8>,
    /// Of a `DEPBAR`: the scoreboard, and how many operations may remain on it.
    pub limit: Option<(u8, u8)>,
    /// A rough time for late results, which only steers choices.
    pub cycles: u16,
}

fn queues(instruction: Instruction<'_>, class: Class) -> (Queue, Queue) {
    let both = |queue| (queue, queue);
    match (instruction.mnemonic(), class) {
        ("LDS" | "LDSM" | "MOVM" | "SHFL", _) => (Queue::Shared, Queue::Memory),
        ("STS" | "STSM" | "ATOMS" | "LDGSTS" | "SYNCS", _) | (_, Class::Memory) => {
            (Queue::None, Queue::Memory)
        }
        ("BAR", _) if !instruction.has(".DEFER_BLOCKING") => (Queue::None, Queue::Memory),
        (_, Class::Half) => both(Queue::Half),
        (_, Class::Transcendental) => both(Queue::Transcendental),
        (_, Class::Double) => both(Queue::Double),
        (_, Class::Texture) => both(Queue::Texture),
        ("S2UR", _) => (Queue::Special, Queue::None),
        ("REDUX", _) => both(Queue::Reduction),
        ("LDC", _) => both(Queue::Constant),
        (name, _) if is_matrix_product(name) => both(Queue::Matrix),
        ("UBLKCP" | "UBLKRED" | "UTMALDG" | "UTMASTG" | "UTMAREDG" | "UTMACMDFLUSH", _) => {
            (Queue::None, Queue::Bulk)
        }
        _ => both(Queue::None),
    }
}

fn typical_cycles(class: Class) -> u16 {
    match class {
        Class::Memory | Class::Texture | Class::Asynchronous => 400,
        Class::Shared | Class::Constant | Class::Special | Class::Tensor | Class::Double => 30,
        _ => 20,
    }
}

/// `DEPBAR.LE SBn, k`. `None` for its other forms.
fn limit(instruction: Instruction<'_>) -> Option<(u8, u8)> {
    let text = instruction.text(0);
    let board =
        text.strip_prefix("DEPBAR.LE SB").filter(|rest| !rest.contains('{'))?.get(..1)?.parse().ok()?;
    Some((board, instruction.number(Kind::Integer)?.get(instruction.word) as u8))
        .filter(|_| board < Control::SCOREBOARDS)
}

impl Latencies {
    /// Describes an instruction, and adds its registers to `accesses`.
    pub fn describe(&self, instruction: Instruction<'_>, accesses: &mut Vec<Access>) -> Timing {
        let (mnemonic, class, name) = (instruction.mnemonic(), instruction.class(), instruction.group());
        let limit = (mnemonic == "DEPBAR").then(|| limit(instruction));
        let Some(group) = self.groups.get(&*name).filter(|group| group.is_timed && limit != Some(None))
        else {
            return Timing { takes_waits: !name.starts_with("WARPGROUP.DEPBAR"), ..Timing::default() };
        };
        let is_unconfirmed = mnemonic.starts_with("UTC") || matches!(mnemonic, "LDTM" | "STTM");
        let is_memory = matches!(class, Class::Memory | Class::Shared | Class::Texture)
            && mnemonic != "CCTL"
            && mnemonic != "MOVM";
        let reads_late = group.has_write_scoreboard || group.has_read_scoreboard || is_memory;
        let holds_uniform = class == Class::Asynchronous && mnemonic != "LDGSTS"
            || class == Class::Texture
            || mnemonic == "SYNCS"
            || is_unconfirmed;
        let first = accesses.len();
        instruction.roles(|role, number, reuse| {
            let Some(file) = role.file() else { return };
            let is_late = match file {
                // A rare one may have been seen only where a later one had the scoreboard.
                _ if role.is_write() => reads_late,
                File::General => reads_late,
                File::Uniform => reads_late && holds_uniform,
                _ => false,
            };
            // `WARPGROUP.DEPBAR` guards these, which is up to the program.
            if !(role.is_write() && name == "warpgroup-mma") {
                let (kind, is_write) = (table::kind(group.id, role), role.is_write());
                // The predicate of a generic atomic says where the address points, which is known once it has been read.
                let is_doubtful = file == File::Uniform && !is_write && class != Class::Asynchronous
                    || file == File::Predicate && mnemonic == "ATOM"
                    || group.is_doubtful
                    || !group.has_write_scoreboard && is_matrix_product(mnemonic);
                accesses.push(Access { file, number, kind, is_write, is_late, is_doubtful, reuse });
            }
        });
        let has_result = accesses[first..].iter().any(|access| access.is_write && access.is_late);
        let is_awaited = match &*name {
            "FENCE" | "SYNCS.CCTL" | "SYNCS.EXCH" | "USETMAXREG.DEALLOC" | "USETSHMSZ" => {
                group.has_write_scoreboard
            }
            "MEMBAR.CTA" => group.has_read_scoreboard,
            _ => is_unconfirmed,
        };
        let (flow, (result_queue, source_queue)) = (instruction.flow(), queues(instruction, class));
        let is_call = matches!(flow, Flow::Call | Flow::Return);
        Timing {
            is_covered: true,
            is_unconfirmed,
            kind: table::kind(group.id, Role::Issue),
            stall: group.stall,
            drains: group.drains,
            takes_write_scoreboard: group.has_write_scoreboard || has_result,
            takes_read_scoreboard: group.has_read_scoreboard || is_memory,
            takes_waits: name != "WARPGROUP.DEPBAR",
            is_awaited,
            is_boundary: is_call
                || is_unconfirmed
                || matches!(mnemonic, "BPT" | "CCTL" | "ENDCOLLECTIVE" | "USETMAXREG")
                || name == "WARPSYNC.COLLECTIVE",
            leaves: is_call && instruction.has(".ABS"),
            may_acquire: name == "atomic"
                || has_result
                    && (matches!(mnemonic, "LDS" | "ATOMS" | "SYNCS") || instruction.has(".STRONG")),
            ends_acquire: mnemonic == "NOP",
            ends_reads: mnemonic == "BAR" && !instruction.has(".DEFER_BLOCKING") && !instruction.has(".ARV"),
            synchronises: matches!(class, Class::Synchronisation | Class::Branch),
            result_queue,
            source_queue,
            named_scoreboard: matches!(mnemonic, "LDGDEPBAR" | "UTMACMDFLUSH").then_some(0),
            limit: limit.flatten(),
            cycles: if reads_late { typical_cycles(class) } else { 0 },
        }
    }
}

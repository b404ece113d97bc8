//! Applies the model to single instructions.

use super::evidence::{Operation, Pace};
use super::{Access, Model, Queue, Role, Side, Timing, table};
use crate::form::{Atom, Kind};
use crate::{Class, Control, File, Flow, Instruction};

/// A rough time for a late result. It steers the sharing of scoreboards, and has no bearing on safety.
fn typical_cycles(class: Class) -> u16 {
    match class {
        Class::Memory | Class::Texture | Class::Asynchronous => 400,
        Class::Shared | Class::Constant | Class::Special | Class::Tensor | Class::Double => 30,
        _ => 20,
    }
}

/// The operands of `DEPBAR.LE SBn, k, {LIST}`, of which either part may be missing.
#[derive(Default)]
struct Depbar {
    limit: Option<(u8, u8)>,
    listed: u8,
}

impl Depbar {
    fn of(instruction: Instruction<'_>) -> Option<Self> {
        let text = instruction.text(0);
        let (head, list) = text.split_once('{').unwrap_or((&text, ""));
        let board = |digit: char| Some(digit.to_digit(Control::SCOREBOARDS.into())? as u8);
        let mut depbar = Self::default();
        for digit in list.chars().filter(char::is_ascii_digit) {
            depbar.listed |= 1 << board(digit)?;
        }
        if let Some(rest) = head.strip_prefix("DEPBAR.LE SB") {
            let count = instruction.number(Kind::Integer)?.get(instruction.word) as u8;
            depbar.limit = Some((board(rest.chars().next()?)?, count));
        }
        Some(depbar)
    }
}

/// When an access happens. `None` if nothing shows how to guard it.
fn pace(instruction: Instruction<'_>, operation: &Operation, role: Role) -> Option<Pace> {
    // A jump cannot go on until it has read where to.
    let Some(side) = Side::of(role).filter(|_| instruction.flow() == Flow::Next) else {
        return Some(Pace::Prompt);
    };
    // It takes no scoreboard. `WARPGROUP.DEPBAR` guards its general registers, which is up to the program.
    if operation.group == "warpgroup-mma" {
        return Some(Pace::Prompt);
    }
    match operation.paces[side as usize] {
        Pace::Unknown => None,
        // ptxas keeps the handle of a texture from some writers, and not from others.
        Pace::Prompt if side == Side::Uniform && instruction.class() == Class::Texture => {
            Some(Pace::Doubtful)
        }
        // The predicate of a generic atomic says where the address points, which is known once that has been read.
        _ if side == Side::Result && instruction.mnemonic() == "ATOM" => {
            Some(if role.file() == Some(File::General) { Pace::Late } else { Pace::Doubtful })
        }
        pace => Some(pace),
    }
}

/// Whether the next instruction must wait for it, though no register says so.
fn is_awaited(instruction: Instruction<'_>, name: &str, operation: &Operation) -> bool {
    let is_destination =
        |atom: &Atom| atom.access.is_some_and(|access| access.get(instruction.word).writes > 0);
    match name {
        "MEMBAR.CTA" => operation.has_read_scoreboard,
        // A `DEPBAR` waits for this one.
        "LDGDEPBAR" => false,
        // This is how a barrier in memory is set up. What it replaces is of no interest.
        "SYNCS.EXCH" | "USYNCS.EXCH" => operation.has_write_scoreboard,
        // With nothing to write, its scoreboard can only be there for its effect.
        _ => operation.has_write_scoreboard && !instruction.atoms().iter().any(is_destination),
    }
}

/// A load that acquires looks like one that does not, and matters even if it has no register to write.
fn may_acquire(instruction: Instruction<'_>, has_result: bool) -> bool {
    match instruction.mnemonic() {
        "ATOM" | "ATOMG" | "ATOMS" => true,
        "LDS" | "SYNCS" => has_result,
        _ => instruction.has(".STRONG") && (has_result || instruction.class() == Class::Memory),
    }
}

impl Model {
    /// Whether [`Model::describe`] has to see the whole function for this instruction's sake.
    pub fn is_timed_with_others(instruction: Instruction<'_>) -> bool {
        matches!(instruction.mnemonic(), "UTMACCTL" | "UTMACMDFLUSH")
    }

    /// Calls `each` for each instruction of a function in turn, with its timing and its registers.
    pub fn describe(
        &self,
        code: &[Instruction<'_>],
        mut each: impl FnMut(Instruction<'_>, Timing, &[Access]),
    ) {
        let (mut accesses, mut follows_invalidation) = (Vec::new(), false);
        for &instruction in code {
            accesses.clear();
            let mut timing = self.describe_covered(instruction, &mut accesses).unwrap_or_else(|| {
                accesses.clear();
                Timing { takes_waits: instruction.group() != "WARPGROUP.DEPBAR", ..Timing::default() }
            });
            // A flush ends either a group of copies, which a `DEPBAR` counts, or a fence for a tensor map.
            match instruction.mnemonic() {
                "UTMACCTL" if instruction.has(".IV") => follows_invalidation = true,
                "UTMACMDFLUSH" => timing.is_awaited = std::mem::take(&mut follows_invalidation),
                _ => {}
            }
            each(instruction, timing, &accesses);
        }
    }

    fn describe_covered(&self, instruction: Instruction<'_>, accesses: &mut Vec<Access>) -> Option<Timing> {
        let (mnemonic, class, group_name) =
            (instruction.mnemonic(), instruction.class(), instruction.group());
        let group = self.latencies.groups.get(&*group_name).filter(|group| group.is_timed)?;
        let name = instruction.operation_in(group_name);
        let operation = self.evidence.operations.get(&*name)?;
        let depbar = if mnemonic == "DEPBAR" { Depbar::of(instruction)? } else { Depbar::default() };

        let mut is_known = true;
        instruction.roles(|role, number, reuse| {
            let (Some(file), Some(pace)) = (role.file(), pace(instruction, operation, role)) else {
                is_known = false;
                return;
            };
            let (kind, is_write) = (table::kind(group.id, role), role.is_write());
            let (is_late, is_doubtful) = (pace != Pace::Prompt, pace == Pace::Doubtful);
            accesses.push(Access { file, number, kind, is_write, is_late, is_doubtful, reuse });
        });
        let has_result = accesses.iter().any(|access| access.is_write && access.is_late);
        let is_call = matches!(instruction.flow(), Flow::Call | Flow::Return);
        let (is_batched, awaits_batches) = (operation.group == "warpgroup-mma", name == "WARPGROUP.DEPBAR");
        let count =
            || instruction.number(Kind::Integer).map_or(0, |number| number.get(instruction.word) as u8);
        let has_scoreboard = operation.has_write_scoreboard || operation.has_read_scoreboard;
        is_known.then(|| Timing {
            is_covered: true,
            operation: operation.id,
            orders_others: instruction.orders_others(),
            uses_tensor_memory: instruction.uses_tensor_memory(),
            is_batched,
            ends_batch: is_batched && instruction.text(0).contains("gsb"),
            batch_limit: awaits_batches.then(count),
            kind: table::kind(group.id, Role::Issue),
            stall: group.stall,
            drains: group.drains,
            takes_write_scoreboard: operation.has_write_scoreboard || has_result,
            takes_read_scoreboard: operation.has_read_scoreboard,
            takes_waits: !awaits_batches,
            is_awaited: is_awaited(instruction, &name, operation),
            // The products after a `WARPGROUP.ARRIVE` may take over any register from then on. A list of
            // scoreboards is from ptxas's schedule, so it may have stood for anything.
            is_boundary: is_call
                || depbar.listed != 0
                || matches!(mnemonic, "BPT" | "CCTL" | "ENDCOLLECTIVE" | "USETMAXREG")
                || matches!(&*name, "WARPSYNC.COLLECTIVE" | "WARPGROUP.ARRIVE"),
            leaves: is_call && instruction.has(".ABS"),
            may_acquire: operation.has_write_scoreboard && may_acquire(instruction, has_result),
            ends_acquire: mnemonic == "NOP",
            ends_reads: mnemonic == "BAR" && !instruction.has(".DEFER_BLOCKING") && !instruction.has(".ARV"),
            synchronises: matches!(class, Class::Synchronisation | Class::Branch),
            result_queue: Queue::of(&name, Side::Result),
            source_queue: Queue::of(&name, Side::Source),
            named_scoreboard: matches!(mnemonic, "LDGDEPBAR" | "UTMACMDFLUSH").then_some(0),
            limit: depbar.limit,
            listed_scoreboards: depbar.listed,
            cycles: if has_scoreboard { typical_cycles(class) } else { 0 },
        })
    }
}

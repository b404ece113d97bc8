//! The scheduling model as passes see it.

use sass::timing::{Latencies, Latency};
use sass::{File, Instruction};
use warpld_plugin::abi::{self, NO_SCOREBOARD};

/// The rows for one function.
pub struct Timed {
    pub timings: Vec<abi::Timing>,
    pub accesses: Vec<abi::Access>,
}

pub fn latency(Latency { safe, needed }: Latency) -> abi::Latency {
    abi::Latency { safe, needed }
}

fn register(file: File, number: u8) -> u16 {
    (file as u16) << 8 | u16::from(number)
}

fn bits<T: std::iter::Sum>(flags: impl IntoIterator<Item = (bool, T)>) -> T {
    flags.into_iter().filter_map(|(holds, flag)| holds.then_some(flag)).sum()
}

pub fn describe(latencies: &Latencies, code: &[Instruction<'_>]) -> Timed {
    let (mut accesses, mut own) = (Vec::with_capacity(4 * code.len()), Vec::new());
    let row = |instruction: &Instruction<'_>| {
        let (timing, guard, first) =
            (latencies.describe(*instruction, &mut own), instruction.guard(), accesses.len());
        accesses.extend(own.drain(..).map(|access| abi::Access {
            reg: register(access.file, access.number),
            kind: access.kind,
            flags: bits([
                (access.is_write, abi::ACCESS_WRITES),
                (access.is_late, abi::ACCESS_IS_LATE),
                (access.is_doubtful, abi::ACCESS_IS_DOUBTFUL),
            ]),
            reuse: access.reuse.map_or(0, |place| 1 << place),
            settles: latencies.settled[usize::from(access.kind)],
        }));
        let (limited_scoreboard, limit) = timing.limit.unwrap_or((NO_SCOREBOARD, 0));
        abi::Timing {
            flags: bits([
                (timing.is_covered, abi::TIMING_IS_COVERED),
                (timing.is_unconfirmed, abi::TIMING_IS_UNCONFIRMED),
                (timing.takes_write_scoreboard, abi::TIMING_TAKES_WRITE_SCOREBOARD),
                (timing.takes_read_scoreboard, abi::TIMING_TAKES_READ_SCOREBOARD),
                (timing.takes_waits, abi::TIMING_TAKES_WAITS),
                (timing.drains, abi::TIMING_DRAINS),
                (timing.is_awaited, abi::TIMING_IS_AWAITED),
                (timing.is_boundary, abi::TIMING_IS_BOUNDARY),
                (timing.leaves, abi::TIMING_LEAVES),
                (timing.may_acquire, abi::TIMING_MAY_ACQUIRE),
                (timing.ends_acquire, abi::TIMING_ENDS_ACQUIRE),
                (timing.ends_reads, abi::TIMING_ENDS_READS),
                (timing.synchronises, abi::TIMING_SYNCHRONISES),
                (guard.is_some_and(|(.., is_negated)| is_negated), abi::TIMING_GUARD_IS_NEGATED),
            ]),
            first_access: first as u32,
            access_count: (accesses.len() - first) as u16,
            kind: timing.kind,
            guard: guard.map_or(abi::NO_REGISTER, |(file, number, _)| register(file, number)),
            cycles: timing.cycles,
            stall: latency(timing.stall),
            result_queue: timing.result_queue as u8,
            source_queue: timing.source_queue as u8,
            named_scoreboard: timing.named_scoreboard.unwrap_or(NO_SCOREBOARD),
            limited_scoreboard,
            limit,
        }
    };
    Timed { timings: code.iter().map(row).collect(), accesses }
}

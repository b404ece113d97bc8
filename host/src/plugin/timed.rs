//! The scheduling model as passes see it.

use std::cell::RefCell;
use std::collections::hash_map::Entry;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use foldhash::HashMap;
use sass::timing::{Latency, Model, Order};
use sass::{Control, File, Instruction, Isa};
use warpld_plugin::abi::{self, NO_SCOREBOARD};

use super::codes::{self, bits};
use crate::base::diagnostics::{Diagnostic, catalogue};

/// The rows for one function.
#[derive(Default)]
pub struct Timed {
    pub timings: Vec<abi::Timing>,
    pub accesses: Vec<abi::Access>,
    /// Those that the rows are for.
    words: Vec<u128>,
}

impl Timed {
    fn truncate(&mut self, timings: usize, accesses: usize) {
        self.timings.truncate(timings);
        self.accesses.truncate(accesses);
    }

    fn copy_rows(&mut self, other: &Self, indices: Range<usize>) {
        for timing in &other.timings[indices] {
            self.timings.push(abi::Timing { first_access: self.accesses.len() as u32, ..*timing });
            self.accesses
                .extend(&other.accesses[timing.first_access as usize..][..timing.access_count.into()]);
        }
    }
}

/// After the name of a checking pass: the code of what it says of each function that it cannot follow throughout.
const UNCHECKED: &str = ".unchecked";

/// Those messages are remarks, which few users see, so their number is told.
pub fn count_unchecked<'m>(messages: impl Iterator<Item = &'m Diagnostic>) -> Option<Diagnostic> {
    let text = match messages.filter(|message| message.descriptor.code.ends_with(UNCHECKED)).count() {
        0 => return None,
        1 => "1 function could not be checked in full for hazards; --remarks names it".into(),
        count => format!("{count} functions could not be checked in full for hazards; --remarks names them"),
    };
    Some(catalogue::UNCHECKED_FUNCTIONS.with(text))
}

/// The tables that do not depend on a function.
pub struct Tables {
    model: &'static Model,
    pub latencies: Vec<abi::Latency>,
    pub orders: Vec<abi::Order>,
}

impl Tables {
    /// They are large, so a process makes them once for each model.
    pub fn of(model: &'static Model) -> &'static Self {
        static MADE: Mutex<Vec<&Tables>> = Mutex::new(Vec::new());
        let mut made = MADE.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(tables) = made.iter().find(|tables| std::ptr::eq(tables.model, model)) {
            return tables;
        }
        let latencies = model.latencies.cells.iter().copied().map(latency).collect();
        let orders = model.orders.iter().copied().map(order).collect();
        let tables = Box::leak(Box::new(Self { model, latencies, orders }));
        made.push(tables);
        tables
    }
}

fn latency(Latency { safe, needed }: Latency) -> abi::Latency {
    abi::Latency { safe, needed }
}

fn order(Order { proven, possible }: Order) -> abi::Order {
    abi::Order { proven, possible }
}

fn register(file: File, number: u8) -> u16 {
    (codes::file(file) as u16) << u8::BITS | u16::from(number)
}

/// `outdated` is for the same instructions in another order. Only those that have other places are looked at again.
pub fn describe(
    model: &Model,
    isa: &'static Isa,
    words: impl Iterator<Item = u128>,
    outdated: Option<&Timed>,
) -> Timed {
    let words: Vec<_> = words.collect();
    let (count, mut changed) = (words.len(), 0..words.len());
    if let Some(old) = outdated {
        let differs =
            |&index: &usize| (old.words[index] ^ words[index]) & !(Control::MASK | Control::REUSE) != 0;
        let start = (0..count).find(differs).unwrap_or(count);
        changed = start..(start..count).rfind(differs).map_or(start, |last| last + 1);
        if words[changed.clone()].iter().any(|&word| Model::is_timed_with_others(isa.decode(word))) {
            changed = 0..count;
        }
    }
    let mut timed = Timed {
        timings: Vec::with_capacity(count),
        accesses: Vec::with_capacity(3 * count),
        words: Vec::new(),
    };
    if let Some(old) = outdated {
        timed.copy_rows(old, 0..changed.start);
    }
    RECENT.with_borrow_mut(|recent| recent.add_rows(model, isa, &words[changed.clone()], &mut timed));
    if let Some(old) = outdated {
        timed.copy_rows(old, changed.end..count);
    }
    Timed { words, ..timed }
}

/// The rows of the words that a thread has lately described. Most code is made of few different words.
#[derive(Default)]
struct Recent {
    /// Each has one model.
    isa: Option<&'static Isa>,
    /// By the word without its control field: its place in `rows`.
    places: HashMap<u128, usize>,
    rows: Timed,
}

thread_local! {
    static RECENT: RefCell<Recent> = RefCell::default();
}

impl Recent {
    /// Few enough to stay in the processor's cache.
    const MOST: usize = 8192;

    fn add_rows(&mut self, model: &Model, isa: &'static Isa, words: &[u128], timed: &mut Timed) {
        let (first_timing, first_access) = (timed.timings.len(), timed.accesses.len());
        for &word in words {
            if self.places.len() >= Self::MOST || !self.isa.is_some_and(|known| std::ptr::eq(known, isa)) {
                self.isa = Some(isa);
                self.places.clear();
                self.rows.truncate(0, 0);
            }
            let place = match self.places.entry(word & !(Control::MASK | Control::REUSE)) {
                Entry::Occupied(known) => *known.get(),
                Entry::Vacant(_) if Model::is_timed_with_others(isa.decode(word)) => {
                    timed.truncate(first_timing, first_access);
                    let code: Vec<_> = words.iter().map(|&word| isa.decode(word)).collect();
                    return add_rows(model, &code, timed);
                }
                Entry::Vacant(new) => {
                    add_rows(model, &[isa.decode(word)], &mut self.rows);
                    *new.insert(self.rows.timings.len() - 1)
                }
            };
            timed.copy_rows(&self.rows, place..place + 1);
        }
    }
}

fn add_rows(model: &Model, code: &[Instruction<'_>], Timed { timings, accesses, .. }: &mut Timed) {
    model.describe(code, |instruction, timing, uses| {
        let (guard, first) = (instruction.guard(), accesses.len());
        accesses.extend(uses.iter().map(|access| abi::Access {
            reg: register(access.file, access.number),
            kind: access.kind,
            flags: bits([
                (access.is_write, abi::ACCESS_WRITES),
                (access.is_late, abi::ACCESS_IS_LATE),
                (access.is_doubtful, abi::ACCESS_IS_DOUBTFUL),
            ]),
            reuse: access.reuse.map_or(0, |place| 1 << place),
            settles: model.latencies.settled[usize::from(access.kind)],
        }));
        let (limited_scoreboard, limit) =
            timing.limit.unwrap_or((NO_SCOREBOARD, timing.batch_limit.unwrap_or(0)));
        timings.push(abi::Timing {
            flags: bits([
                (timing.is_covered, abi::TIMING_IS_COVERED),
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
                (timing.orders_others, abi::TIMING_ORDERS_OTHERS),
                (timing.uses_tensor_memory, abi::TIMING_IS_UNCONFIRMED),
                (timing.is_batched, abi::TIMING_IS_BATCHED),
                (timing.ends_batch, abi::TIMING_ENDS_BATCH),
                (timing.batch_limit.is_some(), abi::TIMING_AWAITS_BATCHES),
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
            operation: timing.operation.into(),
            listed_scoreboards: timing.listed_scoreboards,
        });
    });
}

//! `verify`: looks for hazards in machine code.
//!
//! It shares the host's model with the passes that schedule, and nothing else. They keep a state for each block; this
//! follows each producer alone, along every path, until it is known to be done.

mod batches;
mod code;
mod late;
mod reuse;
mod timed;

use warpld_plugin::abi::{self, Descriptor};
use warpld_plugin::{Info, Link, Pass, Result};

use code::Code;

const HAZARD: Descriptor<'static> = Descriptor::new(
    "hazard",
    abi::SEVERITY_DEFERRED_ERROR,
    "An instruction may issue before an earlier one is done with a register, so the result would depend on timing. \
     After a pass that edits code, use --pipeline reschedule or conservative. disable = [\"verify\"] in a pipeline file turns the check off.",
);
const UNCHECKED: Descriptor<'static> = Descriptor::new(
    "unchecked",
    abi::SEVERITY_REMARK,
    "The timing model does not cover this instruction, or it jumps to places that are not known, so \
     nothing is followed from it or past it.",
);

/// What may go wrong between two instructions.
struct Hazard {
    producer: usize,
    consumer: usize,
    /// Completes "the consumer ...", and is followed by the producer.
    what: String,
    remedy: String,
}

/// See the crate.
pub struct Verify;

impl Pass for Verify {
    const INFO: Info = Info::for_each_function("verify", "Checks the code for hazards")
        .consults(&[abi::Fact::SCHEDULE])
        .emits(&[HAZARD, UNCHECKED]);

    fn run(link: &Link<'_>) -> Result {
        let function = link.function();
        let name = || link.functions()[function].name;
        let code = Code::new(link);
        for Hazard { producer, consumer, what, remedy } in find_hazards(&code) {
            let (earlier, later) = (describe(link, producer), describe(link, consumer));
            let text = format!("hazard in '{}': {later} {what} {earlier}\n{remedy}", name());
            link.emit_at(HAZARD, function, offset_of(consumer), text);
        }
        // The host counts these even where it does not show them.
        if let Some(index) = code.first_dead_end() {
            let text = format!("in '{}', {} is not checked", name(), describe(link, index));
            link.emit_at(UNCHECKED, function, offset_of(index), text);
        }
        Ok(())
    }
}

/// In the order of their consumers, and for each pair of instructions only the first that a check finds.
fn find_hazards(code: &Code<'_>) -> Vec<Hazard> {
    let mut hazards = Vec::new();
    late::check(code, &mut hazards);
    batches::check(code, &mut hazards);
    reuse::check(code, &mut hazards);
    timed::check(code, &mut hazards);
    hazards.sort_by_key(|hazard| (hazard.consumer, hazard.producer));
    hazards.dedup_by_key(|hazard| (hazard.consumer, hazard.producer));
    hazards
}

fn offset_of(index: usize) -> u64 {
    (index * size_of::<abi::Word>()) as u64
}

/// As in `'MOV R0, RZ' at 0x40`.
fn describe(link: &Link<'_>, index: usize) -> String {
    let word = link.words(link.function())[index as u32];
    format!("'{}' at {:#x}", link.print(word, index as u32), offset_of(index))
}

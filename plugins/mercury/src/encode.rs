//! `encode`: makes sure that what passes have left can be issued by the hardware, and reports on it.

use warpld_plugin::abi::{self, Control, Descriptor, Setting};
use warpld_plugin::{Info, Link, Pass, Result};

use crate::hardware::{DRAINING_STALL, LONGEST_STAY, SCOREBOARDS};
use crate::report::{self, REPORT};
use crate::statistics::COST;
use crate::{assumes, decode, knobs, offset_of};

const ILLEGAL: Descriptor<'static> = Descriptor::new(
    "illegal-control",
    abi::SEVERITY_ERROR,
    "A pass has given an instruction a scoreboard that the hardware does not have. They are numbered from 0 to 5.",
);

/// MercGenerateSassUCode.
pub struct Encode;

impl Pass for Encode {
    const INFO: Info =
        Info::for_each_function("encode", "Gives each instruction a control field that can be encoded")
            .options(&[Setting::new("folder", abi::TYPE_PATH, "Where MercuryEncodeNewWorkerFiles writes")
                .or("warpld-functions")])
            .knobs(&[
                knobs::DUMP_BINARY,
                knobs::DUMP_COUNTS,
                knobs::GENERATE,
                knobs::STATISTICS,
                knobs::WORKER_FILES,
            ])
            .consults(&[abi::Fact::SCHEDULE, COST, decode::INPUT, assumes::IN_FLIGHT])
            .emits(&[ILLEGAL, REPORT]);

    fn run(link: &Link<'_>) -> Result {
        let function = link.function();
        let mut controls = link.controls(function);
        for (index, timing) in link.timings(function).instructions.iter().enumerate() {
            if timing.has(abi::TIMING_IS_COVERED) {
                check_scoreboards(link, index, controls[index]);
                drop_forbidden_hints(&mut controls[index]);
            }
        }
        if knobs::is_on(link, knobs::GENERATE) {
            link.set_controls(function, &controls);
        } else {
            restore_input(link)?;
        }
        report::on_request(link, &controls)
    }
}

/// Of the numbers that the field can hold, only the one after the last scoreboard means nothing.
fn check_scoreboards(link: &Link<'_>, index: usize, control: Control) {
    if control.write == SCOREBOARDS || control.read == SCOREBOARDS {
        let function = link.function();
        let name = link.functions()[function].name;
        let offset = offset_of(index);
        let message = format!("offset {offset:#x} of '{name}' names scoreboard {SCOREBOARDS}");
        link.emit_at(ILLEGAL, function, offset, message);
    }
}

/// Staying and reuse are only hints, so they yield to the stall.
fn drop_forbidden_hints(control: &mut Control) {
    if control.stall == DRAINING_STALL || control.stays != 0 && control.stall > LONGEST_STAY {
        control.stays = 0;
        control.reuse = 0;
    }
}

/// Ends a dry run, by putting back the words that `decode` saw.
fn restore_input(link: &Link<'_>) -> Result {
    let function = link.function();
    let input = link.fact(decode::INPUT, function).as_chunks().0;
    if input.len() != link.words(function).len() {
        let name = link.functions()[function].name;
        let why = "more than its control fields changed after decode";
        return Err(format!("a dry run cannot put '{name}' back, since {why}").into());
    }
    for (index, &bytes) in (0..).zip(input) {
        link.replace_word(function, index, u128::from_le_bytes(bytes).into());
    }
    Ok(())
}

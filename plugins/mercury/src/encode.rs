//! `encode`: makes sure that what passes have left can be issued by the hardware, and reports on it.

use std::collections::BTreeMap;
use std::path::Path;

use warpld_plugin::abi::{self, Descriptor, Setting, Word};
use warpld_plugin::{Info, Link, Pass, Result};

use crate::body::Body;
use crate::statistics::{COST, Change, Cost};
use crate::{assumes, decode, knobs, offset_of};

const ILLEGAL: Descriptor<'static> = Descriptor::new(
    "illegal-control",
    abi::SEVERITY_ERROR,
    "A pass has given an instruction a scoreboard that the hardware does not have. They are numbered from 0 to 5.",
);
const REPORT: Descriptor<'static> =
    Descriptor::new("report", abi::SEVERITY_INFO, "Statistics or a dump that a knob has asked for.");
const SCOREBOARDS: u8 = 6;
const STALLS_THAT_STAY: std::ops::RangeInclusive<u8> = 1..=11;
const LONGEST_FILE_NAME: usize = 200;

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
        let (name, mut controls) = (link.functions()[function].name, link.controls(function));
        for ((index, control), timing) in
            controls.iter_mut().enumerate().zip(link.timings(function).instructions)
        {
            if !timing.has(abi::TIMING_IS_COVERED) {
                continue;
            }
            if [control.write, control.read].contains(&SCOREBOARDS) {
                let offset = offset_of(index);
                link.emit_at(
                    ILLEGAL,
                    function,
                    offset,
                    format!("offset {offset:#x} of '{name}' names scoreboard {SCOREBOARDS}"),
                );
            }
            // Staying and reuse are only hints, so they yield to the stall.
            if control.stays != 0 && !STALLS_THAT_STAY.contains(&control.stall) || control.stall == 0 {
                (control.stays, control.reuse) = (0, 0);
            }
        }
        if knobs::is_on(link, knobs::GENERATE) {
            link.set_controls(function, &controls);
        } else {
            let input = link.fact(decode::INPUT, function).as_chunks().0;
            if input.len() != controls.len() {
                return Err(format!("a dry run cannot put '{name}' back, since more than its control fields changed after decode").into());
            }
            (0..).zip(input).for_each(|(index, &bytes)| {
                link.replace_word(function, index, u128::from_le_bytes(bytes).into())
            });
        }
        let words = || {
            link.words(function)
                .iter()
                .zip(&controls)
                .map(|(&word, &control)| link.with_control(word, control))
        };
        report(link, words)
    }
}

fn report<W: Iterator<Item = Word>>(link: &Link<'_>, words: impl Fn() -> W) -> Result {
    let function = link.function();
    let name = link.functions()[function].name;
    if knobs::is_on(link, knobs::STATISTICS) {
        let (after, assumed) = (Cost::of(&Body::new(link)), link.fact(assumes::IN_FLIGHT, function).len());
        let change = Change(Cost::from_bytes(link.fact(COST, function)).unwrap_or(after), after);
        link.emit(REPORT, format!("'{name}': {change}, {assumed} bytes of assumes"));
    }
    if knobs::is_on(link, knobs::DUMP_COUNTS) {
        let mut counts = BTreeMap::<_, u32>::new();
        link.instructions(function)
            .iter()
            .for_each(|instruction| *counts.entry(instruction.mnemonic.to_string()).or_default() += 1);
        let list: Vec<_> = counts
            .iter()
            .map(|(mnemonic, count)| {
                format!("{} {count}", if mnemonic.is_empty() { "unknown" } else { mnemonic })
            })
            .collect();
        link.emit(REPORT, format!("'{name}': {}", list.join(", ")));
    }
    if knobs::is_on(link, knobs::DUMP_BINARY) {
        let lines = words()
            .enumerate()
            .map(|(index, word)| format!("\n{:04x}: {:032x}", offset_of(index), u128::from(word)));
        link.emit(REPORT, format!("'{name}':{}", lines.collect::<String>()));
    }
    if knobs::is_on(link, knobs::WORKER_FILES) {
        let folder = link.option("folder").as_path().unwrap_or(Path::new(""));
        let plain =
            name.get().iter().map(|&byte| if byte.is_ascii_alphanumeric() { byte.into() } else { '_' });
        let path =
            folder.join(format!("{function}-{}.sass", plain.take(LONGEST_FILE_NAME).collect::<String>()));
        let text: String = words()
            .zip(0..)
            .map(|(word, index)| link.print_exactly(word, index).unwrap_or_default() + "\n")
            .collect();
        let written = std::fs::create_dir_all(folder).and_then(|()| std::fs::write(&path, text));
        written.map_err(|error| format!("could not write '{}': {error}", path.display()))?;
    }
    Ok(())
}

//! `decode`: finds out whether the host understands each function's code.

use warpld_plugin::abi::{self, Descriptor, Fact};
use warpld_plugin::{Info, Link, Pass, Result};

use crate::body::Body;
use crate::statistics::{COST, Cost};
use crate::{knobs, offset_of};

/// For a dry run: the function's words as they came, each with its lowest byte first.
pub const INPUT: Fact<'static> = Fact::new("input-words", 1);
const UNKNOWN: Descriptor<'static> = Descriptor::new(
    "unknown-instruction",
    abi::SEVERITY_REMARK,
    "warpld's tables do not describe this word. It is kept as it is and counts as using every register, and the function's code cannot move.",
);
const MISMATCH: Descriptor<'static> = Descriptor::new(
    "round-trip",
    abi::SEVERITY_ERROR,
    "An instruction's text does not assemble to its bits again. This is a bug in warpld's tables; please report it.",
);

/// MercEncodeAndDecode.
pub struct Decode;

impl Pass for Decode {
    const INFO: Info =
        Info::for_each_function("decode", "Decodes each function, and says which are wholly understood")
            .knobs(&[
                knobs::ENCODE_DECODE,
                knobs::GENERATE,
                knobs::STATISTICS,
                knobs::REFUSED[0],
                knobs::REFUSED[1],
            ])
            .provides(&[COST])
            .assumes(&[INPUT])
            .emits(&[UNKNOWN, MISMATCH]);

    fn run(link: &Link<'_>) -> Result {
        let function = link.function();
        if let Some(knob) = knobs::REFUSED.into_iter().find(|&knob| knobs::value(link, knob).is_some()) {
            return refuse(link, knob);
        }
        if knobs::is_on(link, knobs::STATISTICS) {
            link.set_fact(COST, function, &Cost::of(&Body::new(link)).to_bytes());
        }
        if !knobs::is_on(link, knobs::GENERATE) {
            let bytes: Vec<_> =
                link.words(function).iter().flat_map(|&word| u128::from(word).to_le_bytes()).collect();
            link.set_fact(INPUT, function, &bytes);
        }
        if link.is_shown(UNKNOWN) {
            report_first_unknown(link);
        }
        if knobs::is_on(link, knobs::ENCODE_DECODE) {
            check_round_trips(link);
        }
        Ok(())
    }
}

/// Fails for the first live function alone, so that the link has one such error.
fn refuse(link: &Link<'_>, knob: knobs::Knob) -> Result {
    let first_live = link.functions().iter().position(|row| row.flags & abi::IS_LIVE != 0);
    if first_live != Some(link.function() as usize) {
        return Ok(());
    }
    let name = knob.name;
    Err(format!(
        "the knob {name} concerns only a compiler's instruction selection, which is over before a link"
    )
    .into())
}

fn report_first_unknown(link: &Link<'_>) {
    let function = link.function();
    for (index, instruction) in link.instructions(function).with_ids() {
        if instruction.flags & abi::INSTRUCTION_IS_KNOWN == 0 {
            let name = link.functions()[function].name;
            let text = link.print(link.words(function)[index], index);
            let offset = offset_of(index as usize);
            link.emit_at(UNKNOWN, function, offset, format!("'{name}' has '{text}' at offset {offset:#x}"));
            return;
        }
    }
}

fn check_round_trips(link: &Link<'_>) {
    let function = link.function();
    let name = link.functions()[function].name;
    for (index, &word) in link.words(function).with_ids() {
        let assembled = link.print_exactly(word, index).and_then(|text| link.assemble(&text, index).ok());
        if assembled != Some(word) {
            let text = link.print(word, index);
            let offset = offset_of(index as usize);
            let message = format!("'{text}' at offset {offset:#x} of '{name}' does not assemble to its bits");
            link.emit_at(MISMATCH, function, offset, message);
        }
    }
}

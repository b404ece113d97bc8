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
            let is_first = link.functions().iter().position(|row| row.flags & abi::IS_LIVE != 0)
                == Some(function as usize);
            let why = format!(
                "the knob {} concerns only a compiler's instruction selection, which is over before a link",
                knob.name
            );
            return if is_first { Err(why.into()) } else { Ok(()) };
        }
        if knobs::is_on(link, knobs::STATISTICS) {
            link.set_fact(COST, function, &Cost::of(&Body::new(link)).to_bytes());
        }
        if !knobs::is_on(link, knobs::GENERATE) {
            let bytes: Vec<_> =
                link.words(function).iter().flat_map(|&word| u128::from(word).to_le_bytes()).collect();
            link.set_fact(INPUT, function, &bytes);
        }
        let (name, words) = (link.functions()[function].name, link.words(function));
        let is_unknown = |(_, instruction): &(_, &abi::Instruction<'_>)| {
            instruction.flags & abi::INSTRUCTION_IS_KNOWN == 0
        };
        if let Some((index, _)) =
            link.is_shown(UNKNOWN).then(|| link.instructions(function).with_ids().find(is_unknown)).flatten()
        {
            let offset = offset_of(index as usize);
            link.emit_at(
                UNKNOWN,
                function,
                offset,
                format!("'{name}' has '{}' at offset {offset:#x}", link.print(words[index], index)),
            );
        }
        let checks = knobs::is_on(link, knobs::ENCODE_DECODE);
        for (index, &word) in words.with_ids().take_while(|_| checks) {
            if link.print_exactly(word, index).and_then(|text| link.assemble(&text, index).ok()) != Some(word)
            {
                let offset = offset_of(index as usize);
                let text = format!(
                    "'{}' at offset {offset:#x} of '{name}' does not assemble to its bits",
                    link.print(word, index)
                );
                link.emit_at(MISMATCH, function, offset, text);
            }
        }
        Ok(())
    }
}

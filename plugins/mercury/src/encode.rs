//! `encode`: makes sure that what passes have left can be issued by the hardware.

use warpld_plugin::abi::{self, Control, Descriptor, Word};
use warpld_plugin::{Info, Link, Pass, Result};

const ILLEGAL: Descriptor<'static> = Descriptor::new(
    "illegal-control",
    abi::SEVERITY_ERROR,
    "A pass has given an instruction a scoreboard that the hardware does not have. They are numbered from 0 to 5.",
);
const SCOREBOARDS: u8 = 6;
const STALLS_THAT_STAY: std::ops::RangeInclusive<u8> = 1..=11;
const REUSE_FLAGS: u128 = 0xf << 122;

/// MercGenerateSassUCode.
pub struct Encode;

impl Pass for Encode {
    const INFO: Info =
        Info::for_each_function("encode", "Gives each instruction a control field that can be encoded")
            .emits(&[ILLEGAL]);

    fn run(link: &Link<'_>) -> Result {
        let function = link.function();
        for (index, instruction) in link
            .instructions(function)
            .with_ids()
            .filter(|(_, known)| known.flags & abi::INSTRUCTION_IS_KNOWN != 0)
        {
            let control = instruction.control;
            if [control.write, control.read].contains(&SCOREBOARDS) {
                let (name, offset) =
                    (link.functions()[function].name, u64::from(index) * size_of::<Word>() as u64);
                link.emit_at(
                    ILLEGAL,
                    function,
                    offset,
                    format!("offset {offset:#x} of '{name}' names scoreboard {SCOREBOARDS}"),
                );
            }
            // Staying and reuse are only hints, so they yield to the stall.
            if control.stays != 0 && !STALLS_THAT_STAY.contains(&control.stall)
                || control.stall == 0 && u128::from(instruction.word) & REUSE_FLAGS != 0
            {
                let without_reuse = Word::from(u128::from(instruction.word) & !REUSE_FLAGS);
                link.replace_word(
                    function,
                    index,
                    link.with_control(without_reuse, Control { stays: 0, ..control }),
                );
            }
        }
        Ok(())
    }
}

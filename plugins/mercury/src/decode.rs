//! `decode`: finds out whether the host understands each function's code.

use warpld_plugin::abi::{self, Descriptor, Fact, Setting};
use warpld_plugin::{Info, Link, Pass, Result};

/// One byte, which is 1 if all of a function's instructions are known.
const DECODED: Fact<'static> = Fact::new("decoded", 1);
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
            .options(&[Setting::new(
                "self-check",
                abi::TYPE_BOOL,
                "Print and assemble each instruction, and compare the bits",
            )
            .or("false")])
            .provides(&[DECODED])
            .emits(&[UNKNOWN, MISMATCH]);

    fn run(link: &Link<'_>) -> Result {
        let (function, checks) = (link.function(), link.option("self-check").as_bool() == Some(true));
        let (name, mut is_known) = (link.functions()[function].name, true);
        for (index, instruction) in link.instructions(function).with_ids() {
            let (word, offset) = (instruction.word, u64::from(index) * size_of::<abi::Word>() as u64);
            if instruction.flags & abi::INSTRUCTION_IS_KNOWN == 0 && std::mem::take(&mut is_known) {
                link.emit_at(
                    UNKNOWN,
                    function,
                    offset,
                    format!("'{name}' has '{}' at offset {offset:#x}", link.print(word, index)),
                );
            }
            if checks
                && link.print_exactly(word, index).and_then(|text| link.assemble(&text, index).ok())
                    != Some(word)
            {
                link.emit_at(
                    MISMATCH,
                    function,
                    offset,
                    format!(
                        "'{}' at offset {offset:#x} of '{name}' does not assemble to its bits",
                        link.print(word, index)
                    ),
                );
            }
        }
        link.set_fact(DECODED, function, &[is_known.into()]);
        Ok(())
    }
}

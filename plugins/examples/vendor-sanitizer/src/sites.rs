//! Numbers the calls of the hooks, and has each call pass its number.

use std::fmt::Write;

use warpld_plugin::abi::{self, Descriptor};
use warpld_plugin::{Link, Result};

pub const UNNUMBERED: Descriptor<'static> = Descriptor::new(
    "unnumbered",
    abi::SEVERITY_WARNING,
    "Code cannot be inserted here, so reports from this function will not name a place.",
);
const HOOKS: [&str; 4] = ["acme_global", "acme_shared", "acme_local", "__cuda_sanitizer_memcheck_generic"];
/// A pointer has 15 bits to spare, which are the highest of R5.
const MOST_FREES: usize = 0x7fff;
const TAG_SHIFT: usize = 17;

/// A line for each site from 1 on, with its function's id and its place.
pub fn number(link: &Link<'_>) -> Result<String> {
    let mut calls = Vec::new();
    for (id, function) in link.functions().with_ids() {
        // The generic hook hands on the number that it is given.
        if function.flags & abi::IS_LIVE == 0 || function.name.get().starts_with(b"__cuda_sanitizer") {
            continue;
        }
        let (words, before) = (link.words(id), calls.len());
        for relocation in link.relocations(function.section).iter() {
            let (callee, index) =
                (link.symbols()[relocation.symbol].name.to_string(), relocation.offset as u32 / 16);
            if (callee == "acme_free" || HOOKS.contains(&&*callee))
                && link.decode(&[words[index]])[0].flow == abi::FLOW_CALL
            {
                calls.push((callee != "acme_free", id, index));
            }
        }
        if let Some(why) = (calls.len() > before).then(|| link.why_immovable(id)).flatten() {
            link.emit(UNNUMBERED, format!("'{}': {why}", function.name));
            calls.truncate(before);
        }
    }
    calls.sort_unstable();

    let mut lines = String::new();
    for (number, (is_hook, function, index)) in (1..).zip(calls) {
        // The call's own guard keeps the registers as they are where it is skipped.
        let call = link.print(link.words(function)[index], index);
        let guard = call.split(' ').next().filter(|word| word.starts_with('@')).unwrap_or_default();
        let code = match number {
            _ if is_hook => format!("{guard} MOV R6, {number:#x}\n{guard} MOV R7, RZ"),
            ..=MOST_FREES => format!("{guard} LOP3.LUT R5, R5, {:#x}, RZ, 0xfc, !PT", number << TAG_SHIFT),
            _ => String::new(),
        };
        link.insert(
            function,
            index,
            abi::PLACE_BEFORE,
            &link
                .assemble_lines(&format!("NOP ; {{stall=1}}\nNOP ; {{stall=15 wait=0,1,2,3,4,5}}\n{code}"))?,
        );
        let name = link.demangle(link.functions()[function].name);
        let place = link
            .locate(function, u64::from(index) * 16)
            .map_or_else(|| name.clone(), |line| format!("{line} in {name}"));
        writeln!(lines, "{function} {}", place.replace('\n', " "))?;
    }
    Ok(lines)
}

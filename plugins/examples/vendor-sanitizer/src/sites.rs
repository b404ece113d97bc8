//! Numbers the calls of the hooks, and has each call pass its number.

use std::fmt::Write;

use warpld_plugin::abi::Descriptor;
use warpld_plugin::{Flow, Function, Link, Place, Result, Severity};

pub const UNNUMBERED: Descriptor<'static> = Descriptor::of(
    Severity::Warning,
    "unnumbered",
    "Code cannot be inserted here, so reports from this function will not name a place.",
);
const HOOKS: [&str; 4] = ["acme_global", "acme_shared", "acme_local", "__cuda_sanitizer_memcheck_generic"];
/// A pointer has 15 bits to spare, which are the highest of R5.
const MOST_FREES: usize = 0x7fff;
const TAG_SHIFT: usize = 17;

/// A call of a hook, or of `free`.
struct Site<'l> {
    is_hook: bool,
    function: Function<'l>,
    index: u32,
}

fn sites_in<'l>(link: &Link<'_>, function: Function<'l>) -> Vec<Site<'l>> {
    let (words, mut sites) = (function.words(), Vec::new());
    for (index, callee) in function.references() {
        let name = callee.to_string();
        let is_hook = HOOKS.contains(&&*name);
        if (is_hook || name == "acme_free") && link.decode(&[words[index]])[0].flow() == Flow::Call {
            sites.push(Site { is_hook, function, index });
        }
    }
    sites
}

/// A line for each site from 1 on, with its function's id and its place.
pub fn number(link: &Link<'_>) -> Result<String> {
    let mut sites = Vec::new();
    // The generic hook hands on the number that it is given.
    for function in
        link.live_functions().filter(|function| !function.name().get().starts_with(b"__cuda_sanitizer"))
    {
        let found = sites_in(link, function);
        if !found.is_empty()
            && let Some(why) = function.why_immovable()
        {
            link.emit(UNNUMBERED, format!("'{function}': {why}"));
            continue;
        }
        sites.extend(found);
    }
    // The calls of `free` come first, since they have room for small numbers only.
    sites.sort_unstable_by_key(|site| (site.is_hook, site.function.id(), site.index));

    let mut lines = String::new();
    for (number, Site { is_hook, function, index }) in (1..).zip(sites) {
        // The call's own guard keeps the registers as they are where it is skipped.
        let call = link.print(function.words()[index], index);
        let guard = call.split(' ').next().filter(|word| word.starts_with('@')).unwrap_or_default();
        let mut code = String::from("NOP ; {stall=1}\nNOP ; {stall=15 wait=0,1,2,3,4,5}\n");
        if is_hook {
            write!(code, "{guard} MOV R6, {number:#x}\n{guard} MOV R7, RZ")?;
        } else if number <= MOST_FREES {
            write!(code, "{guard} LOP3.LUT R5, R5, {:#x}, RZ, 0xfc, !PT", number << TAG_SHIFT)?;
        }
        function.insert(index, Place::Before, &link.assemble_lines(&code)?);

        let name = link.demangle(function.name());
        let place = function.locate(index).map_or_else(|| name.clone(), |line| format!("{line} in {name}"));
        writeln!(lines, "{} {}", function.id().0, place.replace('\n', " "))?;
    }
    Ok(lines)
}

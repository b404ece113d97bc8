//! Chooses which of a fatbin's entries to link.

use cubin::arch::Variant;
use cubin::fatbin::{Entry, Kind};
use cubin::{Arch, Release};

/// The entry with the highest architecture that fits. At equal numbers machine code beats PTX, and
/// a suffixed architecture beats the plain one. `release` is slow to find out, and seldom matters.
pub fn best_entry<'e, 'a>(
    entries: &'e [Entry<'a>],
    target: Arch,
    release: impl Fn() -> Release,
) -> Option<&'e Entry<'a>> {
    let fits = |entry: &&Entry<'_>| {
        let is_more_specific = entry.arch.variant == Variant::Specific && target.variant != Variant::Specific;
        match entry.kind {
            Kind::CUBIN => {
                entry.arch.code_fits(target)
                    && (!is_more_specific || release().conventions().picks_specific_code)
            }
            Kind::PTX => entry.arch.ptx_fits(target) && !is_more_specific,
            _ => false,
        }
    };
    // Reversed, so that the first of equals wins.
    entries
        .iter()
        .rev()
        .filter(fits)
        .max_by_key(|entry| (entry.arch.number, entry.kind == Kind::CUBIN, entry.arch.variant))
}

/// An entry of an unknown kind that may hold code for the target, and may be better than `best`.
pub fn unknown_rival<'e, 'a>(
    entries: &'e [Entry<'a>],
    best: Option<&Entry<'_>>,
    target: Arch,
) -> Option<&'e Entry<'a>> {
    let best_number = best.map_or(0, |entry| entry.arch.number);
    entries.iter().find(|entry| {
        let number = entry.arch.number;
        entry.kind.name().is_none() && (number == 0 || best_number < number && number <= target.number)
    })
}

/// The LTO IR with the highest architecture that fits.
pub fn best_ir<'e, 'a>(entries: &'e [Entry<'a>], target: Arch) -> Option<&'e Entry<'a>> {
    entries
        .iter()
        .rev()
        .filter(|entry| entry.kind == Kind::LTO_IR && entry.arch.ptx_fits(target))
        .max_by_key(|entry| entry.arch)
}

/// What the entries were built for, as nvcc's options name it.
pub fn describe(entries: &[Entry<'_>]) -> String {
    let names = entries.iter().map(|entry| match entry.kind {
        Kind::CUBIN => entry.arch.to_string(),
        Kind::PTX => entry.arch.to_string().replace("sm_", "compute_"),
        Kind::LTO_IR => entry.arch.to_string().replace("sm_", "lto_"),
        other => format!("an entry of the unknown kind {other}"),
    });
    names.collect::<Vec<_>>().join(", ")
}

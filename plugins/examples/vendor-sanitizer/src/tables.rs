//! Writes the tables that `runtime/checks.h` describes.

use std::collections::{BTreeMap, HashSet};

use warpld_plugin::abi::{self, Pointer};
use warpld_plugin::{Link, Result};

const HEADER_SIZE: usize = 16;
const EXTENT_SIZE: usize = 24;
const SITE_SIZE: usize = 20;

struct Extent {
    start: u64,
    size: u64,
    symbol: u32,
}

/// For each function, the places in `Link::kernels` of those that can call it.
fn reaching_kernels(link: &Link<'_>) -> Vec<Vec<u32>> {
    let mut reach = vec![Vec::new(); link.functions().len()];
    for (place, kernel) in link.kernels().with_ids() {
        let (mut pending, mut seen) = (vec![kernel.function], HashSet::from([kernel.function]));
        while let Some(function) = pending.pop() {
            reach[function as usize].push(place);
            let calls = link.calls(function).iter().filter(|call| call.kind != abi::CALL_ADDRESS_USE);
            let callees = calls
                .map(|call| link.symbols()[call.symbol])
                .filter(|callee| callee.function != abi::NONE && callee.flags & abi::IS_KERNEL == 0);
            pending.extend(callees.map(|callee| callee.function).filter(|&callee| seen.insert(callee)));
        }
    }
    reach
}

/// The shared variables of some kernels, and the least of their static sizes.
fn shared_memory(link: &Link<'_>, kernels: &[u32]) -> (Vec<Extent>, u64) {
    let (mut extents, mut ends) = (Vec::new(), vec![0; kernels.len()]);
    for (row, variable) in link.shared_variables().with_ids() {
        let users: Vec<_> =
            link.shared_users(row).iter().filter_map(|user| kernels.binary_search(user).ok()).collect();
        users.iter().for_each(|&user| ends[user] = (variable.offset + variable.size).max(ends[user]));
        if !users.is_empty() && link.symbols()[variable.symbol].name.get() != b"acme_anchor" {
            extents.push(Extent { start: variable.offset, size: variable.size, symbol: variable.symbol });
        }
    }
    (extents, ends.into_iter().min().unwrap_or(0))
}

/// `sites` is what `sites::number` gave.
pub fn build(link: &Link<'_>, sites: &str) -> Result<(Vec<u8>, Vec<Pointer>)> {
    let is_checked = |&(id, symbol): &(u32, &abi::Symbol<'_>)| {
        (symbol.kind, symbol.space, symbol.definition) == (abi::SYMBOL_VARIABLE, abi::SPACE_GLOBAL, id)
            && symbol.section != abi::NONE
            && symbol.flags & abi::IS_MANAGED == 0
            && ![&b"acme_"[..], b"$", b"__"].iter().any(|own| symbol.name.get().starts_with(own))
    };
    let mut extents: Vec<_> = link
        .symbols()
        .with_ids()
        .filter(is_checked)
        .map(|(symbol, row)| Extent { start: 0, size: row.size, symbol })
        .collect();
    let (global_count, reach, all): (_, _, Vec<_>) =
        (extents.len(), reaching_kernels(link), (0..link.kernels().len() as u32).collect());

    let mut places = vec![("an unknown place", &all)];
    for (function, place) in sites.lines().filter_map(|line| line.split_once(' ')) {
        places.push((place, &reach[function.parse::<usize>()?]));
    }
    // Sites that the same kernels reach share a list.
    let mut groups = BTreeMap::new();
    for &(_, kernels) in &places {
        groups.entry(kernels).or_insert_with(|| {
            let ((own, dynamic_start), first) = (shared_memory(link, kernels), extents.len() - global_count);
            let names: Vec<_> = kernels
                .iter()
                .map(|&place| link.demangle(link.functions()[link.kernels()[place].function].name))
                .collect();
            let row = (names.join(" or "), [first as u32, own.len() as u32, dynamic_start as u32]);
            extents.extend(own);
            row
        });
    }

    let (start, mut strings, mut known) =
        (HEADER_SIZE + EXTENT_SIZE * extents.len() + SITE_SIZE * places.len(), Vec::new(), BTreeMap::new());
    let mut string = |text: &str| {
        *known.entry(text.to_owned()).or_insert_with(|| {
            strings.extend(text.bytes().chain([0]));
            (start + strings.len() - text.len() - 1) as u32
        })
    };
    let anchor = link
        .shared_variables()
        .iter()
        .find(|variable| link.symbols()[variable.symbol].name.get() == b"acme_anchor");
    let header = [
        global_count,
        extents.len() - global_count,
        places.len(),
        anchor.map_or(0, |variable| variable.offset as usize),
    ];
    let mut bytes: Vec<u8> = header.into_iter().flat_map(|number| (number as u32).to_le_bytes()).collect();
    let mut pointers = Vec::new();
    for (place, extent) in extents.iter().enumerate() {
        pointers.extend(
            (place < global_count).then_some(Pointer { offset: bytes.len() as u64, symbol: extent.symbol }),
        );
        let name = string(&link.demangle(link.symbols()[extent.symbol].name));
        bytes.extend([extent.start, extent.size, name.into()].into_iter().flat_map(u64::to_le_bytes));
    }
    for (place, kernels) in places {
        let (names, shared) = &groups[kernels];
        bytes.extend(
            [string(place), string(names)].iter().chain(shared).flat_map(|number| number.to_le_bytes()),
        );
    }
    bytes.append(&mut strings);
    Ok((bytes, pointers))
}

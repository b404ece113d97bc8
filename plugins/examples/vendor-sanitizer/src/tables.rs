//! Writes the tables that `runtime/checks.h` describes.

use std::collections::{BTreeMap, HashMap, HashSet};

use warpld_plugin::abi::{self, Pointer};
use warpld_plugin::{CallKind, FunctionId, Kernel, Link, Result, Space, Symbol, SymbolId, SymbolKind};

const HEADER_SIZE: usize = 16;
const EXTENT_SIZE: usize = 24;
const SITE_SIZE: usize = 20;
/// The runtime's own shared variable, from whose address it works out those of the others.
const ANCHOR: &[u8] = b"acme_anchor";

struct Extent<'l> {
    start: u64,
    size: u64,
    symbol: Symbol<'l>,
}

/// What the sites that the same kernels reach have in common.
struct Group {
    kernel_names: String,
    first_extent: u32,
    extent_count: u32,
    dynamic_start: u32,
}

/// The names at the end of the tables, each stored once.
struct Strings {
    start: usize,
    bytes: Vec<u8>,
    offsets: HashMap<String, u32>,
}

impl Strings {
    fn offset(&mut self, text: &str) -> u32 {
        *self.offsets.entry(text.to_owned()).or_insert_with(|| {
            let offset = self.start + self.bytes.len();
            self.bytes.extend(text.bytes().chain([0]));
            offset as u32
        })
    }
}

/// For each function, the places in `kernels` of those that can call it.
fn reaching_kernels(kernels: &[Kernel<'_>]) -> HashMap<FunctionId, Vec<u32>> {
    let mut reach: HashMap<_, Vec<_>> = HashMap::new();
    for (place, kernel) in (0..).zip(kernels) {
        let (mut pending, mut seen) = (vec![kernel.function], HashSet::from([kernel.function.id()]));
        while let Some(function) = pending.pop() {
            reach.entry(function.id()).or_default().push(place);
            for (kind, symbol) in function.calls() {
                if let Some(callee) = symbol.function()
                    && kind != CallKind::AddressUse
                    && !callee.is_kernel()
                    && seen.insert(callee.id())
                {
                    pending.push(callee);
                }
            }
        }
    }
    reach
}

fn symbol_of<'l>(link: &'l Link<'_>, variable: &abi::SharedVariable) -> Symbol<'l> {
    link.symbol_with(SymbolId(variable.symbol)).expect("each shared variable has a symbol")
}

/// The shared variables of some kernels, and the least of their static sizes.
fn shared_memory<'l>(link: &'l Link<'_>, kernels: &[u32]) -> (Vec<Extent<'l>>, u64) {
    let (mut extents, mut ends) = (Vec::new(), vec![0; kernels.len()]);
    for (row, variable) in link.shared_variables().with_ids() {
        let mut is_used = false;
        for user in link.shared_users(row).iter().filter_map(|user| kernels.binary_search(user).ok()) {
            ends[user] = ends[user].max(variable.offset + variable.size);
            is_used = true;
        }
        let symbol = symbol_of(link, variable);
        if is_used && symbol.name().get() != ANCHOR {
            extents.push(Extent { start: variable.offset, size: variable.size, symbol });
        }
    }
    (extents, ends.into_iter().min().unwrap_or(0))
}

/// Whether it is one of the program's own global variables.
fn is_checked(symbol: Symbol<'_>) -> bool {
    let is_internal =
        [&b"acme_"[..], b"$", b"__"].iter().any(|prefix| symbol.name().get().starts_with(prefix));
    symbol.kind() == SymbolKind::Variable
        && symbol.space() == Space::Global
        && symbol.definition() == Some(symbol)
        && symbol.row().section != abi::NONE
        && !symbol.is_managed()
        && !is_internal
}

fn put(bytes: &mut Vec<u8>, numbers: &[u32]) {
    bytes.extend(numbers.iter().flat_map(|number| number.to_le_bytes()));
}

/// `lines` is what `sites::number` gave.
pub fn build(link: &Link<'_>, lines: &str) -> Result<(Vec<u8>, Vec<Pointer>)> {
    let globals = link.all_symbols().filter(|&symbol| is_checked(symbol));
    let mut extents: Vec<_> =
        globals.map(|symbol| Extent { start: 0, size: symbol.size(), symbol }).collect();
    let global_count = extents.len();

    let kernels: Vec<_> = link.live_kernels().collect();
    let (reach, all_kernels) = (reaching_kernels(&kernels), Vec::from_iter(0..kernels.len() as u32));
    let mut sites = vec![("an unknown place", &all_kernels[..])];
    for (function, place) in lines.lines().filter_map(|line| line.split_once(' ')) {
        sites.push((place, reach.get(&FunctionId(function.parse()?)).map_or(&[], Vec::as_slice)));
    }
    let mut groups = BTreeMap::new();
    for &(_, users) in &sites {
        groups.entry(users).or_insert_with(|| {
            let (shared, dynamic_start) = shared_memory(link, users);
            let names: Vec<_> =
                users.iter().map(|&user| link.demangle(kernels[user as usize].function.name())).collect();
            let group = Group {
                kernel_names: names.join(" or "),
                first_extent: (extents.len() - global_count) as u32,
                extent_count: shared.len() as u32,
                dynamic_start: dynamic_start as u32,
            };
            extents.extend(shared);
            group
        });
    }

    let start = HEADER_SIZE + EXTENT_SIZE * extents.len() + SITE_SIZE * sites.len();
    let mut strings = Strings { start, bytes: Vec::new(), offsets: HashMap::new() };
    let (mut bytes, mut pointers) = (Vec::new(), Vec::new());
    let anchor =
        link.shared_variables().iter().find(|variable| symbol_of(link, variable).name().get() == ANCHOR);
    let anchor_offset = anchor.map_or(0, |variable| variable.offset as u32);
    put(
        &mut bytes,
        &[global_count as u32, (extents.len() - global_count) as u32, sites.len() as u32, anchor_offset],
    );
    for (place, extent) in extents.iter().enumerate() {
        if place < global_count {
            pointers.push(extent.symbol.pointer_at(bytes.len() as u64));
        }
        let name = strings.offset(&link.demangle(extent.symbol.name()));
        bytes.extend([extent.start, extent.size, name.into()].into_iter().flat_map(u64::to_le_bytes));
    }
    for (place, users) in sites {
        let Group { kernel_names, first_extent, extent_count, dynamic_start } = &groups[users];
        let names = [strings.offset(place), strings.offset(kernel_names)];
        put(&mut bytes, &[names[0], names[1], *first_extent, *extent_count, *dynamic_start]);
    }
    bytes.append(&mut strings.bytes);
    Ok((bytes, pointers))
}

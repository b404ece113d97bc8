//! Finds the functions and variables that a user means by a name.

use wildmatch::WildMatch;

use crate::base::diagnostics::{demangled, family, qualified, readable, text};
use crate::link::Resolved;
use crate::model::{SymbolId, SymbolKind};

const MOST_SUGGESTIONS: usize = 3;

fn named<'l>(link: &'l Resolved<'_, '_>) -> impl Iterator<Item = (SymbolId, &'l [u8])> {
    let symbols = link.resolution.symbols.iter().map(|&id| (id, &link.program.symbols[id]));
    symbols
        .filter(|(_, symbol)| matches!(symbol.kind, SymbolKind::Function | SymbolKind::Variable))
        .map(|(id, symbol)| (id, symbol.name))
}

/// `f(int *)` and `f(int*)` are the same to a user.
fn unspaced(name: &str) -> String {
    name.split_whitespace().collect()
}

/// `ns::f` for `ns::f<int>(int)`.
fn without_arguments(name: &[u8]) -> String {
    family(name).replace("<...>", "")
}

/// The symbols that fit in the first of these ways that any does: by the whole name, by the name without its scope or
/// arguments, as a pattern, and as a part of the name.
pub fn find(link: &Resolved<'_, '_>, wanted: &str) -> Vec<SymbolId> {
    // Demangling is slow, and a mangled name holds its identifiers as they are.
    let identifier =
        wanted.split(['(', '<']).next().unwrap_or_default().trim().rsplit([':', ' ', '~']).next();
    let identifier = identifier.filter(|_| !wanted.contains("operator")).unwrap_or_default();
    let has_identifier = |name: &[u8]| memchr::memmem::find(name, identifier.as_bytes()).is_some();
    let wanted = unspaced(wanted);
    let (in_scope, pattern) = (format!("::{wanted}"), WildMatch::new(&wanted));
    let spellings = |name: &[u8]| {
        let all =
            [text(name).into(), demangled(name), readable(name), qualified(name), without_arguments(name)];
        all.map(|spelling| unspaced(&spelling))
    };
    type Way<'w> = &'w dyn Fn(&[u8]) -> bool;
    let ways: [Way<'_>; 4] = [
        &|name| has_identifier(name) && spellings(name).contains(&wanted),
        &|name| has_identifier(name) && spellings(name).iter().any(|spelling| spelling.ends_with(&in_scope)),
        &|name| {
            let fits = |spelling: &String| pattern.matches(spelling);
            let bare = || without_arguments(name).rsplit("::").next().unwrap_or_default().to_owned();
            wanted.contains(['*', '?']) && (spellings(name).iter().any(fits) || fits(&bare()))
        },
        &|name| !wanted.is_empty() && spellings(name).iter().any(|spelling| spelling.contains(&wanted)),
    ];
    let mut found = Vec::new();
    for fits in ways {
        if found.is_empty() {
            found.extend(named(link).filter(|(_, name)| fits(name)).map(|(id, _)| id));
        }
    }
    found
}

/// The names that a slip of the hand or of the memory would turn into `wanted`, the nearest first.
pub fn suggestions(link: &Resolved<'_, '_>, wanted: &str) -> Vec<String> {
    let bare = |name: &str| name.rsplit("::").next().unwrap_or_default().to_lowercase();
    let wanted = without_arguments(wanted.as_bytes());
    let wanted = bare(wanted.split('(').next().unwrap_or_default());
    let mut near = Vec::new();
    for (_, name) in named(link) {
        let name = without_arguments(name);
        let distance = strsim::damerau_levenshtein(&bare(&name), &wanted);
        if distance <= wanted.len().div_ceil(3) {
            near.push((distance, name));
        }
    }
    near.sort_unstable();
    near.dedup();
    near.into_iter().take(MOST_SUGGESTIONS).map(|(_, name)| name).collect()
}

//! Names that are undefined, or on which files disagree.

use super::Explainer;
use crate::base::diagnostics::{Diagnostic, is_file_scoped, qualified};
use crate::model::{SymbolId, SymbolKind};

const SHOWN_USES: usize = 3;
const SHOWN_NEAR_MISSES: usize = 3;

/// `c` of `a::b<int>::c<char>`.
fn identifier(qualified: &str) -> String {
    let mut depth = 0;
    let outside_brackets = qualified.chars().filter(|&character| {
        depth += i32::from(character == '<') - i32::from(character == '>');
        depth == 0 && character != '>'
    });
    outside_brackets.collect::<String>().rsplit("::").next().unwrap_or_default().into()
}

impl Explainer<'_, '_> {
    pub fn undefined(&self, mut diagnostic: Diagnostic, symbol: SymbolId) -> Diagnostic {
        let program = &self.link.program;
        let (name, uses): (_, Vec<_>) = (self.name(symbol), self.references(symbol).collect());
        for &place in uses.iter().take(SHOWN_USES) {
            let user = program.sections[place.section].role.owner();
            let chain = user.map(|user| self.chain_from_kernel(user)).unwrap_or_default();
            if self.locator.is_toolkit_code(place) {
                diagnostic = self.last_call_of_user(diagnostic, &chain);
            }
            diagnostic = self.locator.point_at(diagnostic, &format!("{name} is used"), place);
            let Some(user) = user else { continue };
            if chain.len() > 1 {
                diagnostic = diagnostic.note(format!("  reached by {}", self.chain(&chain)));
            } else if chain.is_empty() {
                diagnostic = self.reason_to_stay(diagnostic, user);
            }
        }
        diagnostic
            .notes(uses.is_empty().then(|| {
                format!(
                    "{name} is declared in '{}', and needs a definition though no live code uses it",
                    program.file_of(symbol)
                )
            }))
            .notes(
                (uses.len() > SHOWN_USES).then(|| format!("and in {} more places", uses.len() - SHOWN_USES)),
            )
            .notes(self.near_misses(symbol))
    }

    /// Definitions whose source has the same identifier.
    fn near_misses(&self, missing: SymbolId) -> Vec<String> {
        let program = &self.link.program;
        let wanted = &program.symbols[missing];
        let wanted_path = qualified(wanted.name);
        let word = identifier(&wanted_path);
        let finder = memchr::memmem::Finder::new(&word);
        let definitions = self.link.resolution.definitions.iter().map(|&id| (id, &program.symbols[id]));
        let candidates = definitions
            .filter(|(_, symbol)| symbol.kind == wanted.kind && finder.find(symbol.name).is_some());
        let mut found: Vec<_> = candidates
            .map(|(id, symbol)| (id, symbol, qualified(symbol.name)))
            .filter(|(.., path)| identifier(path) == word)
            .collect();
        found.sort_by_key(|(.., path)| *path != wanted_path);
        let is_mangled = |name: &[u8]| name.starts_with(b"_Z");
        let describe = |&(id, symbol, ref path): &(_, &crate::model::Symbol<'_>, String)| {
            let difference = if symbol.key.is_none() || is_file_scoped(symbol.name) {
                "is static or in an unnamed namespace, so other files cannot use it"
            } else if *path != wanted_path {
                "is in another scope or has other template arguments"
            } else if wanted.kind == SymbolKind::Function && !is_mangled(symbol.name) {
                "has C linkage: declare it extern \"C\" where it is used"
            } else if wanted.kind == SymbolKind::Function && !is_mangled(wanted.name) {
                "has C++ linkage, and is used as extern \"C\""
            } else {
                "has another signature"
            };
            format!("'{}' defines {}, which {difference}", program.file_of(id), self.name(id))
        };
        found.iter().take(SHOWN_NEAR_MISSES).map(describe).collect()
    }
}

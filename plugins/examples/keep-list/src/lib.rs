//! Replaces the phase `prune`: only the functions that a file lists stay, with all that they need.
//!
//! The file has one symbol's name on each line. Every variable stays, and so does each function that data points to.

use std::collections::HashSet;

use warpld_plugin::abi::{self, Setting};
use warpld_plugin::{Fate, Info, Link, Pass, Result, SettingType, Stage, Symbol, SymbolId, SymbolKind};

struct KeepList;

impl Pass for KeepList {
    const INFO: Info =
        Info::at(Stage::Resolved, "prune", "Keeps the functions of a list, and what they need")
            .options(&[Setting::of(SettingType::Path, "list", "A file with a name on each line")]);

    fn run(link: &Link<'_>) -> Result {
        let mut pending = listed(link)?;
        pending.extend(link.all_symbols().filter(|symbol| symbol.kind() == SymbolKind::Variable));
        pending.extend(named_by_data(link));

        let mut seen = HashSet::new();
        while let Some(mention) = pending.pop() {
            let symbol = mention.definition().unwrap_or(mention);
            if symbol.fate() == Fate::None || !seen.insert(symbol.id()) {
                continue;
            }
            // Whatever is not kept goes.
            symbol.keep();
            if let Some(function) = symbol.function() {
                pending.extend(function.calls().map(|(_, callee)| callee));
                pending.extend(function.references().map(|(_, target)| target));
            }
        }
        Ok(())
    }
}

fn listed<'l>(link: &'l Link<'_>) -> Result<Vec<Symbol<'l>>> {
    let path = link.option("list").as_path().ok_or("set the option prune.list to a file of names")?;
    let text = std::fs::read_to_string(path)
        .map_err(|error| format!("could not read '{}': {error}", path.display()))?;
    let mut symbols = Vec::new();
    for name in text.trim_start_matches('\u{feff}').split_whitespace() {
        symbols.push(
            link.symbol_named(name)
                .ok_or_else(|| format!("'{name}' in '{}' is in no input", path.display()))?,
        );
    }
    Ok(symbols)
}

/// What the initial values of variables point to, such as the functions of a vtable.
fn named_by_data<'l>(link: &'l Link<'_>) -> Vec<Symbol<'l>> {
    let mut symbols = Vec::new();
    for (id, section) in link.sections().with_ids() {
        if [abi::SECTION_GLOBAL, abi::SECTION_CONSTANT].contains(&section.kind) {
            symbols
                .extend(link.relocations(id).iter().filter_map(|row| link.symbol_with(SymbolId(row.symbol))));
        }
    }
    symbols
}

warpld_plugin::export!(KeepList);

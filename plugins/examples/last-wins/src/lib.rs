//! Replaces the phase `resolve`: of several definitions of a name, the last one wins, whether they are weak or strong.
//!
//! A test can then override a library's function by naming its own object last.

use std::collections::BTreeMap;

use warpld_plugin::{Info, Link, Pass, Result, Stage};

struct LastWins;

impl Pass for LastWins {
    const INFO: Info = Info::at(Stage::Loaded, "resolve", "Takes the last definition of each name");

    fn run(link: &Link<'_>) -> Result {
        let mut last_by_name = BTreeMap::new();
        for symbol in link.all_symbols() {
            if symbol.is_defined() && !symbol.is_local() {
                last_by_name.insert(symbol.name().get(), symbol);
            }
        }
        for symbol in last_by_name.into_values() {
            symbol.choose();
        }
        Ok(())
    }
}

warpld_plugin::export!(LastWins);

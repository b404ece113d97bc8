//! A vendor's memory checker. This plugin tells the runtime what only the linker knows.
//!
//! `docs/sanitizers.md` goes through it.

mod sites;
mod tables;

use warpld_plugin::abi::Fact;
use warpld_plugin::{Info, Link, Pass, Result, Space, Stage, Symbol};

const TABLES: &str = "acme_tables";
/// From the code stage to the next: a line for each site, with its function's id and its place.
const SITES: Fact<'static> = Fact::new("acme-sites", 1);

struct Acme;

impl Pass for Acme {
    const INFO: Info = Info::at(Stage::Loaded, "acme", "Writes the tables for acme's memory checker")
        .and_at(Stage::Resolved)
        .and_at(Stage::Code)
        .and_at(Stage::Resources)
        .provides(&[SITES])
        .consults(&[SITES])
        .emits(&[sites::UNNUMBERED]);

    fn run(link: &Link<'_>) -> Result {
        match link.this_stage() {
            // Its size is not known yet, but the runtime's use of it must resolve.
            Stage::Loaded => link.add_variable(TABLES, Space::Global, 8, 8, &[0]),
            // ptxas has hooks for these, but never calls them.
            Stage::Resolved => {
                for name in ["malloc", "free"] {
                    symbol(link, name)?.wrap_with(symbol(link, &format!("acme_{name}"))?);
                }
            }
            Stage::Code => link.set_link_fact(SITES, sites::number(link)?.as_bytes()),
            _ => {
                let (contents, pointers) = tables::build(link, str::from_utf8(link.link_fact(SITES))?)?;
                symbol(link, TABLES)?.set_data(&contents, &pointers);
            }
        }
        Ok(())
    }
}

fn symbol<'l>(link: &'l Link<'_>, name: &str) -> Result<Symbol<'l>> {
    Ok(link
        .symbol_named(name)
        .ok_or_else(|| format!("'{name}' is missing; use acme.toml as the pipeline"))?)
}

warpld_plugin::export!(Acme);

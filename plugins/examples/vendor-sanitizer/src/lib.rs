//! A vendor's memory checker. This plugin tells the runtime what only the linker knows.
//!
//! `docs/sanitizers.md` goes through it.

mod sites;
mod tables;

use warpld_plugin::abi::{self, Fact};
use warpld_plugin::{Info, Link, Pass, Result};

const TABLES: &str = "acme_tables";
/// From the code stage to the next: a line for each site, with its function's id and its place.
const SITES: Fact<'static> = Fact::new("acme-sites", 1);

struct Acme;

impl Pass for Acme {
    const INFO: Info = Info::new("acme", "Writes the tables for acme's memory checker", abi::STAGE_LOADED)
        .again_at(abi::STAGE_RESOLVED)
        .again_at(abi::STAGE_CODE)
        .again_at(abi::STAGE_RESOURCES)
        .provides(&[SITES])
        .consults(&[SITES])
        .emits(&[sites::UNNUMBERED]);

    fn run(link: &Link<'_>) -> Result {
        match link.stage() {
            // Its size is not known yet, but the runtime's use of it must resolve.
            abi::STAGE_LOADED => link.add_data(TABLES, abi::SPACE_GLOBAL, 8, 8, &[0]),
            // ptxas has hooks for these, but never calls them.
            abi::STAGE_RESOLVED => {
                for name in ["malloc", "free"] {
                    link.wrap(symbol(link, name)?, symbol(link, &format!("acme_{name}"))?);
                }
            }
            abi::STAGE_CODE => link.set_fact(SITES, abi::NONE, sites::number(link)?.as_bytes()),
            _ => {
                let (contents, pointers) = tables::build(link, str::from_utf8(link.fact(SITES, abi::NONE))?)?;
                link.set_data(symbol(link, TABLES)?, &contents, &pointers);
            }
        }
        Ok(())
    }
}

fn symbol(link: &Link<'_>, name: &str) -> Result<u32> {
    Ok(link.find_symbol(name).ok_or_else(|| format!("'{name}' is missing; use acme.toml as the pipeline"))?)
}

warpld_plugin::export!(Acme);

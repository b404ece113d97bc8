//! Replaces the phase `layout`: the variables that a file lists come first in their areas, in that order.
//!
//! The file has one symbol's name on each line. Functions and shared variables stay where the built-in rules put them.

use std::collections::HashMap;

use warpld_plugin::abi::Setting;
use warpld_plugin::{Area, Info, Link, Pass, Result, SettingType, Stage};

struct DataOrder;

impl Pass for DataOrder {
    const INFO: Info =
        Info::at(Stage::Resources, "layout", "Orders global and constant variables as a file says")
            .options(&[Setting::of(SettingType::Path, "order", "A file with a name on each line")]);

    fn run(link: &Link<'_>) -> Result {
        let path = link.option("order").as_path().ok_or("set the option layout.order to a file of names")?;
        let text = std::fs::read_to_string(path)
            .map_err(|error| format!("could not read '{}': {error}", path.display()))?;
        let names: Vec<_> =
            text.trim_start_matches('\u{feff}').split_whitespace().map(str::as_bytes).collect();

        let mut placements = link.placements();
        for name in &names {
            if !placements
                .iter()
                .any(|placement| placement.area != Area::Shared && placement.symbol.name().get() == *name)
            {
                let (name, file) = (String::from_utf8_lossy(name), path.display());
                return Err(format!("'{name}' in '{file}' is not a global or constant variable").into());
            }
        }
        placements.sort_by_key(|placement| {
            let rank = names.iter().position(|name| *name == placement.symbol.name().get());
            (rank.unwrap_or(names.len()), placement.offset)
        });

        // A replacement decides about every variable and every function.
        let mut ends = HashMap::<Area, u64>::new();
        for placement in placements {
            let mut offset = placement.offset;
            if placement.area != Area::Shared {
                let end = ends.entry(placement.area).or_default();
                offset = end.next_multiple_of(placement.align);
                *end = offset + placement.size;
            }
            placement.symbol.place_at(offset);
        }
        link.put_first(&link.function_order());
        Ok(())
    }
}

warpld_plugin::export!(DataOrder);

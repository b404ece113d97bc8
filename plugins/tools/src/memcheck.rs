//! `memcheck`: accesses that are out of bounds, misaligned or to freed memory. `runtime/memcheck.cu` has the method.

use std::collections::{BTreeMap, HashMap};

use warpld_plugin::abi::Setting;
use warpld_plugin::{Area, Function, Info, Link, Pass, Result, SettingType, Space, Stage};

use crate::events::Event;
use crate::filter::{self, Filter};
use crate::tool::{self, Tool};

const RUNTIME: &str = "memcheck.ptx";
/// The bytes after each global variable in which nothing lies, so that an overrun does not reach the next one.
const GLOBAL_GAP: u64 = 256;
/// The same for shared variables. There is little of that memory, so all gaps together have a limit.
const SHARED_GAP: u64 = 32;
const MOST_SHARED_GAPS: u64 = 1024;
/// What a kernel may have without asking.
const SHARED_LIMIT: u64 = 48 << 10;

/// The pass of the built-in pipeline of the same name.
pub struct Memcheck;

impl Pass for Memcheck {
    const INFO: Info = tool::info(
        "memcheck",
        "Has the program report accesses that are out of bounds, misaligned or to freed memory",
    )
    .options(&[
        filter::FUNCTIONS,
        filter::SKIP,
        Setting::of(
            SettingType::Bool,
            "gaps",
            "Leave room between variables, so that small overruns are seen",
        )
        .or("true"),
    ]);

    fn run(link: &Link<'_>) -> Result {
        let access = |space| (Event::Access(space), "warpld_memcheck_access");
        let hooks = vec![
            (Event::Kernel, "warpld_memcheck_start"),
            (Event::LibraryCall, "warpld_memcheck_call"),
            access(Space::Global),
            access(Space::Shared),
            access(Space::Generic),
        ];
        let filter = Filter::from_options(link);
        let tool = Tool {
            name: "warpld_memcheck",
            files: vec![RUNTIME.into()],
            hooks,
            mnemonics: Vec::new(),
            filter,
        };
        tool.run(link)?;
        match link.this_stage() {
            Stage::Loaded => {
                link.add_input_bytes(
                    RUNTIME,
                    include_bytes!("../runtime/memcheck.ptx"),
                    Some(tool::MOST_REGISTERS),
                );
                link.add_host_code("memcheck.cu", include_bytes!("../runtime/memcheck.cu"));
            }
            Stage::Resolved => {
                let of_tools: Vec<Function<'_>> =
                    link.all_functions().filter(|function| function.symbol().is_added()).collect();
                for name in ["malloc", "free"] {
                    let original =
                        link.symbol_named(name).ok_or("the runtime does not call the driver's allocator")?;
                    original.redirect_to(tool.hook(link, &format!("warpld_memcheck_{name}"))?, &of_tools);
                }
            }
            Stage::Resources if link.option("gaps").as_bool() == Some(true) => {
                spread_globals(link);
                spread_shared(link);
            }
            _ => {}
        }
        Ok(())
    }
}

fn spread_globals(link: &Link<'_>) {
    let mut ends = HashMap::new();
    for placement in link.placements() {
        if matches!(placement.area, Area::Data | Area::Zeros) && !placement.symbol.is_added() {
            let end: &mut u64 = ends.entry(placement.area).or_default();
            let offset = (*end + GLOBAL_GAP).next_multiple_of(placement.align);
            placement.symbol.place_at(offset);
            *end = offset + placement.size;
        }
    }
}

/// Moves each variable up by the gaps of all that start below it, so no two that were apart come to overlap.
fn spread_shared(link: &Link<'_>) {
    let mut placements = link.placements();
    placements.retain(|placement| placement.area == Area::Shared && !placement.symbol.is_fixed());
    let mut aligns = BTreeMap::new();
    for placement in &placements {
        let align: &mut u64 = aligns.entry(placement.offset).or_default();
        *align = placement.align.max(*align);
    }
    let end = placements.iter().map(|placement| placement.offset + placement.size).max().unwrap_or(0);
    let most = MOST_SHARED_GAPS.min(SHARED_LIMIT.saturating_sub(end));
    let (mut shifts, mut shift) = (HashMap::new(), 0_u64);
    for (&offset, &align) in &aligns {
        if offset != 0 {
            shift = (shift + SHARED_GAP).next_multiple_of(align);
        }
        shifts.insert(offset, shift);
    }
    if shift > most {
        link.info("there is no room for gaps between shared variables, so an overrun from one into the next is not seen");
        return;
    }
    for placement in placements {
        placement.symbol.place_at(placement.offset + shifts[&placement.offset]);
    }
}

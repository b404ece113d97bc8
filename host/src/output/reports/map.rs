//! `--map`: where each function and variable is, and which file it comes from.

use std::fmt::Write;

use cubin::Image;
use cubin::elf::Home;
use cubin::elf::write::size;
use foldhash::HashMap;

use crate::base::diagnostics::{printable, readable, text as name_text};
use crate::link::Linked;
use crate::model::{Role, SymbolId, SymbolKind};
use crate::output::sections::{self, Body, Plan, SECTION_NAMES};
use crate::output::{image, section_name, segments};

/// The symbols in each output section, with their offsets.
fn contents<'a>(link: &Linked<'_, 'a>) -> HashMap<Role<'a>, Vec<(u64, SymbolId)>> {
    let (program, mut contents) = (&link.program, HashMap::<_, Vec<_>>::default());
    for &id in &link.resolution.definitions {
        let symbol = &program.symbols[id];
        let role = program.role_of(id).or((symbol.home == Home::Common).then_some(Role::Global));
        if let (SymbolKind::Function | SymbolKind::Variable, Some(role), Some(offset)) =
            (symbol.kind, role, link.layout.offset(program, id, Image::Sass))
            && !matches!(role, Role::KernelShared(_) | Role::OtherShared)
        {
            contents.entry(role).or_default().push((offset, id));
        }
    }
    for placed in &link.layout.shared {
        for kernel in placed.kernels.iter().map(|place| link.live.kernels[place as usize]) {
            contents
                .entry(Role::KernelShared(kernel))
                .or_default()
                .push((placed.offset, placed.variable.symbol));
        }
    }
    contents
}

pub fn text(link: &Linked<'_, '_>) -> String {
    let program = &link.program;
    let describe = |id: SymbolId| {
        let (name, readable) = (program.symbols[id].text(), readable(program.symbols[id].name));
        let both = if name == readable { readable } else { format!("{name}  {readable}") };
        printable(&format!("{:8x}         {}  {both}", program.symbols[id].size, program.file_of(id)))
    };
    let mut contents = contents(link);
    let mut map = String::from("  Offset     Size Align  Section, or file and symbol\n");
    for section in &link.layout.sections {
        let name = printable(&name_text(&section_name(program, section.role)));
        let _ = writeln!(map, "{:8} {:8x} {:5}  {name}", "", section.size, section.align);
        let mut symbols = contents.remove(&section.role).unwrap_or_default();
        symbols.sort();
        map.extend(symbols.into_iter().map(|(offset, id)| format!("{offset:8x} {}\n", describe(id))));
    }
    // After an error there is no file.
    if !link.diagnostics.has_errors()
        && let Ok(plan) = sections::plan(link)
    {
        add_rest_of_file(&mut map, link, &plan);
    }
    map += "\nRemoved functions\n";
    let removed = link.resolution.functions.iter().filter(|&&function| !link.live.contains(function));
    map.extend(
        removed.map(|&function| format!("{:8} {}\n", "", describe(program.functions[function].symbol))),
    );
    map
}

/// The sections that the writer makes, and a sum of all bytes.
fn add_rest_of_file(map: &mut String, link: &Linked<'_, '_>, plan: &Plan<'_>) {
    let mut names = Vec::new();
    if let Body::Strings(table) = &plan.rows[SECTION_NAMES as usize].body {
        for name in table {
            name.write(&mut names);
        }
    }
    *map += "\nTables, and the Mercury image\n";
    let (mut in_program, mut in_tables) = (0, 0);
    for row in plan.rows.iter().skip(1).filter(|row| !row.header.is_zero_filled()) {
        let header = &row.header;
        match row.body {
            Body::Parts(_, Image::Sass) => in_program += header.size,
            // It has no bytes of its own.
            Body::SameAs(_) => {}
            _ => {
                in_tables += header.size;
                let name = names[header.name as usize..].split(|&byte| byte == 0).next().unwrap_or_default();
                let _ = writeln!(
                    map,
                    "{:8} {:8x} {:5}  {}",
                    "",
                    header.size,
                    header.align,
                    printable(&name_text(name))
                );
            }
        }
    }
    let (headers, section_table) = image::place(plan);
    let segment_table = section_table + headers.len() as u64 * size::SECTION_HEADER;
    let total =
        segment_table + segments::plan(link.format, &headers, segment_table).len() as u64 * size::SEGMENT;
    let in_headers = size::FILE_HEADER + total - section_table;
    *map += "\nThe file\n";
    for (size, what) in [
        (in_program, "code, data and debug information, less what starts as zeros"),
        (in_tables, "tables, and the Mercury image"),
        (in_headers, "ELF headers"),
        (total - in_program - in_tables - in_headers, "padding"),
        (total, "in all"),
    ] {
        let _ = writeln!(map, "{:8} {size:8x} {:5}  {what}", "", "");
    }
}

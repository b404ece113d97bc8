//! `--map`: where each function and variable is, and which file it comes from.

use std::fmt::Write;

use cubin::Image;
use cubin::elf::Home;
use foldhash::HashMap;

use crate::base::diagnostics::{printable, readable, text as name_text};
use crate::link::Linked;
use crate::model::{Role, SymbolId, SymbolKind};
use crate::output::section_name;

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
    map += "\nRemoved functions\n";
    let removed = link.resolution.functions.iter().filter(|&&function| !link.live.contains(function));
    map.extend(
        removed.map(|&function| format!("{:8} {}\n", "", describe(program.functions[function].symbol))),
    );
    map
}

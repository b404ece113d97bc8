//! The output's `.nv.callgraph` and `.nv.prototype`.

use cubin::callgraph::{self, Part};
use foldhash::HashMap;

use super::numbering::SymbolNumbers;
use super::strings::{Name, StringTable};
use crate::link::Linked;
use crate::model::{NameId, SymbolId};

pub struct CallTables {
    pub graph: Vec<u8>,
    pub prototypes: Vec<u8>,
}

/// Builds both tables, adding the prototypes to the symbol table's strings.
pub fn build<'a>(
    link: &Linked<'_, 'a>,
    numbers: &SymbolNumbers,
    strings: &mut StringTable<'a>,
) -> CallTables {
    let program = &link.program;
    let index = |symbol: SymbolId| numbers.index(symbol);
    let mut offsets: HashMap<NameId, u32> = HashMap::default();
    let mut string = |id: NameId| {
        *offsets.entry(id).or_insert_with(|| match link.names.text(id) {
            b"" if !link.format.conventions().prototypes_come_first => 0,
            text => strings.add(Name::plain(text)),
        })
    };

    let symbols = link.resolution.symbols.iter().map(|&id| (index(id), id)).filter(|&(index, _)| index != 0);
    if link.format.has_capsule && link.format.conventions().prototypes_come_first {
        program.modules.iter().flat_map(|module| &module.prototypes).for_each(|&id| _ = string(id));
    }

    // One sweep finds all rows. Prototypes get their strings afterwards, in the order of the tables.
    let (mut calls, mut address_uses) = (Vec::new(), Vec::new());
    let (mut taken, mut indirect_calls, mut listed) = (Vec::new(), Vec::new(), Vec::new());
    for (subject, id) in symbols {
        let symbol = &program.symbols[id];
        taken.extend(symbol.address_taken_as.map(|prototype| (subject, prototype)));
        listed.extend(symbol.listed_prototype().map(|prototype| (subject, prototype)));
        let Some(function) = program.function_named_by(id).map(|function| &program.functions[function])
        else {
            calls.extend(program.is_alias(id).then(|| [subject, index(program.unaliased(id))]));
            continue;
        };
        calls.extend(function.calls.iter().rev().map(|&callee| [subject, index(callee)]));
        address_uses.extend(function.address_uses.iter().rev().map(|&used| [subject, index(used)]));
        indirect_calls.extend(function.indirect_calls.iter().rev().map(|&prototype| (subject, prototype)));
    }
    let mut tables = CallTables { graph: Vec::new(), prototypes: Vec::new() };
    let mut write_prototypes = |out: &mut Vec<u8>, rows: &[(u32, NameId)]| {
        for &(subject, prototype) in rows.iter() {
            callgraph::write(out, [subject, string(prototype)]);
        }
    };
    for part in Part::ALL {
        let out = &mut tables.graph;
        callgraph::write(out, part.heading());
        match part {
            Part::Calls => write_rows(out, &calls),
            Part::AddressUses => write_rows(out, &address_uses),
            Part::AddressTaken => write_prototypes(out, &taken),
            Part::IndirectCalls => write_prototypes(out, &indirect_calls),
        }
    }
    write_prototypes(&mut tables.prototypes, &listed);
    tables
}

fn write_rows(out: &mut Vec<u8>, rows: &[[u32; 2]]) {
    for &row in rows {
        callgraph::write(out, row);
    }
}

//! The output's `.nv.callgraph` and `.nv.prototype`.

use cubin::callgraph::{self, Part};
use foldhash::HashMap;

use super::numbering::SymbolNumbers;
use super::strings::{Name, StringTable};
use crate::link::Link;
use crate::model::{NameId, SymbolId};

#[derive(Clone)]
pub struct CallTables {
    pub graph: Vec<u8>,
    pub prototypes: Vec<u8>,
}

/// Builds both tables, adding the prototypes to the symbol table's strings.
pub fn build<'a>(link: &Link<'a>, numbers: &SymbolNumbers, strings: &mut StringTable<'a>) -> CallTables {
    let program = &link.program;
    let index = |symbol: SymbolId| numbers.index(link, symbol);
    let mut offsets: HashMap<NameId, u32> = HashMap::default();
    let mut string = |id: NameId| {
        *offsets.entry(id).or_insert_with(|| match link.names.text(id) {
            b"" if !link.format.conventions().prototypes_come_first => 0,
            text => strings.add(Name::plain(text)),
        })
    };

    let symbols =
        || link.resolution.symbols.iter().map(|&id| (index(id), id)).filter(|&(index, _)| index != 0);
    if link.format.has_capsule && link.format.conventions().prototypes_come_first {
        program.modules.iter().flat_map(|module| &module.prototypes).for_each(|&id| _ = string(id));
    }

    let mut tables = CallTables { graph: Vec::new(), prototypes: Vec::new() };
    for part in Part::ALL {
        callgraph::write(&mut tables.graph, part.heading());
        for (subject, id) in symbols() {
            let mut row = |other| callgraph::write(&mut tables.graph, [subject, other]);
            match (part, program.function_named_by(id).map(|function| &program.functions[function])) {
                (Part::AddressTaken, _) => {
                    program.symbols[id].address_taken_as.map(&mut string).into_iter().for_each(row)
                }
                (Part::Calls, None) if program.is_alias(id) => row(index(program.unaliased(id))),
                (_, None) => {}
                (Part::Calls, Some(function)) => {
                    function.calls.iter().rev().copied().map(index).for_each(row)
                }
                (Part::IndirectCalls, Some(function)) => {
                    function.indirect_calls.iter().rev().copied().map(&mut string).for_each(row)
                }
                (Part::AddressUses, Some(function)) => {
                    function.address_uses.iter().rev().copied().map(index).for_each(row)
                }
            }
        }
    }
    let prototypes =
        symbols().filter_map(|(index, id)| Some([index, string(program.symbols[id].listed_prototype()?)]));
    prototypes.for_each(|pair| callgraph::write(&mut tables.prototypes, pair));
    tables
}

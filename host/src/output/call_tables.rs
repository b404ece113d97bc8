//! The output's `.nv.callgraph` and `.nv.prototype`.

use cubin::callgraph::{self, Part};
use foldhash::HashMap;

use super::strings::{Name, StringTable};
use super::symbols::{SymbolNumbers, is_kept};
use crate::link::Link;
use crate::model::{Function, NameId, Symbol, SymbolId};

pub struct CallTables {
    pub graph: Vec<u8>,
    pub prototypes: Vec<u8>,
}

/// The call graph has the prototypes of functions whose address is taken.
fn listed_prototype(symbol: &Symbol<'_>) -> Option<NameId> {
    symbol.prototype.filter(|_| symbol.address_taken_as.is_none())
}

/// Whether any function in the output has a prototype. If none has, the table is left out.
pub fn has_prototypes(link: &Link<'_>) -> bool {
    link.resolution
        .symbols
        .iter()
        .any(|&id| listed_prototype(&link.program.symbols[id]).is_some() && is_kept(link, id))
}

/// Builds both tables, adding the prototypes to the symbol table's strings.
pub fn build<'a>(link: &Link<'a>, numbers: &SymbolNumbers, strings: &mut StringTable<'a>) -> CallTables {
    let program = &link.program;
    let index = |symbol: SymbolId| numbers.index(link, symbol);
    let mut offsets: HashMap<NameId, u32> = HashMap::default();
    let mut string =
        |id: NameId| *offsets.entry(id).or_insert_with(|| strings.add(Name::plain(link.names.text(id))));
    let functions = || link.live.functions.iter().map(|&function| &program.functions[function]);
    let symbols = || {
        link.resolution
            .symbols
            .iter()
            .map(|&id| (index(id), &program.symbols[id]))
            .filter(|&(index, _)| index != 0)
    };

    let mut tables = CallTables { graph: Vec::new(), prototypes: Vec::new() };
    for part in Part::ALL {
        let mut row = |pair| callgraph::write(&mut tables.graph, pair);
        row(part.heading());
        let mut edges = |function: &Function<'_>, targets: &[SymbolId]| {
            targets.iter().for_each(|&target| row([index(function.symbol), index(target)]));
        };
        match part {
            Part::Calls => {
                functions().for_each(|function| edges(function, &function.calls));
                let aliases =
                    link.resolution.definitions.iter().filter(|&&id| index(id) != 0 && program.is_alias(id));
                aliases.for_each(|&alias| row([index(alias), index(program.unaliased(alias))]));
            }
            Part::AddressUses => functions().for_each(|function| edges(function, &function.address_uses)),
            Part::AddressTaken => {
                symbols()
                    .filter_map(|(index, symbol)| Some([index, string(symbol.address_taken_as?)]))
                    .for_each(row);
            }
            Part::IndirectCalls => {
                for function in functions() {
                    function
                        .indirect_calls
                        .iter()
                        .for_each(|&prototype| row([index(function.symbol), string(prototype)]));
                }
            }
        }
    }
    let prototypes = symbols().filter_map(|(index, symbol)| Some([index, string(listed_prototype(symbol)?)]));
    prototypes.for_each(|pair| callgraph::write(&mut tables.prototypes, pair));
    tables
}

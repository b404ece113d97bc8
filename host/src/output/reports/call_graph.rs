//! The call graph for people to read, in nvlink's two forms.

use std::fmt::Write as _;
use std::io::Write as _;

use foldhash::HashMap;

use crate::base::diagnostics::{demangled, printable};
use crate::base::options::Spelling;
use crate::link::Linked;
use crate::model::{NameId, SymbolId, SymbolKind};

const LEGEND: &str = "\
# A: s -> B // s (number A) potentially calls B
# s [N]     // s uses N registers
# ^s        // s is entry point
# &s        // s has address taken
";

const DOT_KEYWORDS: [&str; 6] = ["node", "edge", "graph", "digraph", "subgraph", "strict"];

/// Every function's symbol, with all that it may call if it is in the output.
fn nodes(link: &Linked<'_, '_>) -> Vec<(SymbolId, Option<Vec<SymbolId>>)> {
    let (program, resolution) = (&link.program, &link.resolution);
    let functions =
        || resolution.symbols.iter().copied().filter(|&id| program.symbols[id].kind == SymbolKind::Function);
    let mut targets: HashMap<NameId, Vec<SymbolId>> = HashMap::default();
    for id in functions().rev() {
        if let Some(prototype) = program.symbols[id].address_taken_as {
            targets.entry(prototype).or_default().push(id);
        }
    }
    let callees = |id: SymbolId| match program.function_of(id) {
        Some(function) if link.live.contains(function) => {
            let function = &program.functions[function];
            let indirect =
                function.indirect_calls.iter().filter_map(|prototype| targets.get(prototype)).flatten();
            Some(indirect.chain(function.calls.iter().rev()).map(|&callee| resolution.of(callee)).collect())
        }
        Some(_) => None,
        None => link.live.needed[id].then(Vec::new),
    };
    functions().map(|id| (id, callees(id))).collect()
}

/// Prints the numbered list to standard error.
pub fn print(link: &Linked<'_, '_>, spelling: Spelling) {
    let program = &link.program;
    let name = |id: SymbolId| match spelling {
        Spelling::Mangled => printable(&program.symbols[id].text()),
        Spelling::Demangled => printable(&demangled(program.symbols[id].name)),
    };
    let nodes = nodes(link);
    let numbers: HashMap<_, usize> = nodes.iter().map(|&(id, _)| id).zip(1..).collect();
    let mut text = format!("callgraph for {}:\n{LEGEND}", link.options.arch);
    for (id, callees) in nodes {
        let symbol = &program.symbols[id];
        let _ = write!(text, "{}: ", numbers[&id]);
        if let Some(callees) = callees {
            let marks = [(symbol.flags.is_kernel(), "^"), (symbol.address_taken_as.is_some(), "&")];
            text.extend(marks.into_iter().filter_map(|(applies, mark)| applies.then_some(mark)));
            let registers = program
                .function_of(id)
                .map(|function| format!(" [{}]", program.functions[function].registers));
            let _ = write!(text, "{}{} ->", name(id), registers.unwrap_or_default());
            text.extend(callees.iter().map(|callee| format!(" {}", numbers[callee])));
        }
        text.push('\n');
    }
    for (&kernel, needs) in link.live.kernels.iter().zip(&link.resources.kernels) {
        if let Some(callee) =
            needs.registers_set_by.filter(|_| needs.registers > program.functions[kernel].registers)
        {
            let [callee, kernel] = [callee, kernel].map(|function| name(program.functions[function].symbol));
            let _ = writeln!(text, "regcount {} for {callee} propagated to entry {kernel}", needs.registers);
        }
    }
    let _ = std::io::stderr().write_all(text.as_bytes());
}

/// The graph in Graphviz's language.
pub fn dot(link: &Linked<'_, '_>) -> String {
    let name = |id: SymbolId| {
        let name = link.program.symbols[id].text();
        let is_plain = name.starts_with(|first: char| !first.is_ascii_digit())
            && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
            && !DOT_KEYWORDS.contains(&&*name.to_lowercase());
        if is_plain { name.into_owned() } else { format!("{name:?}") }
    };
    let mut text = String::from("digraph callgraph {\n");
    for (caller, callees) in nodes(link) {
        text.extend(
            callees.into_iter().flatten().map(|callee| format!("{} -> {};\n", name(caller), name(callee))),
        );
    }
    text + "}\n"
}

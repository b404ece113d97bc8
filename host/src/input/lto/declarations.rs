//! Checks that the pieces of LTO IR agree on their functions and variables, as a link of cubins would.
//!
//! The IR cannot be read, but nvcc puts PTX or a cubin of the same code beside it.

use cubin::callgraph;
use foldhash::HashMap;

use super::Ir;
use crate::base::diagnostics::{Diagnostic, brief, catalogue, text};
use crate::model::{Names, Program, SymbolKind};

/// What one file says of a global name.
pub struct Declaration {
    name: Vec<u8>,
    shape: Shape,
}

#[derive(PartialEq)]
enum Shape {
    /// As [`callgraph::describe_prototype`] gives it.
    Function(String),
    /// Its size.
    Variable(u64),
}

const LINKAGES: [&str; 4] = [".extern", ".visible", ".weak", ".common"];
const SPACES: [&str; 3] = [".global", ".const", ".shared"];

impl Declaration {
    pub fn all_in(module: &Program<'_>, names: &Names<'_>) -> Vec<Self> {
        let mut declarations = Vec::new();
        for symbol in module.symbols.iter().filter(|symbol| symbol.key.is_some()) {
            let shape = match (symbol.kind, symbol.prototype) {
                (SymbolKind::Function, Some(id)) => {
                    Shape::Function(callgraph::describe_prototype(names.text(id)))
                }
                (SymbolKind::Variable, _) if symbol.size != 0 => Shape::Variable(symbol.size),
                _ => continue,
            };
            declarations.push(Self { name: symbol.name.to_vec(), shape });
        }
        declarations
    }

    /// For the PTX that NVIDIA's compiler writes, in which each declaration starts a line with its linkage.
    pub fn all_in_ptx(ptx: &[u8]) -> Vec<Self> {
        let ptx = text(ptx);
        let mut declarations = Vec::new();
        for (at, _) in ptx.match_indices("\n.") {
            let line = &ptx[at + 1..];
            let Some(rest) = LINKAGES.iter().find_map(|linkage| line.strip_prefix(linkage)) else { continue };
            let heading = rest[..rest.find([';', '{', '=']).unwrap_or(rest.len())].trim();
            if let Some(signature) = heading.strip_prefix(".func") {
                declarations.extend(function(signature.trim()));
            } else if SPACES.iter().any(|space| heading.starts_with(space))
                && let Some((name, size @ 1..)) = sized_name(heading)
            {
                declarations.push(Self { name: name.into(), shape: Shape::Variable(size) });
            }
        }
        declarations
    }
}

/// Reads `(.param .b32 result) name (.param .b64 first, ...)`, in which the result is optional.
fn function(signature: &str) -> Option<Declaration> {
    let (result, rest) = match signature.strip_prefix('(') {
        Some(inner) => {
            inner.split_once(')').and_then(|(result, rest)| Some((sized_name(result)?.1, rest)))?
        }
        None => (0, signature),
    };
    let (name, rest) = rest.split_once('(')?;
    let mut prototype = format!("#b{result}");
    for parameter in rest.split_once(')')?.0.split(',').filter(|parameter| !parameter.trim().is_empty()) {
        prototype += &format!("b{}", sized_name(parameter)?.1);
    }
    let shape = Shape::Function(callgraph::describe_prototype(prototype.as_bytes()));
    Some(Declaration { name: name.trim().into(), shape })
}

/// Reads the end of `.param .align 4 .b8 name[12]`. An array of unknown length has size 0.
fn sized_name(declaration: &str) -> Option<(&str, u64)> {
    let mut words = declaration.split_whitespace().rev();
    let (declarator, kind) = (words.next()?, words.next()?);
    let bits: u64 = kind.get(".b".len()..)?.parse().ok()?;
    let (name, count) = match declarator.split_once('[') {
        Some((name, length)) => (name, length.trim_end_matches(']').parse().unwrap_or(0)),
        None => (declarator, 1),
    };
    Some((name, (bits / 8).saturating_mul(count)))
}

/// One warning for each name on which two inputs disagree.
pub fn mismatches(inputs: &[Ir]) -> Vec<Diagnostic> {
    let mut first_mentions: HashMap<&[u8], Option<(&str, &Shape)>> = HashMap::default();
    let mut warnings = Vec::new();
    for input in inputs {
        for Declaration { name, shape } in &input.declarations {
            let first = first_mentions.entry(name).or_insert(Some((&input.file, shape)));
            let Some((first_file, first_shape)) = first.take_if(|(_, first_shape)| *first_shape != shape)
            else {
                continue;
            };
            let what = if matches!(shape, Shape::Function(_)) { "Prototype" } else { "Size" };
            let says = |file: &str, shape: &Shape| match shape {
                Shape::Function(prototype) => format!("'{file}' has {} as {prototype}", brief(name)),
                Shape::Variable(size) => format!("'{file}' has {} with {size} bytes", brief(name)),
            };
            let heading = format!(
                "{what} doesn't match for '{}' in '{}', first specified in '{first_file}'",
                text(name),
                input.file
            );
            let warning = catalogue::LTO_MISMATCH.with(heading);
            warnings.push(warning.note(says(first_file, first_shape)).note(says(&input.file, shape)));
        }
    }
    warnings
}

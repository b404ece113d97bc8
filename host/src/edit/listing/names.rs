//! What the names in a listing stand for. Letter case matters only where two names differ in nothing else.

use cubin::elf::{Relocation, Space};
use cubin::reloc::RelocationType;
use foldhash::HashMap;

use crate::input::listing::{Body, Name, Problem, Statement};
use crate::model::{Program, SymbolId, SymbolKind};

/// Names, each with what it stands for.
pub struct Spellings<T>(HashMap<String, Vec<(String, T)>>);

impl<T: Copy> Spellings<T> {
    pub fn new(names: impl Iterator<Item = (String, T)>) -> Self {
        let mut by_lower_case: HashMap<_, Vec<_>> = HashMap::default();
        for (name, value) in names {
            by_lower_case.entry(name.to_ascii_lowercase()).or_default().push((name, value));
        }
        Self(by_lower_case)
    }

    /// All that have this name. Without an exact match, the case is ignored if that leaves one spelling.
    pub fn all(&self, name: &str) -> impl Iterator<Item = (&str, T)> {
        let entries = self.0.get(&name.to_ascii_lowercase()).map_or(&[][..], Vec::as_slice);
        let exact = entries.iter().find(|(other, _)| other == name);
        let only = || entries.first().filter(|(first, _)| entries.iter().all(|(other, _)| other == first));
        let spelling = exact.or_else(only).map(|(spelling, _)| spelling);
        entries
            .iter()
            .filter(move |(other, _)| Some(other) == spelling)
            .map(|(name, value)| (&**name, *value))
    }

    pub fn get(&self, name: &str) -> Option<T> {
        self.all(name).next().map(|(_, value)| value)
    }
}

/// The instruction after each label.
pub fn labels(body: &Body) -> Result<Spellings<usize>, Problem> {
    let labels = Spellings::new(body.labels.iter().map(|label| (label.name.clone(), label.index)));
    match body.labels.iter().find(|label| labels.get(&label.name) != Some(label.index)) {
        Some(second) => {
            Err(Problem::new(second.line, format!("the label '{}' is defined twice", second.name)))
        }
        None => Ok(labels),
    }
}

/// The symbols that a listing can name.
pub struct Symbols<'p, 'a> {
    program: &'p Program<'a>,
    spellings: Spellings<SymbolId>,
}

impl<'p, 'a> Symbols<'p, 'a> {
    pub fn new(program: &'p Program<'a>) -> Self {
        let names = program.symbols.iter_enumerated().map(|(id, symbol)| (symbol.text().into_owned(), id));
        Self { program, spellings: Spellings::new(names) }
    }

    pub fn is_function(&self, name: &str) -> bool {
        self.spellings.all(name).any(|(_, id)| self.program.symbols[id].kind == SymbolKind::Function)
    }

    /// One spelling for all that a statement says about symbols. It is empty if it names only labels.
    pub fn mentions(&self, statement: &Statement, labels: &Spellings<usize>) -> String {
        let mut mentions = String::new();
        for name in statement.names() {
            let words = name.inner.split(['(', ')', '+', '@', ' ']).filter(|word| !word.is_empty());
            for word in words {
                match self.spellings.all(word).next() {
                    Some((spelling, _)) => mentions.extend([name.start, spelling]),
                    None if labels.get(word).is_some() => {}
                    None => mentions.extend([name.start, &word.to_ascii_lowercase()]),
                }
            }
        }
        mentions
    }

    /// The relocation of a new instruction. `is_address` says that it is the pseudo-instruction for a whole address.
    pub fn relocation(&self, name: &Name<'_>, is_address: bool) -> Result<Relocation<SymbolId>, String> {
        let inner = name.inner.trim_start_matches('(').trim_end_matches(')');
        let (variable, addend) = inner.split_once('+').unwrap_or((inner, "0"));
        let (variable, addend) = (variable.trim(), addend.trim().to_ascii_lowercase());
        let defined = self.spellings.all(variable).find(|&(_, id)| self.program.symbols[id].is_defined());
        let Some(symbol) = defined.map(|(_, id)| id).or(self.spellings.get(variable)) else {
            return Err(format!("there is no label or symbol '{variable}'"));
        };
        let found = &self.program.symbols[symbol];
        let is_global = found.kind == SymbolKind::Variable && found.flags.space() == Space::GLOBAL;
        if !is_global || name.is_whole() != is_address {
            return Err(format!(
                "a new instruction cannot name '{variable}' like this; only 32@lo(…), 32@hi(…) and ADDRESS can, and \
                 only a __device__ variable"
            ));
        }
        let number = match addend.split_once("0x") {
            Some((sign, digits)) => i64::from_str_radix(&format!("{sign}{digits}"), 16),
            None => addend.parse(),
        };
        let addend = Some(number.map_err(|_| format!("'{addend}' is not a number to add to '{variable}'"))?);
        let kind =
            if name.is_high_half() { RelocationType::ABS32_HI_32 } else { RelocationType::ABS32_LO_32 };
        Ok(Relocation { offset: 0, kind, symbol, addend })
    }
}

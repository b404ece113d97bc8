//! The functions that a whole-program compiler has copied into each kernel that calls them.

use std::collections::{BTreeMap, HashMap};

use warpld_plugin::abi::Word;
use warpld_plugin::{Function, FunctionId, Link, SymbolKind};

/// For each kernel, the names of its subroutines by the index at which each starts.
pub struct Subroutines(HashMap<FunctionId, BTreeMap<u32, String>>);

impl Subroutines {
    pub fn find(link: &Link<'_>) -> Self {
        let mut all: HashMap<_, BTreeMap<_, _>> = HashMap::new();
        for symbol in
            link.all_symbols().filter(|symbol| symbol.is_fixed() && symbol.kind() == SymbolKind::Function)
        {
            let start = (symbol.row().value / size_of::<Word>() as u64) as u32;
            if let Some(kernel) = symbol.function().filter(|_| start != 0) {
                // Its symbol is called `$KERNEL$FUNCTION`.
                let name = symbol.name().to_string();
                all.entry(kernel.id())
                    .or_default()
                    .insert(start, name.rsplit('$').next().unwrap_or_default().to_owned());
            }
        }
        Self(all)
    }

    /// The start and the name of the one that an instruction belongs to.
    pub fn at(&self, function: Function<'_>, index: u32) -> Option<(u32, &str)> {
        let (&start, name) = self.0.get(&function.id())?.range(..=index).next_back()?;
        Some((start, name))
    }
}

/// Whether it is one of the compiler's own, as for a division. These have no source lines.
pub fn is_helper(name: &str) -> bool {
    name.starts_with("__cuda_") || name.starts_with("__internal_")
}

//! What `resolve`, `prune` and `layout` are about to do. The methods of [`Symbol`] change it.

use crate::link::host;
use crate::{Area, Fate, Function, Link, Rows, Symbol, SymbolId, abi};

/// Where a variable goes.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Placement<'l> {
    pub symbol: Symbol<'l>,
    pub area: Area,
    pub size: u64,
    pub align: u64,
    /// Within its area, unless this or a later pass moves it.
    pub offset: u64,
}

impl<'l> Symbol<'l> {
    /// At the loaded stage: the symbol that is going to stand for its name. `None` if strong definitions clash.
    pub fn expected_definition(self) -> Option<Self> {
        let link = self.link;
        let array = host!(link.decisions.definitions());
        // SAFETY: the ABI gives this type to these rows, and they last for the run.
        let definitions = unsafe { Rows::<u32>::new(array) };
        link.symbol_with(SymbolId(*definitions.get(self.id)?))
    }

    /// At the resolved stage: what is going to become of it.
    pub fn fate(self) -> Fate {
        let link = self.link;
        let array = host!(link.decisions.fates());
        // SAFETY: the ABI gives this type to these rows, and they last for the run.
        unsafe { Rows::<u32>::new(array) }.get(self.id).map_or(Fate::None, |&code| Fate::of(code))
    }
}

impl Link<'_> {
    /// Why [`Link::looked_up`] has all variables. `None` if the link knows which ones host code names.
    pub fn why_all_looked_up(&self) -> Option<String> {
        Some(host!(self.model.why_all_looked_up()).to_string()).filter(|why| !why.is_empty())
    }

    /// Why the host would refuse to move or discard a variable of this area.
    pub fn why_inseparable(&self, area: Area) -> Option<String> {
        Some(host!(self.decisions.why_inseparable(area.code())).to_string()).filter(|why| !why.is_empty())
    }

    /// From the pruned stage on: the live functions, in the order of the output.
    pub fn function_order(&self) -> Vec<Function<'_>> {
        let array = host!(self.decisions.function_order());
        // SAFETY: the ABI gives this type to these rows, and they last for the run.
        unsafe { Rows::<u32>::new(array) }.iter().map(|&id| self.known_function(id)).collect()
    }

    /// From the pruned to the resources stage: puts these live functions first in the output.
    pub fn put_first(&self, functions: &[Function<'_>]) {
        self.order_functions(&functions.iter().map(|function| function.id().0).collect::<Vec<_>>());
    }

    /// At the resources stage: the variables that get an offset, in all areas that this SDK knows.
    pub fn placements(&self) -> Vec<Placement<'_>> {
        let array = host!(self.decisions.placements());
        // SAFETY: the ABI gives this type to these rows, and they last for the run.
        let rows = unsafe { Rows::<abi::Placement>::new(array) };
        let mut placements = Vec::new();
        for &abi::Placement { symbol, area, size, align, offset } in rows.iter() {
            if let Some(area) = Area::from_code(area) {
                placements.push(Placement { symbol: self.known_symbol(symbol), area, size, align, offset });
            }
        }
        placements
    }
}

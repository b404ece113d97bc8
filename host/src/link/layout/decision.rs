//! What passes decide about the order of functions and the offsets of variables, and the check of that.

use cubin::arch::BANK_SIZE;
use foldhash::{HashMap, HashSet};

use super::{shared, variables};
use crate::link::Pruned;
use crate::link::prune::Live;
use crate::model::{FunctionId, Role, SymbolId};

/// Amendments to nvlink's layout.
#[derive(Default)]
pub struct Decision {
    /// All live functions, once a pass has ordered any.
    function_order: Option<Vec<FunctionId>>,
    /// Of resolved symbols.
    pub offsets: HashMap<SymbolId, u64>,
}

/// A stretch of memory in which variables have offsets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Area {
    /// Global variables with initial values.
    Data,
    /// Global variables that start as zeros.
    Zeros,
    Constant,
    Shared,
}

/// Where one variable goes.
#[derive(Clone, Copy)]
pub struct Placement {
    pub symbol: SymbolId,
    pub area: Area,
    pub size: u64,
    pub align: u64,
    pub offset: u64,
}

impl Area {
    /// The areas that the whole program has once. Each kernel has its own shared memory.
    pub(super) const OF_PROGRAM: [Self; 3] = [Self::Data, Self::Zeros, Self::Constant];

    pub(super) fn role(self) -> Role<'static> {
        match self {
            Self::Data => Role::GlobalInit,
            Self::Zeros => Role::Global,
            Self::Constant => Role::UserConstants,
            Self::Shared => Role::OtherShared,
        }
    }

    fn limit(self) -> u64 {
        match self {
            Self::Zeros => cubin::limits::SIZE,
            Self::Constant => BANK_SIZE,
            // The limit of shared memory depends on the kernel, and is reported for each.
            Self::Data | Self::Shared => u32::MAX.into(),
        }
    }
}

impl Decision {
    pub fn function_order<'d>(&'d self, live: &'d Live) -> &'d [FunctionId] {
        self.function_order.as_ref().unwrap_or(&live.functions)
    }

    /// Puts these functions before the others, which keep their order.
    pub fn put_first(&mut self, link: &Pruned<'_, '_>, first: &[FunctionId]) -> Result<(), String> {
        let mut seen = HashSet::default();
        for &function in first {
            if !link.live.contains(function) || !seen.insert(function) {
                let name = link.program.function_symbol(function).text();
                return Err(format!("'{name}' is not live, or is in the order twice"));
            }
        }
        let others = self.function_order(link.live).iter().filter(|function| !seen.contains(function));
        self.function_order = Some(first.iter().chain(others).copied().collect());
        Ok(())
    }

    /// Every variable that gets an offset, if nothing else is decided. In a partial link none does.
    pub fn preview(&self, link: &Pruned<'_, '_>) -> Vec<Placement> {
        if link.format.is_relocatable {
            return Vec::new();
        }
        let mut placements = variables::placements(link, self);
        for shared::Placed { variable, offset, .. } in shared::preview(link, self) {
            let shared::Variable { symbol, size, align } = variable;
            placements.push(Placement { symbol, area: Area::Shared, size, align, offset });
        }
        placements
    }

    /// Requires each variable to be aligned and within its area's limit, and no two to overlap.
    pub fn check(&self, link: &Pruned<'_, '_>) -> Result<(), String> {
        if self.offsets.is_empty() {
            return Ok(());
        }
        let name = |symbol: SymbolId| link.program.symbols[symbol].text();
        let mut by_symbol: Vec<_> = self.offsets.iter().map(|(&symbol, &offset)| (symbol, offset)).collect();
        by_symbol.sort_unstable();
        if let Some(&(symbol, offset)) = by_symbol.iter().find(|&&(_, offset)| offset > cubin::limits::SIZE) {
            return Err(format!("the offset {offset:#x} of '{}' is beyond any memory", name(symbol)));
        }

        let mut placements = self.preview(link);
        let movable: HashMap<_, _> =
            placements.iter().map(|placement| (placement.symbol, *placement)).collect();
        for (symbol, offset) in by_symbol {
            let Some(Placement { area, size, .. }) = movable.get(&symbol) else {
                return Err(format!("'{}' is not a variable that gets an offset in this link", name(symbol)));
            };
            if offset + size > area.limit() {
                let limit = area.limit();
                return Err(format!(
                    "'{}' at offset {offset:#x} ends beyond the limit of {limit:#x}",
                    name(symbol)
                ));
            }
        }

        placements.sort_by_key(|placement| placement.offset);
        for area in Area::OF_PROGRAM {
            let mut previous: Option<&Placement> = None;
            for next in placements.iter().filter(|placement| placement.area == area && placement.size != 0) {
                let Placement { symbol, offset, align, .. } = *next;
                if !offset.is_multiple_of(align) {
                    return Err(format!(
                        "'{}' at offset {offset:#x} is not aligned to {align}",
                        name(symbol)
                    ));
                }
                if let Some(previous) = previous.filter(|previous| previous.offset + previous.size > offset) {
                    return Err(format!("'{}' and '{}' overlap", name(previous.symbol), name(symbol)));
                }
                previous = Some(next);
            }
        }
        shared::check(link, &shared::preview(link, self))
    }
}

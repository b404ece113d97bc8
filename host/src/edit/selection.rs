//! The functions that the user has chosen for a rewrite.

use foldhash::HashSet;

use crate::link::Pruned;
use crate::model::FunctionId;

#[derive(Clone)]
pub struct Selection {
    named: HashSet<FunctionId>,
    /// Those that neither call a named function nor are called by one, not even through others. A tool has to set up
    /// each kernel that can run its code, so it gets all but these.
    unrelated: HashSet<FunctionId>,
}

impl Selection {
    pub fn new(link: &Pruned<'_, '_>, named: HashSet<FunctionId>) -> Self {
        let own: Vec<_> = link.live.functions.iter().copied().filter(|&id| !link.is_added(id)).collect();
        let mut families = Vec::new();
        for &id in &own {
            let mut family = Vec::from_iter(link.live.graph.reach(id));
            family.retain(|&callee| !link.is_added(callee));
            family.push(id);
            families.push(family);
        }
        let mut related = named.clone();
        while let Some(place) =
            families.iter().position(|family| family.iter().any(|id| related.contains(id)))
        {
            related.extend(families.swap_remove(place));
        }
        Self { named, unrelated: own.into_iter().filter(|id| !related.contains(id)).collect() }
    }

    /// Whether passes that run for each function run for this one.
    pub fn names(&self, function: FunctionId) -> bool {
        self.named.contains(&function)
    }

    /// Whether no pass may change it.
    pub fn leaves_out(&self, function: FunctionId) -> bool {
        self.unrelated.contains(&function)
    }
}
